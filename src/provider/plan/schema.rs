//! Whether a backend takes a JSON Schema as it is.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::provider::spec::{NativeSchemas, SchemaTrait};
use crate::shape::as_text;

/// The keywords whose value is a table of schemas.
const TABLES: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];
/// The keywords whose value is a schema, or a list of them.
const NESTING: [&str; 15] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "if",
    "then",
    "else",
];
const CHOICES: [&str; 5] = ["anyOf", "oneOf", "allOf", "enum", "const"];

impl NativeSchemas {
    pub(super) fn include(&self, root: &Value) -> bool {
        let parts = parts(root);
        parts.iter().all(|part| self.allow(part))
            && self.require.iter().all(|required| required.holds(root, &parts))
    }

    fn allow(&self, part: &Value) -> bool {
        // `true` and `false` are schemas too, which no list of keywords covers.
        let Value::Object(keywords) = part else { return self.keywords.is_none() };
        keywords.iter().all(|(keyword, value)| {
            self.keywords.as_ref().is_none_or(|allowed| allowed.contains(keyword))
                && self.values.get(keyword).is_none_or(|only| only.0.is_match(&as_text(value)))
        })
    }
}

impl SchemaTrait {
    fn holds(self, root: &Value, parts: &[&Value]) -> bool {
        let mut objects = parts.iter().filter(|part| has_type(part, "object"));
        match self {
            Self::ObjectRoot => {
                root["type"] == "object" && !has_any(root, &CHOICES) && root.get("not").is_none()
            }
            Self::Typed => parts.iter().all(|part| is_typed(part)),
            Self::ClosedObjects => objects.all(|object| object["additionalProperties"] == false),
            Self::AllRequired => objects.all(|object| requires_all(object)),
            Self::PlainRefs => parts.iter().all(|part| has_no_odd_ref(part)),
            Self::NoRecursion => !is_recursive(root),
        }
    }
}

/// The schema and all those in it. `additionalProperties: false` is a switch, and not one of them.
fn parts(schema: &Value) -> Vec<&Value> {
    let (mut found, mut unread) = (Vec::new(), vec![schema]);
    while let Some(part) = unread.pop() {
        found.push(part);
        for (keyword, value) in part.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                ("additionalProperties", Value::Bool(_)) => {}
                (name, Value::Object(table)) if TABLES.contains(&name) => {
                    unread.extend(table.values())
                }
                (name, Value::Array(list)) if NESTING.contains(&name) => unread.extend(list),
                (name, _) if NESTING.contains(&name) => unread.push(value),
                _ => {}
            }
        }
    }
    found
}

fn has_any(schema: &Value, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| schema.get(keyword).is_some())
}

fn has_type(schema: &Value, name: &str) -> bool {
    let types = &schema["type"];
    types == name || types.as_array().is_some_and(|types| types.iter().any(|it| it == name))
}

fn is_typed(schema: &Value) -> bool {
    has_any(schema, &["type", "$ref", "anyOf", "oneOf", "allOf"])
        && (!has_type(schema, "object") || schema["properties"].is_object())
        && (!has_type(schema, "array") || schema["items"].is_object())
}

fn requires_all(object: &Value) -> bool {
    let properties = object["properties"].as_object().into_iter().flat_map(Map::keys);
    let required = object["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    BTreeSet::from_iter(properties.map(String::as_str)) == BTreeSet::from_iter(required)
}

fn has_no_odd_ref(schema: &Value) -> bool {
    let Some(target) = schema["$ref"].as_str() else { return true };
    let is_alone = schema.as_object().is_some_and(|keywords| keywords.len() == 1);
    is_alone && matches!(Vec::from_iter(target.split('/'))[..], ["#", "$defs" | "definitions", _])
}

/// Takes away each target of a `$ref` that refers to none of the others, until a cycle is left.
fn is_recursive(root: &Value) -> bool {
    let mut left = targets(root);
    loop {
        let leads_on = |target: &&str| {
            // A reference that is no pointer is not followed, so it may lead anywhere.
            let schema = target.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
            schema.is_none_or(|schema| !targets(schema).is_disjoint(&left))
        };
        let kept: BTreeSet<_> = left.iter().copied().filter(leads_on).collect();
        if kept.len() == left.len() {
            return !kept.is_empty();
        }
        left = kept;
    }
}

fn targets(schema: &Value) -> BTreeSet<&str> {
    parts(schema).into_iter().filter_map(|part| part["$ref"].as_str()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::SchemaTrait::*;
    use super::*;

    /// An object whose one field has this schema, beside two definitions.
    fn holding(field: Value) -> Value {
        json!({
            "type": "object",
            "properties": { "not": field },
            "required": ["not"],
            "additionalProperties": false,
            "$defs": { "a": { "$ref": "#/$defs/b" }, "b": { "type": "string" } },
        })
    }

    #[test]
    fn each_trait_is_looked_for_at_any_depth() {
        let (text, every) = (
            json!({ "type": "string" }),
            vec![ObjectRoot, Typed, ClosedObjects, AllRequired, PlainRefs, NoRecursion],
        );
        let plain = holding(json!({ "type": "array", "items": { "$ref": "#/$defs/a" } }));
        assert!(NativeSchemas { require: every, ..Default::default() }.include(&plain));

        let optional = json!({ "type": ["object", "null"], "properties": { "a": text } });
        for (lacking, schema) in [
            (ObjectRoot, text.clone()),
            (ObjectRoot, json!({ "type": "object", "anyOf": [{ "required": ["a"] }] })),
            (Typed, holding(json!({}))),
            (Typed, holding(json!(true))),
            (Typed, holding(json!({ "type": "array" }))),
            (Typed, json!({ "type": "object" })),
            (ClosedObjects, holding(json!({ "anyOf": [text, optional] }))),
            (AllRequired, holding(json!({ "type": "array", "items": optional }))),
            (PlainRefs, holding(json!({ "$ref": "#/$defs/a", "description": "A" }))),
            (PlainRefs, holding(json!({ "$ref": "#/properties/not" }))),
            (NoRecursion, holding(json!({ "$ref": "#" }))),
            (NoRecursion, json!({ "$defs": { "a": { "items": { "$ref": "#/$defs/a" } } } })),
        ] {
            let native = NativeSchemas { require: vec![lacking], ..Default::default() };
            assert!(!native.include(&schema), "{lacking:?} in {schema}");
            assert!(NativeSchemas::default().include(&schema));
        }
    }

    #[test]
    fn keywords_are_told_from_names_and_data() {
        let native: NativeSchemas = serde_json::from_value(json!({
            "keywords": ["type", "properties", "const", "format"],
            "values": { "format": "date|time" },
        }))
        .unwrap();
        for (field, is_native) in [
            (json!({ "const": { "minimum": 1 } }), true),
            (json!({ "format": "date" }), true),
            (json!({ "format": "date-time" }), false),
            (json!(true), false),
            (json!({ "minimum": 1 }), false),
        ] {
            let schema = json!({ "type": "object", "properties": { "minimum": field } });
            assert_eq!(native.include(&schema), is_native, "{schema}");
        }
    }
}
