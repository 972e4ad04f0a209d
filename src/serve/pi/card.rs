//! What a host shows of a model: its limits and thinking levels.

use serde_json::{Map, Value, json};
use strum::VariantNames;

use crate::catalog::Catalog;
use crate::provider::Provider;
use crate::role::Role;
use crate::route::{Choice, Target};
use crate::run::Thinking;

/// The hosts demand limits. These stand in where a manifest gives none.
const CONTEXT: u64 = 200_000;
const MAX_OUTPUT: u64 = 32_000;

#[derive(Default)]
pub struct Card {
    context: Option<u64>,
    max_output: Option<u64>,
    is_text_only: bool,
    /// Empty when the host has no say.
    pub levels: Vec<Thinking>,
}

impl Card {
    pub fn of_model(provider: &Provider, id: Option<&str>) -> Self {
        let model = provider.models.meant_by(id);
        Self {
            context: model.context,
            max_output: model.max_output,
            is_text_only: !(model.images && provider.capabilities().takes_images),
            levels: model.levels().collect(),
        }
    }

    /// Describes the first target. Levels that a route sets for its targets are left to the route.
    pub fn of_targets(targets: &[Target], catalog: &Catalog) -> Self {
        let first = targets.iter().find_map(|target| {
            Some(Self::of_model(catalog.provider(&target.provider).ok()?, target.model.as_deref()))
        });
        let mut card = first.unwrap_or_default();
        if targets.iter().any(|target| target.thinking.is_some()) {
            card.levels.clear();
        }
        card
    }

    /// A host always names a level, which would override the role's own unless it is the only one.
    pub fn of_role(role: &Role, catalog: &Catalog) -> Self {
        let card = match catalog.choose_for(role) {
            Some(Choice::Route(_, targets)) => Self::of_targets(&targets, catalog),
            Some(Choice::Target(target)) => Self::of_targets(&[target], catalog),
            Some(Choice::Model(_, Some(_))) => Self::default(),
            // The default provider is not known until the run, when the level is clamped to it.
            Some(Choice::Model(_, None)) | None => {
                let levels = Thinking::VARIANTS.iter().filter_map(|name| name.parse().ok());
                Self { levels: levels.collect(), ..Self::default() }
            }
        };
        Self { levels: role.thinking.map_or(card.levels, |level| vec![level]), ..card }
    }

    pub fn to_json(&self, id: &str) -> Value {
        let is_offered = |name: &str| self.levels.iter().any(|level| level.to_string() == name);
        let level = |name: &&str| ((*name).to_owned(), json!(is_offered(name).then_some(name)));
        let efforts: Vec<_> = self.levels.iter().filter(|level| **level != Thinking::Off).collect();
        let mut model = json!({
            "id": id,
            "name": id,
            "reasoning": !efforts.is_empty(),
            "input": if self.is_text_only { json!(["text"]) } else { json!(["text", "image"]) },
            "contextWindow": self.context.unwrap_or(CONTEXT),
            "maxTokens": self.max_output.unwrap_or(MAX_OUTPUT),
            "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0},
            // A loose `--model opus` keeps meaning the model that it meant before relay came.
            "rank": 1,
        });
        if !efforts.is_empty() {
            // The first is pi's spelling, and the second oh-my-pi's.
            model["thinkingLevelMap"] =
                Thinking::VARIANTS.iter().map(level).collect::<Map<_, _>>().into();
            model["thinking"] = json!({"mode": "effort", "efforts": efforts});
        }
        model
    }
}
