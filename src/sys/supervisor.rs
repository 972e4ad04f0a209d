//! Runs a program so that nothing it starts outlives the run.
//!
//! Each platform has its own supervisor. This is what any of them is told, and what it reports.

use std::borrow::Cow;
use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use super::lease::Lease;
pub use super::platform::supervisor::{
    Enclosing, Handle, add_variables, check_supported, keep_warm, supervise, through_gate, warm_up,
};
use crate::run::{Enclosure, Ending, Failure, ScratchFile};

/// With this as its only argument, relay is a supervisor.
pub const SUBCOMMAND: &str = "supervise";

/// Holds a run's tools, in the environment of its program and of its supervisor.
pub const TOOLS_VARIABLE: &str = "RELAY_PARENT_TOOLS";

/// Says what to start. Paths are absolute, and `OsString` because JSON cannot hold every `PathBuf`.
#[derive(Serialize, Deserialize)]
pub struct ProgramSpec<'a> {
    pub program: OsString,
    pub args: Vec<OsString>,
    pub unset_env: Cow<'a, [String]>,
    pub env: Vec<(String, OsString)>,
    pub workdir: OsString,
    pub scratch: Option<OsString>,
    pub files: Cow<'a, [ScratchFile]>,
    pub lease: Option<OsString>,
    #[serde(default)]
    pub enclosure: Option<Box<Enclosure>>,
    /// What is left of the wall limit, which has to hold also while relay is suspended.
    pub time_left: Option<Duration>,
    /// Is run afterwards unless the program exits with 0, to end what that began elsewhere.
    #[serde(default)]
    pub stop: Option<Box<Self>>,
}

impl ProgramSpec<'_> {
    #[cfg_attr(windows, expect(dead_code, reason = "only a supervisor calls it"))]
    pub(super) fn stop_after(&self, report: &ExitReport) -> Option<&Self> {
        let has_failed = report.ending.as_ref().is_ok_and(|it| *it != Ending::Exited(0));
        self.stop.as_deref().filter(|_| has_failed)
    }
}

/// The supervisor sends this once the program's processes and scratch folder are gone.
#[derive(Serialize, Deserialize)]
pub struct ExitReport {
    /// This is [`Ending::Cancelled`] or [`Ending::WallLimit`] if the supervisor stopped the program.
    pub ending: Result<Ending, Failure>,
    /// Whether the supervisor stays for another program.
    pub reusable: bool,
    /// The names of the programs that outlived the one it started, and had to be stopped.
    #[serde(default)]
    pub leftovers: Vec<String>,
    /// What it had to undo or could not keep for a wrapped program.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl ExitReport {
    pub(super) fn new(ending: Result<Ending, Failure>) -> Self {
        Self { ending, reusable: false, leftovers: Vec::new(), warnings: Vec::new() }
    }
}

impl From<Failure> for ExitReport {
    fn from(failure: Failure) -> Self {
        Self::new(Err(failure))
    }
}
