//! Starts one task, unless an earlier flow has done it.

use std::future::ready;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::json;

use super::driver::BatchDriver;
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::engine::checks::CheckCommand;
use crate::engine::landing::Destination;
use crate::engine::merge::{Inherited, Merged};
use crate::engine::stack::Base;
use crate::engine::submit::{Membership, refusal};
use crate::role;
use crate::run::text::sha256_hex;
use crate::run::{BatchItem, Failure, Isolation, Request};

/// Resolves once the run has ended, or as soon as it waits for the rest of its batch.
pub type Working = BoxFuture<'static, Done>;

pub struct Done {
    pub item: BatchItem,
    /// Present if its changes are to land.
    pub check: Option<CheckCommand>,
}

/// What a task is, once its role and its flow have had their say.
struct Identity {
    key: String,
    /// Whether its changes are to land. If not, it has neither check here.
    lands: bool,
    check: Option<CheckCommand>,
    flows_check: Option<CheckCommand>,
}

impl BatchDriver<'_> {
    /// Gives nothing if the budget allows no more.
    pub(super) async fn start(
        &mut self,
        step: usize,
        mut item: BatchItem,
        request: Result<Request, Failure>,
    ) -> Option<Working> {
        // A role may have been edited since the batch began.
        let catalog = self.site.engine.catalog().await;
        let role = request.as_ref().ok().and_then(|request| request.role.clone());
        let refuse = |item, failure| {
            let outcome = Arc::new(refusal(&catalog, role.as_deref(), failure));
            Some(ready(Done { item: BatchItem { outcome, ..item }, check: None }).boxed())
        };
        let mut request = match request {
            Ok(request) => self.spec.settle(request, &catalog),
            Err(failure) => return refuse(item, failure),
        };
        let mut check = None;
        if let Some(identity) = self.identify(&catalog, step, &item, &request).await {
            (item.key, check) = (Some(identity.key), identity.check);
            self.steps[step].flows_check = identity.flows_check;
            if self.reuse(&mut item, identity.lands).await {
                return Some(ready(Done { item, check }).boxed());
            }
        }
        if let Err(failure) = self.site.run.account.allows_more() {
            self.failure.get_or_insert(failure);
            return None;
        }
        self.spec.give_model(&mut request);
        match self.launch(&catalog, step, item.clone(), request).await {
            Ok(working) => Some(working.map(|item| Done { item, check }).boxed()),
            Err(failure) => refuse(item, failure),
        }
    }

    /// Returns `None` for a request that cannot be merged, which `launch` then refuses.
    async fn identify(
        &self,
        catalog: &Arc<Catalog>,
        step: usize,
        item: &BatchItem,
        request: &Request,
    ) -> Option<Identity> {
        let place = json!([item.step, item.task_label, self.digest_of_needs(step)]).to_string();
        let inherited =
            Inherited { isolation: self.steps[step].isolation, ..self.inherited.clone() };
        let (catalog, request) = (Arc::clone(catalog), request.clone());
        let identify = move |engine: &Engine| {
            let merged = engine.merge(&catalog, request, &inherited).ok()?;
            Some(Identity::of(merged, &inherited, &place))
        };
        self.site.engine.off_runtime(identify).await
    }

    /// Takes over an earlier flow's result, unless its changes are neither applied nor mergeable.
    async fn reuse(&mut self, item: &mut BatchItem, lands: bool) -> bool {
        let earlier = self.spec.earlier.as_mut().zip(item.key.as_ref());
        let Some(finished) = earlier.and_then(|(earlier, key)| earlier.take(key)) else {
            return false;
        };
        if let Some(patch) = finished.patch.filter(|_| lands) {
            let (Some(stack), id) = (&self.stack, &finished.outcome.run_id) else { return false };
            if stack.push_kept(id, &patch, &mut self.git_steps()).await.is_err() {
                return false;
            }
        }
        (item.outcome, item.reused) = (finished.outcome, true);
        true
    }

    /// A task is resolved only now, since it may need what an earlier one has made.
    async fn launch(
        &self,
        catalog: &Arc<Catalog>,
        step: usize,
        item: BatchItem,
        request: Request,
    ) -> Result<BoxFuture<'static, BatchItem>, Failure> {
        let (base, destination) = match &self.stack {
            Some(stack) => {
                let base = stack.base().await?;
                let destination = Destination::Flow(Arc::clone(stack), base.height);
                (base, destination)
            }
            None if self.spec.options.concurrency() > 1 => {
                (Base::default(), Destination::TreeAfterBatch)
            }
            None => (Base::default(), Destination::Tree),
        };
        let inherited = Inherited {
            isolation: self.steps[step].isolation,
            base: base.patch.as_ref().map(|patch| patch.to_path_buf()),
            ..self.inherited.clone()
        };
        let (engine, batch) = (self.site.engine, self.site.run);
        let spec = engine.resolved(catalog, request, inherited, &batch.control).await?;
        let run = engine.launch(catalog, spec, Membership::Part { of: batch, destination });
        self.show(BatchItem { outcome: run.outcome_now(), ..item.clone() }, Some(Arc::clone(&run)));
        Ok(Box::pin(async move {
            let outcome = tokio::select! {
                outcome = run.ended() => outcome,
                _ = run.held.wait() => run.outcome_now(),
            };
            drop(base);
            BatchItem { outcome, ..item }
        }))
    }
}

impl Identity {
    /// `place` names the step, and the runs that it follows.
    fn of(merged: Merged, inherited: &Inherited, place: &str) -> Self {
        let of_flow = merged.with_check_of_flow(inherited);
        let Merged { request, workdir, limits, role, .. } = merged;
        let lands = request.isolation != Some(Isolation::Patch);
        let command = |it: &Request| CheckCommand::of(it, workdir.path(), limits).filter(|_| lands);
        let (check, flows_check) = (command(&request), of_flow.as_ref().and_then(command));

        let role = role.as_deref();
        let persona = role::assemble(role, None, &[]).text();
        let prompt = role::lay_out(role, &request).ok();
        // Where it works depends on which other tasks there are.
        let request = Request { workdir: None, detach: None, isolation: None, ..request };
        let made_from = json!([place, workdir.path().to_string_lossy(), persona, prompt, request]);
        Self { key: sha256_hex(made_from.to_string().as_bytes()), lands, check, flows_check }
    }
}
