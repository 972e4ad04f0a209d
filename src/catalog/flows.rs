//! Every trusted layer's flows.

use std::sync::Arc;

use super::deferred::{Deferred, Definition, Entry};
use super::{Catalog, first_error};
use crate::config::Layer;
use crate::diagnostic::Diagnostic;
use crate::flow::Flow;
use crate::manifest::{Data, Node};
use crate::run::Failure;

pub type FlowEntry = Entry<Flow>;

impl Definition for Flow {
    const NOUN: &str = "flow";
    const FOLDER: &str = Layer::FLOWS;

    fn all_in(catalog: &Catalog) -> &Deferred<Self> {
        &catalog.flows
    }

    fn load(
        catalog: &Catalog,
        _: &str,
        mut tree: Node,
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        if let Some(keys) = tree.as_table_mut() {
            keys.retain(|key, _| key != "extends" && key != "unset");
        }
        let find_role = |name: &str| catalog.roles.get(name)?.role().cloned();
        let flow = Self::compile(&tree, find_role, problems);
        problems.extend(catalog.unknown_names(&tree));
        // An editor empties a file before it writes it.
        let flow = flow.filter(|flow| !flow.steps.is_empty());
        flow.ok_or_else(|| first_error(problems).unwrap_or_else(|| no_steps(&tree)))
    }
}

impl Catalog {
    pub fn flow(&self, name: &str) -> Result<&Arc<Flow>, Failure> {
        self.named(name)?.get()
    }

    /// By name, broken ones too.
    pub fn flows(&self) -> impl Iterator<Item = &FlowEntry> {
        self.compiled().entries.iter()
    }

    /// What the caller of this flow should know beyond [`Self::warnings`].
    pub fn flow_warnings(&self, name: &str) -> Vec<String> {
        let entry = self.compiled::<Flow>().find(name);
        entry.and_then(|entry| entry.warning.clone()).into_iter().collect()
    }

    /// Everything that is wrong in the flows' files, by file and line.
    pub fn flow_diagnostics(&self) -> Vec<Diagnostic> {
        self.compiled::<Flow>().diagnostics()
    }

    /// These are warnings, since a flow that is shared may name a provider or launcher of others.
    fn unknown_names(&self, tree: &Node) -> Vec<Diagnostic> {
        let steps = match tree.get("tasks").map(|tasks| &tasks.data) {
            Some(Data::List(steps)) => &steps[..],
            _ => &[],
        };
        let providers = steps.iter().filter_map(|step| {
            let provider = step.get("provider")?;
            let id = provider.as_text().filter(|id| !self.has_provider(id))?;
            let known = self.providers().map(|entry| &entry.id);
            Some(Diagnostic::unknown("unknown-provider", &provider.origin, "provider", id, known))
        });
        let launchers = steps.iter().chain([tree]).filter_map(|table| {
            let launcher = table.get("launcher")?;
            self.unknown_launcher(launcher.as_text()?, &launcher.origin)
        });
        providers.chain(launchers).map(Diagnostic::into_warning).collect()
    }
}

fn no_steps(tree: &Node) -> Diagnostic {
    Diagnostic::error("missing-key", &tree.origin, "this flow has no steps")
        .with_hint("list them under `tasks`, each with a `task` or a `prompt`")
}
