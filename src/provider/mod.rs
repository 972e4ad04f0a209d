//! A backend compiled from its manifest. It plans a request and decodes the reply, with no I/O.

mod capabilities;
mod compile;
mod decode;
mod image;
mod models;
mod plan;
pub mod spec;
mod tools;
mod vars;

use indexmap::IndexMap;

pub use decode::{Decoded, Decoder, Reply};
pub use image::Image;
pub use models::{Model, Models};
pub use plan::{Input, Planned};
pub use vars::{Var, VarTable, Vars};

use self::decode::{ErrorTable, Rule};
use self::plan::Launch;
use self::spec::{Framing, NativeSchemas, TestSpec, UsageField};
use self::tools::ToolMap;
use crate::diagnostic::Origin;
use crate::manifest::Located;
use crate::run::{Failure, Tools, Usage};
use crate::shape::Reads;

#[derive(Debug)]
pub struct Provider {
    pub id: String,
    pub description: Option<String>,
    /// The start of the file that defines it.
    pub origin: Origin,
    pub models: Models,
    pub vars: VarTable,
    pub tests: IndexMap<Located<String>, TestSpec>,
    tools: ToolMap,
    launch: Launch,
    reads: Reads,
    native_schemas: NativeSchemas,
    framing: Framing,
    reasoning_tags: Vec<String>,
    rules: Vec<Rule>,
    errors: ErrorTable,
    session_usage: Vec<UsageField>,
}

impl Provider {
    /// Whether a run with these tools can change files.
    pub fn writes_with(&self, tools: Tools) -> bool {
        self.capabilities().edits_files && !tools.is_read_only()
    }

    pub fn needs_version(&self) -> bool {
        self.reads.mentions("version")
    }

    pub fn rule_names(&self) -> impl Iterator<Item = &Located<String>> {
        self.rules.iter().map(|rule| &rule.name)
    }

    /// Gives a failure the manifest's own hint and name for its code.
    pub fn explain(&self, failure: Failure) -> Failure {
        self.errors.explain(failure)
    }

    /// What a resumed run used by itself, given what the session's earlier runs used.
    pub fn own_usage(&self, mut usage: Usage, earlier: Usage) -> Usage {
        let fewer = |total: Option<u64>, before: Option<u64>| {
            Some(total?.saturating_sub(before.unwrap_or(0)))
        };
        for field in &self.session_usage {
            match field {
                UsageField::InputTokens => {
                    usage.input_tokens = fewer(usage.input_tokens, earlier.input_tokens)
                }
                UsageField::OutputTokens => {
                    usage.output_tokens = fewer(usage.output_tokens, earlier.output_tokens)
                }
                UsageField::CostUsd => {
                    usage.cost_usd = usage
                        .cost_usd
                        .map(|total| (total - earlier.cost_usd.unwrap_or(0.0)).max(0.0));
                }
            }
        }
        usage
    }
}

#[cfg(test)]
mod tests;
