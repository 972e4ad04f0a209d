use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Outcome, Status};

/// What the backend says that the run used. Null where it did not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, remote = "Self")]
#[schemars(rename = "Usage")]
pub struct Usage {
    /// Tokens read by the model.
    pub input_tokens: Option<u64>,
    /// The part of `input_tokens` that was read from a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    /// The part of `input_tokens` that was written to a cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
    /// Tokens written by the model.
    pub output_tokens: Option<u64>,
    /// The cost, where the backend states one or the model has a price.
    pub cost_usd: Option<f64>,
    /// Where `cost_usd` comes from. Absent when there is no cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_source: Option<CostSource>,
}

/// Where a cost comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CostSource {
    /// The backend stated it.
    Reported,
    /// Some or all of it is tokens times a manifest's price.
    Estimated,
}

impl Usage {
    /// Adds the input and the output tokens.
    pub fn tokens(&self) -> Option<u64> {
        sum(self.input_tokens, self.output_tokens, u64::saturating_add)
    }

    pub fn is_estimated(&self) -> bool {
        self.cost_source == Some(CostSource::Estimated)
    }

    /// Makes `cost_source` present exactly when `cost_usd` is. It defaults to `reported`.
    pub fn with_source(self) -> Self {
        let source = self.cost_source.unwrap_or(CostSource::Reported);
        Self { cost_source: self.cost_usd.and(Some(source)), ..self }
    }
}

/// What the attempts of a run, or the runs of a batch, have used together.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    usage: Usage,
    lacks_cost: bool,
    /// As reported, else as estimated from the text.
    pub tokens: u64,
}

impl Tally {
    pub fn add(&mut self, usage: Usage, tokens: u64, has_succeeded: bool) {
        self.lacks_cost |= usage.cost_usd.is_none() && (has_succeeded || usage.tokens().is_some());
        self.usage += usage;
        self.tokens = self.tokens.saturating_add(tokens);
    }

    /// The total has no cost if any part lacks one, since that part would count as free.
    pub fn usage(&self) -> Usage {
        Usage { cost_usd: self.usage.cost_usd.filter(|_| !self.lacks_cost), ..self.usage }
            .with_source()
    }
}

impl<'o> Extend<&'o Outcome> for Tally {
    fn extend<T: IntoIterator<Item = &'o Outcome>>(&mut self, outcomes: T) {
        for Outcome { status, meta, .. } in outcomes {
            self.add(meta.usage, meta.token_estimate, *status == Status::Success);
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let tokens = |a, b| sum(a, b, u64::saturating_add);
        *self = Self {
            input_tokens: tokens(self.input_tokens, more.input_tokens),
            cached_input_tokens: tokens(self.cached_input_tokens, more.cached_input_tokens),
            cache_write_tokens: tokens(self.cache_write_tokens, more.cache_write_tokens),
            output_tokens: tokens(self.output_tokens, more.output_tokens),
            cost_usd: sum(self.cost_usd, more.cost_usd, |a, b| a + b),
            cost_source: self.cost_source.max(more.cost_source),
        };
    }
}

fn sum<T>(a: Option<T>, b: Option<T>, add: fn(T, T) -> T) -> Option<T> {
    a.into_iter().chain(b).reduce(add)
}

// `remote = "Self"` turns the derived code into plain functions, which these two wrap.
impl Serialize for Usage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Usage {
    /// Earlier versions stored no source, and had only reported costs.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer).map(Self::with_source)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_sum_is_estimated_if_any_part_is_and_has_no_source_without_a_cost() {
        let (old, unknown) = (json!({ "cost_usd": 1.0 }), json!({ "input_tokens": 1 }));
        let estimate = json!({ "cost_usd": 2.0, "cost_source": "estimated" });
        for (parts, cost, source) in [
            ([&unknown, &unknown], Value::Null, None),
            ([&old, &unknown], json!(1.0), Some("reported")),
            ([&old, &estimate], json!(3.0), Some("estimated")),
            ([&estimate, &old], json!(3.0), Some("estimated")),
        ] {
            let mut total = Usage::default();
            for part in parts {
                total += serde_json::from_value(part.clone()).unwrap();
            }
            let total = json!(total);
            assert_eq!(total["cost_usd"], cost);
            assert_eq!(total.get("cost_source"), source.map(Value::from).as_ref());
        }
    }
}
