//! A backend compiled from its manifest. It plans a request and decodes the reply, with no I/O.

mod capabilities;
mod compile;
mod cost;
mod decode;
mod image;
mod models;
mod plan;
mod prices;
pub mod spec;
mod tools;
mod vars;

use std::sync::OnceLock;

use indexmap::IndexMap;

pub use decode::{Decoded, Decoder, Fate, Reply};
pub use image::Image;
pub use models::{Model, Models};
pub use plan::{Footprint, Input, Planned, State, StdioServer, check_passable};
pub use vars::{Var, VarTable, Vars};

use self::capabilities::Capabilities;
use self::cost::Reported;
use self::decode::{ErrorTable, Rule};
use self::plan::Launch;
use self::prices::Prices;
use self::spec::{Framing, NativeSchemas, TestSpec, UsageField};
use self::tools::ToolMap;
use crate::diagnostic::Origin;
use crate::manifest::Located;
use crate::run::{Failure, Tools};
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
    capabilities: OnceLock<Capabilities>,
    native_schemas: NativeSchemas,
    framing: Framing,
    reasoning_tags: Vec<String>,
    rules: Vec<Rule>,
    errors: ErrorTable,
    session_usage: Vec<UsageField>,
    reported: Reported,
    prices: Prices,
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
}

#[cfg(test)]
mod tests;
