//! Runs the user's command that readies a new copy.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::Command;

use super::GIT_LOCATIONS;
use crate::run::Failure;
use crate::sys::SHELL;
use crate::workspace::Git;

const QUOTED_BYTES: u64 = 2 << 10;

/// Says how the command ended, and what it printed last.
#[derive(Debug, thiserror::Error)]
#[error("`isolation.setup` {0}")]
pub struct SetupFailed(String);

pub fn run(git: &Git, script: &str, copy: &Path, origin: &Path) -> io::Result<()> {
    let mut output = tempfile::tempfile()?;
    let mut command = Command::new(SHELL);
    command.args(["-c", &format!(r#"exec {SHELL} -c "$0" 2>&1"#), script]);
    command.current_dir(copy).env("RELAY_ORIGIN", origin);
    for name in GIT_LOCATIONS {
        command.env_remove(name);
    }
    let ending = match git.supervise(command, origin, output.try_clone()?) {
        Ok(status) if status.success() => return Ok(()),
        _ if git.stopped().is_some() => "was stopped".to_owned(),
        Ok(status) => format!("ended with {status}"),
        Err(error) if Failure::of_sandbox(&error).is_some() => {
            return Err(error);
        }
        Err(error) => format!("could not be run: {error}"),
    };
    Err(io::Error::other(SetupFailed(match last_lines(&mut output)?.trim() {
        "" => ending,
        printed => format!("{ending}: {printed}"),
    })))
}

fn last_lines(output: &mut File) -> io::Result<String> {
    let start = output.metadata()?.len().saturating_sub(QUOTED_BYTES);
    let mut bytes = Vec::new();
    output.seek(SeekFrom::Start(start))?;
    output.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    // The rest of a key that is cut in two could not be masked.
    Ok(text.split_inclusive('\n').skip(usize::from(start > 0)).collect())
}
