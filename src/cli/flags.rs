//! Flags that `relay run`, `relay parallel` and `relay flow` share.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::VariantNames;

use crate::run::Budget;

// The headings of `--help`. The common flags have none, and so come first.
pub const CHECKS: &str = "Checks";
pub const PROMPT: &str = "What the model gets";
pub const PLACE: &str = "Where it runs";
pub const LIMITS: &str = "Limits";

#[derive(Args)]
pub struct BudgetArgs {
    /// Stop once all rounds, candidates or steps together have cost this many US dollars
    #[arg(long, value_name = "USD", help_heading = LIMITS)]
    max_cost: Option<f64>,
    /// Stop once they have read and written this many tokens
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    max_tokens: Option<u64>,
}

impl BudgetArgs {
    pub fn budget(&self) -> Option<Budget> {
        let budget = Budget { cost_usd: self.max_cost, tokens: self.max_tokens };
        (budget != Budget::default()).then_some(budget)
    }
}

#[derive(Args)]
pub struct LaunchArgs {
    /// Confine the agent with this system's sandbox
    #[arg(long, help_heading = PLACE)]
    sandbox: bool,
    /// Run through this launcher, such as on another machine; see `relay doctor`
    #[arg(long = "on", value_name = "LAUNCHER", help_heading = PLACE)]
    pub launcher: Option<String>,
}

impl LaunchArgs {
    pub fn sandbox(&self) -> Option<bool> {
        self.sandbox.then_some(true)
    }
}

pub fn input(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value.to_owned()))
}

pub fn choice<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + std::str::FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| name.parse())
}
