use serde_json::json;

use super::*;
use crate::recorder::session::tests::session;

const ADDING: &str = r#"
    > {"id":0,"method":"initialize","params":{"clientInfo":{"version":"1"}}}
    < {"id":0,"result":"hello"}
    > {"id":1,"method":"tools/call","params":{"name":"add","arguments":{"a":1,"b":2}}}
    < {"id":1,"result":"first"}
    > {"id":2,"method":"tools/call","params":{"name":"add","arguments":{"a":5}}}
    < {"id":2,"result":"other"}
    > {"id":3,"method":"tools/call","params":{"name":"add","arguments":{"a":1,"b":2}}}
    < {"id":3,"result":"second"}
    > {"id":4,"method":"tools/call","params":{"name":"login","arguments":{"k":"x <redacted:1>"}}}
    < {"id":4,"result":"welcome"}
    > {"id":5,"method":"tools/list"}
    < {"id":5,"result":"page one"}
    > {"id":6,"method":"tools/call","params":{"name":"crash"}}"#;

fn play(transcript: &str, matching: Matching, input: &str) -> String {
    let mut output = Vec::new();
    let mut replayer = Replayer::new(&session(transcript), Direction::ToServer, matching);
    replayer.serve(input.as_bytes(), &mut output).unwrap();
    String::from_utf8(output).unwrap()
}

/// Sends each method with its params, and expects that result or error code.
#[track_caller]
fn assert_answers(matching: Matching, cases: &[(&str, Value, Value)]) {
    let request = |(method, params, _): &(_, _, _)| {
        format!("{}\n", json!({ "id": "live", "method": method, "params": params }))
    };
    let output = play(ADDING, matching, &cases.iter().map(request).collect::<String>());
    assert_eq!(output.lines().count(), cases.len());
    for (line, (method, params, expected)) in output.lines().zip(cases) {
        let answer: Value = serde_json::from_str(line).unwrap();
        assert_eq!(answer["id"], "live");
        let given = answer.get("result").unwrap_or(&answer["error"]["code"]);
        assert_eq!(given, expected, "{method} {params}");
    }
}

#[test]
fn the_exact_and_the_loose_queue_advance_apart_and_repeat_their_last_answer() {
    let same = json!({ "_meta": { "x": 1 }, "arguments": { "b": 2, "a": 1 }, "name": "add" });
    let new = json!({ "name": "add", "arguments": { "a": 9 } });
    assert_answers(
        Matching::Loose,
        &[
            ("tools/call", same.clone(), json!("first")),
            ("tools/call", new.clone(), json!("first")),
            ("tools/call", same.clone(), json!("second")),
            ("tools/call", same, json!("second")),
            ("tools/call", new.clone(), json!("other")),
            ("tools/call", new.clone(), json!("second")),
            ("tools/call", new, json!("second")),
        ],
    );
}

#[test]
fn what_has_no_recorded_answer_is_still_answered() {
    assert_answers(
        Matching::Loose,
        &[
            ("ping", json!({}), json!({})),
            ("server/discover", json!({}), json!(-32601)),
            ("tools/call", json!({ "name": "unknown" }), json!(-32601)),
            ("tools/call", json!({ "name": "crash" }), json!(-32601)),
            ("tools/list", json!({ "cursor": "2" }), json!(-32601)),
        ],
    );
}

#[test]
fn strict_matching_excuses_only_the_handshake_and_secrets() {
    let login = |key| json!({ "name": "login", "arguments": { "k": key } });
    assert_answers(
        Matching::Strict,
        &[
            ("initialize", json!({ "clientInfo": { "version": "2" } }), json!("hello")),
            ("tools/list", json!({ "_meta": {} }), json!("page one")),
            ("tools/call", json!({ "name": "add", "arguments": { "a": 9 } }), json!(-32601)),
            ("tools/call", login("x hunter2"), json!("welcome")),
            ("tools/call", login("y hunter2"), json!(-32601)),
        ],
    );
}

#[test]
fn progress_follows_the_live_token_and_other_notifications_stay_out() {
    let recorded = r#"
        > {"id":1,"method":"m","params":{"_meta":{"progressToken":7}}}
        < {"method":"notifications/progress","params":{"progressToken":7,"progress":1}}
        < {"method":"notifications/progress","params":{"progressToken":8,"progress":1}}
        < {"method":"notifications/message","params":{}}
        < {"id":1,"result":1e999}"#;
    let input = r#"{"id":2,"method":"m","params":{"_meta":{"progressToken":"p"}}}
                   {"id":99999999999999999999,"method":"m"}"#;
    insta::assert_snapshot!(play(recorded, Matching::Strict, input), @r#"
    {"method":"notifications/progress","params":{"progressToken":"p","progress":1}}
    {"id":2,"result":1e999}
    {"id":99999999999999999999,"result":1e999}
    "#);
}

#[test]
fn a_subscription_is_acknowledged_and_stays_open() {
    let acknowledgement = |id| {
        let params = json!({ "_meta": { "io.modelcontextprotocol/subscriptionId": id } });
        json!({ "method": "notifications/subscriptions/acknowledged", "params": params })
    };
    let listen = |id| json!({ "id": id, "method": "subscriptions/listen" });
    let recorded = format!("> {}\n< {}", listen(1), acknowledgement(1));
    let output = play(&recorded, Matching::Strict, &listen(2).to_string());
    assert_eq!(output, format!("{}\n", acknowledgement(2)));
}

#[test]
fn bad_lines_get_errors_and_other_messages_get_silence() {
    let input = "nonsense\n\n{\"id\":1}\n{\"id\":null,\"error\":{}}\n[{\"method\":\"note\"}]\n";
    insta::assert_snapshot!(play("", Matching::Loose, input), @r#"
    {"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"the line is not JSON"}}
    {"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"not a request"}}
    "#);
}
