//! Backends that are HTTP servers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{ClosedPort, HttpServer, Reply, Run, Sandbox, assert_contains, wait_until};

const KEY: &str = "sk-test-0123456789abcdef";

fn delta(text: &str) -> Value {
    json!({ "choices": [{ "delta": { "content": text } }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "delta": {}, "finish_reason": reason }] })
}

fn answer(text: &str) -> Reply {
    Reply::sse([delta(text), finish("stop")]).event("[DONE]")
}

fn refusal(status: u16, message: &str) -> Reply {
    Reply::json(status, json!({ "error": { "message": message } }))
}

fn add_provider(sandbox: &Sandbox, id: &str, url: &str) {
    let manifest = format!(
        "extends = '_openai-chat'\n\
         vars.base_url.default = '{url}/v1'\n\
         vars.api_key.env = 'API_KEY'\n"
    );
    sandbox.write_config(format!("providers.d/{id}.toml"), manifest);
}

fn machine(url: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("API_KEY", KEY);
    add_provider(&sandbox, "api", url);
    sandbox
}

fn run(sandbox: &Sandbox, options: &[&str]) -> Command {
    sandbox.relay_command([&["run", "--model", "api/some-model", "a task"], options].concat())
}

fn result_from(server: &HttpServer, options: &[&str]) -> Value {
    run(&machine(&server.url()), options).arg("--json").run().json()
}

fn result_of(reply: Reply) -> Value {
    result_from(&HttpServer::replying([reply]), &[])
}

#[track_caller]
fn assert_succeeded(result: &Value, output: &str) {
    assert!(result["status"] == "success" && result["output"] == output, "{result:#}");
}

#[track_caller]
fn assert_failed(result: &Value, code: &str, quoting: &str) {
    assert!(result["status"] != "success" && result["error"]["code"] == code, "{result:#}");
    assert_contains(result["error"]["message"].to_string(), quoting);
}

#[test]
fn posts_json_with_the_key() {
    let server = HttpServer::replying([answer("hello")]);
    assert_succeeded(&result_from(&server, &[]), "hello");

    let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
    assert_eq!((&*request.method, &*request.path), ("POST", "/v1/chat/completions"));
    assert_eq!(request.header("content-type"), Some("application/json"));
    assert_eq!(request.header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert_eq!(request.json()["model"], "some-model");
}

#[test]
fn keep_alive_comments_are_ignored() {
    let reply = Reply::sse([""; 0]).send(": PROCESSING\n\n".repeat(3));
    assert_succeeded(&result_of(reply.event(delta("hello")).event(finish("stop"))), "hello");
}

#[test]
fn keep_alive_comments_do_not_extend_the_wall_limit() {
    let waiting = (0..600).fold(Reply::sse([""; 0]), |reply, _| {
        reply.send(": PROCESSING\n\n").pause(Duration::from_millis(100))
    });
    let server = HttpServer::replying([waiting.event(delta("late")).event(finish("stop"))]);
    assert_eq!(result_from(&server, &["--timeout", "1s"])["status"], "timeout");
}

#[test]
fn a_stalled_stream_hits_the_idle_limit_and_keeps_its_text() {
    let server = HttpServer::replying([Reply::sse([delta("so far")]).stall()]);
    let result = result_from(&server, &["--idle-timeout", "3s"]);
    assert_eq!((&result["status"], &result["output"]), (&json!("timeout"), &json!("so far")));
}

#[test]
fn a_signal_cancels_a_request() {
    let server = HttpServer::replying([Reply::sse([""; 0]).stall()]);
    let sandbox = machine(&server.url());
    let relay = run(&sandbox, &["--json"]).start();
    wait_until("the request arrives", || !server.requests().is_empty());
    relay.signal(Signal::SIGINT);
    assert_eq!(relay.wait().json()["status"], "cancelled");
}

#[test]
fn an_error_under_status_200_is_quoted() {
    let chunk = json!({ "error": { "message": "it broke" }, "choices": [] });
    for (reply, output) in [
        (Reply::sse([delta("half"), chunk]), "half"),
        (refusal(200, "it broke"), ""),
        (Reply::json(200, json!({ "error": "it broke" })), ""),
    ] {
        let result = result_of(reply);
        assert_failed(&result, "PROVIDER_ERROR", "it broke");
        assert_eq!(result["output"], output);
    }
}

#[test]
fn a_stream_that_is_cut_short_is_not_success_and_not_sent_again() {
    for reply in [
        Reply::sse([delta("half")]),
        Reply::sse([delta("half")]).event("[DONE]"),
        Reply::sse([delta("half"), finish("length")]).event("[DONE]"),
        Reply::sse([delta("half")]).header("content-length", 9999),
    ] {
        let server = HttpServer::replying([reply]);
        let result = result_from(&server, &[]);
        assert!(result["status"] == "error" && result["output"] == "half", "{result:#}");
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn usage_after_the_finish_is_kept_though_the_stream_never_closes() {
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 11, "completion_tokens": 7 } });
    let reply = Reply::sse([delta("hello"), finish("stop")]).pause(Duration::from_millis(100));
    let result = result_of(reply.event(usage).stall());
    assert_succeeded(&result, "hello");
    assert_eq!(result["meta"]["usage"]["output_tokens"], 7);
}

