//! `relay run`.

mod dry_run;
mod follow;
mod progress;
mod request;

use std::pin::pin;

use anyhow::Context;
use clap::Args;
use futures::FutureExt;
use serde::Serialize;

pub use self::follow::follow;
use self::request::RequestArgs;
pub use self::request::read_stdin;
use super::{Exit, Global, block_on, last, project_of, terminal};
use crate::catalog::{Compiling, LiveCatalog};
use crate::engine::{DryRun, Engine};
use crate::run::{Failure, Outcome, Request, Secrets};
use crate::store::{Newest, Store};
use crate::sys;

#[derive(Args)]
#[command(after_help = "Examples:
  relay run \"Add a --verbose flag, with a test\"
  relay run --continue \"Now document it\"
  relay run --role reviewer --diff=main
  cargo test 2>&1 | relay run --file - \"Fix these failures\"
  relay run --check \"cargo test\" --retries 2 --protect \"tests/**\" \"Fix the cache test\"
  relay run -m codex -m claude --judge judge --tools read,grep \"Is this lock safe?\"
  relay run --detach --timeout 2h \"Port the tests to pytest\"
  relay run --model claude/claude-opus-5-5:high --tools read,grep \"Where is the cache cleared?\"")]
pub struct Run {
    #[command(flatten)]
    request: RequestArgs,
    /// Resume this project's newest run
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    continues: bool,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
    /// Print the command or HTTP request, with secrets masked, and run nothing
    #[arg(long)]
    dry_run: bool,
}

impl Run {
    pub(super) fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let catalog = LiveCatalog::compiling(global.config_dir.clone(), Compiling::OnUse);
        let (engine, catalog) = (Engine::new(catalog.clone(), None), catalog.current());
        let (request, _unread_stdin) = self.request.read(&catalog)?;
        let request = with_run_to_resume(request, self.continues, engine.history());
        block_on(async {
            let failure = match request {
                Ok(request) if !self.dry_run => return run(&engine, request, self.json).await,
                Ok(request) => match engine.dry_run(request).await {
                    Ok(planned) => return show_dry_run(&planned, self.json, &catalog.secrets),
                    Err(failure) => failure,
                },
                Err(failure) => failure,
            };
            Ok(follow::report(&engine.refuse(failure).await, engine.history(), self.json, false))
        })
    }
}

async fn run(engine: &Engine, request: Request, json: bool) -> anyhow::Result<Exit> {
    let mut stop = pin!(sys::stop_requested()?.fuse());
    let mut submit = pin!(engine.submit(request));
    let run = tokio::select! {
        run = &mut submit => run,
        // There is no run to interrupt yet, but git may be at work on the diff.
        () = &mut stop => {
            engine.shut_down().await;
            submit.await
        }
    };
    let exit = match run.receipt() {
        Some(receipt) => Ok(print_receipt(&receipt.outcome, json.then_some(&receipt.outcome))),
        None => follow(run, engine.history(), json, stop).await,
    };
    engine.shut_down().await;
    exit
}

/// Prints what a script needs to find a detached run or batch again: `json`, or else its id.
pub fn print_receipt(outcome: &Outcome, json: Option<impl Serialize>) -> Exit {
    let id = &outcome.run_id;
    let printed = json.as_ref().map_or_else(|| terminal::print(id), terminal::print_json);
    // A returned error would exit with 2, which says that nothing was started.
    if let Err(error) = printed.with_context(|| format!("cannot print that {id} was detached")) {
        terminal::report(&error);
        return Exit::Failure;
    }
    if json.is_none() {
        outcome.meta.warnings.iter().for_each(|warning| terminal::warn(warning));
        terminal::note(format_args!("detached; `relay runs wait {id:.8}` gives the result"));
    }
    Exit::Success
}

/// Names the run that `--continue` means, and warns if `last` is about to write elsewhere.
fn with_run_to_resume(
    request: Request,
    continues: bool,
    history: &Store,
) -> Result<Request, Failure> {
    if continues {
        let newest =
            history.newest_in(&project_of(request.workdir.as_deref())?, Newest::Resumable)?;
        return Ok(Request { resume: Some(newest), ..request });
    }
    if let Some(name) = request.resume.as_deref().filter(|name| Newest::is_meant_by(name))
        && let Ok(run) = history.find_to_resume(name)
    {
        let tools = request.tools.map_or(run.tools, |asked| asked.within(run.tools));
        if !tools.is_read_only() && request.workdir.is_none() {
            last::warn_if_elsewhere(name, &run);
        }
        // Another process may start a run before the engine looks the name up.
        return Ok(Request { resume: Some(run.summary.id), ..request });
    }
    Ok(request)
}

fn show_dry_run(planned: &DryRun, json: bool, secrets: &Secrets) -> anyhow::Result<Exit> {
    let text = if json { serde_json::to_string_pretty(planned)? } else { dry_run::render(planned) };
    terminal::print(&secrets.mask(&text))?;
    Ok(Exit::Success)
}
