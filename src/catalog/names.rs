//! What a model name stands for where roles are offered as models. docs/reference/serve.md states the rule.

use super::shelves::key_of;
use super::{Catalog, Providers, RoleEntry, config_error};
use crate::config::{LayerKind, Settings};
use crate::diagnostic::Diagnostic;
use crate::role::Role;
use crate::route::{Choice, Route, Routes, Target};
use crate::run::Failure;

/// What a client has one set of names for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Namespace {
    /// Providers, their models and the glob routes that match them, roles and named routes.
    Shared,
    /// The client names providers and their models in another way, so a role may use those names.
    RolesAndRoutes,
}

pub enum Named<'a> {
    Role(&'a RoleEntry),
    /// A route or a provider, which a request reaches with the name as its `model`.
    Targets(Vec<Target>),
}

impl Catalog {
    /// What the `model` of a request stands for.
    pub fn choose(&self, model: &str) -> Choice<'_> {
        self.providers.choose(model, &self.routes, &self.settings, |id| self.locate(id).is_ok())
    }

    /// What the setting `default_model` stands for, if there is one.
    pub fn default_model(&self) -> Result<Option<Choice<'_>>, Failure> {
        let choice = default_model(&self.settings, &self.providers, &self.routes).transpose();
        choice.map_err(|error| config_error("`default_model`", &error))
    }

    /// What a role runs on when a request names nothing, unless that is several models or depends
    /// on what is installed.
    pub fn choose_for(&self, role: &Role) -> Option<Choice<'_>> {
        match &role.model {
            Some(model) => Some(self.choose(model)),
            None if role.models.is_empty() => self.default_model().ok()?,
            None => None,
        }
    }

    pub fn look_up(&self, name: &str, namespace: Namespace) -> Option<Named<'_>> {
        let is_shared = namespace == Namespace::Shared;
        let is_provider = |id: &str| is_shared && self.has_provider(id);
        let role = self.roles.find(name);
        match if is_shared { self.choose(name) } else { self.routes.choose(name, |_| false) } {
            Choice::Target(target) => Some(Named::Targets(vec![target])),
            Choice::Route(route, targets) if is_shared || !route.is_glob() => {
                let role = role.filter(|role| overrides(role, name, route) && !is_provider(name));
                Some(role.map_or(Named::Targets(targets), Named::Role))
            }
            Choice::Route(..) | Choice::Model(..) => role.map(Named::Role),
        }
    }

    /// The roles, broken ones too, and then the named routes. One that has lost its name is left out.
    pub fn roles_and_routes(&self, namespace: Namespace) -> Vec<&str> {
        let is_role = |name: &&str| matches!(self.look_up(name, namespace), Some(Named::Role(_)));
        let roles = self.roles().map(|role| role.name.as_str()).filter(is_role);
        let routes = self.routes.iter().filter(|route| !route.is_glob());
        roles.chain(routes.map(|route| route.name.as_str()).filter(|name| !is_role(name))).collect()
    }
}

/// As in a route's target, an id always means its provider.
pub(super) fn default_model<'r>(
    settings: &Settings,
    providers: &Providers,
    routes: &'r Routes,
) -> Option<Result<Choice<'r>, Diagnostic>> {
    let written = settings.default_model.as_ref().filter(|it| !it.trim().is_empty())?;
    let model = written.trim();
    let choice = routes.choose(model, |id| providers.get(id).is_some());
    let Choice::Model(..) = choice else { return Some(Ok(choice)) };
    let ids: Vec<_> = providers.iter().map(|entry| entry.id.as_str()).collect();
    let hint = match routes.correct(model, &ids) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "write a route, \"provider\" or \"provider/model\"; see `relay models`".into(),
    };
    let message = format!("`{model}` names no provider or route");
    Some(Err(Diagnostic::error("unknown-target", &written.origin, message).with_hint(hint)))
}

/// A role can grant tools, so no project, pack, plugin or release of relay may put one in the place
/// of a route that the user has named.
fn overrides(role: &RoleEntry, name: &str, route: &Route) -> bool {
    let has_that_name = role.name == key_of(name);
    has_that_name && role.trusted && (role.layer >= LayerKind::User || route.is_glob())
}
