//! What a confined run may do with the file system.

use std::fmt::Display;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::{ErrorCode, Failure};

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

/// What a supervisor does for a program that a launcher wraps, beyond what path rules can say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Enclosure {
    /// The launcher's id.
    pub launcher: String,
    /// The fix for a launcher that cannot start.
    pub hint: Option<String>,
    /// The wrapped program as it was named, which decides its `PATH`.
    pub program: String,
    /// These folders are made if they are missing, and stay.
    pub folders: Vec<PathBuf>,
    /// A rule needs something to apply to, so those of these folders that are missing exist while
    /// the program runs.
    pub placeholders: Vec<EmptyFolder>,
    /// These must stay as they are. No rule can hold a link or a missing file in place.
    pub guarded: Vec<PathBuf>,
    pub logins: Vec<Login>,
}

impl Enclosure {
    pub fn refusal(&self, cause: impl Display) -> Failure {
        let message = format!("launcher `{}` could not start: {cause}", self.launcher);
        Failure { hint: self.hint.clone(), ..Failure::new(ErrorCode::SandboxUnavailable, message) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EmptyFolder {
    pub path: PathBuf,
    /// Whether it is among the project's files, from where git would clean it away.
    pub is_among_files: bool,
}

/// A file whose changes are kept, even in a folder whose changes are thrown away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Login {
    /// Where the program writes it.
    pub path: PathBuf,
    /// The same with a final link resolved.
    pub real: PathBuf,
    /// The JSON fields, at any depth, that a refresh never adds or changes.
    pub fixed_fields: Vec<String>,
}
