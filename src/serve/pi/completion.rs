//! From the host's call to a request.

use std::time::Duration;

use serde_json::json;

use super::chat::Chat;
use super::handover::Handover;
use super::models::Selection;
use super::prompt::{self, Prompt};
use super::reply::Reply;
use super::tools::Toolset;
use super::wire::{Call, Line};
use crate::catalog::Catalog;
use crate::config::Environment;
use crate::run::{Calling, Conversation, ErrorCode, Failure, Request, Thinking};
use crate::store::Store;

const IDLE_LIMIT: &str = "PI_RELAY_WALL_MS";
const HEARTBEAT: &str = "PI_RELAY_HEARTBEAT_MS";
const DEFAULT_HEARTBEAT_MS: u64 = 20_000;

pub enum Step {
    Run(Box<Completion>),
    /// There is nothing to run.
    Answer(Line),
}

pub struct Completion {
    pub request: Request,
    pub chat: Chat,
    pub reply: Reply,
    pub heartbeat: Option<Duration>,
    pub prompt_bytes: usize,
    pub warnings: Vec<String>,
}

pub fn prepare(call: Result<Call, Failure>, catalog: &Catalog, history: &Store) -> Step {
    let handover = call.as_ref().map_or(Handover::Text, |call| Handover::among(&call.tools));
    call.and_then(|call| translate(&call, &handover, catalog, history))
        .unwrap_or_else(|failure| Step::Answer(Reply::new(handover).refuse(&failure)))
}

fn translate(
    call: &Call,
    handover: &Handover,
    catalog: &Catalog,
    history: &Store,
) -> Result<Step, Failure> {
    let selection = Selection::find(catalog, &call.provider, &call.model)?;
    let workdir = prompt::workdir(call);
    let Toolset { granted: tools, functions, missing } = Toolset::of(call, &selection, catalog);
    let prompt = Prompt::adapt(call, &missing, catalog.settings.limits.file_bytes);
    let setting = json!([call.provider, call.model, prompt.text, workdir, tools]);
    let chat = Chat::read(&call.messages, setting.to_string());
    let reply = Reply::new(handover.clone());

    // The host calls again with its word on a result that was handed over. The job is done.
    match (&chat.receipt, chat.content.history.last()) {
        (Some(Err(reason)), _) => {
            let message = format!("the host turned down the result: {reason}");
            return Err(Failure::new(ErrorCode::InvalidOutput, message));
        }
        (Some(Ok(())), Some(answer)) => return Ok(Step::Answer(reply.acknowledge(&answer.text))),
        _ => {}
    }

    let level = call.thinking.as_deref().and_then(|name| name.parse().ok());
    let levels = selection.card(catalog).levels;
    let prompt_bytes = prompt.text.len();
    let system = Some(prompt.text).filter(|text| !text.is_empty());
    let said = chat.content.clone().into_request();
    let mut request = Request {
        workdir,
        thinking: level.unwrap_or(Thinking::Off).clamp_to(levels.into_iter()),
        tools: Some(tools),
        idle_timeout_ms: milliseconds(&catalog.environment, IDLE_LIMIT)?.filter(|ms| *ms > 0),
        resume: chat.last_run().filter(|id| history.ends_its_session(id)).map(String::from),
        output_schema: handover.output_schema(),
        conversation: Conversation {
            owns_system_prompt: system.is_some(),
            system,
            no_wall_limit: true,
            calling: Calling { functions, ..said.conversation.calling },
            ..said.conversation
        },
        ..said
    };
    selection.apply_to(&mut request);
    let heartbeat_ms =
        milliseconds(&catalog.environment, HEARTBEAT)?.unwrap_or(DEFAULT_HEARTBEAT_MS);
    let heartbeat = (heartbeat_ms > 0).then(|| Duration::from_millis(heartbeat_ms));
    let warnings = prompt.warnings;
    Ok(Step::Run(Box::new(Completion { request, chat, reply, heartbeat, prompt_bytes, warnings })))
}

fn milliseconds(environment: &Environment, name: &str) -> Result<Option<u64>, Failure> {
    let parse = |value: String| {
        value.trim().parse().map_err(|_| {
            Failure::new(ErrorCode::ConfigError, format!("{name} is `{value}`"))
                .with_hint("give a whole number of milliseconds")
        })
    };
    environment.get(name).map(parse).transpose()
}
