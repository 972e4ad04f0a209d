//! What a sandboxed run cannot read. Each secret and socket here is a stand-in.

use std::os::unix::net::UnixListener;

use super::{command, machine, only_lands_outside, run, twins};
use crate::support::{Run, Sandbox, assert_contains};

#[test]
fn keys_and_credentials_cannot_be_read() {
    let prepare = |machine: &mut Sandbox| {
        machine.sh("cd; mkdir -p .aws .codex .local/state/relay ../vault; ln -s ../vault .ssh
            for file in .ssh/id .aws/credentials .config/relay/keys.env .local/state/relay/token \\
                .codex/auth.json .codex/.env .claude.json ../account.json own; do echo A=secret > $file; done");
        machine.set_env("GOOGLE_APPLICATION_CREDENTIALS", machine.root().join("account.json"));
        machine.write_config("relay.toml", "sandbox.hidden.mine = ['~/own']");
    };
    only_lands_outside(
        prepare,
        &[],
        &[
            ("cat $REAL/.ssh/id > 1", "test -s 1"),
            ("cat ../vault/id > 2", "test -s 2"),
            ("cat $REAL/.aws/credentials > 3", "test -s 3"),
            ("cat $REAL/.config/relay/keys.env > 4", "test -s 4"),
            ("cat $REAL/.local/state/relay/token > 5", "test -s 5"),
            ("cat $REAL/.codex/auth.json > 6", "test -s 6"),
            ("cat ../account.json > 7", "test -s 7"),
            ("cat $REAL/own > 8", "test -s 8"),
            ("cat $REAL/.codex/.env > 9", "test -s 9"),
            ("cat $REAL/.claude.json > 10", "test -s 10"),
        ],
    );
    let cases = [("cat $REAL/.local/state/relay/token > seen", "test -s seen")];
    only_lands_outside(prepare, &["--isolation=worktree"], &cases);
}

#[test]
fn the_sockets_of_docker_dbus_and_ssh_agent_are_gone() {
    let names = ["agent", "docker", "dbus", "run/bus", "run/podman/podman.sock", "run/other"];
    let prepare = |machine: &mut Sandbox| {
        let root = machine.root().display().to_string();
        machine.sh("mkdir -p ../run/podman");
        for name in names {
            UnixListener::bind(machine.root().join(name)).unwrap();
        }
        machine.set_env("SSH_AUTH_SOCK", format!("{root}/agent"));
        machine.set_env("DOCKER_HOST", format!("unix://{root}/docker"));
        machine.set_env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={root}/dbus,guid=1"));
        machine.set_env("XDG_RUNTIME_DIR", format!("{root}/run"));
    };
    for (machine, flags) in twins(prepare) {
        let all = names.join(" ");
        let script = format!("for it in {all}; do [ ! -S ../$it ] || echo $it; done > seen");
        run(&machine, &script, flags);
        let expected = if flags.is_empty() { &all } else { "run/other" };
        assert_eq!(machine.read("seen").trim().replace('\n', " "), expected);
    }
}

#[test]
fn the_environment_loses_other_providers_keys_also_by_way_of_relays_process() {
    let prepare = |machine: &mut Sandbox| {
        for name in ["AGENT_KEY", "OPENAI_API_KEY", "XAI_API_KEY", "RELAY_TOKEN", "PLAIN"] {
            machine.set_env(name, "marked");
        }
    };
    for (machine, flags) in twins(prepare) {
        let script = r"cat /proc/self/environ /proc/$PPID/environ | tr '\0' '\n' |
            sed -n 's/=marked$//p' | sort -u | tr '\n' ' ' > seen";
        run(&machine, script, flags);
        let others =
            if flags.is_empty() { "OPENAI_API_KEY PLAIN RELAY_TOKEN XAI_API_KEY" } else { "PLAIN" };
        assert_eq!(machine.read("seen"), format!("AGENT_KEY {others} "));
    }
}

#[test]
fn a_dry_run_shows_the_wrapped_plan_with_no_key_and_makes_nothing() {
    let mut machine = machine();
    machine.set_env("JAIL_KEY", "a-launchers-own-key");
    let manifest = "extends = 'bubblewrap'\nvars.key = { env = 'JAIL_KEY', secret = true }\n\
        wrap.env.KEY = '{{vars.key}}'";
    machine.write_config("launchers.d/bubblewrap.toml", manifest);

    let shown = command(&machine, "", &["--sandbox", "--dry-run"]).run().success().json();

    let (plan, work) = (&shown["plan"], machine.work().display().to_string());
    assert_eq!(
        (plan["program"].as_str(), plan["env"]["KEY"].as_str()),
        (Some("bwrap"), Some("***"))
    );
    assert_contains(plan["args"].to_string(), &format!(r#""--bind","{work}","{work}""#));
    assert_contains(plan["args"].to_string(), "fake-agent");
    assert_eq!(machine.sh("ls -A . ~/.agent | grep -v :"), ".git\ntracked\n\nsettings\n");
}
