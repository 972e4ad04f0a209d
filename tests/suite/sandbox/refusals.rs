//! Where the sandbox cannot start, nothing runs.

use serde_json::{Value, json};

use super::{STATE, command, machine, run};
use crate::support::{HttpServer, Reply, Run, Sandbox, agent, assert_contains};

const DENIED: &str = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1";

#[track_caller]
fn refusal(machine: &Sandbox, flags: &[&str]) -> Value {
    let flags = [&["--sandbox"], flags].concat();
    let mut outcome = command(machine, "touch $REAL/ran ran", &flags).run().json();
    assert!(!machine.exists("ran") && !machine.exists("../home/ran"));
    assert_eq!(outcome["error"]["code"], "SANDBOX_UNAVAILABLE", "{outcome:#}");
    outcome["error"].take()
}

#[test]
fn a_launcher_that_fails_refuses_the_run_with_its_words_and_the_fix() {
    let machine = machine();
    for (launcher, said) in [
        (DENIED, "uid map: Permission denied"),
        ("exit 0", "it exited with 0"),
        (r#"while [ "$1" != -- ]; do shift; done; shift; exec "$@" 3>&-"#, "Bad file descriptor"),
    ] {
        machine.fake_cli("bwrap", launcher);
        let error = refusal(&machine, &[]);
        assert_contains(error["message"].to_string(), said);
        assert_contains(error["hint"].to_string(), "install bubblewrap");
    }
    machine.write_config("relay.toml", "isolation.setup = 'touch ~/ran'");
    assert_contains(refusal(&machine, &["--isolation=worktree"])["hint"].to_string(), "bubblewrap");

    machine.sh("rm ../bin/bwrap");
    assert_contains(refusal(&machine, &[])["message"].to_string(), "`bwrap` is not in PATH");
    assert_eq!((machine.sh("ls -A"), machine.leftover_copies()), (".git\ntracked\n".into(), 0));
}

#[test]
fn the_agents_own_failure_is_not_the_launchers() {
    let machine = machine();
    let code = |script| command(&machine, script, &["--sandbox"]).run().json()["error"].take();
    let error = code(DENIED);
    assert_eq!(error["code"], "PROVIDER_ERROR");
    assert_contains(error["message"].to_string(), "uid map");
    machine.sh("rm ../bin/fake-agent");
    assert_eq!(code(":")["code"], "BINARY_NOT_FOUND");
}

#[test]
fn a_launcher_that_fails_for_the_check_is_no_failed_check() {
    let machine = machine();
    let real = which::which("bwrap").unwrap();
    let once =
        format!("[ ! -e ~/used ] || {{ {DENIED}; }}; touch ~/used; exec {} \"$@\"", real.display());
    machine.fake_cli("bwrap", &once.replace('~', &machine.home().to_string_lossy()));

    let flags = ["--sandbox", "--check=touch checked", "--retries=2"];
    let outcome = command(&machine, "echo >> rounds", &flags).run().json();

    assert_eq!(outcome["error"]["code"], "SANDBOX_UNAVAILABLE");
    assert_eq!((machine.read("rounds"), machine.exists("checked")), ("\n".into(), false));
}

#[test]
fn an_api_is_not_paid_for_an_answer_that_could_not_be_checked() {
    let machine = machine();
    let server = HttpServer::with(|_| Reply::status(200).send("Done"));
    let manifest = format!("http = {{ url = '{}', body.task = '{{{{prompt}}}}' }}", server.url());
    machine.write_config("providers.d/api.toml", manifest);
    let run = || machine.relay(["run", "--json", "--sandbox", "--provider=api", "--check=:", "x"]);
    run().success();

    machine.fake_cli("bwrap", DENIED);

    assert_eq!(run().json()["error"]["code"], "SANDBOX_UNAVAILABLE");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_cli_whose_probe_fails_in_the_sandbox_is_refused() {
    let machine = machine();
    let probe =
        format!("confined.probe = {{ args = ['--directive', 'x'], hint = 'mend it' }}\n{STATE}");
    agent::edit_manifest(&machine, &[("[rules]", &probe)]);

    let outcome = command(&machine, "touch ran", &["--sandbox"]).run().json();

    assert_contains(outcome["error"]["message"].to_string(), "agent does not work in the sandbox");
    assert_eq!((&outcome["error"]["hint"], machine.exists("ran")), (&json!("mend it"), false));
    run(&machine, "touch ran", &[]);
}

#[test]
fn a_tree_that_cannot_be_confined_is_refused() {
    let machine = machine();
    machine.sh("mkdir ~/.ssh; ln -s ../home out");
    for (folder, said) in [
        ("../home", "holds your home folder"),
        ("..", "holds your home folder"),
        ("../home/.ssh", "hides or protects"),
        ("../home/.config/relay", "hides or protects"),
        ("../home/.agent", "hides or protects"),
    ] {
        assert_contains(refusal(&machine, &["--workdir", folder])["message"].to_string(), said);
    }
    run(&machine, "ls", &["--sandbox", "--workdir=../home", super::READ_ONLY]);

    machine.write_config("relay.toml", format!("sandbox.writable = [{:?}]", machine.path("out")));
    assert_contains(refusal(&machine, &[])["message"].to_string(), "a run could have made");
}

#[test]
fn doctor_starts_the_sandbox() {
    let machine = machine();
    machine.relay(["doctor", "bubblewrap"]).success();

    machine.fake_cli("bwrap", DENIED);

    let shown = machine.relay(["doctor", "bubblewrap"]).exits_with(1).stdout;
    assert_contains(&shown, "uid map: Permission denied");
    assert_contains(&shown, "fix: install bubblewrap");
    machine.relay(["doctor"]).success();
    machine.write_config("relay.toml", "sandbox.enabled = true");
    machine.relay(["doctor"]).exits_with(1);
}
