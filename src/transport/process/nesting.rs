//! Tells how deep inside other runs this relay is.

use std::env;
use std::sync::OnceLock;

use nix::unistd::{Pid, getpid};

use super::platform;
use super::supervisor::{NAME, SUBCOMMAND};

pub const VARIABLE: &str = "RELAY_DEPTH";

/// How many runs this process is inside: 0 at the top.
///
/// The variable crosses sandboxes that hide processes, and the ancestors show through a client
/// that clears the environment.
pub fn depth() -> usize {
    static DEPTH: OnceLock<usize> = OnceLock::new();
    *DEPTH.get_or_init(|| {
        let told = env::var(VARIABLE).ok().and_then(|depth| depth.parse().ok()).unwrap_or(0);
        platform::ancestors(getpid()).filter(|pid| is_supervisor(*pid)).count().max(told)
    })
}

pub fn is_supervisor(pid: Pid) -> bool {
    platform::command_line(pid) == [NAME, SUBCOMMAND]
}
