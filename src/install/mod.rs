//! Registering relay with the programs that call it. Each host is a file in `hosts/`.

mod cache;
mod change;
mod document;
mod extension;
mod file;
mod host;
mod launch;
mod place;
mod receipt;
mod server;
mod settings;

pub use cache::is_cached;
pub use change::{Action, Change};
pub use host::{Host, Scope};
pub use launch::Launch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Install,
    Uninstall,
}

/// Works out the edit, and writes nothing.
pub fn plan(goal: Goal, host: &Host, scope: Scope, launch: &Launch) -> anyhow::Result<Change> {
    let plan_in = |file| match &host.server {
        Some(server) => settings::plan(goal, server, file, launch),
        None => extension::plan(goal, file, launch),
    };
    let (preferred, others) = host.files(scope)?;
    let change = plan_in(preferred)?;
    if goal == Goal::Install || change.action() != Action::Unchanged {
        return Ok(change);
    }
    // The preferred file may have been made after relay went into another.
    let mut elsewhere = others.into_iter().flat_map(plan_in);
    Ok(elsewhere.find(|other| other.action() != Action::Unchanged).unwrap_or(change))
}
