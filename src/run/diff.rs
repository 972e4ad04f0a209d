//! Which of a repository's changes a request attaches.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};

/// It is written as a git ref, or as a boolean, of which `true` stands for `HEAD`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Diff {
    /// Turns down the diff that a role would attach.
    Off,
    Uncommitted,
    /// All since the merge base with this ref.
    Since(String),
}

impl From<&str> for Diff {
    fn from(text: &str) -> Self {
        match text {
            "false" => Self::Off,
            "true" | "HEAD" => Self::Uncommitted,
            base => Self::Since(base.to_owned()),
        }
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => f.write_str("no changes"),
            Self::Uncommitted => f.write_str("the uncommitted changes"),
            Self::Since(base) => write!(f, "the changes since {base}"),
        }
    }
}

impl Serialize for Diff {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Off => serializer.serialize_bool(false),
            Self::Uncommitted => serializer.serialize_str("HEAD"),
            Self::Since(base) => serializer.serialize_str(base),
        }
    }
}

impl<'de> Deserialize<'de> for Diff {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(DiffVisitor)
    }
}

struct DiffVisitor;

impl Visitor<'_> for DiffVisitor {
    type Value = Diff;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("true, false or a git ref in quotes")
    }

    fn visit_bool<E: de::Error>(self, is_wanted: bool) -> Result<Diff, E> {
        Ok(if is_wanted { Diff::Uncommitted } else { Diff::Off })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Diff, E> {
        Ok(text.into())
    }
}

impl JsonSchema for Diff {
    fn schema_name() -> Cow<'static, str> {
        "Diff".into()
    }

    /// MCP clients are shown only the first type, which can say all that the other can.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "boolean"] })
    }
}
