//! What each tool does.

use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{CallToolResult, JsonObject};
use rmcp::service::RequestContext;
use serde_json::Value;

use super::arguments::Arguments;
use super::budget::Budget;
use super::jobs::{Job, Report};
use super::progress::Activity;
use super::tools::{ToolName, task_properties};
use super::{McpServer, listing};
use crate::config::Client;
use crate::engine::BatchEvent;
use crate::run::{Batch, BatchTask, Failure, Outcome, Status};

/// How often to look at a run that another process owns.
const POLL: Duration = Duration::from_millis(200);
/// Long enough for a backend to be asked to stop, and then forced to.
const STOPPING_TIME_MS: u64 = 15_000;

/// One call of a tool.
pub struct Call<'s> {
    server: &'s McpServer,
    context: RequestContext<RoleServer>,
    client: Client,
    budget: Budget<'s>,
}

impl<'s> Call<'s> {
    pub(super) fn new(server: &'s McpServer, context: RequestContext<RoleServer>) -> Self {
        let catalog = server.engine.catalog.current();
        let client = catalog
            .settings
            .client(&context.client_info().map(|info| info.name).unwrap_or_default());
        let bytes = client.reply_bytes.unwrap_or(catalog.settings.limits.reply_bytes);
        Self { server, context, client, budget: Budget { bytes, store: &server.engine.store } }
    }

    pub async fn answer(&self, tool: ToolName, given: JsonObject) -> CallToolResult {
        let mut arguments = Arguments::new(given, &tool.properties());
        let reply = match tool {
            ToolName::Delegate => self.delegate(&mut arguments).await,
            ToolName::DelegateParallel => self.delegate_parallel(&mut arguments).await,
            ToolName::DelegateWait => self.wait(&mut arguments).await,
            ToolName::DelegateCancel => self.cancel(&mut arguments).await,
            ToolName::Catalog => {
                listing::reply(&self.server.engine.catalog.current(), &self.budget).await
            }
        };
        let reply = reply.unwrap_or_else(|failure| {
            let outcome = self.server.engine.refuse(failure);
            self.reply(&outcome.run_id.clone(), &outcome.into(), &arguments.warnings)
        });
        let has_failed = match (tool, reply["status"].as_str()) {
            (_, None | Some("success" | "running")) => false,
            // Whatever became of the run, a call that found it has done its job.
            (ToolName::DelegateCancel, _) => {
                reply["error"]["code"] == "RUN_NOT_FOUND"
                    || reply["error"]["code"] == "INVALID_ARGS"
            }
            _ => true,
        };
        if has_failed {
            CallToolResult::structured_error(reply)
        } else {
            CallToolResult::structured(reply)
        }
    }

    async fn delegate(&self, arguments: &mut Arguments) -> Result<Value, Failure> {
        let (wait_ms, request) = (arguments.take("wait_ms")?, arguments.rest()?);
        let engine = self.server.engine.clone();
        let job = Job::of_run(engine.ticket());
        let worker = Arc::clone(&job);
        self.server.engine.spawn(async move {
            let observer = |event| worker.observe(&event, &engine.store);
            let outcome = engine.run(request, &worker.ticket, &observer).await;
            worker.report.send_replace(outcome.into());
        });
        Ok(self.attend(&job, wait_ms, &arguments.warnings).await)
    }

    async fn delegate_parallel(&self, arguments: &mut Arguments) -> Result<Value, Failure> {
        let (wait_ms, tasks) =
            (arguments.take("wait_ms")?, arguments.require::<Vec<Value>>("tasks")?);
        let tasks =
            tasks.into_iter().map(|task| read_task(task, &mut arguments.warnings)).collect();
        let batch = Batch { tasks, options: arguments.rest()? };
        let engine = self.server.engine.clone();
        let job = Job::of_batch(engine.ticket(), &batch, &engine.catalog.current().secrets);
        let worker = Arc::clone(&job);
        self.server.engine.spawn(async move {
            let observer =
                |task, event: BatchEvent<'_>| worker.observe_task(task, event, &engine.store);
            let report = match engine.run_batch(batch, &worker.ticket, &observer).await {
                Ok(outcome) => Report::Batch(outcome),
                Err(failure) => Outcome::refused(&worker.ticket.id, failure).into(),
            };
            worker.report.send_replace(report);
        });
        Ok(self.attend(&job, wait_ms, &arguments.warnings).await)
    }

    /// Follows a job that this call started, and stops it if the client withdraws the call.
    async fn attend(&self, job: &Arc<Job>, wait_ms: Option<u64>, warnings: &[String]) -> Value {
        self.wait_for(job.ended(), &job.activity, wait_ms).await;
        if self.context.ct.is_cancelled() {
            job.ticket.cancel.cancel();
        }
        let report = job.report_now();
        if report.status() == Status::Running {
            self.server.jobs.keep(job);
        }
        self.reply(&job.ticket.id, &report, warnings)
    }

    async fn wait(&self, arguments: &mut Arguments) -> Result<Value, Failure> {
        let (id, wait_ms) = (arguments.require::<String>("run_id")?, arguments.take("wait_ms")?);
        self.follow(&id, wait_ms, &arguments.warnings).await
    }

    async fn cancel(&self, arguments: &mut Arguments) -> Result<Value, Failure> {
        let id: String = arguments.require("run_id")?;
        match self.server.jobs.get(&id) {
            Some(job) => job.ticket.cancel.cancel(),
            None => {
                let store = &self.server.engine.store;
                store.request_cancel(&store.find(&id)?.summary.id)?;
            }
        }
        self.follow(&id, Some(STOPPING_TIME_MS), &arguments.warnings).await
    }

    /// Waits for a job of this server, or else for any run in the history.
    async fn follow(
        &self,
        id: &str,
        wait_ms: Option<u64>,
        warnings: &[String],
    ) -> Result<Value, Failure> {
        if let Some(job) = self.server.jobs.get(id) {
            self.wait_for(job.ended(), &job.activity, wait_ms).await;
            return Ok(self.reply(id, &job.report_now(), warnings));
        }
        let store = &self.server.engine.store;
        let id = store.find(id)?.summary.id;
        let ended = async {
            while store.is_running(&id) {
                tokio::time::sleep(POLL).await;
            }
        };
        self.wait_for(ended, &Activity::default(), wait_ms).await;
        Ok(self.reply(&id, &store.find(&id)?.outcome.into(), warnings))
    }

    /// Returns at the end, or before the client would give up, or when it has.
    async fn wait_for(
        &self,
        end: impl Future<Output = ()>,
        activity: &Activity,
        wait_ms: Option<u64>,
    ) {
        let patience = async {
            match wait_ms.into_iter().chain(self.client.wait_ms).min() {
                Some(millis) => tokio::time::sleep(Duration::from_millis(millis)).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = end => {}
            () = patience => {}
            () = self.context.ct.cancelled() => {}
            never = activity.report_to(&self.context) => never,
        }
    }

    fn reply(&self, id: &str, report: &Report, warnings: &[String]) -> Value {
        let advice = (report.status() == Status::Running).then(|| {
            "still running: call delegate_wait with this run_id, and do not send the task again"
                .to_owned()
        });
        self.budget.fit(id, report, &warnings.iter().cloned().chain(advice).collect::<Vec<_>>())
    }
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
