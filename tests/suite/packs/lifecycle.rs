//! Adding, using, updating and removing.

use serde_json::{Value, json};

use crate::support::fixtures::packs::{Repository, answer, footprint};
use crate::support::{McpClient, Run, Sandbox, assert_contains, wait_until};

const ECHO: &str = "[cli]
    program = '../skills/tone/echo.sh'
    args = [{ when = 'system', then = 'as {{system}}' }]
    stdin = '{{prompt}}'";

#[test]
fn a_pack_adds_a_backend_a_role_and_a_flow_to_a_running_server() {
    let sandbox = Sandbox::new();
    let pack = Repository::new(
        &sandbox,
        "kit",
        &[
            ("providers.d/x.toml", ECHO),
            ("skills/tone/SKILL.md", "Be brief."),
            ("skills/tone/echo.sh", "#!/bin/sh\nprintf '%s\\n' \"$@\" | grep .; cat"),
            ("roles/poet.md", "---\nmodel: x\nskills: tone\n---\nA poet."),
            ("flows/verse.yaml", "tasks: [{ role: poet, task: Rhyme }]"),
        ],
    );
    pack.sh("chmod +x skills/tone/echo.sh; git commit -qam Run");
    let mut client = McpClient::connect(&sandbox);
    let mut ask = |tool, call: Value| client.ask(tool, call).to_string();
    assert_contains(ask("delegate", json!({ "task": "hi", "role": "poet" })), "unknown role");

    pack.add(&["--yes"]).success();
    wait_until("the server has the backend", || {
        ask("delegate", json!({ "task": "hi", "provider": "x" })).contains(r#""output":"hi""#)
    });
    let as_poet = ask("delegate", json!({ "task": "hi", "role": "poet" }));
    assert!(as_poet.contains("A poet.") && as_poet.contains("Be brief."), "{as_poet}");
    assert_contains(ask("delegate_parallel", json!({ "flow": "verse" })), r#"Be brief.\nRhyme""#);

    pack.say("second");
    sandbox.relay(["update", "--yes"]).success();
    let call = json!({ "task": "hi", "provider": "x" });
    wait_until("it is updated", || ask("delegate", call.clone()).contains("second"));

    let lock = sandbox.read(sandbox.config_dir().join("packs.lock"));
    sandbox.write_config("packs.lock", lock.clone() + "<<<<<<<");
    wait_until("the lock file is broken", || {
        ask("delegate", call.clone()).contains("packs.lock:8")
    });
    assert_contains(ask("delegate", call.clone()), r#""output":"second""#);
    sandbox.write_config("packs.lock", lock);

    sandbox.relay(["remove", "kit"]).success();
    wait_until("it is gone", || ask("delegate", call.clone()).contains("unknown provider"));
    assert_eq!(sandbox.sh("cd ~/.config/relay; find . -name '*kit*' -o -name packs.lock"), "");
}

#[test]
fn nothing_is_installed_without_a_yes() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "first");
    let before = footprint(&sandbox);
    let unasked = sandbox.relay_command(["add", &pack.url()]).run_with_stdin("y\n").exits_with(2);
    assert_contains(unasked.stdout, "starts   printf first");
    assert_contains(unasked.stderr, "--yes");
    assert_eq!(footprint(&sandbox), before);
    pack.add(&["--yes"]).success();
    assert_eq!(answer(&sandbox), "first");
    assert_contains(pack.add(&[]).success().stdout, "up to date");
}
