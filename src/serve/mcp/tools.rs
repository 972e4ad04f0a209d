//! What clients are told. Every word costs the calling model tokens on every turn, and some clients
//! drop a tool whose schema is not a flat object.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::run::{self, Isolation, Thinking};

#[derive(Clone, Copy, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ToolName {
    Delegate,
    DelegateParallel,
    DelegateWait,
    DelegateCancel,
    Catalog,
}

pub fn all() -> Vec<Tool> {
    ToolName::VARIANTS.iter().map(|tool| tool.definition()).collect()
}

impl ToolName {
    fn definition(self) -> Tool {
        let (description, required): (_, &[&str]) = match self {
            Self::Delegate => (
                "Hand a task to another coding agent or model. Returns its answer, the files it changed and a run_id.",
                &["task"],
            ),
            Self::DelegateParallel => (
                "Run several tasks at once. Writers that share a repository each work in a copy, and their changes \
                 are applied in order. Returns one item for each task.",
                &["tasks"],
            ),
            Self::DelegateWait => (
                "Wait for a run or batch whose status was `running`, and return its result.",
                &["run_id"],
            ),
            Self::DelegateCancel => {
                ("Stop a run or batch, and return what it had done.", &["run_id"])
            }
            Self::Catalog => (
                "List the providers with their models and whether they are ready, the roles and the routes.",
                &[],
            ),
        };
        let schema =
            json!({ "type": "object", "properties": self.properties(), "required": required });
        let tool = Tool::new(self.to_string(), description, object(schema));
        match self {
            Self::DelegateWait | Self::Catalog => {
                tool.annotate(ToolAnnotations::new().read_only(true))
            }
            _ => tool,
        }
    }

    pub fn properties(self) -> JsonObject {
        let wait_ms = json!({ "type": "integer", "description": "Answer `running` after this long; the work goes on." });
        let run_id = json!({ "type": "string" });
        match self {
            Self::Delegate => {
                request_properties().into_iter().chain([("wait_ms".into(), wait_ms)]).collect()
            }
            Self::DelegateParallel => object(json!({
                "tasks": {
                    "type": "array",
                    "description": "Each takes the arguments of `delegate`.",
                    "items": { "type": "object", "properties": task_properties(), "required": ["task"] },
                },
                "max_concurrency": { "type": "integer", "description": "Default 5." },
                "continue_on_error": { "type": "boolean", "description": "False runs them in turn and stops at a failure." },
                "max_failures": { "type": "integer", "description": "Run them in turn and stop after this many failures." },
                "isolation": { "type": "string", "enum": Isolation::VARIANTS },
                "wait_ms": wait_ms,
            })),
            Self::DelegateWait => object(json!({ "run_id": run_id, "wait_ms": wait_ms })),
            Self::DelegateCancel => object(json!({ "run_id": run_id })),
            Self::Catalog => JsonObject::new(),
        }
    }
}

fn request_properties() -> JsonObject {
    let text = |about: &str| json!({ "type": "string", "description": about });
    let choice = |names: &[&str], about: &str| json!({ "type": "string", "enum": names, "description": about });
    let list = |about: &str| json!({ "type": "array", "items": { "type": "string" }, "description": about });
    let millis = |about: &str| json!({ "type": "integer", "description": about });
    object(json!({
        "task": text("What to do, complete in itself."),
        "workdir": text("Absolute path of the folder to work in. Default: where relay was started."),
        "context": text("Background to put before the task."),
        "role": text("A persona with its own model and tools; see `catalog`."),
        "provider": text("See `catalog`. Default: the first agent CLI that is installed."),
        "model": text("A model of `provider`. Without `provider`, also a route or provider/model."),
        "thinking": choice(Thinking::VARIANTS, "Reasoning effort."),
        "tools": {
            "type": "array",
            "items": { "type": "string", "enum": run::Tool::NAMES },
            "description": "Default: all but web. Without bash, edit and write the run is read-only.",
        },
        "images": list("Image URLs or files."),
        "mcps": list("URLs of MCP servers for the worker."),
        "timeout_ms": millis("Default 600000."),
        "idle_timeout_ms": millis("The longest silence. Default 600000."),
        "resume": text("The run_id of an earlier run to continue."),
        "output_schema": {
            "type": "object",
            "additionalProperties": true,
            "description": "JSON Schema for the answer, returned as structured_output.",
        },
        "isolation": choice(Isolation::VARIANTS, "Work in a copy, then apply the changes (worktree) or keep them as a patch."),
    }))
}

/// Without descriptions, which `delegate` already has.
pub fn task_properties() -> JsonObject {
    let mut properties = request_properties();
    for property in properties.values_mut().filter_map(Value::as_object_mut) {
        property.shift_remove("description");
    }
    properties.insert("task_label".into(), json!({ "type": "string" }));
    properties
}

fn object(value: Value) -> JsonObject {
    match value {
        Value::Object(fields) => fields,
        _ => JsonObject::new(),
    }
}
