//! The costly cases of `queues` in `tests/suite`.

use serde_json::json;

use crate::support::fixtures::queues::{limited_to, log, logged, submit, wait_for_lines};
use crate::support::{McpClient, RELAY, Run, agent, wait_until};

#[test]
fn a_nested_run_does_not_wait_behind_its_parent() {
    for launcher in ["", r#"env -i HOME="$HOME" PATH="$PATH" RELAY_SEARCH_PATH="#] {
        for inner in
            ["run -p agent 'say inner'", "runs wait $(relay run --detach -p agent 'say inner')"]
        {
            let sandbox = limited_to(1);
            sandbox.link_program(RELAY);
            let outer = format!("say $({launcher} relay {inner})");
            assert_eq!(agent::command(&sandbox, &outer).run().success().json()["output"], "inner");
        }
    }
}

#[test]
fn a_lowered_limit_holds_for_what_starts_next() {
    for setting in ["providers.agent.max_concurrency", "limits.concurrent_runs"] {
        let sandbox = agent::sandbox();
        sandbox.write_config("relay.toml", format!("{setting} = 4"));
        let mut client = McpClient::connect(&sandbox);
        for (name, lines) in ["a", "b", "c", "d"].into_iter().zip(1..) {
            submit(&mut client, &logged(name));
            wait_for_lines(&sandbox, lines);
        }
        submit(&mut client, &logged("e"));
        sandbox.write_config("relay.toml", format!("{setting} = 2\nroutes.reloaded = ['agent']"));
        wait_until("the settings are reloaded", || {
            client.ask("catalog", json!({})).to_string().contains("reloaded")
        });
        let last = submit(&mut client, &logged("f"));

        for (name, lines) in [("a", 5), ("b", 6), ("c", 8), ("d", 10), ("e", 11), ("f", 12)] {
            // A whole command's time lets a run start that should not.
            agent::last_run(&sandbox);
            sandbox.signal(name);
            wait_for_lines(&sandbox, lines);
        }
        assert_eq!(client.ask("delegate_wait", last)["status"], "success");
        assert_eq!(log(&sandbox)[4..].join(" "), "-a -b -c +e -d +f -e -f", "{setting}");
    }
}

#[test]
fn queued_isolated_runs_have_no_copy_yet() {
    let sandbox = limited_to(2);
    sandbox.git_init();
    let mut client = McpClient::connect(&sandbox);
    let mut submit = |number| {
        let task = format!("write file{number}; await go; say done");
        let arguments =
            json!({ "provider": "agent", "task": task, "isolation": "worktree", "wait_ms": 0 });
        json!({ "run_id": client.ask("delegate", arguments)["run_id"] })
    };
    let runs: Vec<_> = (0..20).map(&mut submit).collect();
    wait_until("two agents work", || agent::starts(&sandbox) == 2);
    let copies = sandbox.state_dir().join("copies").read_dir().unwrap();
    assert_eq!(copies.flatten().filter(|entry| entry.path().is_dir()).count(), 2);

    sandbox.signal("go");
    for run in runs {
        assert_eq!(client.ask("delegate_wait", run)["status"], "success");
    }
    assert_eq!(sandbox.git(["status", "--short"]).lines().count(), 20);
}
