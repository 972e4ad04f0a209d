//! Runs a check: a shell command, supervised like an agent.

use std::path::{Path, PathBuf};

use humantime::format_duration;
use tokio::time::Instant;

use crate::engine::Site;
use crate::engine::sandbox::{Needs, Sandbox, Tree};
use crate::engine::steps::Steps;
use crate::run::{
    Check, Ending, ErrorCode, Event, Failure, Flow, MaskedStream, Plan, ProcessPlan, Request, Tail,
    millis,
};
use crate::sys::SHELL;
use crate::transport::{Limits, Sink};
use crate::workspace::isolation::GIT_LOCATIONS;

/// This much of the output's end is kept, and goes back to the agent.
const KEPT_BYTES: usize = 8 << 10;

/// How a shell ends when it cannot execute a command, or cannot find it.
const NOT_STARTED: [i32; 2] = [126, 127];

#[derive(Clone)]
pub struct CheckCommand {
    script: String,
    /// It is in the user's tree.
    pub folder: PathBuf,
    /// Has only the check, its inputs, where it runs, and the tools that a relay below it may grant.
    pub request: Request,
    pub limits: Limits,
}

/// Two are the same check whatever their runs were allowed.
impl PartialEq for CheckCommand {
    fn eq(&self, other: &Self) -> bool {
        let bare = |it: &Self| Request { tools: None, ..it.request.clone() };
        self.folder == other.folder && bare(self) == bare(other)
    }
}

