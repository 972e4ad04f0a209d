//! Fills in the manifests that `relay new` starts from.

use serde_json::Value;
use toml_edit::Key;

use crate::provider::{Var, VarTable};

pub fn fill(template: &str, name: &str) -> String {
    template.replace("%NAME%", name).replace("%PREFIX%", &as_variable(name))
}

pub fn extending(template: &str, parent: &str, vars: &VarTable, name: &str) -> String {
    let vars: String = vars.iter().map(|var| override_of(var, parent == name)).collect();
    fill(&template.replace("%PARENT%", parent).replace("%VARS%\n", &vars), name)
}

fn as_variable(name: &str) -> String {
    name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// A variable that nobody could set from the environment gets a name there.
fn override_of(var: &Var, is_patch: bool) -> String {
    let key = Key::new(&var.name);
    if var.env.is_empty() && var.default.is_none() && !is_patch {
        let env = as_variable(&var.name);
        let rest = if var.secret {
            "add `optional = false` if it is required"
        } else {
            "or add `default = \"…\"`"
        };
        return format!("{key} = {{ env = \"%PREFIX%_{env}\" }} # {rest}\n");
    }
    match var.default.as_ref().filter(|_| !var.secret) {
        Some(default) => format!("# {key}.default = {default}\n"),
        None => format!("# {key}.env = {}\n", Value::from(var.env.as_slice())),
    }
}
