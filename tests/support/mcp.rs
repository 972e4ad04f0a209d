//! An MCP client over stdio that works on raw JSON lines, so it can also send what no SDK would.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use super::{Finished, PATIENCE, Running, Sandbox};

pub struct McpClient {
    pub server: Running,
    name: String,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    received: Vec<Value>,
    last_id: u64,
    /// What every request carries in `_meta` after [`Self::discover`].
    meta: serde_json::Map<String, Value>,
}

impl McpClient {
    /// Starts the server. Open the session with [`Self::initialize`] or [`Self::discover`].
    pub fn spawn(command: &mut Command) -> Self {
        let mut server = Running::spawn(command, Some(Stdio::piped()));
        let stdout = BufReader::new(server.child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self {
            stdin: Some(server.take_stdin()),
            server,
            name: "test-client".into(),
            lines,
            received: Vec::new(),
            last_id: 0,
            meta: serde_json::Map::new(),
        }
    }

    /// Starts `relay mcp` and opens a session.
    #[track_caller]
    pub fn connect(sandbox: &Sandbox) -> Self {
        let mut client = Self::spawn(&mut sandbox.relay_command(["mcp"]));
        client.initialize("2025-11-25");
        client
    }

    /// Sets the client name that the server is told.
    pub fn named(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// Opens the way revisions up to 2025-11-25 do, and returns the result.
    #[track_caller]
    pub fn initialize(&mut self, revision: &str) -> Value {
        let params =
            json!({ "protocolVersion": revision, "capabilities": {}, "clientInfo": self.info() });
        let result = self.request("initialize", params);
        self.notify("notifications/initialized", json!({}));
        result
    }

    /// Opens the way revision 2026-07-28 does, and returns the result.
    #[track_caller]
    pub fn discover(&mut self) -> Value {
        for (key, value) in [
            ("protocolVersion", json!("2026-07-28")),
            ("clientInfo", self.info()),
            ("clientCapabilities", json!({})),
        ] {
            self.meta.insert(format!("io.modelcontextprotocol/{key}"), value);
        }
        self.request("server/discover", json!({}))
    }

    /// Calls a tool and returns the result.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.start_call(tool, arguments);
        self.result(id)
    }

    /// Calls a tool and returns the JSON that it answers with.
    #[track_caller]
    pub fn ask(&mut self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments)["structuredContent"].take()
    }

    /// Returns the request's id, which is also its progress token.
    pub fn start_call(&mut self, tool: &str, arguments: Value) -> u64 {
        let meta = json!({ "progressToken": self.last_id + 1 });
        self.start("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": meta }))
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.start(method, params);
        self.result(id)
    }

    /// Sends a request without waiting, and returns its id.
    pub fn start(&mut self, method: &str, mut params: Value) -> u64 {
        for (key, value) in &self.meta {
            params["_meta"][key] = value.clone();
        }
        self.last_id += 1;
        let id = self.last_id;
        self.send_line(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }));
        id
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    pub fn cancel(&mut self, id: u64) {
        self.notify("notifications/cancelled", json!({ "requestId": id }));
    }

    pub fn send_line(&mut self, line: impl std::fmt::Display) {
        let stdin = self.stdin.as_mut().expect("stdin is closed");
        stdin.write_all(format!("{line}\n").as_bytes()).expect("the server has gone");
    }

    /// Waits for a response that must not be a protocol error.
    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let mut response = self.response(id);
        assert!(response.get("result").is_some(), "expected a result, got {response:#}");
        response["result"].take()
    }

    /// Waits for the whole response, with its `result` or `error`.
    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.wait_for(|message| message["id"] == id && message.get("method").is_none())
    }

    /// Waits for the first notification with this method, and returns its params.
    #[track_caller]
    pub fn wait_for_notification(&mut self, method: &str) -> Value {
        self.wait_for(|message| message["method"] == method)["params"].take()
    }

    /// The params of each notification with this method so far.
    pub fn notifications(&mut self, method: &str) -> Vec<Value> {
        let wanted = self.received().iter().filter(|message| message["method"] == method);
        wanted.map(|message| message["params"].clone()).collect()
    }

    /// Every message so far.
    pub fn received(&mut self) -> &[Value] {
        self.received.extend(self.lines.try_iter().map(|line| parse(&line)));
        &self.received
    }

    /// The first message, past or future, that is `wanted`.
    #[track_caller]
    pub fn wait_for(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = self.received.iter().find(|message| wanted(message)).cloned();
        while found.is_none() {
            let message = match self.lines.recv_timeout(PATIENCE) {
                Ok(line) => parse(&line),
                Err(error) => panic!("{error}; so far: {:#}", json!(self.received)),
            };
            found = wanted(&message).then(|| message.clone());
            self.received.push(message);
        }
        found.unwrap()
    }

    /// Keeps a long session from searching all that it has ever received.
    pub fn forget_received(&mut self) {
        self.received.clear();
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Closes stdin and waits for the server to exit.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.close_stdin();
        self.server.wait()
    }

    fn info(&self) -> Value {
        json!({ "name": self.name, "version": "1.0.0" })
    }
}

fn parse(line: &str) -> Value {
    serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON on the server's stdout: {line}"))
}
