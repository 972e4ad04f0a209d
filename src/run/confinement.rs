//! What a confined run may do with the file system.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

/// What a run may do with a path and all that is below it. Of two rules, the later wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PathRule {
    /// A full path.
    pub path: PathBuf,
    /// What the run may do there.
    pub access: Access,
    /// Whether it is a folder.
    pub is_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, VariantNames)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Access {
    /// It can be read, and not changed.
    Read,
    /// It can be changed.
    Write,
    /// It can be changed, and the changes are thrown away.
    Discard,
    /// A new, empty and writable folder takes its place.
    Private,
    /// It cannot be read.
    Hidden,
}
