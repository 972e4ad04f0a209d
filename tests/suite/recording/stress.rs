//! The recorder under load, and when either side misbehaves.

use std::io::Write;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{Studio, text};
use crate::support::{RELAY, Run, assert_contains, is_alive, wait_until};

/// Sends `bytes` through a recorded `cat`, and expects them unchanged at both ends.
#[track_caller]
fn echo(studio: &Studio, bytes: &[u8]) {
    studio.write("sent", bytes);
    let pipeline = r#"cat sent | "$0" record --name s -- tee arrived >returned"#;
    studio.command("sh", ["-c", pipeline, RELAY]).run().success();
    for end in ["arrived", "returned"] {
        assert!(std::fs::read(studio.path(end)).unwrap() == bytes, "{end} differs");
    }
}

fn statuses(studio: &Studio) -> Vec<Value> {
    studio.show()["calls"].as_array().unwrap().iter().map(|call| call["status"].clone()).collect()
}

fn server_pid(studio: &Studio) -> i32 {
    studio.read("pid").trim().parse().unwrap()
}

#[test]
fn a_large_payload_is_relayed_stored_and_replayed() {
    let studio = Studio::new();
    for server in ["record --name s -- demo", "replay s"] {
        let mut client = studio.connect(server);
        assert!(text(&client.call("big", json!({}))) == "x".repeat(5_000_000));
        client.finish().success();
    }
    echo(&studio, format!("{}\n", json!({ "params": "y".repeat(5_000_000) })).as_bytes());
}

#[test]
fn a_long_session_keeps_every_call() {
    let studio = Studio::new();
    studio.record(&["greet"; 2000]);
    assert_eq!(statuses(&studio), ["ok"; 2001]);
}

#[test]
fn recorders_that_start_together_on_a_new_database_lose_nothing() {
    let studio = Studio::new();
    let start = std::sync::Barrier::new(5);
    std::thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| {
                start.wait();
                let mut client = studio.connect("record -- demo");
                for _ in 0..200 {
                    client.call("greet", json!({}));
                }
                assert_eq!(client.finish().success().stderr, "");
            });
        }
    });
    let list = studio.list();
    let counts: Vec<_> = list.as_array().unwrap().iter().map(|one| &one["messages"]).collect();
    assert_eq!(counts, [403; 5]);
}

#[test]
fn a_crash_passes_on_the_exit_code_and_keeps_the_unanswered_call() {
    let studio = Studio::new();
    let mut client = studio.connect("record --name s -- demo");
    client.start_call("crash", json!({}));
    wait_until("relay exits though its stdin is open", || client.server.has_exited());
    client.finish().exits_with(3);
    assert_eq!(statuses(&studio), ["ok", "no answer"]);
    assert_eq!(studio.show()["session"]["exit_code"], 3);
}

#[test]
fn sigterm_stops_the_server_and_saves_the_session() {
    for on_greet in ["echo $$ >pid", "echo $$ >pid; trap '' TERM"] {
        let mut studio = Studio::new();
        studio.set_env("ON_GREET", on_greet);
        let mut client = studio.connect("record --name s -- demo");
        client.call("greet", json!({}));
        client.server.signal(Signal::SIGTERM);
        wait_until("relay exits", || client.server.has_exited());
        assert!(!is_alive(server_pid(&studio)));
        client.finish().exits_with(1);
        assert_eq!(studio.list()[0]["state"], "ended");
        assert_eq!(statuses(&studio), ["ok", "ok"]);
    }
}

#[test]
fn sigkill_loses_nothing_that_was_forwarded() {
    let mut studio = Studio::new();
    studio.set_env("ON_GREET", "echo $$ >pid");
    let mut client = studio.connect("record --name s -- demo");
    assert_eq!(studio.list()[0]["state"], "running");
    assert_contains(studio.run("rm s").exits_with(2).stderr, "still being recorded");
    client.call("greet", json!({}));
    client.server.signal(Signal::SIGKILL);
    assert_eq!(client.finish().code, None);

    wait_until("the server is gone", || !is_alive(server_pid(&studio)));
    assert_contains(studio.run("list").success().stdout, "killed");
    assert_eq!(statuses(&studio), ["ok", "ok"]);
}

