//! The part of a catalog that travels with a job, and the catalog that a worker makes of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Catalog, config_error};
use crate::diagnostic::Source;
use crate::manifest::{self, Node, Syntax};
use crate::run::{Failure, Secrets};

/// All else is the far side's own: its programs, logins, variables, limits and sandbox.
#[derive(Serialize, Deserialize)]
pub struct Portable {
    /// Each provider's manifest as JSON, with all that it inherits.
    manifests: BTreeMap<String, String>,
    default_providers: Vec<String>,
    setup: Option<String>,
    /// The variables that the launcher names.
    pub variables: BTreeMap<String, String>,
}

impl Catalog {
    /// It parses the manifests again, and so blocks. The first provider that is unknown or broken
    /// fails it, unless there is another.
    pub fn portable(
        &self,
        providers: &[String],
        variables: BTreeMap<String, String>,
    ) -> Result<Portable, Failure> {
        let manifest = |id: &String| {
            Some((
                id.to_lowercase(),
                trimmed(self.providers.tree(id)?, &self.secrets).to_json_text(),
            ))
        };
        let manifests: BTreeMap<_, _> = providers.iter().filter_map(manifest).collect();
        if let (Some(first), true) = (providers.first(), manifests.is_empty()) {
            self.provider(first)?;
        }
        Ok(Portable {
            manifests,
            default_providers: self.settings.default_providers.clone(),
            setup: self.settings.isolation.setup.clone(),
            variables,
        })
    }

    pub fn adopt(mut self, portable: &Portable) -> Result<Self, Failure> {
        self.check_settings()?;
        let settings = &mut self.settings;
        settings.default_providers.clone_from(&portable.default_providers);
        settings.isolation.setup.clone_from(&portable.setup);
        // The tree is the worker's own, and the record is kept by the relay that sent it.
        settings.isolation.link.clear();
        settings.allowed_roots.clear();
        settings.history.enabled = false;

        for (id, json) in &portable.manifests {
            let source = Source::new(format!("{id}.json"), json);
            let tree = manifest::parse(&source, Syntax::Yaml, settings.limits.nesting);
            let tree = tree.map_err(|error| config_error(&format!("provider `{id}`"), &error))?;
            self.providers.replace(id, tree, settings);
        }
        self.environment.add(&portable.variables);
        let sent = portable.variables.values().cloned();
        self.secrets =
            self.secrets.and(self.providers.secrets(&self.environment).into_iter().chain(sent));
        Ok(self)
    }
}

/// Leaves out what only lint and the merge need, and any key that is written as a default.
fn trimmed(mut tree: Node, secrets: &Secrets) -> Node {
    let Some(keys) = tree.as_table_mut() else { return tree };
    keys.retain(|key, _| !["extends", "unset", "tests"].contains(&key.as_str()));
    if let Some(vars) = keys.get_mut("vars").and_then(|vars| vars.value.as_table_mut()) {
        for var in vars.values_mut() {
            if let Some(keys) = var.value.as_table_mut() {
                keys.retain(|key, it| {
                    key != "default" || !secrets.are_in(&it.value.to_json_text())
                });
            }
        }
    }
    tree
}
