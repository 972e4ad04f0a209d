//! Moves a run into a copy of its tree, and brings its changes back.

mod order;
mod patches;

use std::path::{Path, PathBuf};
use std::time::Duration;

use self::order::{CopyOrder, CopyStore, cannot_copy};
use self::patches::KeptPatch;
pub use self::patches::recover_with;
use super::live::LiveRun;
use super::planner::Planner;
use super::spec::Lineage;
use super::steps::Steps;
use crate::run::{ErrorCode, Failure, Plan};
use crate::workspace::isolation::TreeCopy;
use crate::workspace::{Git, Workdir};

/// These would lead an agent's git out of the copy, as when relay is started by a hook.
const GIT_LOCATIONS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];

/// How long saving a copy may take after a cancel or a timeout.
const TIME_TO_SAVE: Duration = Duration::from_secs(10);

/// The copy that a run works in.
pub struct Isolated {
    copy: TreeCopy,
    kept_in: CopyStore,
    earlier: Vec<String>,
}

/// What a plan needs to know of a copy.
#[derive(Clone)]
pub struct CopyPaths {
    pub workdir: Workdir,
    origin: PathBuf,
    lease: PathBuf,
}

/// What became of a copy's changes.
#[derive(Default)]
pub struct Delivered {
    /// Absent if the copy could not be saved.
    pub files: Option<Vec<String>>,
    /// Present unless the changes were applied, or there were none.
    pub patch: Option<PathBuf>,
    pub warnings: Vec<String>,
    pub failure: Option<Failure>,
}

/// A patch that is to be applied.
pub struct Pending {
    patch: PathBuf,
    tree: PathBuf,
    kept_in: CopyStore,
    earlier: Vec<String>,
}

impl Isolated {
    pub async fn create(
        planner: &Planner,
        workdir: Workdir,
        lineage: &Lineage,
        steps: &mut Steps,
    ) -> Result<Self, Failure> {
        let Planner { engine, catalog, run_id, .. } = planner.clone();
        let order = CopyOrder { catalog, workdir, run_id, lineage: lineage.clone() };
        let make = move |git: &Git| {
            let made = order.make(git, engine.history().clone());
            made.map_err(|error| git.stopped().unwrap_or_else(|| cannot_copy(error)))
        };
        let (copy, kept_in) = steps.prepare(make).await?;
        steps.set_in_copy(true);
        Ok(Self { copy, kept_in, earlier: lineage.runs.clone() })
    }

    pub fn paths(&self) -> CopyPaths {
        let copy = &self.copy;
        CopyPaths { workdir: copy.workdir(), origin: copy.origin().to_owned(), lease: copy.lease() }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.kept_in.warning.iter().cloned().chain(self.copy.warning()).collect()
    }

    /// Turns the copy into a patch, which is pending if the run `applies` its changes.
    pub async fn save(self, steps: &mut Steps, applies: bool) -> (Delivered, Option<Pending>) {
        let Self { copy, kept_in, earlier } = self;
        let (tree, workdir) = (copy.origin().to_owned(), copy.workdir());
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
        let failure = saved.had_vanished.then(|| {
            let message = "the copy was removed during the run, and with it any changes";
            Failure::new(ErrorCode::Incomplete, message)
                .with_hint("your files are as they were; send the task again")
        });
        let pending = saved.patch.clone().filter(|_| applies && failure.is_none());
        let delivered = Delivered {
            files: Some(saved.files),
            patch: saved.patch,
            warnings: saved.warnings,
            failure,
        };
        (delivered, pending.map(|patch| Pending { patch, tree, kept_in, earlier }))
    }
}

impl CopyPaths {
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
        let Self { patch, tree, kept_in, earlier } = self;
        run.record.applies_to(tree);
        let patch = KeptPatch { run_id: run.id.clone(), file: patch, earlier };
        patch.apply(&kept_in.store, &run.secrets, steps).await.map(drop)
    }
}
