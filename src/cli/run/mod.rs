//! `relay run`.

mod preview;
mod progress;
mod request;

use anyhow::Context;
use clap::Args;
use console::style;

use self::progress::Progress;
use self::request::RequestArgs;
use super::unread_stdin::UnreadStdin;
use super::{Exit, Global, block_on, terminal};
use crate::engine::{Engine, Preview};
use crate::run::{Meta, Outcome, Request, Secrets, Status};
use crate::sys;

#[derive(Args)]
#[command(after_help = "Examples:
  relay run \"Add a --verbose flag, with a test\"
  git diff | relay run --role reviewer
  relay run --model claude/claude-opus-5-5:high --tools read,grep \"Where is the cache cleared?\"")]
pub struct Run {
    #[command(flatten)]
    request: RequestArgs,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
    /// Print the command or HTTP request, with secrets masked, and run nothing
    #[arg(long)]
    dry_run: bool,
}

impl Run {
    pub(super) fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let engine = global.engine();
        let catalog = engine.catalog.current();
        let has_task = self.request.task().is_some();
        let request = self.request.read(&catalog.settings.limits)?;
        let _stdin = has_task.then(|| {
            UnreadStdin::watch("to send it with your words, use `… | relay run --context WORDS -`")
        });
        block_on(async {
            let (outcome, was_streamed) = if self.dry_run {
                match engine.preview(request).await {
                    Ok(preview) => return show_preview(&preview, self.json, &catalog.secrets),
                    Err(failure) => (engine.refuse(failure), false),
                }
            } else {
                follow(&engine, request, self.json).await?
            };
            let printed = if self.json {
                terminal::print_json(&outcome)
            } else if was_streamed || outcome.output.is_empty() {
                Ok(())
            } else {
                terminal::print(&outcome.output)
            };
            if !self.json {
                summarise(&outcome);
            }
            // Not passed up, where it would read as if nothing had been started.
            if let Err(error) = printed.context("cannot print the result") {
                terminal::report(&error);
                return Ok(Exit::Failure);
            }
            Ok(exit_for(&outcome))
        })
    }
}

fn show_preview(preview: &Preview, json: bool, secrets: &Secrets) -> anyhow::Result<Exit> {
    let text = if json { serde_json::to_string_pretty(preview)? } else { preview::render(preview) };
    terminal::print(&secrets.mask(&text))?;
    Ok(Exit::Success)
}

/// Also says whether the answer is on the user's screen already.
async fn follow(engine: &Engine, request: Request, json: bool) -> anyhow::Result<(Outcome, bool)> {
    let mut stop = std::pin::pin!(futures::FutureExt::fuse(sys::stop_requested()?));
    let mut progress = Progress::on_terminal(json);
    let mut run = engine.start(request);
    loop {
        tokio::select! {
            event = run.next_event() => match event {
                Some(event) => progress.iter_mut().for_each(|progress| progress.show(&event)),
                None => break,
            },
            () = &mut stop => run.cancel(),
        }
    }
    let outcome = run.outcome().await;
    let was_streamed = progress.is_some_and(|progress| progress.finish(&outcome.output));
    Ok((outcome, was_streamed))
}

/// A backend that failed early may report that it used no tokens.
fn never_ran(meta: &Meta) -> bool {
    meta.token_estimate == 0 && meta.usage.input_tokens.is_none()
}

fn exit_for(outcome: &Outcome) -> Exit {
    match &outcome.error {
        Some(failure) if never_ran(&outcome.meta) && failure.code.blames_caller() => Exit::Code(2),
        _ => Exit::success_if(outcome.status == Status::Success),
    }
}

fn summarise(outcome: &Outcome) {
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
    meta.warnings.iter().for_each(|warning| terminal::warn(warning));
    outcome.error.iter().for_each(terminal::report_failure);
    if never_ran(meta) {
        return;
    }
    let dim = |line: String| terminal::note(style(terminal::printable(&line)).for_stderr().dim());
    outcome.files_changed.iter().for_each(|file| dim(format!("changed {file}")));
    meta.patch_file
        .iter()
        .for_each(|patch| dim(format!("not applied; kept in {}", patch.display())));
    if outcome.error.is_some() {
        meta.log_file.iter().for_each(|log| dim(format!("log {}", log.display())));
    }
    let target: Vec<_> = meta.provider.iter().chain(&meta.model).map(String::as_str).collect();
    let about = if meta.usage.input_tokens.is_some() { "" } else { "about " };
    let cost = meta.usage.cost_usd.map(|cost| format!(" · ${cost:.4}")).unwrap_or_default();
    dim(format!(
        "{} · {} · {:.1}s · {about}{} tokens{cost} · run {:.8}",
        outcome.status,
        target.join("/"),
        meta.duration_ms as f64 / 1000.0,
        meta.token_estimate,
        outcome.run_id,
    ));
}
