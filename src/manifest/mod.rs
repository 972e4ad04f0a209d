//! TOML, YAML and front matter as one tree that remembers where each value was written.

mod front_matter;
mod merge;
mod node;
mod pasted;
mod read;
mod texts;
mod toml;
mod yaml;

use std::path::Path;
use std::sync::Arc;

pub use front_matter::FrontMatter;
pub use merge::{extend, overlay};
pub use node::{Data, Entry, Node, Table};
pub use pasted::NO_BREAK_SPACE;
pub use read::{Located, read, read_beside};
pub use texts::Texts;

use crate::diagnostic::{Diagnostic, Origin, Source};

/// The version of the provider, role and settings formats that this relay reads.
pub const FORMAT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Toml,
    /// YAML 1.2, which takes in JSON.
    Yaml,
}

impl Syntax {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "toml" => Some(Self::Toml),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

/// Parses a whole file. An empty one is an empty table.
pub fn parse(source: &Arc<Source>, syntax: Syntax, max_depth: usize) -> Result<Node, Diagnostic> {
    let tree = match syntax {
        Syntax::Toml => toml::parse(source, max_depth)?,
        Syntax::Yaml => yaml::parse(source, 0..source.text.len(), max_depth)?,
    };
    match tree.first_deeper_than(max_depth) {
        Some(node) => Err(too_deep(&node.origin, max_depth)),
        None => Ok(tree),
    }
}

/// Refuses a file written for a later relay before its keys are taken for mistakes.
pub fn check_format(tree: &Node) -> Result<(), Diagnostic> {
    match tree.get("format") {
        Some(format) if format.to_json() != FORMAT => Err(Diagnostic::error(
            "unknown-format",
            &format.origin,
            format!("this relay reads format {FORMAT}, not {}", format.to_json()),
        )
        .with_hint(format!("update relay, or write the file in format {FORMAT}"))),
        _ => Ok(()),
    }
}

fn too_deep(origin: &Origin, max_depth: usize) -> Diagnostic {
    Diagnostic::error("too-deep", origin, format!("values nest more than {max_depth} deep"))
        .with_hint("flatten the file, or raise `limits.nesting` in relay.toml")
}

#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
