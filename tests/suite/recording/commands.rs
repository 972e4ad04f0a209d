//! Finding, showing, comparing and deleting recordings.

use serde_json::json;

use super::{Studio, steady, text};
use crate::support::{RELAY, Run, assert_contains};

#[test]
fn list_and_show_tell_what_happened() {
    let studio = Studio::new();
    assert_contains(studio.run("recordings list").success().stderr, "no recordings yet");
    assert!(!studio.state_dir().exists());

    let mut client = studio.connect("record --name s -- demo");
    client.call("greet", json!({}));
    let refused = client.start_call("\u{1b}[2J", json!({}));
    client.response(refused);
    studio.export(client);
    let list = steady(&studio.run("recordings list").success().stdout);
    let words = list.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words, "ID NAME STARTED (UTC) MESSAGES DURATION COMMAND _ s _ 7 _ demo");
    insta::assert_snapshot!(steady(&studio.run("recordings show s.json").success().stdout), @r"
    session _ (s)  started _ UTC  ( _, exit 0)
    command: demo

     _  ->  initialize _  ok
     _  ->  notifications/initialized
     _  ->  tools/call greet _  ok
     _  ->  tools/call \u{1b}[2J _  error: unknown
    ");

    let call = studio.show()["calls"][1].take();
    let keys: Vec<_> = call.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(
        keys.join(" "),
        "seq offset_ms direction method label latency_ms status params response"
    );
    assert_eq!(text(&call["response"]["result"]), "hello");
}

#[test]
fn a_reference_is_a_file_then_a_name_then_the_start_of_an_id() {
    let studio = Studio::new();
    studio.record(&[]);
    std::fs::rename(studio.path("s.json"), studio.path("first.json")).unwrap();
    studio.record(&[]);
    let list = studio.list();
    let [newer, older] = [0, 1].map(|row| list[row]["id"].as_str().unwrap());
    let found = |reference: &str| {
        studio.relay(["show", reference, "--json"]).success().json()["session"]["id"].take()
    };
    assert_eq!(["s", "s~0", "s~1"].map(found), [newer, newer, older]);
    assert_eq!(found(&older[..12].to_uppercase()), older);
    std::fs::rename(studio.path("first.json"), studio.path("s")).unwrap();
    assert_eq!(found("s"), older);

    for (reference, expected) in [
        ("s~2", "do not go back as far as `~2`"),
        ("%", "no recording has the name or id `%`"),
        ("", "no recording has the name"),
        ("tests/x.json", "there is no file"),
    ] {
        assert_contains(studio.relay(["show", reference]).exits_with(2).stderr, expected);
    }

    studio.run("recordings rm s").success();
    assert_eq!(studio.run("ls --json").success().json(), json!([list[1]]));
}

#[test]
fn an_ambiguous_id_deletes_nothing() {
    let studio = Studio::new();
    // Of 17 ids, two start with the same digit.
    for _ in 0..17 {
        studio.run("record -- true").success();
    }
    let list = studio.list();
    let mut digits: Vec<_> = (0..17).map(|row| &list[row]["id"].as_str().unwrap()[..1]).collect();
    digits.sort_unstable();
    let shared = digits.windows(2).find(|pair| pair[0] == pair[1]).unwrap()[0];
    assert_contains(studio.relay(["delete", shared]).exits_with(2).stderr, "more than one id");
    assert_eq!(studio.list(), list);
}

#[test]
fn another_database_is_used_only_if_it_is_relays() {
    let mut studio = Studio::new();
    studio.set_env("RELAYORB_DB", "own.db");
    studio.record(&[]);
    assert!(studio.exists("own.db") && !studio.state_dir().exists());

    let foreign = studio.path("foreign.db");
    rusqlite::Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE t (a)").unwrap();
    let before = std::fs::read(&foreign).unwrap();
    for line in [
        "record --db foreign.db -- touch started",
        "list --db foreign.db",
        "recordings --db foreign.db delete s",
        "--db foreign.db replay s",
    ] {
        assert_contains(studio.run(line).exits_with(2).stderr, "not a relay database");
    }
    assert!(std::fs::read(&foreign).unwrap() == before && !studio.exists("started"));
}

#[test]
fn a_file_in_relayorbs_own_spelling_replays_and_checks() {
    let studio = Studio::new();
    let call =
        json!({ "jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": { "name": "greet" } });
    let result = json!({ "content": [{ "type": "text", "text": "hello" }] });
    let file = json!({
        "relayorb": 1,
        "session": { "id": "x", "command": ["demo"], "started_at_ms": 1 },
        "messages": [
            { "seq": 0, "ts_ms": 2, "direction": "c2s", "body": call },
            { "seq": 1, "ts_ms": 3, "direction": "s2c", "raw": "starting" },
            { "seq": 2, "ts_ms": 4, "direction": "s2c", "body": { "id": 9, "result": result } },
        ],
    });
    studio.write("orb.json", format!("{file:#}\n"));

    let replayed = studio.relay_command(["replay", "orb.json"]).run_with_stdin(call.to_string());
    assert_eq!(replayed.success().json()["result"], result);
    studio.run("check orb.json -- demo").success();
    assert_contains(studio.read("heard.jsonl"), r#""protocolVersion":"2025-06-18""#);
}

#[test]
fn a_cut_empty_or_newer_file_is_refused_by_every_reader() {
    let studio = Studio::new();
    studio.record(&["greet"]);
    let whole = studio.read("s.json");
    for (content, cause) in [
        (&whole[..whole.len() / 2], "bad.json: the file is cut off at line"),
        ("", "bad.json: the file is empty"),
        (&whole.replace(r#""relayorb": 1"#, r#""relayorb": 2"#), "format version 2"),
    ] {
        studio.write("bad.json", content);
        for line in
            ["show bad.json", "replay bad.json", "check bad.json -- demo", "diff s bad.json"]
        {
            assert_contains(studio.run(line).exits_with(2).stderr, cause);
        }
    }
}

#[test]
fn diff_finds_the_first_divergence_and_realigns_for_all() {
    let mut studio = Studio::new();
    studio.record(&["greet", "greet"]);
    studio.record(&["greet", "greet"]);
    assert_contains(studio.run("diff s~1 s").success().stdout, "No differences in 2 calls");

    studio.record(&["clock", "greet"]);
    studio.set_env("GREETING", "bye");
    studio.record(&["clock", "open", "greet"]);
    insta::assert_snapshot!(steady(&studio.run("diff s~1 s --ignore-key now --all").exits_with(1).stdout), @r#"
    relay diff: A = _ (s)   B = _ (s)
      client    A: test-client 1.0.0   B: test-client 1.0.0
      server    A: demo 1              B: demo 1
      protocol  A: 2025-11-25          B: 2025-11-25
      calls     A: 2                   B: 3

    First divergence at call #2 (1 matching call before it): only in B
      B: tools/call open   {"name":"open","arguments":{}}  [ok]

    Call #2 (#3 in B): same call, different answer
      A: tools/call greet   {"name":"greet","arguments":{}}  [ok]
      B: tools/call greet   {"name":"greet","arguments":{}}  [ok]
         ~ result.content[0].text: "hello" -> "bye"
    "#);

    let report = studio.run("diff s~1 s --ignore-key now --json").exits_with(1).json();
    assert_eq!(report["identical"], false);
    assert_eq!(report["first_divergence"]["kind"], "different_call");
    assert_eq!(report["differences"][1]["kind"], "only_in_b");
    assert_eq!((&report["b"]["server"], &report["b"]["calls"]), (&json!("demo 1"), &json!(3)));
}

#[test]
fn a_recorded_delegation_replays_with_no_backend_installed() {
    let studio = Studio::new();
    studio.link_program(RELAY);
    studio.fake_provider("shouter", "tr a-z A-Z");
    let task = json!({ "task": "hello", "provider": "shouter", "workdir": studio.work() });
    let delegate = |server| {
        let mut client = studio.connect(server);
        (client.call("delegate", task.clone()), client)
    };

    let (live, client) = delegate("record --name s -- relay mcp");
    assert_eq!(live["structuredContent"]["output"], "HELLO", "{live:#}");
    studio.export(client);
    studio.run("check s.json --ignore-key run_id,duration_ms,log_file -- relay mcp").success();

    std::fs::remove_file(studio.bin().join("shouter")).unwrap();
    assert_eq!(delegate("mcp").0["structuredContent"]["error"]["code"], "BINARY_NOT_FOUND");
    assert_eq!(delegate("replay --strict s.json").0, live);
}
