//! What each tool does.

use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{CallToolResult, JsonObject};
use rmcp::service::RequestContext;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::arguments::Arguments;
use super::progress::{Notifier, POLL_INTERVAL};
use super::reply_limit::ReplyLimit;
use super::tools::{ToolName, task_properties};
use super::{changes, listing};
use crate::catalog::Catalog;
use crate::config::Client;
use crate::engine::{Engine, RunHandle};
use crate::run::{
    Batch, BatchTask, Definition, ErrorCode, Failure, Message, Request, RunState, Status,
};

/// Long enough for a backend to be asked to stop, and then forced to.
const STOPPING_TIME_MS: u64 = 15_000;

/// One call of a tool.
pub struct Call<'e> {
    engine: &'e Engine,
    catalog: Arc<Catalog>,
    context: RequestContext<RoleServer>,
    client: Client,
}

impl<'e> Call<'e> {
    pub async fn new(engine: &'e Engine, context: RequestContext<RoleServer>) -> Self {
        let catalog = engine.catalog().await;
        let name = context.client_info().map(|info| info.name).unwrap_or_default();
        Self { engine, client: catalog.settings.client(&name), catalog, context }
    }

    pub async fn answer(&self, tool: ToolName, given: JsonObject) -> CallToolResult {
        let mut arguments = Arguments::new(given, &tool.properties());
        let state = match tool {
            ToolName::Delegate => self.delegate(&mut arguments).await,
            ToolName::DelegateParallel => self.delegate_parallel(&mut arguments).await,
            ToolName::DelegateWait => self.wait(&mut arguments).await,
            ToolName::DelegateCancel => self.cancel(&mut arguments).await,
            ToolName::DelegateChanges => {
                match changes::answer(self.engine, &mut arguments, self.reply_limit()).await {
                    Ok(result) => return result,
                    Err(failure) => Err(failure),
                }
            }
            ToolName::DelegateSend => match self.send(&mut arguments).await {
                Ok(receipt) => return CallToolResult::structured(receipt),
                Err(failure) => Err(failure),
            },
            ToolName::Catalog => match listing::reply(&self.catalog, self.reply_limit()).await {
                Ok(listing) => return CallToolResult::structured(listing),
                Err(failure) => Err(failure),
            },
        };
        // Whatever became of the run, a cancel that reached it has done its job.
        let is_success = state.as_ref().is_ok_and(|state| {
            matches!(tool, ToolName::DelegateCancel)
                || matches!(state.outcome.status, Status::Success | Status::Running)
        });
        let state = match state {
            Ok(state) => state,
            Err(failure) => Arc::new(self.engine.refuse(failure).await).into(),
        };
        let reply = self.reply(state, arguments.warnings).await;
        if is_success {
            CallToolResult::structured(reply)
        } else {
            CallToolResult::structured_error(reply)
        }
    }

    async fn delegate(&self, arguments: &mut Arguments) -> Result<RunState, Failure> {
        let (wait_ms, request): (_, Request) = (arguments.take("wait_ms")?, arguments.rest()?);
        let asks_to_detach = request.detach == Some(true);
        let request = Request { detach: request.detach.or(self.detaches_by_default()), ..request };
        self.attend(self.engine.submit(request).await, wait_ms, asks_to_detach).await
    }

    async fn delegate_parallel(&self, arguments: &mut Arguments) -> Result<RunState, Failure> {
        let (wait_ms, definition) = (arguments.take("wait_ms")?, read_definition(arguments)?);
        let inputs = arguments.take("inputs")?.unwrap_or_default();
        let mut batch = Batch { definition, options: arguments.rest()?, inputs };
        let asks_to_detach = batch.options.detach == Some(true);
        batch.options.detach = batch.options.detach.or(self.detaches_by_default());
        let batch = self.engine.submit_batch(batch).await?;
        if let Some(receipt) = batch.receipt() {
            arguments.warnings.extend_from_slice(&receipt.outcome.meta.warnings);
        }
        self.attend(batch, wait_ms, asks_to_detach).await
    }

    async fn wait(&self, arguments: &mut Arguments) -> Result<RunState, Failure> {
        let (id, wait_ms) = (arguments.require::<String>("run_id")?, arguments.take("wait_ms")?);
        self.follow(&mut self.engine.attach(&id).await?, wait_ms).await
    }

    async fn cancel(&self, arguments: &mut Arguments) -> Result<RunState, Failure> {
        let mut run = self.engine.attach(&arguments.require::<String>("run_id")?).await?;
        run.cancel().await?;
        self.follow(&mut run, Some(STOPPING_TIME_MS)).await
    }

