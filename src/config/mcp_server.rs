//! A stdio MCP server, as `[mcp_servers.NAME]` in the settings defines it.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::Located;
use crate::run::text::is_word;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpServer {
    /// What the server is for, shown to MCP clients.
    pub description: Option<String>,
    /// The program: a name to look for, or a path. No shell splits it.
    pub command: Option<Located<String>>,
    /// The arguments, one item each.
    pub args: Vec<Located<String>>,
    /// Environment variables to set. A value is plain text, and no place for a key.
    #[schemars(with = "BTreeMap<String, String>")]
    pub env: IndexMap<Located<String>, Located<String>>,
    /// The names of variables to pass on from relay's environment or `keys.env`. They are masked.
    pub secrets: Vec<Located<String>>,
}

impl McpServer {
    /// Checks the server as all layers together define it.
    pub(super) fn check(&self, name: &Located<String>, problems: &mut Vec<Diagnostic>) {
        if !is_word(name, "_-.") {
            let hint = "name it with letters, digits, `-`, `_` and `.`";
            problems.push(Diagnostic::invalid(
                &name.origin,
                "this cannot be a server's name",
                hint,
            ));
        }
        if self.command.as_ref().is_none_or(|command| command.trim().is_empty()) {
            problems.push(Diagnostic::missing_key(&name.origin, "command", "command = \"npx\""));
        }
        for variable in self.env.keys().chain(&self.secrets) {
            if !is_word(variable, "_") || variable.starts_with(|c: char| c.is_ascii_digit()) {
                // It may be a key that was pasted in place of its name, so its line is not shown.
                let message = format!("server `{}` has a variable with a bad name", name.value);
                let hint = "in `env` and `secrets`, a name has letters, digits and `_`";
                problems.push(Diagnostic::invalid(
                    &Origin::of_path(variable.origin.path()),
                    &message,
                    hint,
                ));
            }
        }
        for text in self.command.iter().chain(&self.args).chain(self.env.values()) {
            if text.contains('\0') {
                problems.push(Diagnostic::invalid(
                    &text.origin,
                    "this holds a NUL character",
                    "remove it",
                ));
            }
        }
        for value in self.env.values().filter(|value| value.starts_with('$')) {
            let hint = "to pass on one of relay's variables, list its name in `secrets`";
            problems.push(
                Diagnostic::invalid(&value.origin, "this is not expanded", hint).into_warning(),
            );
        }
    }
}
