//! Roles as prompts. A prompt asks the client's model to delegate, as only then do the role's own
//! model and tool limits hold.

use rmcp::ErrorData;
use rmcp::model::{GetPromptResult, JsonObject, Prompt, PromptArgument, PromptMessage, Role};
use serde_json::Value;

use crate::catalog::Catalog;

pub fn all(catalog: &Catalog) -> Vec<Prompt> {
    let task =
        PromptArgument::new("task").with_description("What the role is to do").with_required(true);
    let roles = catalog.roles().filter_map(|entry| entry.role().ok());
    roles
        .map(|role| Prompt::new(&role.name, role.description.as_deref(), Some(vec![task.clone()])))
        .collect()
}

pub fn get(
    catalog: &Catalog,
    name: &str,
    arguments: &JsonObject,
) -> Result<GetPromptResult, ErrorData> {
    let role = catalog.role(name).map_err(|failure| {
        ErrorData::invalid_params(failure.message, failure.hint.map(Value::from))
    })?;
    let task = arguments.get("task").and_then(Value::as_str);
    let task =
        task.ok_or_else(|| ErrorData::invalid_params("the argument `task` is missing", None))?;
    let text = format!(
        "Call relay's `delegate` tool with `role` set to \"{}\" and `workdir` set to this project's folder, and report \
         its result. The worker has not seen this conversation, so pass what it needs to know in `context`. The task:\n\n{task}",
        role.name
    );
    let mut prompt = GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]);
    prompt.description.clone_from(&role.description);
    Ok(prompt)
}
