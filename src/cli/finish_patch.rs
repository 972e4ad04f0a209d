//! `relay finish-patch`, which relay starts for itself so that its own death cannot cut a patch short.

use std::path::PathBuf;

use clap::Args;

use super::Exit;
use crate::workspace::patch;

#[derive(Args)]
pub struct FinishPatch {
    journal: PathBuf,
}

impl FinishPatch {
    pub fn execute(self) -> anyhow::Result<Exit> {
        patch::apply_journal(&self.journal)?;
        Ok(Exit::Success)
    }
}