#[test]
fn a_stubborn_server_and_its_child_do_not_outlive_sigkill() {
    for line in ["record -- demo", "check s -- demo"] {
        let mut studio = Studio::new();
        studio.record(&["greet"]);
        studio.set_env("ON_GREET", "trap '' TERM; sleep 300 & echo $$ $! >new; mv new pids; wait");
        let mut relay = studio.relay_command(line.split(' ')).start();
        writeln!(relay.take_stdin(), r#"{{"id":1,"params":{{"name":"greet"}}}}"#).unwrap();
        wait_until("the server hangs", || studio.exists("pids"));
        relay.signal(Signal::SIGKILL);
        for pid in studio.read("pids").split_whitespace() {
            wait_until("the process is gone", || !is_alive(pid.parse().unwrap()));
        }
    }
}

#[test]
fn a_recorded_relay_is_not_a_nested_one() {
    let studio = Studio::new();
    studio.fake_provider("probe", "echo $RELAY_DEPTH");
    let line = ["record", "--", RELAY, "run", "--provider", "probe", "a task"];
    assert_eq!(studio.relay(line).success().stdout, "1\n");
}

#[test]
fn garbage_is_forwarded_unchanged_and_recorded() {
    let studio = Studio::new();
    echo(&studio, b"  [INFO] up \r\n\n\xff\xfe\0\n{\"cut\":");
    let file = studio.run("export s").success().json();
    let sent = file["messages"].as_array().unwrap().iter().filter(|m| m["direction"] == "c2s");
    let raw: Vec<_> = sent.map(|message| &message["raw"]).collect();
    assert_eq!(raw, ["[INFO] up", "\u{fffd}\u{fffd}\0", "{\"cut\":"]);
}

#[test]
fn a_batch_is_paired_and_replayed_as_a_batch() {
    let studio = Studio::new();
    let answers = r#"[{"id":2,"result":"B"}, {"id":1,"result":"A"}]"#;
    studio.fake_cli("batcher", &format!("read -r line; echo '{answers}'"));
    let batch =
        |a, b| format!("{}\n", json!([{ "id": a, "method": "a" }, { "id": b, "method": "b" }]));
    let through = |line: &str, input| studio.relay_command(line.split(' ')).run_with_stdin(input);

    assert_eq!(through("record --name s -- batcher", batch(1, 2)).success().stdout.trim(), answers);
    assert_eq!(statuses(&studio), ["ok", "ok"]);
    assert_eq!(
        through("replay s", batch(7, 8)).success().json(),
        json!([{ "id": 7, "result": "A" }, { "id": 8, "result": "B" }])
    );
}

#[test]
fn unicode_and_huge_numbers_stay_exact_from_recording_to_replay() {
    let studio = Studio::new();
    let result =
        "[\"😀\u{2028}\u{2029}\\u00e9\\/\\ud83d\",123456789012345678901234567890,1E999,1.10]";
    let (request, response) =
        (r#"{"id":1,"method":"m"}"#, format!(r#"{{"id":1,"result":{result}}}"#));
    echo(&studio, format!("{request}\n{response}\n").as_bytes());
    studio.run("export s -o s.json").success();
    let replayed = studio.relay_command(["replay", "s.json"]).run_with_stdin(request);
    assert_eq!(replayed.success().stdout, response + "\n");
}

#[test]
fn a_flood_of_progress_stays_in_order() {
    let studio = Studio::new();
    for (server, earlier_calls) in [("record --name s -- demo", 0), ("replay s", 3)] {
        let mut client = studio.connect(server);
        for _ in 0..earlier_calls {
            client.request("ping", json!({}));
        }
        let id = client.start_call("flood", json!({}));
        client.result(id);
        let expected = (1..=2000).map(|n| json!({ "progressToken": id, "progress": n }));
        assert!(client.notifications("notifications/progress").into_iter().eq(expected));
        client.finish().success();
    }
}

#[test]
fn a_process_that_keeps_the_servers_stdout_does_not_keep_relay() {
    let studio = Studio::new();
    // The `cat` lasts until the test closes relay's stdin.
    studio.fake_cli("leaver", "exec 3<&0; cat <&3 & echo last words");
    let finished = studio.relay_command(["record", "--", "leaver"]).start().wait();
    assert_eq!(finished.success().stdout, "last words\n");
}

#[test]
fn the_agent_sees_a_server_close_its_output() {
    let studio = Studio::new();
    studio.fake_cli("mute", "exec >&-; until [ -e seen ]; do sleep 0.01; done");
    let pipeline = r#""$0" record -- mute | { cat; touch seen; }"#;
    studio.command("sh", ["-c", pipeline, RELAY]).run().success();
    assert_eq!(studio.list()[0]["exit_code"], 0);
}

#[test]
fn an_agent_that_stops_reading_does_not_keep_relay() {
    let studio = Studio::new();
    studio.fake_cli("chatter", "while echo more; do :; done");
    let pipeline = r#""$0" record --name s -- chatter | head -n 1"#;
    assert_eq!(studio.command("sh", ["-c", pipeline, RELAY]).start().wait().stdout, "more\n");
    assert_eq!(studio.list()[0]["state"], "ended");
}

#[test]
fn traffic_goes_on_when_the_database_cannot_be_opened() {
    let studio = Studio::new();
    studio.write("file", "");
    let mut running = studio.relay_command("record --db file/x.db -- cat".split(' ')).start();
    running.take_stdin().write_all(b"through\n").unwrap();
    let finished = running.wait().success();
    assert_eq!(finished.stdout, "through\n");
    assert_contains(finished.stderr, "goes on without being recorded");
}

#[test]
fn traffic_goes_on_when_storing_fails_midway() {
    let studio = Studio::new();
    let mut client = studio.connect("record --name s --db x.db -- demo");
    client.call("greet", json!({}));
    let refuse = "CREATE TRIGGER t BEFORE INSERT ON recorded_messages
                  BEGIN SELECT RAISE(FAIL, 'disk is full'); END";
    rusqlite::Connection::open(studio.path("x.db")).unwrap().execute_batch(refuse).unwrap();
    assert_eq!(text(&client.call("greet", json!({}))), "hello");

    assert_eq!(client.finish().success().stderr.matches("disk is full").count(), 1);
    let listed = studio.run("list --db x.db --json").success().json();
    assert_eq!((&listed[0]["state"], &listed[0]["messages"]), (&json!("incomplete"), &json!(5)));
}
