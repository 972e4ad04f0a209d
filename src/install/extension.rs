//! Installing into a host that loads the pi extension.

use std::path::PathBuf;

use serde_json::Value;

use super::change::{Change, Versions};
use super::receipt::Receipt;
use super::{Goal, Launch, file};
use crate::run::{ErrorCode, Failure};

const SOURCE: &str = include_str!("../serve/pi/extension.js");

/// The part of the source that becomes the command.
const PLACEHOLDER: &str = r#"["relay"]"#;

/// In the first line of every version of the extension.
const MARK: &str = "Written by `relay install`";

pub fn plan(goal: Goal, file: PathBuf, launch: &Launch) -> anyhow::Result<Change> {
    let old = file::read(&file)?;
    if old.as_ref().is_some_and(|text| !text.contains(MARK)) {
        let message = format!("{} was not written by relay", file.display());
        let hint = "nothing was changed; move that file away and try again";
        return Err(Failure::new(ErrorCode::ConfigError, message).with_hint(hint).into());
    }
    let (new, receipt) = match goal {
        Goal::Install => {
            let command = Value::from_iter(launch.command()).to_string();
            (Some(SOURCE.replacen(PLACEHOLDER, &command, 1)), Receipt::new(&file, None, false))
        }
        Goal::Uninstall => (None, Receipt::load(&file)),
    };
    let shown = Versions { old: old.clone(), new: new.clone() };
    Ok(Change { file, text: Versions { old, new }, shown, receipt })
}
