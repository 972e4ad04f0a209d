//! A host's settings, edited so that all else stays as the user wrote it.

mod json;
#[cfg(test)]
mod tests;
mod toml;

use std::path::Path;

use serde_json::Value;
use similar::ChangeTag;

use crate::diagnostic::{Diagnostic, Source};
use crate::run::text_diff;

const BOM: &str = "\u{feff}";

/// One syntax. It sees only text with LF line endings.
trait Tree {
    /// Sets a value, making the tables on the way to it. Does nothing where one cannot be made.
    fn set(&mut self, tables: &[&str], key: &str, value: &Value);
    fn remove(&mut self, tables: &[&str], key: &str);
    fn text(&self) -> String;
}

pub struct Document {
    original: String,
    /// What the document held when it was parsed.
    pub data: Value,
    tree: Box<dyn Tree>,
}

impl Document {
    /// Reads TOML or, under any other extension, JSON with comments. No text is an empty table.
    pub fn parse(path: &Path, text: &str) -> Result<Self, Diagnostic> {
        let (data, tree) = if path.extension().is_some_and(|extension| extension == "toml") {
            toml::parse(&Source::new(path, text))
        } else {
            json::parse(path, text)
        }?;
        Ok(Self { original: text.to_owned(), data, tree })
    }

    /// Changes what differs between two values of a key, and leaves the rest of it untouched.
    pub fn update(&mut self, tables: &[&str], key: &str, old: Option<&Value>, new: &Value) {
        match (old, new) {
            (Some(Value::Object(old)), Value::Object(new)) => {
                for (field, value) in new {
                    self.update(&[tables, &[key]].concat(), field, old.get(field), value);
                }
            }
            _ if old == Some(new) => {}
            _ => self.tree.set(tables, key, new),
        }
    }

    pub fn remove(&mut self, tables: &[&str], key: &str) {
        self.tree.remove(tables, key);
    }

    /// The text now, with the original's byte order mark and line endings.
    pub fn text(&self) -> String {
        let original = self.original.strip_prefix(BOM).unwrap_or(&self.original);
        let mut edited = self.tree.text();
        if !original.is_empty() && !original.ends_with('\n') && edited.ends_with('\n') {
            edited.pop();
        }
        let bom = if self.original.starts_with(BOM) { BOM } else { "" };
        format!("{bom}{}", with_line_endings_of(original, &edited))
    }
}

/// A line that was there keeps its ending, and a new one gets that of the first line.
fn with_line_endings_of(original: &str, edited: &str) -> String {
    let lines: Vec<_> = original.split_inclusive('\n').collect();
    let ending =
        if lines.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
    let plain = original.replace("\r\n", "\n");
    let [old, new] = [&plain, edited].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    text_diff::align(&old, &new, None)
        .iter()
        .flat_map(|op| op.iter_changes(&old, &new))
        .filter(|change| change.tag() != ChangeTag::Delete)
        .map(|change| match change.old_index().and_then(|index| lines.get(index)) {
            Some(line) => (*line).to_owned(),
            None => change.value().replace('\n', ending),
        })
        .collect()
}
