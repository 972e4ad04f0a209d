//! Runs on a worker. The far side is a second sandbox, which a script leads to.

mod faults;
mod groups;
mod running;
mod stopping;
mod untrusted;

use std::process::Command;

use serde_json::Value;

use crate::support::{Finished, RELAY, Run, Sandbox, agent, assert_contains};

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
struct Pair {
    near: Sandbox,
    far: Sandbox,
}

impl Pair {
    fn new() -> Self {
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
    fn set_launcher(&self, script: &str) {
        let command = self.far.relay_command(["worker"]);
        let variables = command
            .get_envs()
            .map(|(name, value)| format!("'{}={}'", name.display(), value.unwrap().display()));
        let worker = format!("env -i {} '{RELAY}' worker", Vec::from_iter(variables).join(" "));
        let script = script.replace("WORKER", &worker);
        self.near.fake_cli("go-far", &format!("echo \"$1\" >> \"$HOME/launched\"\n{script}"));
    }

    fn command(&self, task: &str, flags: &[&str]) -> Command {
        let mut command = agent::command(&self.near, task);
        command.args(["--on", "far"]).args(flags);
        command
    }

    fn run(&self, task: &str, flags: &[&str]) -> Finished {
        self.command(task, flags).run()
    }

    /// The names of the jobs that were `launched` or `stopped`.
    fn jobs(&self, what: &str) -> Vec<String> {
        let list = std::fs::read_to_string(self.near.home().join(what)).unwrap_or_default();
        list.lines().map(String::from).collect()
    }

    fn transcript(&self) -> String {
        self.near.relay(["runs", "transcript"]).success().stdout
    }

    fn wait_until_idle(&self) {
        self.near.wait_until_idle();
        self.far.wait_until_idle();
    }
}

#[track_caller]
fn assert_fails(finished: &Finished, code: &str, message: &str) -> Value {
    let outcome = finished.json();
    assert_ne!(finished.code, Some(0), "{outcome:#}");
    assert_eq!(outcome["error"]["code"], code, "{outcome:#}");
    assert_contains(outcome["error"]["message"].as_str().unwrap(), message);
    outcome
}
