//! The costly cases of `sandbox::refusals` in `tests/suite`.

use crate::support::fixtures::sandbox::refusals::{DENIED, refusal};
use crate::support::fixtures::sandbox::{READ_ONLY, machine, run};
use crate::support::{HttpServer, Reply, assert_contains};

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
    run(&machine, "ls", &["--sandbox", "--workdir=../home", READ_ONLY]);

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
