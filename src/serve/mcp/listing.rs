//! The `catalog` tool: enough to choose a provider, a model, a role, a flow, a route, a launcher or
//! an MCP server.

use serde_json::{Value, json};

use super::reply_limit::ReplyLimit;
use crate::catalog::{Catalog, ProviderListing};
use crate::route::Target;
use crate::run::Failure;

pub async fn reply(catalog: &Catalog, limit: ReplyLimit) -> Result<Value, Failure> {
    catalog.check_settings()?;
    let mut providers = catalog.listing().await;
    providers.sort_by_key(|provider| !provider.ready);
    let roles = catalog.roles().filter_map(|entry| entry.role().ok()).map(|role| {
        without_nulls(json!({
            "name": role.name,
            "description": role.description,
            "model": role.model,
            "models": (!role.models.is_empty()).then_some(&role.models),
            "tools": role.tools(),
            "inputs": (!role.inputs.is_empty()).then_some(&role.inputs),
        }))
    });
    let flows = catalog.flows().filter_map(|entry| {
        let flow = entry.get().ok()?;
        let inputs = (!flow.inputs.is_empty()).then_some(&flow.inputs);
        Some(without_nulls(
            json!({ "name": entry.name, "description": flow.description, "inputs": inputs }),
        ))
    });
    let routes = catalog.routes.iter().map(|route| {
        json!({ "name": route.name, "targets": route.targets.iter().map(Target::to_string).collect::<Vec<_>>() })
    });
    let launchers = catalog.launchers().map(|entry| catalog.list_launcher(entry));
    let launchers = launchers.filter(|it| it.problem.is_none()).map(|it| {
        without_nulls(json!({ "id": it.id, "description": it.description, "kind": it.kind }))
    });
    let servers = catalog.settings.mcp_servers.iter().map(|(name, server)| {
        without_nulls(json!({ "name": name.value, "description": server.description }))
    });
    let mut reply = json!({
        "default_provider": catalog.default_provider(),
        "default_model": catalog.settings.default_model.as_deref().filter(|it| !it.is_empty()),
        "providers": providers.iter().map(provider).collect::<Vec<_>>(),
        "roles": roles.collect::<Vec<_>>(),
        "flows": flows.collect::<Vec<_>>(),
        "routes": routes.collect::<Vec<_>>(),
        "launchers": launchers.collect::<Vec<_>>(),
        "mcps": servers.collect::<Vec<_>>(),
        "warnings": catalog.warnings(),
    });
    if limit.holds(&reply) {
        return Ok(reply);
    }
    reply["output_file"] = limit.save("catalog", |files| files.save_output(&reply.to_string()));
    reply["truncated"] = true.into();
    let lists = ["providers", "roles", "flows", "routes", "launchers", "mcps"]
        .map(|key| (key, reply[key].take()));
    let shares = (1..=lists.len()).map(|filled| limit.bytes * filled / lists.len());
    Ok(lists.iter().zip(shares).fold(reply, |reply, ((key, list), bytes)| {
        ReplyLimit { bytes, ..limit.clone() }.with_as_many_as_fit(
            reply,
            key,
            list.as_array().map_or(&[], Vec::as_slice),
        )
    }))
}

fn provider(listing: &ProviderListing) -> Value {
    without_nulls(json!({
        "id": listing.id,
        "description": listing.description,
        "transport": listing.transport,
        "ready": listing.ready,
        "problem": listing.problem.as_ref().map(|problem| &problem.message),
        "model_required": listing.model_required.then_some(true),
        "models": listing.models.iter().map(|model| &model.id).collect::<Vec<_>>(),
    }))
}

fn without_nulls(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| !field.is_null());
    }
    value
}