#[test]
fn a_short_retry_after_is_waited_for() {
    let server =
        HttpServer::replying([refusal(429, "slow down").header("retry-after", 2), answer("hello")]);
    let started = Instant::now();
    assert_succeeded(&result_from(&server, &[]), "hello");
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!(server.requests()[0].body, server.requests()[1].body);
}

#[test]
fn retries_are_few_and_only_for_passing_faults() {
    let spent = json!({ "error": { "message": "no", "type": "insufficient_quota" } });
    for (reply, options, code, requests) in [
        (refusal(503, "no"), &[][..], "UNAVAILABLE", 3),
        (refusal(401, "no"), &[], "AUTH_FAILURE", 1),
        (refusal(501, "no").header("retry-after", 0), &[], "UNAVAILABLE", 1),
        (refusal(503, "no").header("x-should-retry", false), &[], "UNAVAILABLE", 1),
        (refusal(409, "no").header("x-should-retry", true), &[], "PROVIDER_ERROR", 3),
        (refusal(429, "no").header("retry-after-ms", 9000), &[], "RATE_LIMITED", 1),
        (
            refusal(429, "no").header("retry-after-ms", 9).header("retry-after", 9),
            &[],
            "RATE_LIMITED",
            3,
        ),
        (Reply::json(429, spent), &[], "QUOTA_EXCEEDED", 1),
        (refusal(500, "no room in the context window"), &[], "INPUT_TOO_LARGE", 1),
        (refusal(429, "no").header("retry-after", 1800), &[], "RATE_LIMITED", 1),
        (refusal(429, "no").header("retry-after", 5), &["--timeout", "4s"], "RATE_LIMITED", 1),
    ] {
        let server = HttpServer::replying([reply]);
        assert_failed(&result_from(&server, options), code, "no");
        assert_eq!(server.requests().len(), requests, "{code}");
    }
}

#[test]
fn an_error_whose_body_stalls_is_still_retried() {
    let server = HttpServer::replying([Reply::status(503).send("{").stall(), answer("hello")]);
    assert_succeeded(&result_from(&server, &[]), "hello");
}

#[test]
fn a_long_retry_after_moves_on_to_the_next_target() {
    let limited = HttpServer::replying([refusal(429, "slow down").header("retry-after", 1800)]);
    let spare = HttpServer::replying([answer("from the spare")]);
    let sandbox = machine(&limited.url());
    add_provider(&sandbox, "spare", &spare.url());
    sandbox.write_config("relay.toml", "routes.any = ['api/a', 'spare/b']");

    let result = sandbox.relay(["run", "--model", "any", "--json", "a task"]).json();
    assert_succeeded(&result, "from the spare");
    assert_eq!(limited.requests().len(), 1);
}

