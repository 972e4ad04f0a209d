//! The catalog as the host's providers, and the way back from a host's model to what it stands for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::card::Card;
use crate::catalog::{Catalog, Named, Namespace};
use crate::diagnostic::suggest;
use crate::provider::Provider;
use crate::role::Role;
use crate::route::{Choice, Target};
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
    Route(&'a str, Vec<Target>),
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
        match catalog.look_up(model, Namespace::RolesAndRoutes) {
            Some(Named::Role(entry)) => Ok(Self::Role(entry.role()?)),
            Some(Named::Targets(targets)) => Ok(Self::Route(model, targets)),
            None => {
                let hint = suggest(model, catalog.roles_and_routes(Namespace::RolesAndRoutes));
                let message = format!("there is no role or route `{model}`");
                Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint))
            }
        }
    }

    pub fn card(&self, catalog: &Catalog) -> Card {
        match self {
            Self::Model(provider, id) => Card::of_model(provider, *id),
            Self::Role(role) => Card::of_role(role, catalog),
            Self::Route(_, targets) => Card::of_targets(targets, catalog),
        }
    }

    /// For each target that is known before the run, whether it can call the host's tools.
    pub fn which_take_functions(&self, catalog: &Catalog) -> Vec<bool> {
        let each = |list: &[Target]| list.iter().map(|it| catalog.takes_functions(it)).collect();
        match self {
            Self::Model(provider, id) => vec![provider.takes_functions(*id)],
            Self::Route(_, targets) => each(targets),
            Self::Role(role) => match catalog.choose_for(role) {
                Some(Choice::Route(_, targets)) => each(&targets),
                Some(Choice::Target(target)) => each(&[target]),
                Some(Choice::Model(..)) | None => Vec::new(),
            },
        }
    }

    pub fn apply_to(&self, request: &mut Request) {
        match self {
            Self::Model(provider, id) => {
                request.provider = Some(provider.id.clone());
                request.model = id.map(String::from);
            }
            Self::Role(role) => request.role = Some(role.name.clone()),
            Self::Route(name, _) => request.model = Some((*name).to_owned()),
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
    let own = (RELAY.to_owned(), catalog.roles_and_routes(Namespace::RolesAndRoutes));
    backends.chain([own]).map(register).collect()
}

/// A host drops a provider that has no model, so `default` is there even if it must be refused.
fn model_ids(provider: &Provider) -> Vec<&str> {
    let mut ids: Vec<_> = provider.models.listed().map(|(id, _)| id).collect();
    if ids.is_empty() || !(provider.models.required || ids.contains(&DEFAULT_MODEL)) {
        ids.push(DEFAULT_MODEL);
    }
    ids
}
