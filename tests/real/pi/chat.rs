//! A pi that keeps running, driven through its RPC mode.

use std::io::Write;
use std::process::ChildStdin;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{OPUS, claude_turns, rig_with, runs};
use crate::rig::Rig;
use crate::support::{Run, Running, assert_contains, is_alive, wait_until};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const HANGS: &str = "echo $$ >pid.new; mv pid.new pid; sleep 600";

struct Pi {
    process: Running,
    stdin: ChildStdin,
    lines_read: usize,
}

impl Pi {
    fn start(rig: &Rig, model: &str) -> Self {
        let mut process = rig.command("pi", ["--mode", "rpc", "--model", model]).start();
        Self { stdin: process.take_stdin(), process, lines_read: 0 }
    }

    /// Sends a command, and returns the events up to and with the first of the type `last`.
    fn send(&mut self, command: Value, last: &str) -> Vec<Value> {
        writeln!(self.stdin, "{command}").unwrap();
        let mut events: Vec<Value> = Vec::new();
        wait_until(&format!("pi sends {last}"), || {
            let stdout = self.process.stdout_so_far();
            let lines = stdout.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            lines.skip(self.lines_read).any(|line| {
                self.lines_read += 1;
                events.push(serde_json::from_str(line).unwrap());
                events.last().unwrap()["type"] == last
            })
        });
        events
    }

    /// The assistant's message.
    fn finish(&mut self, command: Value) -> Value {
        let mut events = self.send(command, "agent_settled").into_iter();
        events.rfind(|event| event["type"] == "message_end").unwrap()["message"].take()
    }
}

fn prompt(text: &str) -> Value {
    json!({"type": "prompt", "message": text})
}

fn hanging(rig: &Rig) -> (Pi, i32) {
    rig.fake_provider("hangs", HANGS);
    let mut pi = Pi::start(rig, "relay-hangs/default");
    pi.send(prompt("go"), "response");
    wait_until("the backend runs", || rig.exists("pid"));
    (pi, rig.read("pid").trim().parse().unwrap())
}

#[test]
fn a_chat_resumes_claude_and_shows_it_an_image() {
    let rig = rig_with("pi");
    let mut pi = Pi::start(&rig, OPUS);

    let first = pi.finish(prompt("MOCK:SHELL echo only-in-the-$((1+1))-session"));
    let image = json!({"type": "image", "data": PIXEL, "mimeType": "image/png"});
    let second =
        pi.finish(json!({"type": "prompt", "message": "MOCK:SAY a\u{2028}é", "images": [image]}));

    assert_contains(first["content"][0]["thinking"].to_string(), "[Bash] echo only-in");
    assert_contains(second["content"].to_string(), "a\u{2028}é");
    let turn = claude_turns(&rig).pop().unwrap().to_string();
    assert_contains(&turn, "only-in-the-2-session");
    assert_eq!(turn.matches("MOCK:SHELL").count(), 1);
    assert_eq!(second["content"].as_array().unwrap().len(), 1, "the history ran again: {second}");
    assert_contains(&turn, r#""media_type":"image/png""#);
}

#[test]
fn an_abort_stops_the_backend_and_reads_unverified() {
    let mut rig = rig_with("pi");
    rig.set_env("PI_RELAY_HEARTBEAT_MS", "50");
    let (mut pi, backend) = hanging(&rig);
    wait_until("pi hears heartbeats", || {
        pi.process.stdout_so_far().matches("thinking_delta").count() > 3
    });

    let message = pi.finish(json!({"type": "abort"}));

    assert_eq!(message["stopReason"], "aborted");
    assert_contains(message["content"].to_string(), "UNVERIFIED (CANCELLED)");
    assert!(!is_alive(backend));
    assert_eq!(runs(&rig), 1);
}

#[test]
fn a_dropped_manifest_shows_up_in_a_running_pi_and_goes_with_its_file() {
    let rig = rig_with("pi");
    let mut pi = Pi::start(&rig, OPUS);
    let lists_it = |pi: &mut Pi| {
        let models = pi.send(json!({"type": "get_available_models"}), "response").pop().unwrap();
        models.to_string().contains("relay-fresh")
    };
    assert!(!lists_it(&mut pi));

    rig.fake_provider("fresh", "echo just arrived");
    wait_until("pi lists the provider", || lists_it(&mut pi));
    pi.send(
        json!({"type": "set_model", "provider": "relay-fresh", "modelId": "default"}),
        "response",
    );
    assert_contains(pi.finish(prompt("go"))["content"].to_string(), "just arrived");

    std::fs::remove_file(rig.config_dir().join("providers.d/fresh.toml")).unwrap();
    wait_until("pi drops the provider", || !lists_it(&mut pi));
}

mod full {
    use super::*;

    #[test]
    fn a_chat_goes_on_after_claude_has_deleted_its_session() {
        let rig = rig_with("pi");
        let mut pi = Pi::start(&rig, OPUS);
        pi.finish(prompt("FIRST-TURN"));
        std::fs::remove_dir_all(rig.home().join(".claude/projects")).unwrap();

        let second = pi.finish(prompt("go on"));

        assert_eq!(second["stopReason"], "stop", "{second}");
        let turn = claude_turns(&rig).pop().unwrap().to_string();
        assert_contains(&turn, "FIRST-TURN");
        assert_contains(&turn, "Hello from the mock.");
    }

    #[test]
    fn a_backend_does_not_outlive_a_killed_pi() {
        let rig = rig_with("pi");
        let (pi, backend) = hanging(&rig);

        pi.process.signal(Signal::SIGKILL);

        wait_until("the backend is gone", || !is_alive(backend));
    }
}
