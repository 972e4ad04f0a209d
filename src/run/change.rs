use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::Secrets;

/// What happened to one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// Relative to the repository's root; outside git, to the workdir.
    pub path: String,
    /// How the file changed.
    pub status: ChangeStatus,
    /// Where a renamed file was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_path: Option<String>,
    /// Null for a binary file, and for one whose content relay did not keep.
    pub lines_added: Option<u64>,
    /// Null when `lines_added` is.
    pub lines_deleted: Option<u64>,
}

/// How a file changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChangeStatus {
    Added,
    Modified,
    Deleted,
    Renamed,
}

impl Change {
    pub fn hide(&mut self, secrets: &Secrets) {
        secrets.hide_all(self.old_path.iter_mut().chain([&mut self.path]));
    }
}
