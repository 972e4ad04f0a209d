//! Moves a run into a copy of its tree, and brings its changes back.

mod order;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::order::{CopyOrder, CopyStore, cannot_copy};
use super::changes::Edit;
use super::live::LiveRun;
use super::planner::Planner;
use super::spec::Lineage;
use super::steps::{Steps, TIME_TO_SAVE};
use crate::run::{ErrorCode, Failure, Plan};
use crate::workspace::isolation::{CopyWatch, GIT_LOCATIONS, TreeCopy};
use crate::workspace::patch::Order;
use crate::workspace::{Changes, Git, Workdir};

/// The copy that a run works in.
pub struct Isolated {
    copy: TreeCopy,
    kept_in: CopyStore,
    earlier: Vec<String>,
    run_id: String,
    has_history: bool,
}

/// What a plan needs to know of a copy.
#[derive(Clone)]
pub struct CopyPaths {
    pub workdir: Workdir,
    origin: PathBuf,
    lease: PathBuf,
    watch: Arc<CopyWatch>,
}

/// What became of a copy's changes.
#[derive(Default)]
pub struct Delivered {
    /// Absent if the copy could not be saved.
    pub changes: Option<Changes>,
    /// Present unless the changes were applied, or there were none.
    pub patch: Option<PathBuf>,
    pub warnings: Vec<String>,
    pub failure: Option<Failure>,
}

/// A patch that is to be applied.
pub struct Pending {
    edit: Edit,
    tree: PathBuf,
    kept_in: CopyStore,
}

impl Isolated {
    pub async fn create(
        planner: &Planner,
        workdir: Workdir,
        lineage: &Lineage,
        steps: &mut Steps,
    ) -> Result<Self, Failure> {
        let Planner { engine, catalog, run_id, .. } = planner.clone();
        let has_history = catalog.settings.history.enabled;
        let order = CopyOrder { catalog, workdir, run_id, lineage: lineage.clone() };
        let make = move |git: &Git| {
            let made = order.make(git, engine.history().clone());
            made.map_err(|error| cannot_copy(error, git.stopped()))
        };
        let (copy, kept_in) = steps.prepare(make).await?;
        steps.set_in_copy(true);
        let (earlier, run_id) = (lineage.runs.clone(), planner.run_id.clone());
        Ok(Self { copy, kept_in, earlier, run_id, has_history })
    }

    pub fn paths(&self) -> CopyPaths {
        let copy = &self.copy;
        CopyPaths {
            workdir: copy.workdir(),
            origin: copy.origin().to_owned(),
            lease: copy.lease(),
            watch: copy.watch(),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.kept_in.warning.iter().chain(self.copy.warnings()).cloned().collect()
    }

    /// Turns the copy into a patch, which is pending if the run `applies` its changes.
    pub async fn save(self, steps: &mut Steps, applies: bool) -> (Delivered, Option<Pending>) {
        let Self { copy, kept_in, earlier, run_id, has_history } = self;
        let (tree, workdir, branch) = (copy.origin().to_owned(), copy.workdir(), copy.branch());
        let saved = steps.wrap_up(TIME_TO_SAVE, move |git| (copy.save(git), git.stopped())).await;
        steps.set_in_copy(false);
        let saved = match saved {
            (Ok(saved), _) => saved,
            (Err(error), stopped) => {
                let root = workdir.root().display();
                let message = format!("the changes are still in {root}, unsaved: {error}");
                if !applies {
                    return (Delivered { warnings: vec![message], ..Delivered::default() }, None);
                }
                let code = stopped.map_or(ErrorCode::Conflict, |stop| stop.code);
                let failure =
                    Failure::new(code, message).with_hint("mend that, then use `relay runs apply`");
                let failure = Some(Failure { retryable: false, ..failure });
                return (Delivered { failure, ..Delivered::default() }, None);
            }
        };
        let (failure, warnings) = match saved.objection {
            _ if saved.had_vanished => (Some(vanished()), Vec::new()),
            Some(why) if applies => (Some(held_back(&run_id, &why)), Vec::new()),
            why => (None, Vec::from_iter(why)),
        };
        let pending = saved.patch.clone().filter(|_| applies && failure.is_none()).map(|patch| {
            let history = Some(&kept_in.store).filter(|_| has_history && !kept_in.is_temporary());
            let edit = Edit::applying(&run_id, patch, earlier, history);
            let edit = Edit { order: Order { branch, ..edit.order }, ..edit };
            Pending { edit, tree, kept_in }
        });
        (Delivered { changes: Some(saved.changes), patch: saved.patch, warnings, failure }, pending)
    }
}

fn vanished() -> Failure {
    let message = "the copy was removed during the run, and with it any changes";
    Failure::new(ErrorCode::Incomplete, message)
        .with_hint("your files are as they were; send the task again")
}

fn held_back(run_id: &str, why: &str) -> Failure {
    Failure::new(ErrorCode::Conflict, format!("the changes were not applied: {why}")).with_hint(
        format!(
            "your files are as they were; `relay runs diff {run_id:.8}` shows the changes, and \
             `relay runs apply {run_id:.8}` applies them all the same"
        ),
    )
}

impl CopyPaths {
    pub fn watch(&self) -> Arc<CopyWatch> {
        Arc::clone(&self.watch)
    }

    /// Where a file of the user's tree is in the copy.
    pub fn moved(&self, path: &Path) -> PathBuf {
        let inside = path.strip_prefix(&self.origin);
        inside.map_or_else(|_| path.to_owned(), |inside| self.workdir.root().join(inside))
    }

    /// An agent that follows a full path in its task would leave the copy.
    pub fn note_on(&self, prompt: &str) -> Option<String> {
        let (origin, root) = (self.origin.display(), self.workdir.root().display());
        prompt.contains(&origin.to_string()).then(|| {
            format!(
                "You work in {root}, a copy of {origin}. \
                 Where the task names a path in {origin}, use the same path in the copy."
            )
        })
    }

    pub fn tie(&self, plan: &mut Plan) {
        if let Plan::Cli(plan) = plan {
            plan.lease = Some(self.lease.clone());
            plan.unset_env.extend(GIT_LOCATIONS.map(String::from));
        }
    }
}

impl Pending {
    pub async fn apply(self, run: &LiveRun, steps: &mut Steps) -> Result<(), Failure> {
        let Self { edit, tree, kept_in } = self;
        run.record.applies_to(tree);
        edit.make(&kept_in.store, &run.secrets, steps).await.map(drop)
    }
}
