//! Runs one plan, and measures what it changed.

use tokio::time::Instant;

use super::listener::Listener;
use super::live::LiveRun;
use super::planner::{PlannedTarget, Planner};
use super::steps::{GRACE, Steps};
use crate::provider::{Decoded, Planned};
use crate::run::{Ending, Event, Failure};
use crate::workspace::{Baseline, Changes, Git, Workdir};

/// A target that was started, and what came of it.
pub struct Attempted {
    pub planned: PlannedTarget,
    pub decoded: Decoded,
    pub ending: Ending,
    pub changes: Changes,
}

impl Attempted {
    /// Whether the task can be done again without doing anything twice.
    pub fn left_no_trace(&self) -> bool {
        self.changes.is_certainly_empty() && !self.decoded.ran_writing_tool
    }

    /// A CLI that is asked for a session which it no longer has exits before it names any.
    pub fn found_no_session(&self) -> bool {
        let Decoded { session, output, failure, .. } = &self.decoded;
        self.ending.exit_code().is_some_and(|code| code != 0)
            && session.is_none()
            && output.is_empty()
            && self.changes.files.is_empty()
            && !self.decoded.ran_writing_tool
            && !failure.as_ref().is_some_and(|failure| failure.code.blames_target())
    }
}

/// Only a program has a `workdir`. An error means that the backend was never started.
pub async fn run(
    planned: PlannedTarget,
    workdir: Option<&Workdir>,
    run: &LiveRun,
    planner: &Planner,
    steps: &mut Steps,
) -> Result<Attempted, Failure> {
    let PlannedTarget { provider, planned: Planned { plan, model, warnings }, .. } = &planned;
    let (engine, limits) = (&planner.engine, &planner.catalog.settings.limits);
    let writes = provider.writes_with(planner.spec.tools());
    let writes_in = workdir.filter(|_| writes).map(|workdir| workdir.root().to_owned());
    let masked_model = model.as_deref().map(|model| run.secrets.mask(model));
    run.record.start_attempt(&provider.id, masked_model.as_deref(), writes_in);
    run.emit(Event::Started { provider: provider.id.clone(), model: model.clone() });
    warnings.iter().for_each(|message| run.emit(Event::Warning { message: message.clone() }));

    let (baseline, writing) = match workdir.cloned() {
        Some(workdir) => {
            let walk_cap = limits.walked_files;
            let take = move |git: &Git| -> Result<_, Failure> {
                let baseline = Baseline::take(git, &workdir, walk_cap)?;
                Ok((Some(baseline), if writes { git.writing_in(workdir.root()) } else { None }))
            };
            // Other runs must know that this one writes here before it does.
            futures::join!(steps.prepare(take), run.record.synced()).0?
        }
        None => (None, None),
    };
    let earlier = planner.session_with(provider).map(|session| session.usage).unwrap_or_default();
    let mut listener = Listener::new(run, provider, limits.frame_bytes, earlier);
    let started = Instant::now();
    let ending = engine.0.backend.run(plan, steps.limits(), &run.control, &mut listener).await;
    let ending = ending.map_err(|failure| provider.explain(failure))?;
    drop(writing);
    steps.spend(started.elapsed());

    let mut changes = match baseline {
        Some(baseline) => measure(baseline, steps).await,
        None => Changes::default(),
    };
    if let (Ok(state), Some(workdir)) = (engine.history().folder(), workdir) {
        changes.leave_out(state.path(), workdir);
    }
    // What changed during a run that cannot write is somebody else's work, and no evidence.
    let decoded = listener.finish(&ending, writes && !changes.files.is_empty());
    Ok(Attempted { planned, decoded, ending, changes })
}

/// If git has to be stopped, a filter is the likely cause, so it gets one more try without them.
async fn measure(baseline: Baseline, steps: &mut Steps) -> Changes {
    let first = move |git: &Git| (baseline.changes(git), git.stopped(), baseline);
    let (changes, stopped, baseline) = steps.wrap_up(GRACE, first).await;
    if stopped.is_none() || changes.warnings.is_empty() {
        return changes;
    }
    let mut changes =
        steps.wrap_up(GRACE, move |git| baseline.changes(&git.without_filters())).await;
    let warning =
        "git's filters were given up on, so files_changed may list files that were only touched";
    changes.warnings.push(warning.to_owned());
    changes
}
