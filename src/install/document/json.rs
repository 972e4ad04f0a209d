use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Value, json};

use super::Tree;
use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::run::text::replace_halves;

/// No host reads more than comments and trailing commas, so more than that is a mistake.
const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Stands for the backslash of half an emoji, which the parser refuses. Unicode keeps this code
/// for such private use.
const DEFUSED: &str = "\u{fdd0}";

pub fn parse(path: &Path, text: &str) -> Result<(Value, Box<dyn Tree>), Diagnostic> {
    let source = &Source::new(path, &replace_halves(text, |half| half.replace('\\', DEFUSED)));
    let root = CstRootNode::parse(&source.text, &DIALECT).map_err(|error| {
        let origin = Origin::new(source, error.range().start..error.range().end);
        Diagnostic::error("syntax", &origin, error.kind().to_string())
    })?;
    Ok((root.to_serde_value().unwrap_or_else(|| json!({})), Box::new(root)))
}

impl Tree for CstRootNode {
    fn set(&mut self, tables: &[&str], key: &str, value: &Value) {
        let Some(mut object) = self.object_value_or_create() else { return };
        for (depth, table) in tables.iter().enumerate() {
            let Some(inner) = object.object_value(table) else {
                let below = tables.iter().skip(depth + 1).rev();
                let nested =
                    below.fold(json!({ key: value }), |inner, name| json!({ *name: inner }));
                return put(self, object, table, &nested);
            };
            object = inner;
        }
        put(self, object, key, value);
    }

    fn remove(&mut self, tables: &[&str], key: &str) {
        let Some(root) = self.object_value() else { return };
        let object = tables.iter().try_fold(root, |object, table| object.object_value(table));
        if let Some(property) = object.and_then(|object| object.get(key)) {
            property.remove();
        }
    }

    fn text(&self) -> String {
        self.to_string().replace(&format!("{DEFUSED}u"), "\\u")
    }
}

fn put(root: &mut CstRootNode, object: CstObject, key: &str, value: &Value) {
    if let Some(property) = object.get(key) {
        return property.set_value(input(value));
    }
    let line = object.to_string();
    let Some(last) = object.properties().pop().filter(|_| !line.contains('\n')) else {
        object.append(key, input(value));
        return;
    };
    // The library would spread the user's one line over many, so that line is extended as text.
    let (start, end) = line.split_at(line.strip_suffix('}').unwrap_or(&line).trim_end().len());
    let field = format!("{}: {value}", json!(key));
    let extended = match last.trailing_comma() {
        Some(_) => format!("{start} {field},{end}"),
        None => format!("{start}, {field}{end}"),
    };
    if let Some(stand_in) = object.replace_with("".into()).and_then(|node| node.as_string_lit()) {
        stand_in.set_raw_value(extended);
    }
    if let Ok(reread) = CstRootNode::parse(&root.to_string(), &DIALECT) {
        *root = reread;
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
