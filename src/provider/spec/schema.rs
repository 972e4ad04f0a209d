use std::collections::BTreeMap;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

/// A subset of JSON Schema.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NativeSchemas {
    /// What must be true of a schema.
    pub require: Vec<SchemaTrait>,
    /// The keywords that it may use, if not all.
    pub keywords: Option<Vec<String>>,
    /// For some keywords, a regular expression that their whole value must match.
    #[schemars(with = "BTreeMap<String, String>")]
    pub values: BTreeMap<String, WholeMatch>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct WholeMatch(pub Regex);

impl TryFrom<String> for WholeMatch {
    type Error = &'static str;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        Regex::new(&format!("^(?:{pattern})$"))
            .map(Self)
            .map_err(|_| "this is not a valid regular expression")
    }
}

/// Something that a backend may ask of a schema.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SchemaTrait {
    /// The answer is an object, and not a choice between schemas.
    ObjectRoot,
    /// Each value has a type, each object its `properties` and each array its `items`.
    Typed,
    /// Each object has `additionalProperties: false`.
    ClosedObjects,
    /// Each object's `required` names exactly its `properties`.
    AllRequired,
    /// Each `$ref` stands alone and names a definition.
    PlainRefs,
    /// No `$ref` leads back to itself.
    NoRecursion,
}
