//! Tries a sandbox out where its failure would otherwise show too late, or not at all.

use std::sync::Arc;

use super::{Needs, Sandbox, Tree};
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::engine::launching::Launching;
use crate::engine::planner::{PlannedTarget, Planner};
use crate::engine::printed::Printed;
use crate::provider::State;
use crate::run::{Ending, ErrorCode, Failure, Plan, ProcessPlan, Tail};
use crate::sys;
use crate::transport::Control;

const QUOTED_BYTES: usize = 1 << 10;

impl Engine {
    /// Starts a program that does nothing through this launcher, with each kind of rule.
    pub async fn probe_sandbox(
        &self,
        catalog: &Arc<Catalog>,
        launcher: &str,
    ) -> Result<(), Failure> {
        let launching = Launching { sandbox: false, launcher: Some(launcher.to_owned()) };
        let Some(sandbox) = self.sandbox(catalog, &launching)? else { return Ok(()) };
        let cannot_prepare = |error| {
            Failure::new(
                ErrorCode::ConfigError,
                format!("cannot make a folder to try it in: {error}"),
            )
            .with_hint("set TMPDIR to a folder that can be written to")
        };
        let folder = tempfile::tempdir().map_err(cannot_prepare)?;
        let mut needs = Needs::of_command(Tree { root: folder.path().into(), origin: None }, true);
        needs.own.state.push(State { folder: folder.path().join("state"), ..State::default() });
        sandbox.try_empty_command(needs, &self.0.stopping).await
    }
}

impl Planner {
    /// Comes before the target is confined. An agent's own start shows whether the launcher works,
    /// but an API would have been paid by the time that the check starts.
    pub async fn probe(&self, target: &PlannedTarget, cancel: &Control) -> Result<(), Failure> {
        let sandbox = self.sandbox_for(&target.provider)?;
        let Some(sandbox) = sandbox.filter(Sandbox::confines) else { return Ok(()) };
        let (provider, read_only) = (&target.provider, self.spec.tools().is_read_only());
        let Some(plan) = target.planned.plan.process() else {
            if self.spec.request.check.is_none() {
                return Ok(());
            }
            return sandbox.try_empty_command(Needs::of_command(self.tree(), false), cancel).await;
        };
        let vars = self.catalog.vars(provider)?;
        let Some((args, hint)) = provider.confined_probe(&vars, sandbox.home(), read_only) else {
            return Ok(());
        };
        let plan = ProcessPlan { args, stdin: None, ..plan.clone() };
        let complaint = sandbox.complaint(plan, self.needs(&sandbox, provider), cancel).await?;
        complaint.map_or(Ok(()), |complaint| {
            let message = format!("{} does not work in the sandbox: {complaint}", provider.id);
            Err(Failure { hint, ..Failure::new(ErrorCode::Unsupported, message) })
        })
    }
}

impl Sandbox {
    async fn try_empty_command(&self, needs: Needs, cancel: &Control) -> Result<(), Failure> {
        let plan = ProcessPlan {
            program: sys::SHELL.into(),
            args: ["-c", ":"].map(String::from).into(),
            workdir: needs.tree.root.clone(),
            ..ProcessPlan::default()
        };
        self.complaint(plan, needs, cancel).await?.map_or(Ok(()), |complaint| {
            let message = format!("launcher `{}` ran nothing: {complaint}", self.launcher.id);
            let hint = self.launcher.hint.clone();
            Err(Failure { hint, ..Failure::new(ErrorCode::SandboxUnavailable, message) })
        })
    }

    /// Says what went wrong, unless the program exits with 0.
    async fn complaint(
        &self,
        plan: ProcessPlan,
        needs: Needs,
        cancel: &Control,
    ) -> Result<Option<String>, Failure> {
        let plan = Plan::Cli(self.wrap_off_runtime(plan, needs).await?);
        let (printed, ending) = Printed::by(&plan, cancel).await?;
        let mut stderr = Tail::new(QUOTED_BYTES);
        let whole = String::from_utf8_lossy(&printed.stderr);
        stderr.push(self.catalog.secrets.mask(&whole).as_bytes());
        match ending {
            Ending::Exited(0) => Ok(None),
            Ending::Cancelled => {
                Err(Failure::new(ErrorCode::Cancelled, "the run was cancelled before it started"))
            }
            _ if !stderr.text().is_empty() => Ok(Some(stderr.text())),
            Ending::Exited(code) => Ok(Some(format!("it exited with {code}"))),
            _ => Ok(Some("it did not end by itself".to_owned())),
        }
    }
}
