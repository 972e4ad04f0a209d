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

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};

pub use wire::PROTOCOL;

use self::completion::{Completion, Step};
use self::wire::Line;
use crate::catalog::LiveCatalog;
use crate::engine::Engine;

/// Prints the providers and, if asked to watch, prints them again after each reload.
pub async fn list_models(catalog: &LiveCatalog, watch: bool) -> io::Result<()> {
    let mut reloads = catalog.subscribe();
    if watch {
        catalog.watch();
    }
    let mut hung_up = pin!(until_closed(tokio::io::stdin()));
    loop {
        send(&Line::Providers { providers: models::providers(&catalog.current()) }).await?;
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
    let mut call = String::new();
    stdin.read_line(&mut call).await?;
    let Completion { request, chat, mut reply, heartbeat, prompt_bytes, warnings } =
        match completion::prepare(&call, engine) {
            Step::Run(completion) => *completion,
            Step::Answer(line) => return send(&line).await,
        };
    for line in reply.warn(warnings) {
        send(&line).await?;
    }

    let mut run = engine.start(request);
    let mut cancelled = pin!(futures::FutureExt::fuse(async {
        tokio::select! {
            () = stop => {}
            () = until_closed(stdin) => {}
        }
    }));
    loop {
        let line = tokio::select! {
            event = run.next_event() => match event {
                Some(event) => reply.show(event),
                None => break,
            },
            () = tokio::time::sleep(heartbeat.unwrap_or(Duration::MAX)) => Some(Line::Heartbeat),
            () = &mut cancelled => {
                run.cancel();
                None
            }
        };
        if let Some(line) = line {
            send(&line).await?;
        }
    }
    for line in reply.finish(run.outcome().await, &chat, prompt_bytes) {
        send(&line).await?;
    }
    Ok(())
}

async fn until_closed(mut input: impl AsyncRead + Unpin) {
    let _ = tokio::io::copy(&mut input, &mut tokio::io::sink()).await;
}

async fn send(line: &Line) -> io::Result<()> {
    let mut bytes = serde_json::to_vec(line)?;
    bytes.push(b'\n');
    let mut stdout = tokio::io::stdout();
    stdout.write_all(&bytes).await?;
    stdout.flush().await
}
