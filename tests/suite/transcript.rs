//! `relay runs transcript`, and the manual's page on watching runs.

use nix::sys::signal::Signal;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{RELAY, RELEASES, Run, Sandbox, agent, assert_contains, wait_until};

const MANUAL: &str = include_str!("../../docs/reference/watching.md");

fn transcript(sandbox: &Sandbox, run: &str) -> String {
    sandbox.relay(["runs", "transcript", run]).success().stdout
}

fn entries(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Without the facts that differ from one run to the next.
fn steady(transcript: &str) -> String {
    let changing = Regex::new("(?m)^(Run|Project|Started|Time) .*").unwrap();
    changing.replace_all(transcript, "$1").into_owned()
}

#[test]
fn a_run_reads_as_the_manual_shows_it() {
    let sandbox = agent::following(
        "think The test may be right, so read it first.
        say I will run the test and read the parser.
        tool 1 bash cargo test dates; tool 2 read src/date.rs
        result 2; result_error 1 'assertion failed: 29 February 2028'
        tool 3 edit src/date.rs; write src/date.rs; result 3
        tool 4 bash cargo test dates; result 4
        say 'Fixed: leap years were off by one.'
        usage input=18204 output=912 cost=0.0684",
    );
    sandbox.git_init();
    sandbox.relay(["run", "--model=agent/large", "Fix the failing date test"]).success();
    let shown = MANUAL.split("```text\n").find(|block| block.starts_with("Run ")).unwrap();
    let printed = sandbox.relay(["runs", "transcript"]).success().stdout;
    assert_eq!(steady(&printed), steady(shown.split_once("```").unwrap().0));
}

#[test]
fn the_commands_in_the_manual_run() {
    let sandbox = agent::following("say Done.");
    sandbox.link_program(RELAY);
    sandbox.write_config("relay.toml", r#"default_providers = ["agent"]"#);
    for rest in MANUAL.split("```sh\n").skip(1) {
        let script = rest.split_once("```").unwrap().0;
        assert_contains(sandbox.command("sh", ["-exc", script]).run().success().stdout, "Done.");
    }
}

#[test]
fn following_begins_in_the_queue_and_prints_text_as_it_arrives() {
    let sandbox = agent::sandbox();
    sandbox.write_config("relay.toml", "providers.agent.max_concurrency = 1");
    let first = agent::start(&sandbox, "signal began; await turn; say Yours.", |_| {
        sandbox.signalled("began")
    });
    let script = "say Half; await rest; say ' and half'";
    let second = agent::start(&sandbox, script, |run| run["request"]["task"] == script);
    assert_contains(transcript(&sandbox, "last"), "Status   queued\n");

    let text = sandbox.relay_command(["runs", "transcript", "-f"]).start();
    let json = sandbox.relay_command(["runs", "transcript", "-f", "--json"]).start();
    wait_until("the heading is there", || text.stdout_so_far().contains("Queued "));
    sandbox.signal("turn");
    wait_until("half a line is there", || text.stdout_so_far().ends_with("● Half"));
    wait_until("its entry is there", || json.stdout_so_far().contains(r#""text":"Half""#));
    assert_contains(transcript(&sandbox, "last"), "● Half\n\nStatus   running\n");
    let so_far = sandbox.relay(["runs", "transcript", "--json"]).success().stdout;
    assert_eq!(entries(&so_far).last().unwrap()["text"], "Half");

    sandbox.signal("rest");
    assert_contains(text.wait().success().stdout, "● Half and half\n\nStatus   success\nTime ");
    first.wait().success();
    let id = second.wait().success().json()["run_id"].as_str().unwrap().to_owned();
    let journal = sandbox.read(sandbox.state_dir().join(format!("runs/{id}.jsonl")));
    assert_eq!(json.wait().success().stdout, journal);
}

#[test]
fn a_run_whose_owner_is_killed_ends_by_saying_so() {
    let sandbox = agent::sandbox();
    let run = agent::start(&sandbox, "tool 1 bash make; hang", |_| true);
    let follower = sandbox.relay_command(["runs", "transcript", "-f"]).start();
    wait_until("the call is there", || follower.stdout_so_far().ends_with("▸ bash make"));
    run.signal(Signal::SIGKILL);
    for shown in [follower.wait().success().stdout, transcript(&sandbox, "last")] {
        assert_contains(&shown, "▸ bash make → no result\n\nStatus   interrupted\n");
        assert_contains(&shown, "relay ended before the run did");
    }
}

#[test]
fn a_fallback_is_shown_with_its_reason() {
    let sandbox = agent::following("fail out of credit");
    sandbox.fake_provider("spare", "echo Spared.");
    sandbox.write_config("relay.toml", "[routes]\nboth = [\"agent\", \"spare\"]\n");
    sandbox.relay(["run", "--model=both", "Hi"]).success();
    let shown = transcript(&sandbox, "last");
    assert_contains(&shown, "! fell back from agent to spare\n\n● Spared.\n");
    assert_contains(&shown, "Tried    agent: QUOTA_EXCEEDED: agent failed: out of credit\n");
}

#[test]
fn nothing_that_a_run_holds_can_drive_the_terminal() {
    let escape = "\x1b]0;owned\x07";
    let script = ["model", "think", "say", "tool 1", "result_error 1", "write", "fail"];
    let sandbox = agent::following(&script.map(|it| format!("{it} '{escape}'\n")).concat());
    agent::command(&sandbox, escape).run().exits_with(1);
    let shown = transcript(&sandbox, "last");
    assert!(!shown.contains(['\x1b', '\x07']), "{shown:?}");
    assert!(shown.matches(r"\u{1b}]0;owned").count() > script.len(), "{shown}");

    let coloured = sandbox.relay_command(["runs", "transcript"]).env("CLICOLOR_FORCE", "1").run();
    assert_contains(coloured.stdout, "\x1b[2m\\u{1b}]0;owned");
}

#[test]
fn the_runs_of_earlier_releases_have_transcripts() {
    for release in RELEASES {
        let sandbox = Sandbox::new();
        sandbox.upgrade_from(release);
        for (run, part) in [
            ("succeeded", "● Hello\n\nStatus   success\n"),
            ("succeeded", "Cost     $0.2500\n"),
            ("claude", "● From Claude Code.\n\nStatus   success\n"),
            ("http", "● Over HTTP.\n\nStatus   success\n"),
            ("fell-back", "! fell back from broke"),
            ("failed", "● Half\n\nStatus   error\n"),
            ("timed-out", "Status   timeout\n"),
            ("patch", "Changed  binary\n         kept.txt\nPatch "),
            ("interrupted", "● So far\n\nStatus   interrupted\n"),
        ] {
            let id = sandbox.read(sandbox.root().join("ids").join(run));
            assert_contains(transcript(&sandbox, &id), part);
            let lines = sandbox.relay(["runs", "transcript", "--json", &id]).success().stdout;
            let last = entries(&lines).pop().unwrap();
            assert_eq!((&last["type"], &last["time"]), (&json!("finished"), &Value::Null));
        }
    }
}
