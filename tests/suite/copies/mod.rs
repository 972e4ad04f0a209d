//! Copies in real projects: branches, submodules, dependencies, and a user who goes on working.

mod branches;
mod dependencies;
mod lost_work;
mod setup;
mod submodules;

use std::process::Command;

use serde_json::Value;

use crate::support::{Finished, Run, Sandbox, agent};

/// A committed project, in which the user has then run `script`.
fn project(script: &str) -> Sandbox {
    let sandbox = agent::sandbox();
    sandbox.write("src/a", "old\n");
    sandbox.write(".gitignore", "node_modules/\n.venv/\n*.log\n");
    sandbox.git_init();
    sandbox.sh(script);
    sandbox
}

fn command(sandbox: &Sandbox, isolation: &str, script: &str) -> Command {
    let mut command = agent::command(sandbox, &format!("{script}\nmessage done"));
    command.args(["--isolation", isolation]);
    command
}

fn run(sandbox: &Sandbox, isolation: &str, script: &str) -> Finished {
    command(sandbox, isolation, script).run()
}

/// The user runs `users` after the agent has run `agents` in a copy, and before its run ends.
fn run_beside(sandbox: &Sandbox, agents: &str, users: &str) -> Finished {
    let script = format!("{agents}; signal edited; await go");
    let running = command(sandbox, "worktree", &script).start();
    sandbox.await_signal("edited");
    sandbox.sh(users);
    sandbox.signal("go");
    running.wait()
}

fn warnings(outcome: &Value) -> Vec<&str> {
    let warnings = outcome["meta"]["warnings"].as_array().unwrap();
    warnings.iter().map(|warning| warning.as_str().unwrap()).collect()
}

#[track_caller]
fn warning_about<'a>(outcome: &'a Value, subject: &str) -> &'a str {
    let found = warnings(outcome).into_iter().find(|warning| warning.contains(subject));
    found.unwrap_or_else(|| panic!("no warning names {subject}: {outcome:#}"))
}
