//! Takes a launcher's embedded tests through planning.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::compare::Test;
use super::example::{HOME, Seen, WORKDIR, describe, vars_of};
use crate::diagnostic::Diagnostic;
use crate::launcher::spec::Given;
use crate::launcher::{Kind, Launcher, WorkerInput, WrapInput};
use crate::provider::Vars;
use crate::run::{Failure, ProcessPlan};

/// Returns how many tests there were.
pub fn run_launcher_tests(launcher: &Launcher, problems: &mut Vec<Diagnostic>) -> usize {
    for (name, test) in &launcher.tests {
        let vars = vars_of(&launcher.id, &launcher.vars, &test.given.vars, &name.origin);
        let Ok(vars) = vars.map_err(|problem| problems.push(problem)) else { continue };
        let (mut seen, expect) = (Seen::default(), &test.expect);
        match plan(launcher, &test.given, &vars) {
            Ok(values) => seen.add(values),
            Err(failure) => seen.failure = Some(failure),
        }
        let mut test = Test { name, seen: &seen, problems };
        test.check_error(&None, &None);
        if seen.failure.is_none() {
            test.compare_each(&[
                ("program", &expect.program),
                ("args", &expect.args),
                ("env", &expect.env),
                ("stop", &expect.stop),
                ("send_env", &expect.send_env),
            ]);
            test.check_arguments(&expect.args_include, &expect.args_exclude);
        }
    }
    launcher.tests.len()
}

/// Gives a value for each key of `expect`.
fn plan(launcher: &Launcher, given: &Given, vars: &Vars) -> Result<Value, Failure> {
    let home = Path::new(HOME);
    let (start, stop, send_env) = match &launcher.kind {
        Kind::Wrap(wrap) => {
            let mut words = given.command.iter().cloned();
            let inner = ProcessPlan {
                program: words.next().unwrap_or_else(|| "agent".to_owned()),
                args: words.collect(),
                workdir: WORKDIR.into(),
                ..ProcessPlan::default()
            };
            let input = WrapInput { vars, paths: &given.paths, is_root: given.is_root, home };
            (wrap.plan(input, inner)?, None, Vec::new())
        }
        Kind::Worker(worker) => {
            let job = given.job.as_deref().unwrap_or("relay-test");
            let time_limit = Duration::from_millis(given.timeout_ms.unwrap_or(600_000));
            let plan = worker.plan(WorkerInput { vars, job, time_limit, home })?;
            (plan.start, plan.stop, plan.send_env)
        }
    };
    let mut values = describe(start);
    (values["stop"], values["send_env"]) = (json!(stop.map(describe)), json!(send_env));
    Ok(values)
}
