//! relay's entry in a host's table of MCP servers.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::launch::{Launch, Variable};

use crate::run::MASK;

/// The entry's key.
pub const NAME: &str = "relay";
const SUBCOMMAND: &str = "mcp";

pub type Entry = Map<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Server {
    /// The top-level key of the table.
    pub table: String,
    /// Whether `command` holds the arguments too.
    #[serde(default)]
    command_is_list: bool,
    /// Fields that the host requires.
    #[serde(default)]
    defaults: Entry,
    /// For a host that does not hand its environment on.
    variables: Option<Variables>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Variables {
    field: String,
    /// How the host refers to the variable `NAME`. Without it, the field is a list of names.
    reference: Option<String>,
    /// Whether only the variables that are set now are named.
    #[serde(default)]
    only_if_set: bool,
    /// A name with one of these words is named all the same, if it does no harm when empty.
    #[serde(default)]
    unless_containing: Vec<String>,
}

impl Server {
    /// The entry that starts `launch`, with all that the user has added to the present one.
    pub fn entry(&self, launch: &Launch, present: &Entry) -> Entry {
        let mut entry = present.clone();
        for (field, value) in &self.defaults {
            entry.entry(field).or_insert_with(|| value.clone());
        }
        // Arguments that the user added stay, but a configuration folder given anew replaces theirs.
        let old = command_line(present);
        let kept =
            old.iter().skip(1).skip_while(|word| launch.replaces_options() && **word != SUBCOMMAND);
        let mut words: Vec<_> = launch.command().chain(kept.copied()).collect();
        if old.is_empty() {
            words.push(SUBCOMMAND);
        }
        if self.command_is_list {
            entry.insert("command".into(), json!(words));
        } else {
            entry.insert("command".into(), json!(launch.program));
            entry.insert("args".into(), json!(words.split_off(1)));
        }
        if let Some(variables) = &self.variables {
            variables.add_to(&mut entry, launch);
        }
        entry
    }

    /// The entry without the values that the user wrote into it, which may be keys.
    pub fn masked(&self, entry: &Entry) -> Entry {
        let shown = |(field, value): (&String, &Value)| {
            let variables = self.variables.as_ref().filter(|variables| variables.field == *field);
            let value = match (field.as_str(), value) {
                ("command" | "args", _) => value.clone(),
                _ if self.defaults.get(field) == Some(value) => value.clone(),
                (_, Value::Array(_)) if variables.is_some() => value.clone(),
                (_, Value::Object(table)) => table
                    .iter()
                    .map(|(name, value)| {
                        let reference = variables.and_then(|variables| variables.refer_to(name));
                        (name, reference.filter(|ours| value == ours).unwrap_or(MASK.into()))
                    })
                    .collect(),
                _ => MASK.into(),
            };
            (field.clone(), value)
        };
        entry.iter().map(shown).collect()
    }
}

impl Variables {
    fn add_to(&self, entry: &mut Entry, launch: &Launch) {
        for Variable { name, .. } in launch.variables.iter().filter(|it| self.covers(it)) {
            let field = entry.entry(&self.field);
            match self.refer_to(name) {
                Some(reference) => {
                    if let Some(table) = field.or_insert(json!({})).as_object_mut() {
                        table.entry(name).or_insert(reference.into());
                    }
                }
                None => {
                    let list = field.or_insert(json!([])).as_array_mut();
                    if let Some(list) = list.filter(|list| !list.contains(&json!(name))) {
                        list.push(json!(name));
                    }
                }
            }
        }
    }

    fn covers(&self, Variable { name, may_be_empty }: &Variable) -> bool {
        let is_in_name = |word: &String| name.to_uppercase().contains(word);
        !self.only_if_set
            || std::env::var_os(name).is_some()
            || (*may_be_empty && self.unless_containing.iter().any(is_in_name))
    }

    fn refer_to(&self, name: &str) -> Option<String> {
        Some(self.reference.as_ref()?.replace("NAME", name))
    }
}

/// Whether an entry starts some copy of this program, and not another server of the same name.
pub fn starts_relay(entry: &Entry, launch: &Launch) -> bool {
    let words = command_line(entry);
    words.contains(&SUBCOMMAND)
        && words.first().is_some_and(|program| {
            *program == launch.program || Path::new(program).ends_with(Launch::NAME)
        })
}

fn command_line(entry: &Entry) -> Vec<&str> {
    ["command", "args"]
        .iter()
        .filter_map(|field| entry.get(*field))
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
        .filter_map(Value::as_str)
        .collect()
}
