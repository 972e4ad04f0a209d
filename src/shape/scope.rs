use std::cell::RefCell;

use serde_json::Value;

use super::{Path, Reads};

/// Comparing this many names is quicker than hashing one.
const FEW_FIELDS: usize = 16;

/// The values of variables. Inner names hide outer ones.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Fields(&'a [(&'a str, Value)]),
    Named { name: &'a str, value: &'a Value, outer: Option<&'a Scope<'a>> },
    Watched { reads: &'a RefCell<Reads>, outer: &'a Scope<'a> },
}

impl<'a> Scope<'a> {
    pub fn only(name: &'a str, value: &'a Value) -> Self {
        Self::Named { name, value, outer: None }
    }

    pub fn with(&'a self, name: &'a str, value: &'a Value) -> Self {
        Self::Named { name, value, outer: Some(self) }
    }

    /// The same values. Each that goes into a result is added to `reads`.
    pub fn watching(&'a self, reads: &'a RefCell<Reads>) -> Self {
        Self::Watched { reads, outer: self }
    }

    pub(super) fn note_use(&self, path: &Path) {
        match *self {
            Self::Watched { reads, .. } => reads.borrow_mut().note_use(path),
            Self::Named { name, outer: Some(outer), .. } if name != path.root => {
                outer.note_use(path);
            }
            _ => {}
        }
    }

    /// Null counts as absent.
    pub(super) fn get(&self, path: &Path) -> Option<&'a Value> {
        let root = match *self {
            Self::Fields(fields) => &fields.iter().find(|(name, _)| *name == path.root)?.1,
            Self::Named { name, value, .. } if name == path.root => value,
            Self::Named { outer, .. } => return outer?.get(path),
            Self::Watched { outer, .. } => return outer.get(path),
        };
        let found = path.fields.iter().try_fold(root, |value, field| match value {
            Value::Array(items) => items.get(field.parse::<usize>().ok()?),
            Value::Object(fields) if fields.len() <= FEW_FIELDS => {
                fields.iter().find_map(|(name, value)| (name == field).then_some(value))
            }
            other => other.get(field),
        });
        found.filter(|value| !value.is_null())
    }
}
