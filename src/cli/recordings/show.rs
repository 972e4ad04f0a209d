use std::io;

use clap::Args;
use serde::Serialize;

use super::{duration, seconds, started};
use crate::cli::format::command_line;
use crate::cli::sessions::{SESSION, print_document, print_line, title};
use crate::recorder::{Call, Json, Library, Message, Payload, Rpc, Session, shorten};
use crate::store::recordings::{Direction, Recording};

/// Show a session's calls, with their latencies and outcomes
#[derive(Args)]
#[command(after_help = "Example:\n  relay recordings show fs --json | jq '.calls[].response'")]
pub struct Show {
    #[arg(help = SESSION)]
    session: String,
    /// Print each call as JSON, with its params and response
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Document<'a> {
    session: &'a Recording,
    calls: Vec<ShownCall<'a>>,
}

#[derive(Serialize)]
struct ShownCall<'a> {
    seq: u64,
    offset_ms: i64,
    direction: Direction,
    method: &'a str,
    label: String,
    latency_ms: Option<i64>,
    status: String,
    params: Option<&'a Json>,
    response: Option<&'a Json>,
}

impl Show {
    pub fn execute(self, library: &Library) -> anyhow::Result<()> {
        let session = library.load(&self.session)?;
        let calls = session.calls();
        if self.json {
            let calls = calls.iter().map(|call| ShownCall::new(&session, call)).collect();
            print_document(&Document { session: &session.recording, calls })?;
        } else {
            print_heading(&session.recording)?;
            print_timeline(&session, &calls)?;
        }
        Ok(())
    }
}

impl<'a> ShownCall<'a> {
    fn new(session: &Session, call: &'a Call) -> Self {
        Self {
            seq: call.sent.seq,
            offset_ms: offset_ms(session, call.sent),
            direction: call.sent.direction,
            method: &call.request.method,
            label: call.request.label(),
            latency_ms: call.latency_ms(),
            status: call.status(),
            params: call.request.params.as_ref(),
            response: call.answer.map(|answer| answer.body),
        }
    }
}

fn print_heading(recording: &Recording) -> io::Result<()> {
    let title = title(&recording.id, recording.name.as_deref());
    let exit = recording.exit_code.map(|code| format!(", exit {code}")).unwrap_or_default();
    let (started, duration) = (started(recording), duration(recording));
    print_line(format_args!("session {title}  started {started} UTC  ({duration}{exit})"))?;
    print_line(format_args!("command: {}", command_line(&recording.command)))?;
    print_line("")
}

fn print_timeline(session: &Session, calls: &[Call]) -> io::Result<()> {
    let mut calls = calls.iter();
    for message in &session.messages {
        let what = match &message.payload {
            Payload::Raw(text) => format!("not JSON: {}", shorten(text)),
            Payload::Body(body) => match Rpc::of(body) {
                Rpc::Request(_) => calls.next().map(describe).unwrap_or_default(),
                Rpc::Notification { method, .. } => shorten(&method),
                Rpc::Response { .. } => continue,
                Rpc::Invalid => format!("not JSON-RPC: {}", shorten(body.text())),
            },
        };
        let arrow = if message.direction == Direction::ToServer { "->" } else { "<-" };
        print_line(format_args!("{:9.3}s  {arrow}  {what}", seconds(offset_ms(session, message))))?;
    }
    Ok(())
}

fn describe(call: &Call) -> String {
    let latency = call.latency_ms().map(|ms| format!("{ms}ms")).unwrap_or_default();
    format!("{:<40} {latency:>8}  {}", shorten(&call.request.label()), shorten(&call.status()))
}

fn offset_ms(session: &Session, message: &Message) -> i64 {
    message.ts_ms.saturating_sub(session.recording.started_at_ms)
}
