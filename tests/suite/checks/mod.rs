//! relay, not the agent, says whether the work is done.

mod answers;
mod merged;
mod permits;
mod protect;
mod rounds;

use serde_json::json;

use crate::support::fixtures::checks::{CHECK, project, run, verdicts};
use crate::support::{McpClient, agent, assert_contains};

#[test]
fn an_agent_that_says_all_tests_pass_fails_unless_they_do() {
    for isolation in ["none", "worktree"] {
        let sandbox = project();
        let flags = ["--check", CHECK, "--isolation", isolation];
        let lied =
            run(&sandbox, "write value worse; say All tests pass", &flags).exits_with(1).json();
        assert_eq!(
            (&lied["status"], &lied["error"]["code"]),
            (&json!("error"), &json!("CHECK_FAILED"))
        );
        let check = &lied["checks"][0];
        assert_eq!(
            [&check["command"], &check["exit_code"], &check["passed"], &check["output"]],
            [&json!(CHECK), &json!(3), &json!(false), &json!("value is worse")]
        );
        assert_eq!(lied["files_changed"], json!(["value"]));
        let is_kept = isolation == "worktree";
        assert_eq!(lied["meta"]["patch_file"].is_string(), is_kept);
        assert_eq!(sandbox.read("value"), if is_kept { "wrong\n" } else { "worse\n" });

        let done = run(&sandbox, "write value right; say Done", &flags).success().json();
        assert_eq!((verdicts(&done), &*sandbox.read("value")), (json!([true]), "right\n"));
        assert_eq!(sandbox.leftover_copies(), 0);
    }
}

#[test]
fn a_check_that_could_not_run_is_no_failed_check_and_is_not_retried() {
    for (check, flag, status, code) in [
        ("no-such-program", "--timeout=2m", "error", "CONFIG_ERROR"),
        ("./value", "--timeout=2m", "error", "CONFIG_ERROR"),
        ("while :; do echo .; sleep 0.2; done", "--timeout=4s", "timeout", "TIMEOUT"),
        ("sleep 200", "--idle-timeout=3s", "timeout", "TIMEOUT"),
    ] {
        let sandbox = project();
        let flags = ["--check", check, "--retries=3", "--isolation=worktree", flag];
        let outcome = run(&sandbox, "write value right; say Done", &flags).exits_with(1).json();
        assert_eq!((&outcome["status"], &outcome["error"]["code"]), (&json!(status), &json!(code)));
        assert_eq!((verdicts(&outcome), agent::starts(&sandbox)), (json!([null]), 1), "{check}");
        assert_eq!(sandbox.read("value"), "wrong\n");
        sandbox.wait_until_idle();
    }
}

#[test]
fn an_agent_that_fails_is_not_checked() {
    let sandbox = project();
    let outcome = run(&sandbox, "fail no", &["--check", "touch checked"]).exits_with(1).json();
    assert_eq!(
        (&outcome["error"]["code"], verdicts(&outcome)),
        (&json!("PROVIDER_ERROR"), json!([]))
    );
    assert!(!sandbox.exists("checked"));
}

#[test]
fn what_the_check_writes_in_a_copy_is_taken_back() {
    let sandbox = project();
    sandbox
        .sh("echo mine > notes; mkdir docs; echo page > docs/a; git add docs; git commit -qm docs");
    let before = sandbox.tree();
    let check = "echo more >> value; echo more >> notes; rm new; rm -r docs; echo x > docs; \
        echo report > report; mkdir build; touch build/out; git add -A";
    let task = "write value right; write new text; say Done";
    let outcome = run(&sandbox, task, &["--check", check, "--isolation=worktree"]).success().json();
    assert_eq!(outcome["files_changed"], json!(["new", "value"]));
    assert_eq!(outcome["meta"]["warnings"], json!([]));
    assert_eq!((sandbox.read("value"), sandbox.read("new")), ("right\n".into(), "text\n".into()));
    assert_eq!(before.differences(&sandbox.tree()).len(), 2);
}

#[test]
fn what_the_check_writes_in_place_stays_but_is_not_the_runs() {
    let sandbox = project();
    agent::set_script(
        &sandbox,
        "[ -e report ] && write value right || write value close; say Done",
    );
    let check = format!("echo ran >> report; {CHECK}");
    let outcome = run(&sandbox, "Fix it", &["--check", &check, "--retries=1"]).success().json();
    assert_eq!(
        (verdicts(&outcome), &outcome["files_changed"]),
        (json!([false, true]), &json!(["value"]))
    );
    sandbox.relay(["runs", "undo"]).success();
    assert_eq!(
        (sandbox.read("value"), sandbox.read("report")),
        ("wrong\n".into(), "ran\nran\n".into())
    );
}

