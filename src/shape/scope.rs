use serde_json::Value;

use super::Path;

/// The values of variables. Inner names hide outer ones.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Each field of an object is a variable.
    Fields(&'a Value),
    Named {
        name: &'a str,
        value: &'a Value,
        outer: Option<&'a Scope<'a>>,
    },
}

impl<'a> Scope<'a> {
    pub fn only(name: &'a str, value: &'a Value) -> Self {
        Self::Named { name, value, outer: None }
    }

    pub fn with(&'a self, name: &'a str, value: &'a Value) -> Self {
        Self::Named { name, value, outer: Some(self) }
    }

    /// Null counts as absent.
    pub(super) fn get(&self, path: &Path) -> Option<&'a Value> {
        let root = match *self {
            Self::Fields(fields) => fields.get(&path.root)?,
            Self::Named { name, value, .. } if name == path.root => value,
            Self::Named { outer, .. } => return outer?.get(path),
        };
        let found = path.fields.iter().try_fold(root, |value, field| match value {
            Value::Array(items) => items.get(field.parse::<usize>().ok()?),
            other => other.get(field),
        });
        found.filter(|value| !value.is_null())
    }
}
