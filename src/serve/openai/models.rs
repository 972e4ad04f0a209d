use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::ApiError;
use crate::catalog::{Catalog, Named, Namespace};
use crate::engine::Engine;

pub fn look_up<'a>(catalog: &'a Catalog, model: &str) -> Result<Named<'a>, ApiError> {
    catalog.check_settings()?;
    catalog.look_up(model, Namespace::Shared).ok_or_else(|| ApiError::model_not_found(model))
}

/// The providers that are ready with their models, then the roles and the named routes.
pub async fn list(State(engine): State<Engine>) -> Result<Json<Value>, ApiError> {
    let catalog = engine.catalog().await;
    catalog.check_settings()?;
    let mut models = Vec::new();
    for provider in catalog.listing().await.iter().filter(|provider| provider.ready) {
        if !provider.model_required || provider.default_model.is_some() {
            models.push(entry(&provider.id));
        }
        let listed = provider.models.iter().filter(|model| !model.pattern);
        models.extend(listed.map(|model| entry(&format!("{}/{}", provider.id, model.id))));
    }
    let is_broken =
        |name| matches!(look_up(&catalog, name), Ok(Named::Role(it)) if it.role().is_err());
    let names = catalog.roles_and_routes(Namespace::Shared);
    models.extend(names.into_iter().filter(|name| !is_broken(name)).map(entry));
    Ok(Json(json!({ "object": "list", "data": models })))
}

pub async fn retrieve(
    State(engine): State<Engine>,
    Path(id): Path<String>,
) -> Result<Json<Value>, ApiError> {
    look_up(&*engine.catalog().await, &id).map(|_| Json(entry(&id)))
}

fn entry(id: &str) -> Value {
    json!({ "id": id, "object": "model", "created": 0, "owned_by": "relay" })
}
