//! A running `relay serve`, and plain HTTP requests to it.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use super::{PATIENCE, Run, Running, Sandbox, wait_until};

pub struct Served {
    pub process: Running,
    /// `HOST:PORT`.
    pub address: String,
    pub token: String,
}

pub struct Answer {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

impl Served {
    pub const TOKEN: &str = "a-token-for-tests";

    pub fn start(sandbox: &Sandbox) -> Self {
        Self::from(
            sandbox
                .relay_command(["serve", "--listen", "127.0.0.1:0"])
                .env("RELAY_TOKEN", Self::TOKEN)
                .start(),
        )
    }

    pub fn from(process: Running) -> Self {
        wait_until("relay serve listens", || process.stdout_so_far().ends_with('\n'));
        let address = process.stdout_so_far().trim().replace("http://", "");
        Self { process, address, token: Self::TOKEN.to_owned() }
    }

    /// Sends `line`, such as `GET /`. `headers` replace the usual ones; an empty value leaves one out.
    pub fn open(&self, line: &str, headers: &[(&str, &str)], body: &str) -> TcpStream {
        let (bearer, length) = (format!("Bearer {}", self.token), body.len().to_string());
        let usual = [
            ("host", self.address.as_str()),
            ("authorization", &bearer),
            ("accept", "application/json, text/event-stream"),
            ("content-type", "application/json"),
            ("content-length", &length),
        ];
        let kept = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let lines = kept.chain(headers).filter(|(_, value)| !value.is_empty());
        let head: String = lines.map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        // HTTP/1.0, so that the body is not chunked and ends with the connection.
        stream.write_all(format!("{line} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).unwrap();
        stream
    }

    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        Answer::read(self.open(line, headers, body))
    }

    pub fn chat(&self, request: &Value) -> Answer {
        self.send("POST /v1/chat/completions", &[], &request.to_string())
    }
}

impl Answer {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self {
            status: head[9..12].parse().unwrap(),
            head: head.to_lowercase(),
            body: body.to_owned(),
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).expect(&self.body)
    }

    /// The data of each server-sent event; what is not JSON is given as text.
    pub fn events(&self) -> Vec<Value> {
        let data = self.body.lines().filter_map(|line| line.strip_prefix("data: "));
        data.map(|data| serde_json::from_str(data).unwrap_or_else(|_| data.into())).collect()
    }
}
