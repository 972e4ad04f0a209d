//! What a sandboxed run cannot read. Each secret and socket here is a stand-in.

use crate::support::fixtures::sandbox::{command, machine, only_lands_outside};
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
