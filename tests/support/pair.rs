//! Two sandboxes, and the launcher `far`, whose script leads from the one to the other.

use std::process::Command;

use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use super::{Finished, RELAY, Run, Sandbox, agent, assert_contains};

const LAUNCHER: &str = r#"
hint = "ask the keeper of the far side"
vars.send_env.default = []
[worker]
program = "go-far"
args = ["{{job}}"]
send_env = "{{vars.send_env}}"
stop = { program = "stop-far", args = ["{{job}}"] }
"#;

/// Only `far` has the agent's program, and only `near` its manifest.
pub struct Pair {
    pub near: Sandbox,
    pub far: Sandbox,
}

impl Default for Pair {
    fn default() -> Self {
        Self::new()
    }
}

impl Pair {
    pub fn new() -> Self {
        let pair = Self { near: Sandbox::new(), far: Sandbox::new() };
        agent::edit_manifest(&pair.near, &[]);
        pair.far.link_program(env!("CARGO_BIN_EXE_fake-agent"));
        pair.near.write_config("launchers.d/far.toml", LAUNCHER);
        pair.near.fake_cli("stop-far", r#"echo "$1" >> "$HOME/stopped""#);
        pair.set_launcher("exec WORKER");
        pair.near.write("src/a", "old\n");
        pair.near.write("src/b", "old\n");
        pair.near.write(".gitignore", "*.log\n");
        pair.near.git_init();
        pair
    }

    /// In `script`, `WORKER` stands for the command that starts relay on the far side.
    pub fn set_launcher(&self, script: &str) {
        let command = self.far.relay_command(["worker"]);
        let variables = command
            .get_envs()
            .map(|(name, value)| format!("'{}={}'", name.display(), value.unwrap().display()));
        let worker = format!("env -i {} '{RELAY}' worker", Vec::from_iter(variables).join(" "));
        let script = script.replace("WORKER", &worker);
        self.near.fake_cli("go-far", &format!("echo \"$1\" >> \"$HOME/launched\"\n{script}"));
    }

    pub fn command(&self, task: &str, flags: &[&str]) -> Command {
        let mut command = agent::command(&self.near, task);
        command.args(["--on", "far"]).args(flags);
        command
    }

    pub fn run(&self, task: &str, flags: &[&str]) -> Finished {
        self.command(task, flags).run()
    }

    /// The names of the jobs that were `launched` or `stopped`.
    pub fn jobs(&self, what: &str) -> Vec<String> {
        let list = std::fs::read_to_string(self.near.home().join(what)).unwrap_or_default();
        list.lines().map(String::from).collect()
    }

    pub fn transcript(&self) -> String {
        self.near.relay(["runs", "transcript"]).success().stdout
    }

    pub fn signal_worker(&self, signal: Signal) {
        let mut processes = self.far.processes_by_id().into_iter();
        let (worker, _) = processes.find(|(_, command)| command.contains("relay worker ")).unwrap();
        kill(worker, signal).unwrap();
    }

    pub fn wait_until_idle(&self) {
        self.near.wait_until_idle();
        self.far.wait_until_idle();
    }
}

#[track_caller]
pub fn assert_fails(finished: &Finished, code: &str, message: &str) -> Value {
    let outcome = finished.json();
    assert_ne!(finished.code, Some(0), "{outcome:#}");
    assert_eq!(outcome["error"]["code"], code, "{outcome:#}");
    assert_contains(outcome["error"]["message"].as_str().unwrap(), message);
    outcome
}
