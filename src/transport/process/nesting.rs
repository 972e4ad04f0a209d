//! Tells what runs this relay is inside, and what they allow.
//!
//! Each fact comes two ways. A variable crosses sandboxes that hide processes, and the supervisors
//! among this process's ancestors show through a client that clears the environment.

use std::env;
use std::sync::LazyLock;

use crate::run::{Tool, Tools};
use crate::sys::supervisor::{Enclosing, TOOLS_VARIABLE};

pub const DEPTH_VARIABLE: &str = "RELAY_DEPTH";

/// Names the launcher that confines this process, if one does.
pub const SANDBOX_VARIABLE: &str = "RELAY_IN_SANDBOX";

static SUPERVISORS: LazyLock<Vec<Enclosing>> = LazyLock::new(Enclosing::all);

/// How many runs this process is inside: 0 at the top.
pub fn depth() -> usize {
    static LEVELS: LazyLock<usize> = LazyLock::new(|| {
        let told = env::var(DEPTH_VARIABLE).ok().and_then(|depth| depth.parse().ok());
        SUPERVISORS.len().max(told.unwrap_or(0))
    });
    *LEVELS
}

/// The tools that every run around this process has: all of them at the top.
pub fn inherited_tools() -> Tools {
    static INHERITED: LazyLock<Tools> = LazyLock::new(|| {
        let told = env::var(TOOLS_VARIABLE).ok().filter(|list| !list.is_empty() && depth() > 0);
        let told = told.as_deref().map(known_tools);
        let limits = SUPERVISORS.iter().filter_map(|outer| match outer.environment() {
            Some(variables) => {
                let list = variables
                    .iter()
                    .find_map(|it| it.strip_prefix(TOOLS_VARIABLE)?.strip_prefix('='));
                list.map(known_tools)
            }
            // A supervisor that cannot be asked may be that of a read-only run.
            None => told.or(Some(Tools::read_only())),
        });
        limits.chain(told).fold(Tools::all(), Tools::within)
    });
    *INHERITED
}

/// Returns the variables that keep a process as nested as this one, once it has other ancestors.
pub fn nesting_env() -> Vec<(&'static str, String)> {
    match depth() {
        0 => Vec::new(),
        depth => vec![
            (DEPTH_VARIABLE, depth.to_string()),
            (TOOLS_VARIABLE, inherited_tools().to_string()),
        ],
    }
}

/// The parent may be a later relay, which has more tools.
fn known_tools(list: &str) -> Tools {
    list.split(',').filter_map(|name| name.trim().parse::<Tool>().ok()).collect()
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