#[test]
fn a_check_is_supervised_and_a_cancel_stops_it() {
    let sandbox = project();
    let check = r#"sleep 200 & touch "$HOME/checking"; wait"#;
    let id = agent::detach(
        &sandbox,
        "write value right; say Done",
        &["--check", check, "--isolation=worktree"],
    );
    sandbox.await_signal("checking");
    crate::support::wait_until("the run says what it does", || {
        agent::show(&sandbox, &id)["meta"]["activity"]
            .as_str()
            .is_some_and(|it| it.starts_with("checking: sleep"))
    });
    sandbox.relay(["runs", "cancel", &id]).success();
    let outcome = agent::wait(&sandbox, &id).exits_with(1).json();
    assert_eq!((&outcome["status"], verdicts(&outcome)), (&json!("cancelled"), json!([null])));
    assert!(outcome["meta"]["patch_file"].is_string());
    sandbox.wait_until_idle();
}

#[test]
fn a_check_is_never_a_template_and_gets_inputs_by_its_environment() {
    let sandbox = project();
    let role = "---\ninputs: { name: {} }\ncheck: printf '%s|' '{{inputs.name}}' \"$RELAY_INPUT_NAME\"\n---\nYou help.";
    sandbox.write_config("roles/named.md", role);
    let flags = ["--role=named", "--input", "name=$(touch ran) 'a b'"];
    let outcome = run(&sandbox, "say Done", &flags).success().json();
    assert_eq!(outcome["checks"][0]["output"], "{{inputs.name}}|$(touch ran) 'a b'|");
    assert!(!sandbox.exists("ran"));
}

#[test]
fn only_the_end_of_a_flood_is_kept_and_a_key_in_it_is_masked() {
    let mut sandbox = project();
    sandbox.set_env("OPENAI_API_KEY", "sk-0123456789abcdefghij");
    agent::set_script(&sandbox, "say Done");
    let check = r#"head -c 3000000 /dev/zero | tr '\0' x; printf '\n\033[31m%s\033[0m\n' "$OPENAI_API_KEY"; exit 1"#;
    // A message quotes only the start of the command.
    let check = &format!(": {:180} sk-0123456789abcdefghij; {check}", "");
    let finished = run(&sandbox, "Fix it", &["--check", check, "--retries=1"]).exits_with(1);
    let output = finished.json()["checks"][0]["output"].as_str().unwrap().to_owned();
    assert!(output.len() < 9000 && output.starts_with("xxx") && !output.contains('\x1b'));
    let told = agent::received(&sandbox, "prompt");
    assert_contains(&told, "xxx\n");
    let stored = sandbox.sh("cat \"$HOME\"/.local/state/relay/runs/*");
    assert!([finished.stdout, told, stored].iter().all(|text| !text.contains("0123456789")));
}

#[test]
fn the_shell_the_history_and_the_transcript_show_the_rounds() {
    let sandbox = project();
    agent::set_script(&sandbox, "echo try >> value; say Done");
    let shell = sandbox.relay(["run", "-p", "agent", "--check", CHECK, "--retries=1", "Fix it"]);
    let shell = shell.exits_with(1).stderr;
    for part in [
        "check failed with exit code 3",
        "round 2, since the check",
        "│ value is wrong",
        "error[CHECK_FAILED]",
    ] {
        assert_contains(&shell, part);
    }
    assert_contains(
        sandbox.relay(["runs", "show"]).success().stdout,
        "Checks\n  failed with exit code 3",
    );
    let transcript = sandbox.relay(["runs", "transcript"]).success().stdout;
    for part in [
        "· checking: sh tests/run",
        "· the check failed",
        "value is wrong",
        "! round 2",
        "agent started again",
    ] {
        assert_contains(&transcript, part);
    }
}

#[test]
fn over_mcp_a_failed_check_is_an_error_result_that_fits_its_reply() {
    let sandbox = project();
    agent::set_script(&sandbox, "echo try >> value; say Done");
    let mut client =
        McpClient::spawn(&mut sandbox.relay_command(["mcp"])).named("codex-mcp-client");
    client.discover();
    let check = "head -c 9000 /dev/zero | tr '\\0' x; echo the end; exit 1";
    let result = client.call(
        "delegate",
        json!({ "task": "Fix it", "provider": "agent", "check": check, "retries": "3" }),
    );
    let outcome = &result["structuredContent"];
    assert_eq!(
        (&result["isError"], verdicts(outcome)),
        (&json!(true), json!([false, false, false, false]))
    );
    assert!(outcome.to_string().len() <= 10_000);
    let last = outcome["checks"][3]["output"].as_str().unwrap();
    assert!(last.ends_with("the end") && last.len() > 4000, "{last}");
}
