use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use toml_edit::{Array, DocumentMut, InlineTable, Item, RawString, Table, TableLike};

use super::Tree;
use crate::diagnostic::{Diagnostic, Origin, Source};

/// A longer list gets a line for each item.
const ITEMS_ON_ONE_LINE: usize = 4;

pub fn parse(source: &Arc<Source>) -> Result<(Value, Box<dyn Tree>), Diagnostic> {
    let refuse = |span: Option<Range<usize>>, message: &str| {
        Diagnostic::error("syntax", &Origin::new(source, span.unwrap_or_default()), message)
    };
    let data =
        toml::from_str(&source.text).map_err(|error| refuse(error.span(), error.message()))?;
    let document = source.text.parse::<DocumentMut>();
    Ok((data, Box::new(document.map_err(|error| refuse(error.span(), error.message()))?)))
}

impl Tree for DocumentMut {
    fn set(&mut self, tables: &[&str], key: &str, value: &Value) {
        let is_blank = self.is_empty();
        let mut parent = self.as_item_mut();
        for name in tables {
            let Some(table) = parent.as_table_like_mut() else { return };
            let mut unwritten = Table::new();
            unwritten.set_implicit(true);
            parent = table.entry(name).or_insert(Item::Table(unwritten));
        }
        let mut new = toml_value(value);
        let takes_sections = parent.is_table();
        let Some(parent) = parent.as_table_like_mut() else { return };
        match (parent.get_mut(key), new) {
            // Rewriting a list would lose the comments in it.
            (Some(Item::Value(toml_edit::Value::Array(old))), toml_edit::Value::Array(new))
                if is_start_of(old, &new) =>
            {
                new.into_iter().skip(old.len()).for_each(|item| old.push_formatted(item));
            }
            (Some(Item::Value(old)), value) => {
                new = value;
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (_, toml_edit::Value::InlineTable(fields)) if takes_sections => {
                parent.insert(key, Item::Table(fields.into_table()));
                // The section goes below the file's last comments, which belong to what is above.
                let comments = text_of(Some(self.trailing())).to_owned();
                let gap = if is_blank && comments.is_empty() { "" } else { "\n" };
                let is_ended = comments.is_empty() || comments.ends_with('\n');
                let prefix = format!("{comments}{}{gap}", if is_ended { "" } else { "\n" });
                let section = find(self, tables).and_then(|parent| parent.get_mut(key));
                if let Some(section) = section.and_then(Item::as_table_mut) {
                    section.set_position(Some(isize::MAX));
                    section.decor_mut().set_prefix(prefix);
                    self.set_trailing("");
                }
            }
            (_, value) => drop(parent.insert(key, Item::Value(value))),
        }
    }

    fn remove(&mut self, tables: &[&str], key: &str) {
        let removed = find(self, tables).and_then(|parent| parent.remove(key));
        let Some(Item::Table(section)) = removed else { return };
        // The comments above a section are the user's, so they pass to whatever comes next.
        let above = text_of(section.decor().prefix());
        let above = above
            .strip_suffix('\n')
            .filter(|rest| rest.is_empty() || rest.ends_with('\n'))
            .unwrap_or(above);
        match first_section_after(self.as_table_mut(), section.position()) {
            Some(next) => {
                let prefix = format!("{above}{}", text_of(next.decor().prefix()));
                next.decor_mut().set_prefix(prefix);
            }
            None => self.set_trailing(format!("{above}{}", text_of(Some(self.trailing())))),
        }
    }

    fn text(&self) -> String {
        self.to_string()
    }
}

fn is_start_of(part: &Array, whole: &Array) -> bool {
    let is_same =
        |(a, b): (&toml_edit::Value, &toml_edit::Value)| a.is_str() && a.as_str() == b.as_str();
    part.len() <= whole.len() && part.iter().zip(whole).all(is_same)
}

fn find<'a>(document: &'a mut DocumentMut, tables: &[&str]) -> Option<&'a mut dyn TableLike> {
    let root: &mut dyn TableLike = document.as_table_mut();
    tables.iter().try_fold(root, |table, name| table.get_mut(name)?.as_table_like_mut())
}

fn first_section_after(table: &mut Table, position: Option<isize>) -> Option<&mut Table> {
    if !table.is_implicit() && position.is_some() && table.position() > position {
        return Some(table);
    }
    let sections = table.iter_mut().flat_map(|(_, item)| match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    });
    sections
        .filter_map(|table| first_section_after(table, position))
        .min_by_key(|table| table.position())
}

fn text_of(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

fn toml_value(value: &Value) -> toml_edit::Value {
    match value {
        Value::String(text) => text.into(),
        Value::Array(items) => {
            let mut list: Array = items.iter().map(toml_value).collect();
            if list.len() > ITEMS_ON_ONE_LINE {
                list.iter_mut().for_each(|item| item.decor_mut().set_prefix("\n  "));
                list.set_trailing_comma(true);
                list.set_trailing("\n");
            }
            list.into()
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (key, toml_value(value)))
            .collect::<InlineTable>()
            .into(),
        // TOML spells numbers and booleans as JSON does.
        other => other.to_string().parse().unwrap_or_else(|_| other.to_string().into()),
    }
}
