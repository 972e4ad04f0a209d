//! `relay runs apply`, `undo` and `discard`, which each act on one run's patch and list its files.

use clap::Args;

use super::RunName;
use crate::cli::{Exit, block_on, last, terminal};
use crate::engine::{Edited, Engine};
use crate::run::{ErrorCode, Failure};
use crate::store::{Newest, PatchState, StoredRun};

/// Apply the patch that an isolated run left, or redo a run that was undone; all of it or none
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs apply last")]
pub struct Apply {
    #[command(flatten)]
    common: Common,
}

/// Take back what a run changed, all of it or none, and keep your later edits
///
/// It cannot take back commits that the agent made, or changes to ignored files and to files too
/// large for relay to keep. What you edited during a run in place counts as that run's.
#[derive(Args)]
#[command(after_help = "Examples:\n  relay runs undo --dry-run\n  relay runs undo 3f2a")]
pub struct Undo {
    #[command(flatten)]
    common: Common,
    /// List the files that it would change, or the clashes, and change nothing
    #[arg(long)]
    dry_run: bool,
}

/// Drop a patch that is not applied, for good; your files stay as they are
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs discard 3f2a")]
pub struct Discard {
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
struct Common {
    #[command(flatten)]
    run: RunName,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const NOT_APPLIED: &[PatchState] = &[PatchState::Kept, PatchState::Undone];

impl Apply {
    pub fn execute(self, engine: &Engine) -> anyhow::Result<Exit> {
        let run = self.common.run.find_any(engine.history())?;
        let closing = |_: &str, edited: &Edited| {
            edited.files.is_empty().then(|| "the changes were there already".to_owned())
        };
        self.common.execute_edit(run, NOT_APPLIED, |run| engine.apply(run), closing)
    }
}

impl Undo {
    pub fn execute(self, engine: &Engine) -> anyhow::Result<Exit> {
        let run = self.common.find(engine)?;
        let task = terminal::one_line(&run.summary.excerpt);
        let task = console::truncate_str(&task, 40, "…");
        let in_place = !run.request.is_isolated() && !run.summary.is_whole;
        let closing = |id: &str, edited: &Edited| {
            let caveat = if in_place { ", with any edits that you made while it ran" } else { "" };
            let run = format!("run {id:.8} ({task})");
            Some(if edited.files.is_empty() {
                format!("your files have nothing of {run} that undo can take back")
            } else if self.dry_run {
                format!("would undo {run}{caveat}; nothing was changed")
            } else {
                format!("undid {run}{caveat}\n`relay runs apply {id:.8}` does it again")
            })
        };
        let undo = |run| engine.undo(run, self.dry_run);
        self.common.execute_edit(run, &[PatchState::Applied, PatchState::Undone], undo, closing)
    }
}

impl Discard {
    pub fn execute(self, engine: &Engine) -> anyhow::Result<Exit> {
        let run = self.common.find(engine)?;
        let closing =
            |id: &str, _: &Edited| Some(format!("discarded what run {id:.8} left unapplied"));
        let discard = async |run| engine.discard(run).await.map(Ok);
        self.common.execute_edit(run, NOT_APPLIED, discard, closing)
    }
}

impl Common {
    /// It gives a batch as such, for the engine to refuse, and does not take its last task.
    fn find(&self, engine: &Engine) -> anyhow::Result<StoredRun> {
        let has_history = block_on(async { Ok(engine.catalog().await.settings.history.enabled) })?;
        if !has_history && self.run.run.as_deref().is_none_or(Newest::is_meant_by) {
            let message = "the history is off, so the newest run that it has may not be your last";
            let hint = "name the run by its id; one that was not kept cannot be undone";
            return Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint).into());
        }
        Ok(self.run.find_run_or_batch(engine.history())?)
    }

    /// `edit` does something only to a patch in one of `states`. `closing` is the note on its success.
    fn execute_edit(
        &self,
        run: StoredRun,
        states: &[PatchState],
        edit: impl AsyncFnOnce(StoredRun) -> Result<Result<Edited, Failure>, Failure>,
        closing: impl FnOnce(&str, &Edited) -> Option<String>,
    ) -> anyhow::Result<Exit> {
        if let Some(name) = &self.run.run
            && run.files.find_patch().is_some_and(|(state, _)| states.contains(&state))
        {
            last::warn_if_elsewhere(name, &run);
        }
        let id = run.summary.id.clone();
        let result = block_on(async { Ok(edit(run).await?) })?;
        match &result {
            _ if self.json => terminal::print_json(&Edited::as_json(&id, &result))?,
            Ok(edited) => {
                edited.files.iter().try_for_each(|file| terminal::print(file))?;
                edited.warnings.iter().for_each(|warning| terminal::warn(warning));
                closing(&id, edited).into_iter().for_each(terminal::note);
            }
            Err(failure) => terminal::report_failure(failure),
        }
        Ok(Exit::success_if(result.is_ok()))
    }
}