    async fn send(&self, arguments: &mut Arguments) -> Result<Value, Failure> {
        let (id, text) = (arguments.require::<String>("run_id")?, arguments.require("message")?);
        let message = Message { text, now: arguments.take("now")?.unwrap_or(false) };
        let mut receipt = json!(self.engine.attach(&id).await?.send(message).await?);
        if !arguments.warnings.is_empty() {
            receipt["warnings"] = json!(arguments.warnings);
        }
        Ok(receipt)
    }

    /// With history off, nothing could reach a detached run.
    fn detaches_by_default(&self) -> Option<bool> {
        self.client.detach.filter(|_| self.catalog.settings.history.enabled)
    }

    /// Follows a run that this call started. If the client withdraws the call, the handle is dropped.
    async fn attend(
        &self,
        mut run: RunHandle,
        wait_ms: Option<u64>,
        asks_to_detach: bool,
    ) -> Result<RunState, Failure> {
        if let Some(receipt) = run.receipt().filter(|_| asks_to_detach && wait_ms.is_none()) {
            return Ok(receipt.clone());
        }
        let state = self.follow(&mut run, wait_ms).await?;
        if state.is_running() && !self.context.ct.is_cancelled() {
            run.leave();
        }
        Ok(state)
    }

    /// Returns at the run's end, or before the client would give up, or when it has.
    async fn follow(&self, run: &mut RunHandle, wait_ms: Option<u64>) -> Result<RunState, Failure> {
        let wait_ms = wait_ms.into_iter().chain(self.client.wait_ms).min();
        let deadline = wait_ms.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms)));
        let mut notifier = Notifier::if_asked(&self.context);
        loop {
            tokio::select! {
                biased;
                ended = run.wait() => return ended,
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break,
                () = self.context.ct.cancelled() => break,
                () = sleep(POLL_INTERVAL), if notifier.is_some() => {}
            }
            let state = run.state().await?;
            if !state.is_running() {
                return Ok(state);
            }
            if let Some(notifier) = &mut notifier {
                notifier.tell(state.activity()).await;
            }
        }
        run.state().await
    }

    fn reply_limit(&self) -> ReplyLimit {
        let bytes = self.client.reply_bytes.unwrap_or(self.catalog.settings.limits.reply_bytes);
        ReplyLimit { bytes, store: self.engine.history().clone() }
    }

    async fn reply(&self, state: RunState, mut warnings: Vec<String>) -> Value {
        if state.is_running() {
            let advice = "still running: call delegate_wait with this run_id, and do not send the task again";
            warnings.push(advice.to_owned());
        }
        let limit = self.reply_limit();
        self.engine.off_runtime(move |_| limit.fit(&state, &warnings)).await
    }
}

/// A flow is named, and never a path: a project's files count only once it is trusted.
fn read_definition(arguments: &mut Arguments) -> Result<Definition, Failure> {
    let (flow, resumed) = (arguments.take("flow")?, arguments.take("resume")?);
    if flow.is_none() && resumed.is_none() {
        let tasks = arguments.require::<Vec<Value>>("tasks")?.into_iter();
        return Ok(Definition::Tasks(
            tasks.map(|it| read_task(it, &mut arguments.warnings)).collect(),
        ));
    }
    let has_tasks = arguments.take::<Vec<Value>>("tasks")?.is_some_and(|tasks| !tasks.is_empty());
    // A model that resumes a flow is likely to name it again.
    let definition = resumed.map(Definition::Resumed).or(flow.map(Definition::Named));
    definition.filter(|_| !has_tasks).ok_or_else(|| {
        Failure::new(ErrorCode::InvalidArgs, "`tasks` cannot go with `flow` or `resume`")
            .with_hint("give one of them")
    })
}

fn read_task(task: Value, warnings: &mut Vec<String>) -> BatchTask {
    let fields = match task {
        Value::Object(fields) => fields,
        other => JsonObject::from_iter([("task".to_owned(), other)]),
    };
    let mut arguments = Arguments::new(fields, &task_properties());
    let label = arguments.take("task_label");
    let request = label.as_ref().map_err(Failure::clone).and_then(|_| arguments.rest());
    arguments.warnings.retain(|warning| !warnings.contains(warning));
    warnings.append(&mut arguments.warnings);
    BatchTask { label: label.unwrap_or_default(), request }
}
