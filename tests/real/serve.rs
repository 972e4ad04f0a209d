//! `relay serve` against the official OpenAI SDK and the MCP conformance suite.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use crate::rig::Rig;
use crate::support::{Run, Served};

#[test]
fn the_openai_sdk_works_streamed_and_not() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/real/openai_client.py");
    rig.python(&served).arg(script).run().success();

    let (_, rest) =
        include_str!("../../docs/reference/serve.md").split_once("```python\n").unwrap();
    let (example, _) = rest.split_once("```").unwrap();
    assert_eq!(
        rig.python(&served).args(["-c", example]).run().success().stdout,
        "Hello from the mock.\n"
    );
}

/// The suite cannot send a token, so it talks to a port that adds one and changes nothing else.
fn with_token_added(address: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(&address) else { return };
            let (mut to_client, mut from_server) =
                (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || {
                std::io::copy(&mut from_server, &mut to_client)
                    .and_then(|_| to_client.shutdown(Shutdown::Both))
            });
            thread::spawn(move || {
                forward_requests(client, &server).and_then(|()| server.shutdown(Shutdown::Both))
            });
        }
    });
    url
}

fn forward_requests(client: TcpStream, mut server: &TcpStream) -> std::io::Result<()> {
    let (mut client, mut line, mut length) = (BufReader::new(client), String::new(), 0);
    while client.read_line(&mut line)? > 0 {
        if let Some(value) = line.to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse().unwrap();
        }
        if line == "\r\n" {
            write!(server, "authorization: Bearer {}\r\n\r\n", Served::TOKEN)?;
            std::io::copy(&mut client.by_ref().take(std::mem::take(&mut length)), &mut server)?;
        } else {
            server.write_all(line.as_bytes())?;
        }
        line.clear();
    }
    Ok(())
}

#[test]
fn the_generic_conformance_scenarios_pass() {
    let rig = Rig::new();
    let served = Served::start(&rig);
    let url = with_token_added(served.address.clone());
    for scenario in [
        "server-initialize",
        "server-session-lifecycle",
        "ping",
        "tools-list",
        "prompts-list",
        "server-sse-multiple-streams",
        "http-header-validation",
        "dns-rebinding-protection",
    ] {
        let report = rig
            .command("conformance", ["server", "--url", &url, "--scenario", scenario])
            .run()
            .success()
            .stdout;
        assert!(report.contains(", 0 failed") && !report.contains("Passed: 0/"), "{report}");
    }
}
