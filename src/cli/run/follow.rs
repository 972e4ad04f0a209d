//! Shows a run until it ends, and then its result. `relay run` and `relay runs wait` share it.

use std::pin::pin;

use anyhow::Context;
use futures::FutureExt;

use super::progress::RunView;
use crate::cli::format::{cost, counted, seconds, target};
use crate::cli::{Exit, changes, checks, terminal};
use crate::engine::RunHandle;
use crate::run::{Event, Outcome, Status};
use crate::store::Store;

/// The run is interrupted when `stop` resolves.
pub async fn follow(
    mut run: RunHandle,
    store: &Store,
    json: bool,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<Exit> {
    let (mut stop, mut view) = (pin!(stop.fuse()), RunView::new());
    let mut was_streamed = false;
    loop {
        tokio::select! {
            event = run.next_event() => match event {
                Ok(Some(Event::Finished { output, .. })) => was_streamed = output.is_none(),
                Ok(Some(event)) => view.show(&event),
                // Events are only for show, and the outcome is still to be had without them.
                Ok(None) | Err(_) => break,
            },
            () = &mut stop => run.interrupt(),
        }
    }
    let ended = loop {
        tokio::select! {
            ended = run.wait() => break ended?,
            () = &mut stop => run.interrupt(),
        }
    };
    let is_on_screen = view.finish() && was_streamed;
    Ok(report(&ended.outcome, store, json, is_on_screen))
}

/// An answer that is on the user's screen already is not printed again.
pub fn report(outcome: &Outcome, store: &Store, json: bool, is_on_screen: bool) -> Exit {
    let printed = if json {
        terminal::print_json(outcome)
    } else if is_on_screen || outcome.output.is_empty() {
        Ok(())
    } else {
        terminal::print(&outcome.output)
    };
    if !json {
        summarise(outcome, store);
    }
    // A returned error would exit with 2, which says that nothing was started.
    if let Err(error) = printed.context("cannot print the result") {
        terminal::report(&error);
        return Exit::Failure;
    }
    match &outcome.error {
        Some(failure) if !outcome.meta.started && failure.code.blames_caller() => Exit::Code(2),
        _ => Exit::success_if(outcome.status == Status::Success),
    }
}

fn summarise(outcome: &Outcome, store: &Store) {
    let meta = &outcome.meta;
    let is_final = |provider: &str, error| {
        meta.provider.as_deref() == Some(provider) && outcome.error.as_ref() == error
    };
    for attempt in meta.attempts.iter().filter(|it| !is_final(&it.provider, it.error.as_ref())) {
        attempt
            .error
            .iter()
            .for_each(|why| terminal::warn(&format!("passed over {}: {why}", attempt.provider)));
    }
    let has_winner = outcome.candidates.iter().any(|candidate| candidate.won);
    for candidate in outcome.candidates.iter().filter(|_| !has_winner) {
        checks::note_last_failure(&candidate.outcome.checks);
    }
    checks::note_candidates(&outcome.candidates);
    checks::note_last_failure(&outcome.checks);
    meta.warnings.iter().for_each(|warning| terminal::warn(warning));
    outcome.error.iter().for_each(terminal::report_failure);
    if !meta.started {
        return;
    }
    let dim = |line: String| terminal::note_dimly(&line);
    changes::note_result(outcome, store);
    if outcome.error.is_some() && outcome.candidates.is_empty() {
        meta.log_file.iter().for_each(|log| dim(format!("log {}", log.display())));
    }
    let about = if meta.usage.input_tokens.is_some() { "" } else { "about " };
    let on = meta.launcher.as_ref().map(|launcher| format!(" on {launcher}")).unwrap_or_default();
    let cost = cost(meta.usage).map(|cost| format!(" · {cost}")).unwrap_or_default();
    dim(format!(
        "{} · {}{on} · {} · {about}{}{cost} · run {:.8}",
        outcome.status,
        match (meta.provider.as_deref(), outcome.candidates.len()) {
            (None, count @ 1..) => format!("{count} models"),
            (provider, _) => target(provider, meta.model.as_deref()),
        },
        seconds(meta.duration_ms),
        counted(meta.token_estimate as usize, "token"),
        outcome.run_id,
    ));
}
