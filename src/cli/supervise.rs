//! `relay supervise`, which relay starts for itself to watch over a run's processes.

use anyhow::Context;

use super::Exit;
use crate::sys::supervisor;

pub fn is_asked_for() -> bool {
    std::env::args_os().skip(1).eq([supervisor::SUBCOMMAND])
}

pub fn execute() -> anyhow::Result<Exit> {
    supervisor::supervise().context("`relay supervise` is only for relay's own use")?;
    Ok(Exit::Success)
}
