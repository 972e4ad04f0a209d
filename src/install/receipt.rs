//! What installing had to create, so that uninstalling removes that and no more.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::run::text::sha256_hex;
use crate::store::StateFolder;
use crate::store::folder::create_parent;
use crate::sys;

const FORMAT: u32 = 1;

/// Holds none of the user's settings. Without one, uninstalling leaves an empty table behind.
#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    format: u32,
    /// How many of the folders above the file were missing.
    pub folders: usize,
    pub file: bool,
    /// The white space that was all the file held.
    pub blank: Option<String>,
    /// The table of servers.
    pub table: bool,
}

impl Receipt {
    pub fn new(file: &Path, text: Option<&str>, table: bool) -> Self {
        let is_blank = |text: &&str| text.trim_start_matches('\u{feff}').trim().is_empty();
        Self {
            format: FORMAT,
            folders: file.ancestors().skip(1).take_while(|folder| !folder.exists()).count(),
            file: text.is_none(),
            blank: text.filter(is_blank).map(String::from),
            table,
        }
    }

    pub fn load(file: &Path) -> Self {
        let bytes = path_for(file).ok().and_then(|path| fs::read(path).ok());
        let receipt = bytes.and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        receipt.filter(|receipt| receipt.format == FORMAT).unwrap_or_default()
    }

    pub fn save(&self, file: &Path) -> anyhow::Result<()> {
        let path = path_for(file)?;
        create_parent(&path)?;
        super::file::replace(
            &path,
            super::file::read(&path)?.as_deref(),
            Some(&serde_json::to_string(self)?),
        )
    }

    /// Removes the receipt, and the folders that were made for `file` if they are empty now.
    pub fn settle(&self, file: &Path) {
        for folder in file.ancestors().skip(1).take(self.folders) {
            let _ = fs::remove_dir(folder);
        }
        let _ = path_for(file).map(fs::remove_file);
    }
}

fn path_for(file: &Path) -> anyhow::Result<PathBuf> {
    let name = sha256_hex(sys::os_bytes(file));
    Ok(StateFolder::from_env()?.path().join("installs").join(format!("{name:.32}.json")))
}
