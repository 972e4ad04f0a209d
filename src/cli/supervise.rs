//! `relay supervise`, which relay starts for itself to watch over a run's processes.

use anyhow::Context;

use super::Exit;
use crate::transport;

pub fn is_asked_for() -> bool {
    std::env::args_os().skip(1).eq([transport::SUPERVISOR_COMMAND])
}

pub fn execute() -> anyhow::Result<Exit> {
    transport::supervise().context("`relay supervise` is only for relay's own use")?;
    Ok(Exit::Success)
}
