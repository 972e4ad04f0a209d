use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::spec::ProviderSpec;
use crate::run::{Tool, Tools};

/// The backend's own names for relay's tools.
#[derive(Debug)]
pub struct ToolMap(BTreeMap<Tool, Vec<String>>);

impl ToolMap {
    pub fn new(spec: &ProviderSpec) -> Self {
        Self(spec.tools.iter().map(|(tool, names)| (*tool, names.to_vec())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn allowed(&self, granted: Tools) -> IndexSet<&str> {
        granted.iter().filter_map(|tool| self.0.get(&tool)).flatten().map(String::as_str).collect()
    }

    pub fn denied(&self, granted: Tools) -> IndexSet<&str> {
        &self.allowed(Tools::all()) - &self.allowed(granted)
    }

    /// The granted tools that the backend does not have.
    pub fn lacking(&self, granted: Tools) -> Tools {
        granted.iter().filter(|tool| !self.0.contains_key(tool)).collect()
    }

    /// The writing tools that were not granted, but that the backend keeps all the same.
    pub fn kept_despite(&self, granted: Tools) -> Tools {
        let denied = self.denied(granted);
        let is_kept = |tool: &Tool| match self.0.get(tool) {
            Some(names) => !names.iter().any(|name| denied.contains(name.as_str())),
            None => self.is_empty(),
        };
        Tools::all()
            .without(granted)
            .iter()
            .filter(|tool| tool.can_write())
            .filter(is_kept)
            .collect()
    }

    /// True unless the name is known to stand only for tools that read.
    pub fn could_write(&self, name: &str) -> bool {
        let mut named =
            self.0.iter().filter(|(_, names)| names.iter().any(|it| it == name)).peekable();
        named.peek().is_none() || named.any(|(tool, _)| tool.can_write())
    }
}
