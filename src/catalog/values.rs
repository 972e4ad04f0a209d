//! The values that the settings give to a manifest's variables.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use crate::diagnostic::Diagnostic;
use crate::manifest::{Data, Located, Node};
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
        let value = as_spelled(node);
        problems.extend(declared.check(name, &value, &name.origin).err());
        values.insert(name.value.clone(), value);
    }
    values
}

/// A version written `1.10` must not become `1.1`.
fn as_spelled(node: &Node) -> Value {
    match &node.data {
        Data::Number(number) if number.is_f64() => node.origin.text().into(),
        Data::List(items) => items.iter().map(as_spelled).collect(),
        _ => node.to_json(),
    }
}
