//! What becomes of the host's tools. An agent is granted its own of the same kinds, and a model
//! behind an API calls the host's.

use super::handover::is_own_tool;
use super::models::Selection;
use super::wire::{Call, HostTool};
use crate::catalog::Catalog;
use crate::role::tool_named;
use crate::run::{Function, Tool, Tools};

pub struct Toolset {
    pub granted: Tools,
    pub functions: Vec<Function>,
    /// The host's tools that the backend does not get, though the host's prompt may name them.
    pub missing: Vec<String>,
}

impl Toolset {
    pub fn of(call: &Call, selection: &Selection, catalog: &Catalog) -> Self {
        let (granted, takers) = (granted(call, selection), selection.which_take_functions(catalog));
        // A role keeps to its own tools, and all targets of a route get the same prompt.
        let has_all = takers.first() == Some(&true) && !matches!(selection, Selection::Role(_));
        let (kept, missing): (Vec<_>, Vec<_>) = call.tools.iter().partition(|tool| {
            has_all && !is_own_tool(&tool.name)
                || tool_named(&tool.name).is_some_and(|tool| granted.contains(tool))
        });
        let passed = if takers.contains(&true) { kept } else { Vec::new() };
        Self {
            granted,
            functions: passed.into_iter().map(function).collect(),
            missing: missing.into_iter().map(|tool| tool.name.clone()).collect(),
        }
    }
}

fn granted(call: &Call, selection: &Selection) -> Tools {
    let host: Tools = call.tools.iter().filter_map(|tool| tool_named(&tool.name)).collect();
    match selection {
        // pi searches through its shell. A role that takes the shell away keeps its own ways to search.
        Selection::Role(role) if host.contains(Tool::Bash) => {
            role.tools().within(host.iter().chain(Tools::read_only().iter()).collect())
        }
        Selection::Role(role) => role.tools().within(host),
        // A model API has no tools of its own, and would warn of each on every turn.
        Selection::Model(provider, _) if !provider.capabilities().uses_tools => Tools::none(),
        Selection::Model(..) | Selection::Route(..) => host,
    }
}

fn function(HostTool { name, description, parameters }: &HostTool) -> Function {
    Function {
        name: name.clone(),
        description: description.clone(),
        parameters: parameters.clone(),
        strict: None,
    }
}
