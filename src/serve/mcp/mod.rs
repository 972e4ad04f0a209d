//! relay as an MCP server. The set of tools is fixed, since some clients never read it again.

mod arguments;
mod batches;
mod calls;
mod changes;
mod http;
mod listing;
mod message;
mod progress;
mod prompts;
mod reply_limit;
mod stdio;
mod tools;

use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse,
    Implementation, ListPromptsResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
    ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};

pub use http::endpoint;
pub use stdio::serve_stdio;

use self::calls::Call;
use crate::engine::Engine;

const SESSION_CHECK: Duration = Duration::from_secs(60);

const INSTRUCTIONS: &str = "Hands tasks to other coding agents and models. The worker sees only `task`, `context` and \
    the files in `workdir`, so make each task complete in itself. When a reply has status `running`, call \
    `delegate_wait` with its run_id; never send the task again.";

/// Clones share their engine, so a run can be waited for over another connection.
#[derive(Clone)]
struct McpServer {
    engine: Engine,
}

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_prompts()
            .enable_prompts_list_changed();
        ServerConfig::new(capabilities.build())
            .with_server_info(Implementation::new("relay", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        check_first(page)?;
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request.name.parse().map_err(|_| {
            ErrorData::invalid_params(format!("unknown tool `{}`", request.name), None)
        })?;
        let call = Call::new(&self.engine, context).await;
        Ok(call.answer(tool, request.arguments.unwrap_or_default()).await.into())
    }

    async fn list_prompts(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        check_first(page)?;
        Ok(ListPromptsResult::with_all_items(prompts::all(&*self.engine.catalog().await)))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        prompts::get(&*self.engine.catalog().await, &request.name, &arguments).map(Into::into)
    }

    /// Before 2026-07-28, every client is told of changes.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut reloads = self.engine.reloads();
        tokio::spawn(async move {
            // rmcp does not say when a session ends.
            while !context.peer.is_transport_closed() {
                match tokio::time::timeout(SESSION_CHECK, reloads.changed()).await {
                    Ok(Ok(())) => drop(context.peer.notify_prompt_list_changed().await),
                    Ok(Err(_)) => break,
                    Err(_) => {}
                }
            }
        });
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut reloads = self.engine.reloads();
        loop {
            tokio::select! {
                // The sink refuses a notice that the client has not subscribed to.
                Ok(()) = reloads.changed() => drop(context.sink().notify_prompt_list_changed().await),
                () = context.cancelled() => return Ok(()),
                () = self.engine.stopping() => return Ok(()),
            }
        }
    }
}

/// Every list has one page, so no cursor is relay's. Some clients send an empty one for the first.
fn check_first(page: Option<PaginatedRequestParams>) -> Result<(), ErrorData> {
    match page.and_then(|page| page.cursor).as_deref() {
        None | Some("") => Ok(()),
        Some(_) => Err(ErrorData::invalid_params("unknown cursor: this list has one page", None)),
    }
}
