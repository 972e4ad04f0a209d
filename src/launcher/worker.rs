//! The commands that start `relay worker` elsewhere and stop it there. They read nothing from the
//! request, since the far side may hand them to a shell.

use std::iter::once;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::command::Command;
use super::spec::WorkerSpec;
use crate::diagnostic::Diagnostic;
use crate::manifest::Located;
use crate::provider::{VarTable, Vars};
use crate::run::{Failure, ProcessPlan, millis};
use crate::shape::{Compiler, Policy, Scope, Shape, Variable, Want};

const USUAL_START_TIMEOUT_MS: u64 = 600_000;

#[derive(Debug)]
pub struct Worker {
    pub(super) start: Command,
    pub(super) stop: Option<Command>,
    send_env: Option<Shape>,
    start_timeout: Duration,
}

pub struct WorkerInput<'a> {
    pub vars: &'a Vars,
    /// A unique name, which is valid for a pod, a container and a cluster's job.
    pub job: &'a str,
    pub time_limit: Duration,
    pub home: &'a Path,
}

/// The caller gives both commands their working directory.
#[derive(Debug)]
pub struct WorkerPlan {
    pub start: ProcessPlan,
    pub stop: Option<ProcessPlan>,
    /// The names of the variables that travel inside the job.
    pub send_env: Vec<String>,
    /// How long the far relay may take to answer, with any time in a queue.
    pub start_timeout: Duration,
}

impl Worker {
    pub(super) fn compile(
        spec: &Located<WorkerSpec>,
        vars: &VarTable,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        if let Some(Located { value: 0, origin }) = &spec.start_timeout_ms
            && origin.text().starts_with('0')
        {
            let problem =
                Diagnostic::error("out-of-range", origin, "no worker could start in time");
            problems.push(problem.with_hint("give milliseconds, such as 600000 for ten minutes"));
        }
        let scalars = ["job", "timeout_seconds", "timeout_minutes", "home"];
        let variables = scalars.map(|name| (name, Variable::SCALAR));
        let compiler =
            &mut Compiler::new(once(("vars", vars.declared())).chain(variables), problems);
        let start = Command::compile(
            "worker",
            &spec.origin,
            [&spec.program, &spec.args, &spec.env],
            compiler,
        );
        let stop = spec.stop.as_ref().and_then(|it| {
            Command::compile("worker.stop", &it.origin, [&it.program, &it.args, &it.env], compiler)
        });
        let send_env =
            spec.send_env.as_ref().map(|it| compiler.optional(it, Want::Texts, Policy::Ordinary));
        let timeout_ms =
            spec.start_timeout_ms.as_ref().map_or(USUAL_START_TIMEOUT_MS, |it| it.value);
        Some(Self {
            start: start?,
            stop,
            send_env,
            start_timeout: Duration::from_millis(timeout_ms),
        })
    }

    pub fn plan(&self, input: WorkerInput<'_>) -> Result<WorkerPlan, Failure> {
        // A scheduler may read a limit of 0 as none.
        let seconds = millis(input.time_limit).div_ceil(1000).max(1);
        let values: [(_, Value); 5] = [
            ("vars", input.vars.to_json()),
            ("job", input.job.into()),
            ("timeout_seconds", seconds.into()),
            ("timeout_minutes", seconds.div_ceil(60).into()),
            ("home", input.home.to_string_lossy().into()),
        ];
        let scope = &Scope::Fields(&values);
        Ok(WorkerPlan {
            start: self.start.plan(scope)?,
            stop: self.stop.as_ref().map(|stop| stop.plan(scope)).transpose()?,
            send_env: self.send_env.iter().flat_map(|names| names.texts(scope)).collect(),
            start_timeout: self.start_timeout,
        })
    }
}
