//! Roles and flows as prompts. A prompt asks the client's model to delegate, as only then do the
//! role's own model and tool limits hold.
//!
//! A flow's prompt is `flow-NAME`. A role that has that very name keeps it.

use rmcp::ErrorData;
use rmcp::model::{GetPromptResult, JsonObject, Prompt, PromptArgument, PromptMessage, Role};
use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::role::DeclaredInputs;
use crate::run::{Failure, Inputs};
use crate::shape::as_text;

const FLOW_PREFIX: &str = "flow-";
const TASK: &str = "task";

pub fn all(catalog: &Catalog) -> Vec<Prompt> {
    let task =
        PromptArgument::new(TASK).with_description("What the role is to do").with_required(true);
    let roles = catalog.roles().filter_map(|entry| entry.role().ok()).map(|role| {
        let inputs = arguments_for(&role.inputs).filter(|input| input.name != TASK);
        let arguments = std::iter::once(task.clone()).chain(inputs).collect();
        Prompt::new(&role.name, role.description.as_deref(), Some(arguments))
    });
    let flows = catalog.flows().filter_map(|entry| {
        let (name, flow) = (format!("{FLOW_PREFIX}{}", entry.name), entry.get().ok()?);
        let arguments = Some(arguments_for(&flow.inputs).collect());
        flow_named(catalog, &name)
            .map(|_| Prompt::new(&name, flow.description.as_deref(), arguments))
    });
    roles.chain(flows).collect()
}

pub fn get(
    catalog: &Catalog,
    name: &str,
    arguments: &JsonObject,
) -> Result<GetPromptResult, ErrorData> {
    let (text, description) = match flow_named(catalog, name) {
        Some(name) => for_flow(catalog, name, arguments)?,
        None => for_role(catalog, name, arguments)?,
    };
    let mut prompt = GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]);
    prompt.description = description;
    Ok(prompt)
}

fn flow_named<'a>(catalog: &Catalog, prompt: &'a str) -> Option<&'a str> {
    prompt.strip_prefix(FLOW_PREFIX).filter(|_| catalog.role_entry(prompt).is_err())
}

/// Returns the prompt's text and its description.
fn for_role(
    catalog: &Catalog,
    name: &str,
    arguments: &JsonObject,
) -> Result<(String, Option<String>), ErrorData> {
    let role = catalog.role(name).map_err(invalid)?;
    let task = arguments.get(TASK).and_then(Value::as_str);
    let task =
        task.ok_or_else(|| ErrorData::invalid_params("the argument `task` is missing", None))?;
    let text = format!(
        "Call relay's `delegate` tool with `role` set to \"{}\"{} and `workdir` set to this project's folder, and report \
         its result. The worker has not seen this conversation, so pass what it needs to know in `context`. The task:\n\n{task}",
        role.name,
        inputs_clause(&role.inputs, arguments)?,
    );
    Ok((text, role.description.clone()))
}

fn for_flow(
    catalog: &Catalog,
    name: &str,
    arguments: &JsonObject,
) -> Result<(String, Option<String>), ErrorData> {
    let flow = catalog.flow(name).map_err(invalid)?;
    let text = format!(
        "Call relay's `delegate_parallel` tool with `flow` set to {}{} and `workdir` set to this project's folder, and \
         report its result.",
        json!(name),
        inputs_clause(&flow.inputs, arguments)?,
    );
    Ok((text, flow.description.clone()))
}

fn arguments_for(inputs: &DeclaredInputs) -> impl Iterator<Item = PromptArgument> {
    inputs.iter().map(|(name, input)| {
        let mut argument = PromptArgument::new(name).with_required(input.default.is_none());
        argument.description.clone_from(&input.description);
        argument
    })
}

/// Clients send empty text for an argument that was left blank, and that must not hide a default.
fn inputs_clause(declared: &DeclaredInputs, arguments: &JsonObject) -> Result<String, ErrorData> {
    let given =
        arguments.iter().filter(|(name, it)| declared.has(name) && !it.is_null() && *it != "");
    let given: Inputs = given.map(|(name, value)| (name.clone(), as_text(value).into())).collect();
    declared.fill(&given).map_err(|failure| ErrorData::invalid_params(failure.message, None))?;
    Ok(if given.is_empty() { String::new() } else { format!(", `inputs` set to {}", json!(given)) })
}

fn invalid(failure: Failure) -> ErrorData {
    ErrorData::invalid_params(failure.message, failure.hint.map(Value::from))
}
