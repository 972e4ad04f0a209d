//! Checks of the keys that roles and the steps of flows share, each reported at its place.

use serde_json::Value;

use super::{OutputSchema, protect};
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::Located;
use crate::run::{Budget, Failure};

/// Reports what would fail a request as a mistake in a file.
pub fn diagnose(code: &'static str, origin: &Origin, failure: Failure) -> Diagnostic {
    Diagnostic { hint: failure.hint, ..Diagnostic::error(code, origin, failure.message) }
}

pub fn check_schema(schema: &Located<Value>) -> Result<OutputSchema, Diagnostic> {
    OutputSchema::compile(schema)
        .map_err(|failure| diagnose("invalid-schema", &schema.origin, failure))
}

pub fn check_protect(glob: &Located<String>) -> Result<(), Diagnostic> {
    protect::parse(glob).map(drop).map_err(|failure| diagnose("bad-glob", &glob.origin, failure))
}

pub fn check_budget(budget: &Located<Budget>) -> Result<(), Diagnostic> {
    if budget.is_above_zero() {
        return Ok(());
    }
    Err(Diagnostic::error("out-of-range", &budget.origin, "this budget leaves nothing to spend")
        .with_hint("give limits above 0, such as { cost_usd: 5 } or { tokens: 200000 }"))
}
