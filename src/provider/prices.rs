//! A manifest's prices. They are apart from its `models`, so that pricing a model changes neither
//! which ids are accepted nor what is known about them.

use std::cmp::Reverse;

use indexmap::IndexMap;
use jiff::civil::Date;

use super::models::Pattern;
use super::spec::{PriceSpec, ProviderSpec};
use crate::diagnostic::Diagnostic;
use crate::manifest::{Data, Located, Node};
use crate::run::Usage;

const TOKENS_PER_PRICE: f64 = 1e6;

/// A dollar a token. Below it no cost can overflow.
const HIGHEST_PRICE: f64 = 1e6;

#[derive(Debug, Default)]
pub struct Prices {
    exact: IndexMap<String, Price>,
    /// The longest comes first. A patch can only append, so the order of the file cannot decide.
    patterns: Vec<(Pattern, Price)>,
    /// The price under `*`, which also covers a model that nobody names.
    other: Option<Price>,
}

/// US dollars for a million tokens.
#[derive(Debug)]
pub struct Price {
    input: f64,
    cached_input: f64,
    cache_write: f64,
    output: f64,
}

impl Prices {
    pub fn compile(spec: &ProviderSpec, problems: &mut Vec<Diagnostic>) -> Self {
        let mut prices = Self::default();
        for (id, entry) in &spec.prices {
            let price = Price::compile(id, entry, problems);
            if id.value == "*" {
                prices.other = Some(price);
            } else if Pattern::is_glob(id) {
                prices.patterns.extend(Pattern::compile(id, problems).map(|it| (it, price)));
            } else {
                prices.exact.insert(id.value.clone(), price);
            }
        }
        prices.patterns.sort_by_key(|(pattern, _)| Reverse(pattern.text().len()));
        prices
    }

    /// The price of the first of `models` that has one.
    pub fn find<'a>(&self, models: impl IntoIterator<Item = &'a str>) -> Option<&Price> {
        let own = |id: &str| {
            let matching = || self.patterns.iter().find(|(pattern, _)| pattern.matches(id));
            self.exact.get(id).or_else(|| matching().map(|(_, price)| price))
        };
        models.into_iter().find_map(own).or(self.other.as_ref())
    }
}

impl Price {
    /// The result is of no use if a problem was added.
    fn compile(id: &Located<String>, spec: &PriceSpec, problems: &mut Vec<Diagnostic>) -> Self {
        check_complete(id, spec, problems);
        if let Some(date) = &spec.date
            && date.parse::<Date>().is_err()
        {
            let message = format!("`{}` is not a date", date.value);
            problems.push(Diagnostic::invalid(
                &date.origin,
                &message,
                "write year, month and day: 2026-03-01",
            ));
        }
        let mut rate =
            |node: &Option<Node>| dollars(node.as_ref()?).map_err(|it| problems.push(it)).ok();
        let input = rate(&spec.input).unwrap_or_default();
        Self {
            input,
            cached_input: rate(&spec.cached_input).unwrap_or(input),
            cache_write: rate(&spec.cache_write).unwrap_or(input),
            output: rate(&spec.output).unwrap_or_default(),
        }
    }

    pub fn cost(&self, usage: Usage) -> f64 {
        let input = usage.input_tokens.unwrap_or(0);
        let cached = usage.cached_input_tokens.unwrap_or(0).min(input);
        let written = usage.cache_write_tokens.unwrap_or(0).min(input - cached);
        let parts = [
            (input - cached - written, self.input),
            (cached, self.cached_input),
            (written, self.cache_write),
            (usage.output_tokens.unwrap_or(0), self.output),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / TOKENS_PER_PRICE
    }
}

fn check_complete(id: &Located<String>, spec: &PriceSpec, problems: &mut Vec<Diagnostic>) {
    let required = [
        ("`input`", spec.input.is_some()),
        ("`output`", spec.output.is_some()),
        ("`date`", spec.date.is_some()),
        ("`source`", spec.source.as_ref().is_some_and(|source| !source.trim().is_empty())),
    ];
    let missing: Vec<_> = required.iter().filter(|(_, has)| !has).map(|(key, _)| *key).collect();
    if !missing.is_empty() {
        let message = format!("the price of `{}` has no {}", id.value, missing.join(", "));
        problems.push(Diagnostic::error("missing-key", &id.origin, message).with_hint(
            "a price has `input` and `output` in dollars for a million tokens, \
             the `date` on which it held, and its `source`",
        ));
    }
}

fn dollars(node: &Node) -> Result<f64, Diagnostic> {
    let hint = "write US dollars for a million tokens, such as 1.25, without quotes or `$`";
    let Data::Number(number) = &node.data else {
        let message = format!("expected a number, found {}", node.kind());
        return Err(Diagnostic::error("wrong-type", &node.origin, message).with_hint(hint));
    };
    let rate = number.as_f64().filter(|rate| (0.0..=HIGHEST_PRICE).contains(rate));
    // A cost would keep the sign of -0.0.
    rate.map(f64::abs).ok_or_else(|| {
        Diagnostic::invalid(&node.origin, format!("a price is from 0 to {HIGHEST_PRICE}"), hint)
    })
}
