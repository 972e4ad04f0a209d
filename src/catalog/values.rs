//! The values that the settings give to a manifest's variables.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::diagnostic::Diagnostic;
use crate::manifest::{Located, Node};
use crate::provider::VarTable;

pub type WrittenValues = IndexMap<Located<String>, Node>;

/// Adds an error for each that the manifest does not declare, or cannot take.
pub fn values_for(
    declared: &VarTable,
    written: Option<&WrittenValues>,
    problems: &mut Vec<Diagnostic>,
) -> Map<String, Value> {
    let mut values = Map::new();
    for (name, node) in written.into_iter().flatten() {
        let value = node.to_spelled_json();
        problems.extend(declared.check(name, &value, &name.origin).err());
        values.insert(name.value.clone(), value);
    }
    values
}
