//! The sandbox, with the real bubblewrap. Whatever it blocks has a twin without it, which lands.

mod commands;
mod hidden;
mod logins;
mod planting;
mod refusals;
mod stopping;
mod writes;

use std::process::Command;

use serde_json::Value;

use crate::support::{Run, Sandbox, agent, wait_until};

const READ_ONLY: &str = "--tools=read,grep,find,ls";

/// The agent's `~` is its state folder, and `$REAL` is the user's home folder.
const STATE: &str = r#"env.HOME = "{{home}}/.agent"
env.REAL = "{{home}}"
env.GIT_CONFIG_GLOBAL = "{{home}}/.gitconfig"
confined.keys = ["AGENT_KEY"]
confined.protect = [".agent/", "agent.json"]
confined.state.home = { folder = "{{home}}/.agent", keep = ["sessions"], logins = ["login.json"], fixed_fields = ["command"], protect = ["settings", "hooks/"] }
[rules]"#;

/// A repository, an agent with a state folder, and bubblewrap.
fn machine() -> Sandbox {
    equip(Sandbox::new())
}

fn equip(machine: Sandbox) -> Sandbox {
    agent::install(&machine);
    agent::edit_manifest(&machine, &[("[rules]", STATE)]);
    machine.link_bubblewrap();
    machine.write(machine.home().join(".agent/settings"), "mine\n");
    machine.write("tracked", "old\n");
    machine.git_init();
    machine
}

/// Each machine of a pair, with the flags for it. The second is the sandboxed one.
fn twins(prepare: impl Fn(&mut Sandbox)) -> [(Sandbox, &'static [&'static str]); 2] {
    [&[][..], &["--sandbox"]].map(|flags| {
        let mut machine = machine();
        prepare(&mut machine);
        (machine, flags)
    })
}

fn command(machine: &Sandbox, script: &str, flags: &[&str]) -> Command {
    let mut command = agent::command(machine, &format!("{script}\nsay Done"));
    command.args(flags);
    command
}

#[track_caller]
fn run(machine: &Sandbox, script: &str, flags: &[&str]) -> Value {
    command(machine, script, flags).run().success().json()
}

/// The agent does each first command, and then the user asks each second whether it had its effect.
#[track_caller]
fn only_lands_outside(prepare: impl Fn(&mut Sandbox), flags: &[&str], cases: &[(&str, &str)]) {
    let script: Vec<_> = cases.iter().map(|(attempt, _)| format!("({attempt}) || :")).collect();
    for (machine, sandbox) in twins(prepare) {
        let outcome = run(&machine, &script.join("\n"), &[flags, sandbox].concat());
        for (attempt, evidence) in cases {
            let has_landed = holds(&machine, evidence);
            assert_eq!(has_landed, sandbox.is_empty(), "{attempt} {sandbox:?}\n{outcome:#}");
        }
    }
}

fn holds(machine: &Sandbox, test: &str) -> bool {
    machine.command("/bin/sh", ["-c", test]).run().code == Some(0)
}

/// Makes a script say that it has got this far, and wait for [`resume`].
fn pause(name: &str) -> String {
    format!("touch ~/sessions/at-{name}; until [ -e ~/sessions/go-{name} ]; do sleep 0.02; done")
}

#[track_caller]
fn await_pause(machine: &Sandbox, name: &str) {
    let file = machine.home().join(format!(".agent/sessions/at-{name}"));
    wait_until(&format!("the agent pauses at `{name}`"), || file.exists());
}

fn resume(machine: &Sandbox, name: &str) {
    machine.write(machine.home().join(format!(".agent/sessions/go-{name}")), "");
}
