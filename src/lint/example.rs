//! Takes one embedded test through planning and decoding.

use std::collections::BTreeSet;
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use crate::diagnostic::{Diagnostic, Origin};
use crate::provider::spec::{Given, TestSpec};
use crate::provider::{Image, Input, Provider, Reply, StdioServer, VarTable, Vars};
use crate::run::{
    Calling, Ending, Event, Failure, FileAction, HttpPlan, Plan, ProcessPlan, SessionPlan, millis,
};

/// Tests run at 2026-01-01T00:00:00Z.
const NOW: Timestamp = Timestamp::constant(1_767_225_600, 0);

pub const WORKDIR: &str = "/work";
pub const HOME: &str = "/home/user";

/// What came of a test.
#[derive(Default)]
pub struct Seen {
    /// By the key of `expect` that each is compared with. What never came about is missing.
    pub values: Map<String, Value>,
    pub failure: Option<Failure>,
    pub warnings: Vec<String>,
    /// The rules that fired, by their place in the manifest.
    pub fired: BTreeSet<usize>,
}

/// An error means that the test itself is at fault.
pub fn run(
    provider: &Provider,
    test: &TestSpec,
    frame_limit: usize,
    origin: &Origin,
) -> Result<Seen, Diagnostic> {
    let read_file = |path: &Path| Ok(test.given.files.get(&*path.to_string_lossy()).cloned());
    let planned = match provider.plan(input(provider, &test.given, origin)?, &read_file) {
        Ok(planned) => planned,
        Err(failure) => {
            return Ok(Seen { failure: Some(provider.explain(failure)), ..Seen::default() });
        }
    };
    let mut seen = Seen { warnings: planned.warnings, ..Seen::default() };
    let asked = planned.plan.session().cloned();
    seen.values.extend(asked.iter().map(|session| ("acp".to_owned(), json!(session))));
    seen.add(match planned.plan {
        Plan::Cli(process) | Plan::Acp { process, .. } => describe(process),
        Plan::Http(HttpPlan { url, headers, body }) => {
            json!({ "url": url, "headers": headers, "body": body })
        }
    });
    if test.reply.is_some() || test.stderr.is_some() || test.exit.is_some() || test.status.is_some()
    {
        seen.decode(provider, test, asked.as_ref(), planned.model.as_deref(), frame_limit);
    }
    Ok(seen)
}

/// A required variable that the test does not set gets a stand-in.
pub fn vars_of(
    id: &str,
    declared: &VarTable,
    given: &Map<String, Value>,
    origin: &Origin,
) -> Result<Vars, Diagnostic> {
    let mut values = given.clone();
    for (name, value) in &values {
        declared.check(name, value, origin)?;
    }
    for var in declared.iter().filter(|var| var.is_required()) {
        values.entry(&var.name).or_insert_with(|| var.stand_in().into());
    }
    let vars = declared.resolve(id, |_| None, &values);
    vars.map_err(|failure| Diagnostic::invalid(origin, failure.message, "set it in `given.vars`"))
}

fn input(provider: &Provider, given: &Given, origin: &Origin) -> Result<Input, Diagnostic> {
    let vars = vars_of(&provider.id, &provider.vars, &given.vars, origin)?;
    let images = given.images.iter().map(|url| {
        Image::from_url(url).ok_or_else(|| {
            Diagnostic::invalid(
                origin,
                format!("`{url}` is not an image's URL"),
                "start it with https: or data:",
            )
        })
    });
    Ok(Input {
        prompt: given.task.clone(),
        system: given.system.clone(),
        replace_system: given.replace_system,
        skip_context: given.skip_context,
        confined: given.confined,
        skip_steering: false,
        history: given.history.clone(),
        calling: Calling {
            functions: given.functions.clone(),
            choice: given.tool_choice.clone(),
            steps: given.steps.clone(),
        },
        model: given.model.clone(),
        thinking: given.thinking,
        tools: given.tools,
        images: images.collect::<Result<_, _>>()?,
        mcps: given.mcps.clone(),
        stdio_mcps: given.stdio_mcps.iter().map(|name| StdioServer::bare(name)).collect(),
        session: given.session.clone(),
        output_schema: given.output_schema.clone(),
        sampling: given.sampling.clone(),
        vars,
        version: given.version.clone(),
        workdir: WORKDIR.into(),
        scratch: "/scratch".into(),
        home: HOME.into(),
    })
}

