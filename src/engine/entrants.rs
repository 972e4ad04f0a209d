//! The models of a request that names several.

use serde::{Deserialize, Serialize};

use super::spec::Lineage;
use super::targets::Targets;
use crate::catalog::Catalog;
use crate::route::split_level;
use crate::run::{ErrorCode, Failure, Request, Thinking};

/// Each needs a copy of the tree, and a judge has to read all their diffs.
const MOST_MODELS: usize = 16;

/// How one candidate's spec differs from its race's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entrant {
    /// It tells apart two of the same model.
    pub name: String,
    pub model: String,
    pub thinking: Option<Thinking>,
    pub targets: Targets,
    pub copy: Option<Lineage>,
}

impl Entrant {
    /// A level in a model's name gives way to `asked`, the caller's, and not to a role's.
    pub fn all(
        catalog: &Catalog,
        request: &Request,
        asked: Option<Thinking>,
    ) -> Result<Vec<Self>, Failure> {
        let entrant = |(place, model): (usize, &String)| {
            let name = match request.models[..place].iter().filter(|it| *it == model).count() {
                0 => model.clone(),
                earlier => format!("{model} #{}", earlier + 1),
            };
            let has_level = request.provider.is_none() && split_level(model).1.is_some();
            let thinking = if has_level { asked } else { request.thinking };
            let targets = Targets::of(catalog, request, Some(model))?;
            Ok(Self { name, model: model.clone(), thinking, targets, copy: None })
        };
        request.models.iter().enumerate().map(entrant).collect()
    }
}

/// Leaves the request with `model`, or else with two or more `models`.
pub fn sort_models(request: &mut Request) -> Result<(), Failure> {
    let mut all: Vec<_> =
        request.model.take().into_iter().chain(request.models.drain(..)).collect();
    let (message, hint) = match all.len() {
        0 | 1 => {
            request.model = all.pop();
            return Ok(());
        }
        _ if request.resume.is_some() => {
            ("a resumed run goes on with one model".to_owned(), "name one, or start a new run")
        }
        count if count > MOST_MODELS => {
            (format!("{count} models are more than {MOST_MODELS}"), "name fewer")
        }
        _ => {
            request.models = all;
            return Ok(());
        }
    };
    Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint))
}
