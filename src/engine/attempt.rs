//! Runs one plan, and measures what the run has changed by its end.

use serde_json::Value;
use tokio::time::Instant;

use super::blocking;
use super::listener::Listener;
use super::live::LiveRun;
use super::mailbox::OpenTurn;
use super::measure::Watch;
use super::planner::{PlannedTarget, Planner};
use super::reporter::Heard;
use super::sandbox::Sandbox;
use super::steps::Steps;
use crate::provider::{Decoded, Planned};
use crate::run::{Calling, Ending, ErrorCode, Event, Failure};
use crate::workspace::{Changes, Workdir};

/// A target that was started, and what came of it.
pub struct Attempted {
    pub planned: PlannedTarget,
    pub decoded: Decoded,
    pub ending: Ending,
    /// Those of the run's earlier attempts too.
    pub changes: Changes,
    /// Its last tool calls, a line each.
    pub calls: Vec<String>,
    /// As reported, else as estimated from the text.
    pub tokens: u64,
    /// The answer, once it is known to fit the run's schema.
    pub structured: Option<Value>,
    /// Whether all that is wrong with that answer is that another was expected.
    pub is_unexpected: bool,
    /// Whether a message cut it short, so that the run goes on though it has a failure.
    pub was_interrupted: bool,
}

impl Attempted {
    /// Whether the task can be done again without doing anything twice.
    pub fn left_no_trace(&self) -> bool {
        self.changes.is_certainly_empty() && !self.decoded.ran_writing_tool
    }

    /// Whether anything shows that the backend got as far as its prompt. A session does not, as it is
    /// named before that.
    pub fn has_read_prompt(&self) -> bool {
        !self.decoded.output.is_empty() || !self.calls.is_empty()
    }

    /// Only its server may know that a model cannot call the client's tools, or be made to.
    pub fn refused_functions(&self) -> bool {
        self.planned.planned.has_functions
            && self.decoded.failure.as_ref().is_some_and(|it| it.code == ErrorCode::Unsupported)
    }

    /// A wrapper script may read all of stdin before it starts the CLI, and so wait for ever.
    pub fn was_silent_with_open_stdin(&self) -> bool {
        matches!(self.ending, Ending::StartupLimit(_))
            && self.planned.planned.plan.session().is_none()
    }

    /// A CLI that is asked for a session which it no longer has exits before it names any.
    pub fn found_no_session(&self) -> bool {
        let Decoded { session, output, failure, .. } = &self.decoded;
        (self.decoded.lost_session || self.ending.exit_code().is_some_and(|code| code != 0))
            && session.is_none()
            && output.is_empty()
            && !self.decoded.ran_writing_tool
            && !failure.as_ref().is_some_and(|failure| failure.code.blames_target())
    }
}

/// Only a program has a `workdir`. An error means that the backend was never started.
pub async fn run(
    mut planned: PlannedTarget,
    workdir: Option<&Workdir>,
    run: &LiveRun,
    turn: OpenTurn<'_>,
    planner: &Planner,
    watch: &mut Watch,
    steps: &mut Steps,
) -> Result<Attempted, Failure> {
    let (provider, input_bytes) = (&planned.provider, planned.input_bytes);
    let Planned { plan, model, has_functions, warnings } = &mut planned.planned;
    let writes = provider.writes_with(planner.spec.tools());
    let writes_in = workdir.filter(|_| writes).map(|workdir| workdir.root().to_owned());
    let masked_model = model.as_deref().map(|model| run.secrets.mask(model));
    run.record.start_attempt(&provider.id, masked_model.as_deref(), writes_in);
    run.emit(Event::Started { provider: provider.id.clone(), model: model.clone() });
    warnings.iter().for_each(|message| run.emit(Event::Warning { message: message.clone() }));

    let mut writing = None;
    if let Some(workdir) = workdir {
        // Other runs must know that this one writes here before it does.
        let begin = watch.begin(planner, workdir, writes, steps);
        writing = futures::join!(begin, run.record.synced()).0?;
        watch.tie(plan);
    } else {
        // No request is sent for a run that a crash could leave without a row.
        run.log_file().await;
    }
    turn.hand_over().into_iter().for_each(|event| run.emit(event));
    let mut listener =
        Listener::new(run, planner, provider, plan, model.as_deref(), *has_functions);
    let (backend, started) = (&planner.engine.0.backend, Instant::now());
    let ending = backend.run(plan, steps.limits(), turn.control(), &mut listener).await;
    drop(writing);
    let ending = ending.map_err(|failure| provider.explain(failure))?;
    let was_stopped = turn.end();
    steps.spend(started.elapsed());

    let was_confined = writes && steps.sandbox().is_some_and(Sandbox::confines);
    let changes = if workdir.is_some() {
        watch.measure(steps, was_confined).await
    } else {
        Changes::default()
    };
    // What changed during a run that cannot write is somebody else's work, and no evidence.
    let mut has_changed = writes && !changes.list.is_empty();
    // Nor is what was done before a message any evidence that the message was followed.
    if let Some(before) = planner.dialogue.files_at_message.filter(|_| has_changed) {
        has_changed = digest(&changes, workdir).await != before;
    }
    let needs_no_answer = needs_no_answer(has_changed, *has_functions, &planner.spec.calling);
    let Heard { decoded, calls, tokens } = listener.finish(&ending, needs_no_answer, input_bytes);
    let was_interrupted = was_stopped && decoded.failure.is_some() && !run.control.is_cancelled();
    let attempted = Attempted {
        planned,
        decoded,
        ending,
        changes,
        calls,
        tokens,
        structured: None,
        is_unexpected: false,
        was_interrupted,
    };
    if attempted.decoded.failure.is_none() || attempted.has_read_prompt() {
        run.mailbox.confirm();
    }
    Ok(attempted)
}

/// An empty answer counts if the run changed files, or if the model has called the client's tools
/// and so may have nothing to add.
pub fn needs_no_answer(has_changed: bool, has_functions: bool, calling: &Calling) -> bool {
    has_changed || has_functions && !calling.steps.is_empty()
}

/// Stands for what the changed files hold now.
pub async fn digest(changes: &Changes, workdir: Option<&Workdir>) -> u64 {
    let Some(root) = workdir.map(|it| it.root().to_owned()) else { return 0 };
    let changes = changes.clone();
    blocking(move || changes.digest(&root)).await
}
