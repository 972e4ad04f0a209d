//! The `acp` transport, from a manifest of three lines to the agent's process.

use serde_json::{Value, json};

use crate::project::examples;
#[cfg(target_os = "linux")]
use crate::support::fixtures::acp::{MANIFEST, READ_ONLY};
use crate::support::fixtures::acp::{command, machine, run};
use crate::support::{Run, Sandbox, agent, assert_contains};

fn received(machine: &Sandbox) -> Vec<Value> {
    let log = agent::received(machine, "received");
    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn methods(machine: &Sandbox) -> Vec<String> {
    received(machine).iter().filter_map(|it| Some(it["method"].as_str()?.to_owned())).collect()
}

#[test]
fn three_lines_answer_write_and_resume() {
    let machine = machine("", json!({}));

    let first = run(&machine, "ask edit new; say Grüße", &[]);
    assert_eq!(first["output"], "Grüße", "{first:#}");
    assert_eq!(
        [&first["files_changed"], &first["meta"]["warnings"]],
        [&json!(["new"]), &json!([])]
    );

    assert_eq!(run(&machine, "say Again", &["--continue"])["output"], "Again");
    let load = received(&machine).into_iter().find(|it| it["method"] == "session/load").unwrap();
    assert_eq!(load["params"]["sessionId"], "s1");
    assert_eq!(load["params"]["cwd"], json!(machine.work()));
    let listed = machine.relay(["models", "--json"]).success().stdout;
    assert_contains(listed, r#""transport": "acp""#);
}

#[test]
fn an_agent_with_no_sessions_gets_the_earlier_turns_as_text() {
    let machine = machine("", json!({ "initialize": { "result": {} } }));
    run(&machine, "say heron", &[]);

    assert_eq!(run(&machine, "say Again", &["--continue"])["output"], "Again");

    assert_contains(received(&machine).pop().unwrap().to_string(), r"<assistant>\nheron");
}

#[test]
fn requests_are_answered_from_the_tools_and_a_refusal_is_reported() {
    let machine = machine("", json!({}));

    let result = run(&machine, "ask edit a; ask execute b; say Done", &["--tools=read,edit"]);

    assert_eq!(result["files_changed"], json!(["a"]), "{result:#}");
    assert_contains(result["meta"]["warnings"].to_string(), "a tool call was denied: execute: b");
}

#[test]
#[cfg(target_os = "linux")]
fn a_read_only_run_is_confined_although_the_agent_never_asks() {
    for (flags, changed) in [(&[][..], json!(["a"])), (&[READ_ONLY], json!([]))] {
        let machine = machine("", json!({}));
        machine.link_bubblewrap();

        let result = run(&machine, "touch a; say Done", flags);

        assert_eq!((&result["output"], &result["files_changed"]), (&json!("Done"), &changed));
        assert_eq!(machine.exists("a"), flags.is_empty());
    }
}

#[test]
fn a_route_moves_on_from_an_agent_that_is_never_ready() {
    let machine = machine("startup_timeout_ms = 300", json!({ "session/new": null }));
    machine.write_config("relay.toml", "routes.both = ['acp', 'agent']");

    let result = machine.relay(["run", "--json", "-m", "both", "say Hi"]).success().json();

    let error = &result["meta"]["attempts"][0]["error"];
    assert_eq!(error["code"], "UNAVAILABLE", "{result:#}");
    assert_contains(error.to_string(), "not ready for its task within 300ms");
    machine.wait_until_idle();
}

#[test]
fn a_cancel_is_sent_and_an_agent_that_ignores_it_is_stopped() {
    for (script, is_heard) in [("listen; say Late", true), ("hang", false)] {
        let machine = machine("", json!({}));
        let running = command(&machine, &format!("signal busy; {script}"), &[]).start();
        machine.await_signal("busy");

        machine.relay(["runs", "cancel", "last"]).success();

        assert_eq!(running.wait().json()["status"], "cancelled");
        assert_eq!(methods(&machine).contains(&"session/cancel".into()), is_heard);
        machine.wait_until_idle();
    }
}

#[test]
fn a_run_becomes_a_test_that_passes() {
    let error = json!({ "error": { "code": -32000, "message": "Authentication required" } });
    for (replies, code) in
        [(json!({}), Value::Null), (json!({ "session/new": error }), json!("AUTH_FAILURE"))]
    {
        let machine = machine("mode = 'ask'\n", replies);
        let result = run(&machine, "ask execute a; say Done", &["--tools=edit", "--model=m"]);
        assert_eq!(result["error"]["code"], code, "{result:#}");

        let replayed = machine.relay(["runs", "replay", "last", "--json"]).json();
        assert_eq!([&replayed["output"], &replayed["error"]["code"]], [&result["output"], &code]);
        let test = machine.relay(["runs", "replay", "last", "--as-test"]).success().stdout;
        let file = machine.config_dir().join("providers.d/acp.toml");
        machine.write(&file, machine.read(&file) + &test);
        machine.relay_command(["lint", "--deny-warnings"]).arg(&file).run().success();
    }
}

#[test]
fn doctor_greets_the_agent_and_opens_no_session() {
    let machine = machine("startup_timeout_ms = 20_000", json!({}));
    assert_contains(machine.relay(["doctor", "acp"]).success().stdout, "1.0.0");
    assert_eq!(methods(&machine), ["initialize"]);

    machine.fake_cli("fake-agent", "echo 'Welcome! Type a task.'");
    assert_contains(machine.relay(["doctor", "acp"]).exits_with(1).stdout, "Welcome!");
    machine.fake_cli("fake-agent", r#"read -r line; echo "$line""#);
    assert_contains(machine.relay(["doctor", "acp"]).exits_with(1).stdout, "before it was ready");
}

#[test]
#[cfg(target_os = "linux")]
fn three_lines_for_a_bundled_program_have_its_folders_in_the_sandbox() {
    for (program, is_bundled) in [("grok", true), ("other", false)] {
        let machine = machine("", json!({}));
        machine.link_bubblewrap();
        machine.write(machine.home().join(".grok/config.toml"), "mine");
        machine.fake_cli(program, "cat ~/.grok/config.toml >&2; exit 1");
        machine.write_config("providers.d/acp.toml", MANIFEST.replace("fake-agent", program));

        let message = run(&machine, "hi", &[READ_ONLY])["error"]["message"].to_string();

        assert_eq!(message.contains("mine"), is_bundled, "{message}");
    }
}

#[test]
fn the_manifests_in_the_manual_are_sound() {
    let machine = Sandbox::new();
    let steering = examples("docs/reference/manifests.md", "toml")
        .into_iter()
        .filter(|it| it.contains("steer"));
    for (n, manifest) in
        examples("docs/reference/acp.md", "toml").into_iter().chain(steering).enumerate()
    {
        machine.write_config(format!("providers.d/example{n}.toml"), manifest);
    }
    assert_eq!(std::fs::read_dir(machine.config_dir().join("providers.d")).unwrap().count(), 3);
    machine.relay(["lint"]).success();
}

#[test]
fn a_message_joins_by_steering_and_is_otherwise_the_next_turn() {
    for (can_steer, first, delivery, prompts) in
        [(true, "listen", "joined", 1), (false, "await go", "next_turn", 2)]
    {
        let capabilities =
            json!({ "loadSession": true, "_meta": { "steering": { "supported": can_steer } } });
        let machine = machine(
            "",
            json!({ "initialize": { "result": { "agentCapabilities": capabilities } } }),
        );
        let running = command(&machine, &format!("say First; signal busy; {first}"), &[]).start();
        machine.await_signal("busy");

        let receipt = machine.relay(["runs", "send", "--json", "say mango"]).success().json();
        machine.signal("go");

        assert_eq!(receipt["delivery"], delivery);
        assert_contains(running.wait().success().json()["output"].to_string(), "mango");
        assert_eq!(agent::received(&machine, "received").matches("mango").count(), 1);
        assert_eq!(methods(&machine).iter().filter(|it| *it == "session/prompt").count(), prompts);
    }
}

#[test]
fn an_urgent_message_cancels_the_turn_and_loads_its_session() {
    let machine = machine("", json!({}));
    let running = command(&machine, "ask edit a; signal busy; listen", &[]).start();
    machine.await_signal("busy");

    let receipt = machine.relay(["runs", "send", "--json", "--now", "say mango"]).success().json();

    let result = running.wait().success().json();
    assert_eq!([&receipt["delivery"], &result["output"]], ["interrupted", "mango"]);
    assert_eq!(result["files_changed"], json!(["a"]));
    assert_eq!(
        methods(&machine)[3..],
        ["session/cancel", "initialize", "session/load", "session/prompt"]
    );
}

#[test]
fn a_message_that_a_cli_takes_but_never_repeats_is_the_next_turn() {
    let manifest =
        examples("docs/reference/manifests.md", "toml").into_iter().find(|it| it.contains("steer"));
    for (echo, starts) in [(r#"echo "$more""#, 1), (":", 2)] {
        let machine = Sandbox::new();
        machine.write_config("providers.d/acp.toml", manifest.as_ref().unwrap());
        let script = format!(
            r#"printf + >> ~/starts; read -r task; printf '%s\n' "$task"
            case $task in *mango*) ;; *) touch ~/busy; read -r more; {echo};; esac
            echo '{{"answer": "Done"}}'; cat > /dev/null"#
        );
        machine.fake_cli("agent", &script);
        let running = command(&machine, "First", &[]).start();
        machine.await_signal("busy");

        machine.relay(["runs", "send", "mango"]).success();

        assert_eq!(running.wait().success().json()["meta"]["warnings"], json!([]));
        assert_eq!(agent::starts(&machine), starts);
    }
}
