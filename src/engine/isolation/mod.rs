//! Moves a job into a copy of its tree, and brings its changes back.

mod order;
mod patches;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use self::order::{CopyOrder, Place, cannot_copy};
use self::patches::recover_with;
pub use self::patches::{KeptPatch, apply_patch, has_work_under_way, recover};
use super::Engine;
use super::job::Job;
use super::resume::Resumed;
use super::steps::Steps;
use crate::run::{ErrorCode, Failure, Isolation, Outcome, Plan, Secrets, Status};
use crate::store::{Run, RunRecord};
use crate::workspace::Git;
use crate::workspace::isolation::TreeCopy;

/// These would lead an agent's git out of the copy, as when relay is started by a hook.
const GIT_LOCATIONS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

/// How long saving a copy may take after a cancel or a timeout.
const TIME_TO_SAVE: Duration = Duration::from_secs(10);

/// The ids of the runs that a job continues, newest first.
type Lineage = Vec<String>;

/// The copy that a run works in.
pub struct Isolated {
    copy: TreeCopy,
    applies: bool,
    place: Place,
    lineage: Lineage,
}

/// A patch that is to be applied.
pub struct Delivery {
    patch: PathBuf,
    tree: PathBuf,
    place: Place,
    lineage: Lineage,
    steps: Steps,
}

impl Job {
    /// Only an agent that can write needs a copy, and one that goes on in a session begun in one.
    fn needs_copy(&self) -> bool {
        let wrote_before = self.earlier_in_copy().any(|run| !run.tools.is_read_only());
        self.request.is_isolated() && (self.can_write() || (wrote_before && self.has_agent()))
    }

    /// Whether the run's patch stands for all before it, so that having none means they were undone.
    fn has_last_word(&self, run: &Run) -> bool {
        let provider = run.summary.provider.as_ref().and_then(|id| self.catalog.provider(id).ok());
        run.summary.status == Status::Success
            && provider.is_some_and(|it| it.capabilities().edits_files)
    }

    /// Newest first.
    fn earlier_in_copy(&self) -> impl Iterator<Item = &Run> {
        self.resumed.iter().flat_map(Resumed::runs).take_while(|run| run.request.is_isolated())
    }
}

impl Engine {
    /// Moves the job into a copy if it needs one.
    pub(super) async fn isolate(
        &self,
        job: &mut Job,
        run_id: &str,
        steps: &mut Steps,
    ) -> Result<Option<Isolated>, Failure> {
        let store = self.store.clone();
        if job.has_agent() && has_work_under_way(&store) {
            recover_with(&store, &job.catalog.secrets, steps).await;
        }
        if !job.needs_copy() {
            return Ok(None);
        }
        let lineage: Lineage = job.earlier_in_copy().map(|run| run.summary.id.clone()).collect();
        let with_changes =
            1 + job.earlier_in_copy().take_while(|run| !job.has_last_word(run)).count();
        let applies = job.request.isolation == Some(Isolation::Worktree);
        let (catalog, workdir) = (Arc::clone(&job.catalog), job.workdir.clone());
        let order = CopyOrder {
            catalog,
            workdir,
            run_id: run_id.to_owned(),
            lineage: lineage.clone(),
            with_changes,
        };
        let fill = move |git: &Git| {
            order
                .fill(git, store)
                .map_err(|error| git.stopped().unwrap_or_else(|| cannot_copy(error)))
        };
        let (copy, place, warning) = steps.prepare(fill).await?;
        steps.set_in_copy(true);
        job.warnings.extend(warning.into_iter().chain(copy.warning()));
        move_into(&copy, job);
        Ok(Some(Isolated { copy, applies, place, lineage }))
    }
}

fn move_into(copy: &TreeCopy, job: &mut Job) {
    job.workdir = copy.workdir();
    job.lease = Some(copy.lease());
    let (origin, root) = (copy.origin(), job.workdir.root());
    for file in &mut job.context_files {
        if let Ok(inside) = file.path.strip_prefix(origin) {
            file.path = root.join(inside);
        }
    }
    // An agent that follows a full path in its task would leave the copy.
    if job.prompt.contains(&*origin.to_string_lossy()) {
        let (origin, root) = (origin.display(), root.display());
        let system = job.request.conversation.system.get_or_insert_default();
        system.push_str(&format!(
            "\n\nYou work in {root}, a copy of {origin}. \
             Where the task names a path in {origin}, use the same path in the copy."
        ));
    }
}

pub(super) fn tie_to_copy(plan: &mut Plan, job: &Job) {
    if let (Plan::Cli(plan), Some(lease)) = (plan, &job.lease) {
        plan.lease = Some(lease.clone());
        plan.unset_env.extend(GIT_LOCATIONS.map(String::from));
    }
}

pub(super) fn preview_note(job: &Job) -> Option<String> {
    job.needs_copy().then(|| "the run is isolated, and would be in a copy of this workdir".into())
}

impl Isolated {
    /// Turns the copy into a patch, which is to be applied if the run succeeded and asks for that.
    pub async fn save(self, mut steps: Steps, outcome: &mut Outcome) -> Option<Delivery> {
        let Self { copy, applies, place, lineage } = self;
        let (tree, workdir) = (copy.origin().to_owned(), copy.workdir());
        let saved = steps.wrap_up(TIME_TO_SAVE, move |git| (copy.save(git), git.stopped())).await;
        steps.set_in_copy(false);
        let saved = match saved {
            (Ok(saved), _) => saved,
            (Err(error), stopped) => {
                let root = workdir.root().display();
                let message = format!("the changes are still in {root}, unsaved: {error}");
                if outcome.status == Status::Success && applies {
                    let hint = "mend that, then use `relay runs apply`";
                    let code = stopped.map_or(ErrorCode::Conflict, |stop| stop.code);
                    let failure = Failure::new(code, message).with_hint(hint);
                    outcome.fail(Failure { retryable: false, ..failure });
                } else {
                    outcome.meta.warnings.push(message);
                }
                return None;
            }
        };
        if saved.had_vanished {
            let message = "the copy was removed during the run, and with it any changes";
            let failure = Failure::new(ErrorCode::Incomplete, message);
            outcome.fail(failure.with_hint("your files are as they were; send the task again"));
        }
        outcome.files_changed = saved.files;
        outcome.meta.warnings.extend(saved.warnings);
        outcome.meta.patch_file.clone_from(&saved.patch);
        let patch = saved.patch.filter(|_| applies && outcome.status == Status::Success)?;
        Some(Delivery { patch, tree, place, lineage, steps })
    }
}

impl Delivery {
    pub async fn apply(
        self,
        outcome: &mut Outcome,
        record: Option<&mut RunRecord>,
        secrets: &Secrets,
    ) {
        let Self { patch, tree, place, lineage, mut steps } = self;
        if let Some(record) = record {
            record.applies_to(&tree);
        }
        let patch = KeptPatch { run_id: outcome.run_id.clone(), file: patch, earlier: lineage };
        match patch.apply(&place.store, secrets, &mut steps).await {
            Ok(_) => outcome.meta.patch_file = None,
            Err(failure) => outcome.fail(failure),
        }
    }
}
