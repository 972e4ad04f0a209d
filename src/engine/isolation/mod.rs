//! Moves a run into a copy of its tree, and brings its changes back.

mod order;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::order::cannot_copy;
pub use self::order::{CopyOrder, CopyStore};
use super::changes::Edit;
use super::checks::{Baseline, CheckCommand};
use super::landing::{Landed, Pending, kept};
use super::planner::Planner;
use super::sandbox::Tree;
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
    /// The run's check, and the user's tree as it was when the copy was made.
    check: Option<(CheckCommand, Option<Baseline>)>,
}

/// What a plan needs to know of a copy.
#[derive(Clone)]
pub struct CopyPaths {
    pub workdir: Workdir,
    origin: PathBuf,
    /// What it was copied from, which on a worker is not the user's own tree.
    source: PathBuf,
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
    /// How long they waited for their batch, which is not the run's own time.
    pub held: Duration,
}

impl Delivered {
    pub fn after(self, Landed { is_applied, failure, held }: Landed) -> Self {
        Self { patch: self.patch.filter(|_| !is_applied), failure, held, ..self }
    }
}

impl Isolated {
    pub async fn create(
        planner: &Planner,
        workdir: Workdir,
        lineage: &Lineage,
        steps: &mut Steps,
    ) -> Result<Self, Failure> {
        let Planner { engine, catalog, spec, run_id, .. } = planner.clone();
        let (has_history, own) = (catalog.settings.history.enabled, lineage.clone());
        let make = move |git: &Git| {
            let check =
                spec.check().map(|it| (it, Baseline::take(git, &engine, &catalog, &workdir)));
            let (catalog, workdir, base) = (&*catalog, &workdir, spec.base.as_deref());
            let is_sent = catalog.placement(&spec.request)?.worker().is_some();
            let order = CopyOrder { catalog, workdir, run_id, lineage: own, base, is_sent };
            let made = order.make(git, engine.history().clone());
            made.map(|made| (made, check)).map_err(|error| cannot_copy(error, git.stopped()))
        };
        let ((copy, kept_in), check) = steps.prepare(make).await?;
        steps.set_in_copy(true);
        let (earlier, run_id) = (lineage.runs.clone(), planner.run_id.clone());
        Ok(Self { copy, kept_in, earlier, run_id, has_history, check })
    }

    /// `known_as` is where the user has the tree, if that is on another machine.
    pub fn paths(&self, known_as: Option<&Path>) -> CopyPaths {
        let copy = &self.copy;
        CopyPaths {
            workdir: copy.workdir(),
            origin: known_as.unwrap_or(copy.origin()).to_owned(),
            source: copy.origin().to_owned(),
            lease: copy.lease(),
            watch: copy.watch(),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        self.kept_in.warning.iter().chain(self.copy.warnings()).cloned().collect()
    }

    /// Has the check run on the merged tree, even if the user's tree has not moved.
    pub fn doubt_check(&mut self) {
        self.check.iter_mut().for_each(|(_, passed_on)| *passed_on = None);
    }

    /// Turns the copy into a patch, which is pending if the run `applies` its changes.
    pub async fn save(self, steps: &mut Steps, applies: bool) -> (Delivered, Option<Pending>) {
        let Self { copy, kept_in, earlier, run_id, has_history, check } = self;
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
                let failure = Some(failure.not_retryable());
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
            let (check, passed_on) = check.unzip();
            // The check may have passed thanks to a file that the agent had git ignore.
            let passed_on = passed_on.flatten().filter(|_| saved.changes.hidden.is_empty());
            let checks = Vec::from_iter(check);
            Pending { edit, tree, kept_in, checks, passed_on }
        });
        let (changes, patch) = (Some(saved.changes), saved.patch);
        (Delivered { changes, patch, warnings, failure, held: Duration::ZERO }, pending)
    }
}

fn vanished() -> Failure {
    let message = "the copy was removed during the run, and with it any changes";
    Failure::new(ErrorCode::Incomplete, message)
        .with_hint("your files are as they were; send the task again")
}

fn held_back(run_id: &str, why: &str) -> Failure {
    kept(Failure::new(ErrorCode::Conflict, format!("the changes were not applied: {why}")), run_id)
}

impl CopyPaths {
    pub fn watch(&self) -> Arc<CopyWatch> {
        Arc::clone(&self.watch)
    }

    pub fn origin(&self) -> &Path {
        &self.origin
    }

    pub fn lease(&self) -> PathBuf {
        self.lease.clone()
    }

    pub fn tree(&self) -> Tree {
        Tree { root: self.workdir.root().to_owned(), origin: Some(self.source.clone()) }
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
        if let Some(plan) = plan.process_mut() {
            plan.lease = Some(self.lease.clone());
            plan.unset_env.extend(GIT_LOCATIONS.map(String::from));
        }
    }
}