#[test]
fn a_refused_connection_names_the_server() {
    let closed = ClosedPort::reserve();
    let result = run(&machine(&closed.url()), &["--json"]).run().json();
    assert_failed(&result, "UNAVAILABLE", &closed.url());
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = HttpServer::replying([answer("hello")]);
    for status in [302, 307] {
        let result = result_of(Reply::status(status).header("location", elsewhere.url()));
        assert_failed(&result, "PROVIDER_ERROR", &status.to_string());
    }
    assert_eq!(elsewhere.requests().len(), 0);
}

#[test]
fn only_other_machines_are_reached_through_the_proxy() {
    let (server, proxy) =
        (HttpServer::replying([answer("direct")]), HttpServer::replying([answer("proxied")]));
    for (url, output) in [(&*server.url(), "direct"), ("http://models.invalid", "proxied")] {
        let mut sandbox = machine(url);
        sandbox.set_env("HTTP_PROXY", proxy.url());
        // Plain HTTP must not need CA certificates.
        sandbox.set_env("SSL_CERT_FILE", sandbox.write("no-certificates.pem", ""));
        sandbox.set_env("SSL_CERT_DIR", sandbox.tmp());
        assert_succeeded(&run(&sandbox, &["--json"]).run().json(), output);
    }
}

/// Takes one SOCKS5 connection and joins it to `server`. Its thread gives the host asked for.
fn socks_proxy(server: &HttpServer) -> (String, JoinHandle<io::Result<Vec<u8>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5h://{}", listener.local_addr().unwrap());
    let server = server.url().replace("http://", "");
    let proxy = thread::spawn(move || {
        let (client, _) = listener.accept()?;
        let read = |count: u8| {
            let mut bytes = vec![0; count.into()];
            (&client).read_exact(&mut bytes).map(|()| bytes)
        };
        let _methods = read(read(2)?[1])?;
        (&client).write_all(&[5, 0])?;
        let (host, _port) = (read(read(5)?[4])?, read(2)?);
        (&client).write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let server = TcpStream::connect(server)?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            io::copy(&mut &server, &mut &client)?;
            client.shutdown(Shutdown::Write)
        })?;
        Ok(host)
    });
    (url, proxy)
}

#[test]
fn a_socks_proxy_is_given_the_name_to_resolve() {
    let server = HttpServer::replying([answer("proxied")]);
    let (url, proxy) = socks_proxy(&server);
    let mut sandbox = machine("http://models.invalid");
    sandbox.set_env("ALL_PROXY", url);
    assert_succeeded(&run(&sandbox, &["--json"]).run().json(), "proxied");
    assert_eq!(proxy.join().unwrap().unwrap(), b"models.invalid");
}

#[test]
fn the_key_reaches_no_output_and_no_file() {
    let (front, back) = KEY.split_at(10);
    let split =
        Reply::status(401).send(format!("bad key {front}")).pause(Duration::from_millis(50));
    for (reply, key, trace) in [
        (refusal(401, &format!("bad key {KEY}")), KEY.to_owned(), "bad key"),
        (split.send(back), KEY.to_owned(), "bad key"),
        (answer(&format!("your key is {KEY}")), KEY.to_owned(), "your key is"),
        (answer("never sent"), format!("{KEY}\nsecond line"), "authorization"),
    ] {
        let server = HttpServer::replying([reply]);
        let mut sandbox = machine(&server.url());
        sandbox.set_env("API_KEY", key);
        sandbox.set_env("RELAY_LOG_LEVEL", "trace");

        let modes = [&[][..], &["--json"], &["--dry-run"]];
        let mut seen = modes.map(|options| format!("{:?}", run(&sandbox, options).run())).concat();
        let stored = WalkDir::new(sandbox.state_dir()).into_iter().flatten();
        for bytes in stored.filter_map(|entry| std::fs::read(entry.path()).ok()) {
            seen += &String::from_utf8_lossy(&bytes);
        }
        assert_contains(&seen, trace);
        assert!(!seen.contains(KEY), "the key was shown or stored in the case of {trace:?}");
    }
}
