use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde_json::{Number, Value};

use crate::diagnostic::{Origin, Source};

/// A value, and where it was written.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "Value", inline)]
pub struct Node {
    pub data: Data,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Data {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Node>),
    /// Shared, so that a manifest copies only those of its parent's tables that it changes.
    Table(Arc<Table>),
}

/// In the order of the file.
pub type Table = IndexMap<String, Entry>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Origin,
    pub value: Node,
}

impl Node {
    /// A value that comes from no file. A number or boolean is spelled as JSON spells it.
    pub fn of_json(value: &Value) -> Self {
        let data = match value {
            Value::Null => Data::Null,
            Value::Bool(flag) => Data::Bool(*flag),
            Value::Number(number) => Data::Number(number.clone()),
            Value::String(text) => Data::Text(text.clone()),
            Value::Array(items) => Data::List(items.iter().map(Self::of_json).collect()),
            Value::Object(fields) => {
                let entry = |value: Self| Entry { key: value.origin.clone(), value };
                let entries =
                    fields.iter().map(|(key, it)| (key.clone(), entry(Self::of_json(it))));
                Data::Table(Arc::new(entries.collect()))
            }
        };
        let spelling =
            if value.is_boolean() || value.is_number() { value.to_string() } else { String::new() };
        Self { data, origin: Origin::new(&Source::new("", &spelling), 0..spelling.len()) }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        Some(&self.as_table()?.get(key)?.value)
    }

    pub fn as_table(&self) -> Option<&Table> {
        match &self.data {
            Data::Table(table) => Some(table),
            _ => None,
        }
    }

    pub fn as_table_mut(&mut self) -> Option<&mut Table> {
        match &mut self.data {
            Data::Table(table) => Some(Arc::make_mut(table)),
            _ => None,
        }
    }

    /// Text, or a number or boolean as it was spelled: `1.10` is not `1.1`.
    pub fn as_text(&self) -> Option<&str> {
        match &self.data {
            Data::Text(text) => Some(text),
            Data::Bool(_) | Data::Number(_) => Some(self.origin.text()),
            _ => None,
        }
    }

    /// Whether this is a table that the value language reads as one instruction.
    pub fn is_directive(&self) -> bool {
        ["then", "raw_json", "to_json"].iter().any(|key| self.get(key).is_some())
    }

    /// What to call this value in a message.
    pub fn kind(&self) -> &'static str {
        match self.data {
            Data::Null => "nothing",
            Data::Bool(_) => "a boolean",
            Data::Number(_) => "a number",
            Data::Text(_) => "text",
            Data::List(_) => "a list",
            Data::Table(_) => "a table",
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.data {
            Data::Null => Value::Null,
            Data::Bool(flag) => Value::Bool(*flag),
            Data::Number(number) => Value::Number(number.clone()),
            Data::Text(text) => Value::String(text.clone()),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Table(table) => {
                table.iter().map(|(key, entry)| (key.clone(), entry.value.to_json())).collect()
            }
        }
    }

    /// As JSON text, in which a number keeps its spelling if JSON allows that.
    pub fn to_json_text(&self) -> String {
        let list = |items: Vec<String>| items.join(",\n");
        match &self.data {
            Data::Number(_) if self.origin.text().parse::<Number>().is_ok() => {
                self.origin.text().to_owned()
            }
            Data::List(items) => {
                format!("[{}]", list(items.iter().map(Self::to_json_text).collect()))
            }
            Data::Table(table) => {
                let field = |(key, entry): (&String, &Entry)| {
                    format!("{}: {}", Value::from(key.as_str()), entry.value.to_json_text())
                };
                format!("{{{}}}", list(table.iter().map(field).collect()))
            }
            _ => self.to_json().to_string(),
        }
    }

    pub(super) fn first_deeper_than(&self, depth: usize) -> Option<&Self> {
        match (&self.data, depth.checked_sub(1)) {
            (Data::List(_) | Data::Table(_), None) => Some(self),
            (Data::List(items), Some(left)) => {
                items.iter().find_map(|item| item.first_deeper_than(left))
            }
            (Data::Table(table), Some(left)) => {
                table.values().find_map(|entry| entry.value.first_deeper_than(left))
            }
            _ => None,
        }
    }
}
