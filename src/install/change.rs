//! An edit of a host's file, worked out but not yet made.

use std::path::PathBuf;

use anyhow::Context;
use serde::Serialize;

use super::file;
use super::receipt::Receipt;
use crate::run::text_diff;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Added,
    Updated,
    Removed,
    Unchanged,
}

/// Something before and after the change. `None` is absent.
#[derive(Default)]
pub(super) struct Versions {
    pub old: Option<String>,
    pub new: Option<String>,
}

pub struct Change {
    pub file: PathBuf,
    /// The whole file.
    pub(super) text: Versions,
    /// Only relay's part of it, fit to be printed.
    pub(super) shown: Versions,
    pub(super) receipt: Receipt,
}

impl Change {
    pub fn action(&self) -> Action {
        match (&self.shown.old, &self.shown.new) {
            _ if self.text.old == self.text.new => Action::Unchanged,
            (None, _) => Action::Added,
            (_, None) => Action::Removed,
            _ => Action::Updated,
        }
    }

    /// A unified diff of relay's part alone, since the lines around it may hold keys.
    pub fn diff(&self) -> String {
        let [old, new] =
            [&self.shown.old, &self.shown.new].map(|text| text.as_deref().unwrap_or(""));
        let name = self.file.to_string_lossy();
        let hunks = text_diff::unified(old, new);
        if hunks.is_empty() { hunks } else { format!("--- {name}\n+++ {name}\n{hunks}") }
    }

    pub fn apply(&self) -> anyhow::Result<()> {
        let action = self.action();
        if action != Action::Unchanged {
            file::replace(&self.file, self.text.old.as_deref(), self.text.new.as_deref())
                .with_context(|| format!("cannot change {}", self.file.display()))?;
        }
        match action {
            Action::Added => {
                if let Err(error) = self.receipt.save(&self.file) {
                    tracing::warn!("cannot note what was created, for uninstalling: {error:#}");
                }
            }
            Action::Removed => self.receipt.settle(&self.file),
            Action::Updated | Action::Unchanged => {}
        }
        Ok(())
    }
}
