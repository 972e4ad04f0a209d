use crate::catalog::Catalog;
use crate::job::{ErrorCode, Failure, Request};
use crate::route::{Choice, Target};

/// The backends that a request may go to, in order.
pub struct Targets {
    pub list: Vec<Target>,
    /// Whether the next one may be tried after one has started.
    pub may_fall_back: bool,
    /// Why these, in words.
    pub reason: String,
}

impl Targets {
    pub fn choose(catalog: &Catalog, request: &Request) -> Result<Self, Failure> {
        let only = |target: Target, reason: &str| Self {
            list: vec![target],
            may_fall_back: false,
            reason: reason.into(),
        };
        if let Some(provider) = request.provider.clone() {
            let target = Target { provider, model: request.model.clone(), thinking: None };
            return Ok(only(target, "the request names the provider"));
        }
        let choice = request
            .model
            .as_ref()
            .map(|model| catalog.routes.choose(model, |id| catalog.has_provider(id)));
        let (model, thinking) = match choice {
            Some(Choice::Target(target)) => {
                return Ok(only(target, "the model names the provider"));
            }
            Some(Choice::Route(route, list)) => {
                let reason = format!("the model matches the route `{}`", route.name);
                return Ok(Self {
                    may_fall_back: route.user_written && list.len() > 1,
                    list,
                    reason,
                });
            }
            Some(Choice::Model(id, level)) => (Some(id), level),
            None => (None, None),
        };
        let provider = catalog.default_provider().ok_or_else(|| {
            Failure::new(ErrorCode::InvalidArgs, "no provider was named, and there is no default")
                .with_hint("name one, or list some in `default_providers` in relay.toml")
        })?;
        let target = Target { provider: provider.to_owned(), model, thinking };
        Ok(only(target, "it is the first of `default_providers` that is installed"))
    }
}