pub fn describe(plan: ProcessPlan) -> Value {
    let unset = plan.unset_env.into_iter().map(|name| (name, false.into()));
    let env: Map<_, _> =
        unset.chain(plan.env.into_iter().map(|(name, it)| (name, it.into()))).collect();
    let files = plan.files.into_iter().map(|file| {
        let content = match file.action {
            FileAction::Text(text) | FileAction::Base64(text) => text.into(),
            FileAction::Link(to) => json!({ "link": to.to_string_lossy() }),
            FileAction::Copy { from, .. } => json!({ "copy": from.to_string_lossy() }),
        };
        (file.path.to_string_lossy().into_owned(), content)
    });
    json!({
        "program": plan.program,
        "args": plan.args,
        "stdin": plan.stdin.unwrap_or_default(),
        "env": env,
        "files": files.collect::<Map<_, _>>(),
    })
}

impl Seen {
    pub fn add(&mut self, values: Value) {
        if let Value::Object(values) = values {
            self.values.extend(values);
        }
    }

    fn decode(
        &mut self,
        provider: &Provider,
        test: &TestSpec,
        asked: Option<&SessionPlan>,
        asked_model: Option<&str>,
        frame_limit: usize,
    ) {
        let status = (!provider.capabilities().starts_program).then(|| test.status.unwrap_or(200));
        let reply = Reply {
            asked,
            had_functions: !test.given.functions.is_empty(),
            status,
            stdout: test.reply.as_deref().unwrap_or_default().as_bytes(),
            stderr: test.stderr.as_deref().unwrap_or_default().as_bytes(),
            ending: match status {
                Some(status) => Ending::Responded { status, retry_after: None },
                None => Ending::Exited(test.exit.unwrap_or(0).into()),
            },
            needs_no_answer: false,
        };
        let decoded = provider.decode(&reply, frame_limit);

        let (mut reasoning, mut calls) = (String::new(), Vec::new());
        for event in decoded.events {
            match event {
                Event::Reasoning { text } => reasoning.push_str(&text),
                Event::ToolCall { id, name, detail } => {
                    calls.push(json!({ "id": id, "name": name, "detail": detail }));
                }
                Event::ToolResult { id, status, detail } => {
                    if let Some(call) = calls.iter_mut().rfind(|call| call["id"] == id) {
                        (call["status"], call["result"]) = (json!(status), json!(detail));
                    }
                }
                _ => {}
            }
        }
        let resets = decoded.failure.as_ref().and_then(|failure| failure.resets.as_ref());
        let wait = resets.and_then(|reset| reset.wait(&NOW.to_zoned_datetime(TimeZone::UTC)));
        let sent = serde_json::Deserializer::from_slice(&decoded.unsent).into_iter::<Value>();
        self.add(json!({
            "sent": Vec::from_iter(sent.map_while(Result::ok)),
            "retry_after_ms": wait.map(millis),
            "output": decoded.output,
            "reasoning": reasoning,
            "session": decoded.session,
            "tools": Vec::from_iter(calls.iter().map(|call| &call["name"])),
            "tool_calls": calls,
            "calls": decoded.calls,
            "model": decoded.model,
            "usage": provider.priced(decoded.usage, [decoded.model.as_deref(), asked_model]),
        }));
        self.failure = decoded.failure;
        self.warnings.extend(decoded.warnings);
        self.fired = decoded.fired;
    }
}
