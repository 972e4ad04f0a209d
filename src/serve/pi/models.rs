//! The catalog as the host's providers, and the way back from a host's model to what it stands for.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::card::Card;
use crate::catalog::Catalog;
use crate::diagnostic::suggest;
use crate::provider::Provider;
use crate::role::Role;
use crate::route::Route;
use crate::run::{ErrorCode, Failure, Request};

/// The provider of roles and routes.
const RELAY: &str = "relay";
const PREFIX: &str = "relay-";

/// The id of whichever model the backend picks.
const DEFAULT_MODEL: &str = "default";

/// What a model of the host stands for.
pub enum Selection<'a> {
    Model(&'a Provider, Option<&'a str>),
    Role(&'a Role),
    Route(&'a Route),
}

impl<'a> Selection<'a> {
    pub fn find(catalog: &'a Catalog, provider: &str, model: &'a str) -> Result<Self, Failure> {
        if let Some(id) = provider.strip_prefix(PREFIX) {
            let provider = catalog.provider(id)?;
            let is_listed = provider.models.listed().any(|(id, _)| id == model);
            return Ok(Self::Model(
                provider,
                (is_listed || model != DEFAULT_MODEL).then_some(model),
            ));
        }
        let route = named_routes(catalog).find(|route| route.name == model);
        let role = catalog.roles().find(|entry| entry.name == model);
        if let Some(entry) = role.filter(|entry| entry.trusted || route.is_none()) {
            return Ok(Self::Role(entry.role()?));
        }
        route.map(Self::Route).ok_or_else(|| {
            Failure::new(ErrorCode::InvalidArgs, format!("there is no role or route `{model}`"))
                .with_hint(suggest(model, roles_and_routes(catalog)))
        })
    }

    pub fn card(&self, catalog: &Catalog) -> Card {
        match self {
            Self::Model(provider, id) => Card::of_model(provider, *id),
            Self::Role(role) => Card::of_role(role, catalog),
            Self::Route(route) => Card::of_targets(&route.targets, catalog),
        }
    }

    /// A request that goes there, and says nothing else.
    pub fn request(&self) -> Request {
        let blank = Request::default();
        match self {
            Self::Model(provider, id) => Request {
                provider: Some(provider.id.clone()),
                model: id.map(String::from),
                ..blank
            },
            Self::Role(role) => Request { role: Some(role.name.clone()), ..blank },
            Self::Route(route) => Request { model: Some(route.name.clone()), ..blank },
        }
    }
}

/// Every provider by name. What is broken or not installed is there too, so that choosing it
/// gives the reason.
pub fn providers(catalog: &Catalog) -> BTreeMap<String, Value> {
    let backends = catalog.providers().map(|entry| {
        let ids =
            entry.provider().map_or_else(|_| vec![DEFAULT_MODEL], |provider| model_ids(provider));
        (format!("{PREFIX}{}", entry.id), ids)
    });
    let register = |(name, ids): (String, Vec<&str>)| {
        let model = |id: &&str| {
            let selection = Selection::find(catalog, &name, id);
            selection.map(|selection| selection.card(catalog)).unwrap_or_default().to_json(id)
        };
        // The hosts demand an address and a key, and use neither.
        let provider = json!({
            "api": RELAY, "baseUrl": "relay://local", "apiKey": "unused",
            "models": ids.iter().map(model).collect::<Vec<_>>(),
        });
        (name, provider)
    };
    backends.chain([(RELAY.to_owned(), roles_and_routes(catalog))]).map(register).collect()
}

/// A host drops a provider that has no model, so `default` is there even if it must be refused.
fn model_ids(provider: &Provider) -> Vec<&str> {
    let mut ids: Vec<_> = provider.models.listed().map(|(id, _)| id).collect();
    if ids.is_empty() || !(provider.models.required || ids.contains(&DEFAULT_MODEL)) {
        ids.push(DEFAULT_MODEL);
    }
    ids
}

fn roles_and_routes(catalog: &Catalog) -> Vec<&str> {
    let roles = catalog.roles().map(|entry| entry.name.as_str());
    let routes = named_routes(catalog).map(|route| route.name.as_str());
    roles.chain(routes).collect::<IndexSet<_>>().into_iter().collect()
}

fn named_routes(catalog: &Catalog) -> impl Iterator<Item = &Route> {
    catalog.routes.iter().filter(|route| !route.is_glob())
}