/// Where a check runs.
pub enum Place<'a> {
    Tree,
    Copy { folder: &'a Path, lease: PathBuf },
    Merged { folder: &'a Path },
}

impl CheckCommand {
    pub fn of(request: &Request, folder: &Path, limits: Limits) -> Option<Self> {
        let script = request.check.clone()?;
        let Request { check, inputs, tools, sandbox, launcher, .. } = request.clone();
        let request = Request { check, inputs, tools, sandbox, launcher, ..Request::default() };
        Some(Self { script, folder: folder.to_owned(), request, limits })
    }

    pub fn launcher(&self) -> Option<&str> {
        self.request.launcher.as_deref()
    }

    /// `place` is in `tree`. The error is `CHECK_FAILED` only if the command ran to its end.
    pub(in crate::engine) async fn run(
        &self,
        site: &Site<'_>,
        place: Place<'_>,
        tree: Tree,
        steps: &mut Steps,
    ) -> Checked {
        let (command, merged) = (self.script.clone(), matches!(place, Place::Merged { .. }));
        site.run.emit(Event::Checking { command: command.clone(), merged });
        let (masked, tail) = (site.run.secrets.stream(), Tail::new(KEPT_BYTES));
        let (mut output, started) = (Output { masked, tail, warnings: Vec::new() }, Instant::now());
        let plan = self.confine(steps.sandbox(), self.plan(place), tree).await;
        let ending = match plan.map(Plan::Cli) {
            Ok(plan) => {
                let backend = &site.engine.0.backend;
                backend.run(&plan, steps.limits(), &site.run.control, &mut output).await
            }
            Err(failure) => Err(failure),
        };
        steps.spend(started.elapsed());

        let exit_code = ending.as_ref().ok().and_then(Ending::exit_code);
        let result = verdict(&site.run.secrets.mask(&command), ending, merged);
        let passed = match &result {
            Ok(()) => Some(true),
            Err(failure) => (failure.code == ErrorCode::CheckFailed).then_some(false),
        };
        let warnings = std::mem::take(&mut output.warnings);
        let (output, duration_ms) = (output.finish(), millis(started.elapsed()));
        let check = Check { command, exit_code, passed, output, duration_ms, merged };
        site.run.emit(Event::Checked { check: check.clone() });
        Checked { check, result, warnings }
    }

    /// What a check writes in a copy is thrown away, so it may do that for a read-only run too.
    async fn confine(
        &self,
        sandbox: Option<&Sandbox>,
        plan: ProcessPlan,
        tree: Tree,
    ) -> Result<ProcessPlan, Failure> {
        let Some(sandbox) = sandbox else { return Ok(plan) };
        let writes_tree = tree.origin.is_some() || !self.request.granted().is_read_only();
        sandbox.wrap_off_runtime(plan, Needs::of_command(tree, writes_tree)).await
    }

    fn plan(&self, place: Place) -> ProcessPlan {
        let unset_env = match place {
            Place::Tree => Vec::new(),
            _ => GIT_LOCATIONS.map(String::from).into(),
        };
        let (folder, lease) = match place {
            Place::Tree => (&*self.folder, None),
            Place::Copy { folder, lease } => (folder, Some(lease)),
            Place::Merged { folder } => (folder, None),
        };
        let variable = |(name, value): (&String, &String)| {
            (format!("RELAY_INPUT_{}", name.to_uppercase()), value.clone())
        };
        // One stream keeps the order of the lines.
        let merge_streams = format!(r#"exec {SHELL} -c -- "$0" 2>&1"#);
        ProcessPlan {
            program: SHELL.into(),
            args: ["-c", &merge_streams, &self.script].map(String::from).into(),
            env: self.request.inputs.iter().map(variable).collect(),
            unset_env,
            workdir: folder.to_owned(),
            lease,
            tools: Some(self.request.granted()),
            ..ProcessPlan::default()
        }
    }
}

/// `command` is masked, since the rest of a key that is cut short could not be.
fn verdict(command: &str, ending: Result<Ending, Failure>, merged: bool) -> Result<(), Failure> {
    use ErrorCode::{Cancelled, CheckFailed, ConfigError, Incomplete, Timeout};
    const MEND: &str = "its output names what is missing; it runs with `sh` in the run's folder";
    const LOOK: &str =
        "the end of its output is in `relay runs transcript`, and in the JSON's `checks`";
    let (code, how, hint) = match ending {
        Ok(Ending::Exited(0)) => return Ok(()),
        Ok(Ending::Exited(code)) if NOT_STARTED.contains(&code) => {
            (ConfigError, format!("could not run: exit code {code}"), MEND)
        }
        Ok(Ending::Exited(code)) => (CheckFailed, format!("failed with exit code {code}"), LOOK),
        Ok(Ending::Signalled(it)) => (CheckFailed, format!("was killed by signal {it}"), LOOK),
        Ok(Ending::Cancelled) => (Cancelled, "was cancelled".to_owned(), LOOK),
        Ok(Ending::WallLimit(_)) => (
            Timeout,
            "did not finish within the run's time limit".to_owned(),
            "raise `timeout_ms` (--timeout), which all rounds and checks share",
        ),
        Ok(Ending::IdleLimit(limit)) => (
            Timeout,
            format!("printed nothing for {}", format_duration(limit)),
            "raise `idle_timeout_ms` (--idle-timeout)",
        ),
        Ok(_) => (Incomplete, "broke off".to_owned(), LOOK),
        Err(failure) if failure.code == ErrorCode::SandboxUnavailable => return Err(failure),
        Err(failure) => (ConfigError, format!("could not run: {failure}"), MEND),
    };
    let place = if merged { ", on the merged tree," } else { "" };
    let message = format!("the check `{:.200}`{place} {how}", command.trim());
    Err(Failure::new(code, message).with_hint(hint).not_retryable())
}

pub fn distinct<'c>(checks: impl Iterator<Item = &'c CheckCommand>) -> Vec<CheckCommand> {
    checks.fold(Vec::new(), |mut distinct, check| {
        if !distinct.contains(check) {
            distinct.push(check.clone());
        }
        distinct
    })
}

pub struct Checked {
    pub check: Check,
    pub result: Result<(), Failure>,
    /// What its sandbox had to undo.
    pub warnings: Vec<String>,
}

/// Masks before it cuts, since the rest of a key that is cut in two could not be found.
struct Output {
    masked: MaskedStream,
    tail: Tail,
    warnings: Vec<String>,
}

impl Output {
    fn finish(mut self) -> String {
        self.tail.push(&self.masked.finish());
        self.tail.text()
    }
}

impl Sink for Output {
    fn status(&mut self, _status: u16) {}

    fn stdout(&mut self, bytes: &[u8]) -> Flow {
        self.tail.push(&self.masked.push(bytes));
        Flow::Continue
    }

    fn stderr(&mut self, bytes: &[u8]) -> Flow {
        self.stdout(bytes)
    }

    fn warning(&mut self, message: String) {
        self.warnings.push(message);
    }
}
