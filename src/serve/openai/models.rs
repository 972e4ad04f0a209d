use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use super::ApiError;
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::route::Choice;

/// What a client's `model` names. A role may not hide a provider or a named route, nor a glob
/// unless it is trusted.
pub enum Named {
    Target,
    Role,
}

pub fn look_up(catalog: &Catalog, model: &str) -> Result<Named, ApiError> {
    catalog.check_settings()?;
    let role = || catalog.role_entry(model).ok();
    match catalog.routes.choose(model, |id| catalog.has_provider(id)) {
        Choice::Route(route, _) if route.is_glob() && role().is_some_and(|it| it.trusted) => {
            Ok(Named::Role)
        }
        Choice::Route(..) | Choice::Target(_) => Ok(Named::Target),
        Choice::Model(..) if role().is_some() => Ok(Named::Role),
        Choice::Model(..) => Err(ApiError::model_not_found(model)),
    }
}

/// The providers that are ready with their models, then the roles and the named routes.
pub async fn list(State(engine): State<Engine>) -> Result<Json<Value>, ApiError> {
    let catalog = engine.catalog.current();
    catalog.check_settings()?;
    let mut models = Vec::new();
    for provider in catalog.listing().await.iter().filter(|provider| provider.ready) {
        if !provider.model_required || provider.default_model.is_some() {
            models.push(entry(&provider.id));
        }
        let listed = provider.models.iter().filter(|model| !model.pattern);
        models.extend(listed.map(|model| entry(&format!("{}/{}", provider.id, model.id))));
    }
    let is_usable = |name: &&str| {
        matches!(look_up(&catalog, name), Ok(Named::Role)) && catalog.role(name).is_ok()
    };
    models.extend(catalog.roles().map(|role| role.name.as_str()).filter(is_usable).map(entry));
    models.extend(
        catalog.routes.iter().filter(|route| !route.is_glob()).map(|route| entry(&route.name)),
    );
    Ok(Json(json!({ "object": "list", "data": models })))
}

pub async fn retrieve(
    State(engine): State<Engine>,
    Path(id): Path<String>,
) -> Result<Json<Value>, ApiError> {
    look_up(&engine.catalog.current(), &id).map(|_| Json(entry(&id)))
}

fn entry(id: &str) -> Value {
    json!({ "id": id, "object": "model", "created": 0, "owned_by": "relay" })
}
