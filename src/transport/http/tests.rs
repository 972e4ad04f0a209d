//! What happens at the level of the connection. `tests/suite/http.rs` has what users see.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use crate::transport::Control;
use serde_json::json;

use super::*;
use crate::run::Flow;
use crate::transport::Limits;

const WHOLE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\ndone";

#[derive(Debug, Default, PartialEq)]
struct Seen {
    statuses: Vec<u16>,
    body: String,
}

impl Sink for Seen {
    fn status(&mut self, status: u16) {
        self.statuses.push(status);
    }

    fn stdout(&mut self, bytes: &[u8]) -> Flow {
        self.body += str::from_utf8(bytes).unwrap();
        if self.body.contains("done") { Flow::Done } else { Flow::Continue }
    }

    fn stderr(&mut self, _: &[u8]) -> Flow {
        panic!("a response has no stderr")
    }
}

/// Takes one connection for each list, answers a request with each of its items, and hangs up.
fn serve(connections: &'static [&[&str]]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (responses, stream) in connections.iter().zip(listener.incoming().flatten()) {
            for response in *responses {
                // Every request's body is `{}`.
                BufReader::new(&stream).skip_until(b'}').unwrap();
                (&stream).write_all(response.as_bytes()).unwrap();
            }
        }
    });
    url
}

async fn post(url: &str, key: &str) -> (Result<Ending, Failure>, Seen) {
    let headers = [("x-key".into(), key.into())].into();
    let plan = HttpPlan { url: url.into(), headers, body: json!({}) };
    let (cancel, mut seen) = (Control::default(), Seen::default());
    let limits = Limits { wall: None, idle: Duration::from_secs(60) };
    (run(&plan, Watchdog::start(limits, &cancel), &mut seen).await, seen)
}

fn success() -> (Result<Ending, Failure>, Seen) {
    let ending = Ending::Responded { status: 200, retry_after: None };
    (Ok(ending), Seen { statuses: vec![200], body: "done".into() })
}

#[tokio::test]
async fn one_connection_serves_many_requests() {
    let url = serve(&[&[WHOLE, WHOLE]]);
    assert_eq!(post(&url, "").await, success());
    assert_eq!(post(&url, "").await, success());
}

#[tokio::test]
async fn the_sink_sees_only_the_try_that_is_kept() {
    let url = serve(&[&[""], &["HTTP/1.0 503 Busy\r\nretry-after: 0\r\n\r\nbusy"], &[WHOLE]]);
    assert_eq!(post(&url, "").await, success());
}

#[tokio::test]
async fn a_cut_is_a_fault_only_before_the_answer_is_done() {
    let url = serve(&[
        &["HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\nhalf"],
        &["HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\ndone"],
    ]);
    let (ending, seen) = post(&url, "").await;
    assert!(matches!(ending, Ok(Ending::Broken(_))), "{ending:?}");
    assert_eq!(seen.body, "half");
    assert_eq!(post(&url, "").await, success());
}

#[tokio::test]
async fn what_cannot_be_sent_is_refused_without_being_quoted() {
    let url = serve(&[]);
    for (url, key, problem) in [
        (url.as_str(), "hunter2\n", "the `x-key` header"),
        ("localhost:1234/hunter2", "", "does not start with http"),
        ("http://me:hunter2@localhost:port/", "", "invalid port"),
    ] {
        let failure = format!("{:?}", post(url, key).await.0.unwrap_err());
        assert!(failure.contains(problem) && !failure.contains("hunter2"), "{failure}");
    }
}
