//! relay as a provider in pi and oh-my-pi. `extension.js` runs in the host and starts a bridge for
//! each call. A bridge stops when its stdin closes, so none outlives the host.

mod card;
mod chat;
mod completion;
mod handover;
mod models;
mod prompt;
mod reply;
mod wire;

use std::fmt::Display;
use std::io;
use std::pin::pin;
use std::time::Duration;

use futures::future::{FusedFuture, FutureExt};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::sleep;

pub use wire::PROTOCOL;

use self::completion::{Completion, Step};
use self::reply::Reply;
use self::wire::{Call, Line};
use crate::catalog::LiveCatalog;
use crate::engine::{Engine, RunHandle};
use crate::run::{ErrorCode, Failure, Outcome, Request};

/// Prints the providers and, if asked to watch, prints them again after each reload.
pub async fn list_models(catalog: &LiveCatalog, watch: bool) -> io::Result<()> {
    let mut reloads = catalog.subscribe();
    if watch {
        catalog.watch();
    }
    let mut hung_up = pin!(until_closed(tokio::io::stdin()));
    loop {
        send([Line::Providers { providers: models::providers(&catalog.current()) }]).await?;
        if !watch {
            return Ok(());
        }
        tokio::select! {
            _ = reloads.changed() => {}
            () = &mut hung_up => return Ok(()),
        }
    }
}

/// Reads one call and streams its answer. Whatever goes wrong with it is in the last line.
pub async fn complete(engine: &Engine, stop: impl Future<Output = ()>) -> io::Result<()> {
    let mut stdin = BufReader::new(tokio::io::stdin());
    let call = read_call(&mut stdin, engine.catalog.current().settings.limits.request_bytes).await;
    let Completion { request, chat, mut reply, heartbeat, prompt_bytes, warnings } =
        match completion::prepare(call, engine) {
            Step::Run(completion) => *completion,
            Step::Answer(line) => return send([line]).await,
        };
    send(reply.warn(warnings)).await?;

    let stopped = async {
        tokio::select! {
            () = stop => {}
            () = until_closed(stdin) => {}
        }
    };
    let mut stopped = pin!(stopped.fuse());
    let afresh = request.resume.is_some().then(|| Request { resume: None, ..request.clone() });
    let mut outcome = stream(engine.start(request), &mut reply, heartbeat, &mut stopped).await?;
    let may_start_over = reply.has_shown_no_work() && !stopped.is_terminated();
    if let Some(request) = afresh.filter(|_| may_start_over && lost_its_session(&outcome, engine)) {
        let warning = "the backend could not resume its session, and gets the whole chat";
        send(reply.warn(vec![warning.to_owned()])).await?;
        outcome = stream(engine.start(request), &mut reply, heartbeat, &mut stopped).await?;
    }
    send(reply.finish(outcome, &chat, prompt_bytes)).await
}

async fn read_call(input: impl AsyncBufRead + Unpin, limit: usize) -> Result<Call, Failure> {
    let unreadable = |error: &dyn Display| {
        Failure::new(ErrorCode::InvalidArgs, format!("cannot read the host's call: {error}"))
            .with_hint("update relay, and run `relay install` again")
    };
    let mut line = Vec::new();
    let mut input = input.take((limit as u64).saturating_add(1));
    input.read_until(b'\n', &mut line).await.map_err(|error| unreadable(&error))?;
    if line.len() > limit {
        let message = format!("the chat is larger than `limits.request_bytes` ({limit})");
        return Err(Failure::new(ErrorCode::InputTooLarge, message)
            .with_hint("start a new chat, or raise the limit in relay.toml"));
    }
    serde_json::from_slice(&line).map_err(|error| unreadable(&error))
}

async fn stream(
    mut run: RunHandle,
    reply: &mut Reply,
    heartbeat: Option<Duration>,
    mut stopped: impl FusedFuture + Unpin,
) -> io::Result<Outcome> {
    loop {
        tokio::select! {
            event = run.next_event() => match event {
                Some(event) => send(reply.show(event)).await?,
                None => return Ok(run.outcome().await),
            },
            () = sleep(heartbeat.unwrap_or(Duration::MAX)) => send([Line::Heartbeat]).await?,
            _ = &mut stopped => run.cancel(),
        }
    }
}

/// CLIs delete old sessions. One that is asked for such a session exits before it names any.
fn lost_its_session(outcome: &Outcome, engine: &Engine) -> bool {
    let is_other_cause = |failure: &Failure| failure.code.blames_target();
    outcome.meta.exit_code.is_some_and(|code| code != 0)
        && outcome.output.is_empty()
        && outcome.files_changed.is_empty()
        && !outcome.error.as_ref().is_some_and(is_other_cause)
        && engine.store.find(&outcome.run_id).is_ok_and(|run| run.session.is_none())
}

async fn until_closed(mut input: impl AsyncRead + Unpin) {
    let _ = tokio::io::copy(&mut input, &mut tokio::io::sink()).await;
}

async fn send(lines: impl IntoIterator<Item = Line>) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    for line in lines {
        stdout.write_all((serde_json::to_string(&line)? + "\n").as_bytes()).await?;
    }
    stdout.flush().await
}
