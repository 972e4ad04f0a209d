//! Where the sandbox cannot start, nothing runs.

use serde_json::json;

use crate::support::fixtures::sandbox::refusals::{DENIED, refusal};
use crate::support::fixtures::sandbox::{STATE, command, machine, run};
use crate::support::{Run, agent, assert_contains};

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
