//! Tells what runs this relay is inside, and what they allow.
//!
//! Each fact comes two ways. A variable crosses sandboxes that hide processes, and the supervisors
//! among this process's ancestors show through a client that clears the environment.

use std::env;
use std::sync::LazyLock;

use nix::unistd::{Pid, getpid};

use super::supervisor::{NAME, SUBCOMMAND};
use super::{platform, server};
use crate::run::{Tool, Tools};

pub const DEPTH: &str = "RELAY_DEPTH";

/// A run's tools, in the environment of its program and of its supervisor.
pub const TOOLS: &str = "RELAY_PARENT_TOOLS";

static SUPERVISORS: LazyLock<Vec<Pid>> = LazyLock::new(|| {
    let is_supervisor = |pid: &Pid| platform::command_line(*pid) == [NAME, SUBCOMMAND];
    platform::ancestors(getpid()).filter(is_supervisor).collect()
});

/// How many runs this process is inside: 0 at the top.
pub fn depth() -> usize {
    static LEVELS: LazyLock<usize> = LazyLock::new(|| {
        let told = env::var(DEPTH).ok().and_then(|depth| depth.parse().ok());
        SUPERVISORS.len().max(told.unwrap_or(0))
    });
    *LEVELS
}

/// The tools that every run around this process has: all of them at the top.
pub fn inherited_tools() -> Tools {
    static INHERITED: LazyLock<Tools> = LazyLock::new(|| {
        let told = env::var(TOOLS).ok().filter(|list| !list.is_empty() && depth() > 0);
        let told = told.as_deref().map(known_tools);
        let limits = SUPERVISORS.iter().filter_map(|pid| match platform::environment(*pid) {
            Some(variables) => {
                let list =
                    variables.iter().find_map(|it| it.strip_prefix(TOOLS)?.strip_prefix('='));
                list.map(known_tools)
            }
            // A supervisor that cannot be asked may be that of a read-only run.
            None => told.or(Some(Tools::read_only())),
        });
        limits.chain(told).fold(Tools::all(), Tools::within)
    });
    *INHERITED
}

/// The parent may be a later relay, which has more tools.
fn known_tools(list: &str) -> Tools {
    list.split(',').filter_map(|name| name.trim().parse::<Tool>().ok()).collect()
}

/// Whether the process supervises a run or a recorded server.
pub fn is_any_supervisor(pid: Pid) -> bool {
    let words = platform::command_line(pid);
    [NAME, server::SUPERVISOR_NAME].iter().any(|name| words == [name, SUBCOMMAND])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tools_read_back_as_they_were_written() {
        for tools in [Tools::none(), Tools::read_only(), Tools::standard(), Tools::all()] {
            assert_eq!(known_tools(&tools.to_string()), tools);
        }
        assert_eq!(known_tools("teleport, read"), [Tool::Read].into_iter().collect());
    }
}
