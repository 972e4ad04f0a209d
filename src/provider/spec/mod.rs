//! A manifest as it is written. Nearly every key is optional, since a file may only patch its
//! parent. The comments here are the descriptions in the JSON Schema.

mod acp;
mod confined;
mod price;
mod schema;
mod steer;
mod test;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use acp::{AcpSpec, ToolKind};
pub use confined::ConfinedSpec;
pub use price::PriceSpec;
pub use schema::{NativeSchemas, SchemaTrait};
pub use steer::SteerSpec;
pub use test::{Expect, Given, TestSpec};

use crate::manifest::{Located, Node, Texts};
use crate::run::{Thinking, Tool};

/// One backend of relay.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSpec {
    /// The version of the format, which is 1.
    #[serde(rename = "format")]
    _format: Option<u64>,
    /// The provider to start from. The file's own id patches the layer below.
    #[serde(rename = "extends")]
    _extends: Option<String>,
    /// Inherited keys to remove, as dotted paths.
    #[serde(rename = "unset")]
    _unset: Texts,
    /// Paths under which earlier versions had other keys. A child may still `unset` those.
    #[serde(rename = "reworked")]
    _reworked: Texts,
    /// One line for listings.
    pub description: Option<String>,
    /// How the backend's output is split into frames.
    pub output: Option<Located<Framing>>,
    /// The models by id or glob. With none listed, any id is passed on.
    #[schemars(with = "BTreeMap<String, ModelSpec>")]
    pub models: IndexMap<Located<String>, ModelSpec>,
    /// What models cost, by id or glob. It gives an estimate where the backend reports no cost.
    #[schemars(with = "BTreeMap<String, PriceSpec>")]
    pub prices: IndexMap<Located<String>, PriceSpec>,
    /// The model to use when the request names none.
    pub default_model: Option<Located<String>>,
    /// Whether to refuse a request that names no model.
    pub model_required: bool,
    /// The value of `thinking` for each level on offer. `false` leaves it absent.
    pub thinking: BTreeMap<Thinking, Value>,
    /// The level to use when the request names none.
    pub default_thinking: Option<Thinking>,
    /// The tags that hold reasoning at the start of a message. By default, `think`.
    pub reasoning_tags: Option<Texts>,
    /// Which JSON Schemas the backend takes. Any other is given to the model as an instruction.
    pub native_schemas: NativeSchemas,
    /// The backend's names for each tool. `[]` means that it has the tool and cannot drop it.
    pub tools: BTreeMap<Tool, Texts>,
    /// What the operator can set, through the environment or relay.toml.
    #[schemars(with = "BTreeMap<String, VarSpec>")]
    pub vars: IndexMap<Located<String>, VarSpec>,
    /// How to start a program.
    pub cli: Option<Located<CliSpec>>,
    /// How to call an API.
    pub http: Option<Located<HttpSpec>>,
    /// How to start an agent that speaks the Agent Client Protocol.
    pub acp: Option<Located<AcpSpec>>,
    /// What each frame of output means. Every rule that matches fires, in order.
    #[schemars(with = "BTreeMap<String, RuleSpec>")]
    pub rules: IndexMap<Located<String>, RuleSpec>,
    /// How failures are classified, by error code.
    #[schemars(with = "BTreeMap<String, ErrorSpec>")]
    pub errors: IndexMap<Located<String>, ErrorSpec>,
    /// The usage fields that a resumed run reports for its whole session. `input_tokens` stands
    /// for its cached parts too.
    pub session_usage: Vec<UsageField>,
    /// Examples that `relay lint` runs offline.
    #[schemars(with = "BTreeMap<String, TestSpec>")]
    pub tests: IndexMap<Located<String>, TestSpec>,
}

/// How output is split into frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Framing {
    /// All of it is the answer.
    #[default]
    Text,
    /// One JSON value.
    Json,
    /// One JSON object a line.
    Jsonl,
    /// Server-sent events with JSON data.
    Sse,
}

/// One figure of a run's usage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UsageField {
    InputTokens,
    OutputTokens,
    CostUsd,
}

/// What is known about a model.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSpec {
    /// The context window, in tokens.
    pub context: Option<u64>,
    /// The longest answer, in tokens.
    pub max_output: Option<u64>,
    /// Whether the model can see images. By default it can if the manifest passes them.
    pub images: Option<bool>,
    /// Whether the model can call a client's tools. By default it can if the manifest passes them.
    pub functions: Option<bool>,
    /// Replaces the provider's `thinking` for this model.
    pub thinking: Option<BTreeMap<Thinking, Value>>,
    /// Whether the values of `thinking` are tokens, which must be fewer than `max_tokens`.
    pub thinking_is_budget: bool,
    /// Replaces the provider's `default_thinking` for this model.
    pub default_thinking: Option<Thinking>,
}

/// A value that the operator sets.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VarSpec {
    /// What the variable is for.
    #[serde(rename = "description")]
    _description: Option<String>,
    /// The environment variables that set it. The first that is set wins.
    pub env: Texts,
    /// The value when nobody sets one. It also gives the variable its type.
    pub default: Option<Node>,
    /// The values that are allowed.
    pub one_of: Texts,
    /// Whether the value is masked everywhere, and allowed only in headers and the environment.
    pub secret: bool,
    /// Whether it may be left unset.
    pub optional: bool,
}

/// A program to run, without a shell.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CliSpec {
    /// A name to look for, or a path.
    pub program: Option<Node>,
    /// The arguments, one item each.
    pub args: Option<Node>,
    /// What the program reads.
    pub stdin: Option<Node>,
    /// How it takes a message in mid-turn.
    pub steer: Option<Located<SteerSpec>>,
    /// Environment variables to set.
    pub env: Option<Node>,
    /// Environment variables to remove.
    pub unset_env: Option<Node>,
    /// Files to put in the run's private `scratch` folder, by relative path.
    #[schemars(with = "BTreeMap<String, FileSpec>")]
    pub files: IndexMap<Located<String>, FileSpec>,
    /// The context files that the program reads by itself.
    pub reads_context: Option<Node>,
    /// False if the program has no tool that writes.
    pub writes: Option<bool>,
    /// A condition: whether the program confines its tools.
    pub sandbox: Option<Node>,
    /// What the program needs in relay's sandbox.
    pub confined: ConfinedSpec,
    /// The arguments that print the version.
    pub version_args: Option<Vec<String>>,
}

/// One file, made by exactly one of `text`, `json`, `copy`, `merge` and `link`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FileSpec {
    /// A condition for making the file at all.
    pub when: Option<Node>,
    /// The content.
    pub text: Option<Node>,
    /// The content, written as JSON.
    pub json: Option<Node>,
    /// A file or folder to copy.
    pub copy: Option<Node>,
    /// Which files of a copied folder to take.
    pub globs: Option<Located<Vec<String>>>,
    /// Larger files are not copied.
    pub max_bytes: Option<u64>,
    /// JSON to lay over the file that an earlier `copy` puts here, which is `base`.
    pub merge: Option<Node>,
    /// A folder to link to, for what must outlive the run.
    pub link: Option<Node>,
}

/// A request to post.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSpec {
    /// The address.
    pub url: Option<Node>,
    /// The headers, by name.
    pub headers: Option<Node>,
    /// The JSON body.
    pub body: Option<Node>,
    /// Other endpoints, for some requests. They count only while `url` or a header reads `endpoint`.
    #[schemars(with = "BTreeMap<String, EndpointSpec>")]
    pub endpoints: IndexMap<Located<String>, EndpointSpec>,
}

/// An endpoint that takes another body.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EndpointSpec {
    /// A condition on `model`, `functions` and `vars`. Without it, every request goes here.
    pub when: Option<Node>,
    /// Takes the place of `http.body`.
    pub body: Option<Node>,
}

/// What a frame means. A rule that reads `stderr` is for its lines, and one that reads `turn` is for
/// the end of an ACP agent's turn.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSpec {
    /// A list in `event`; the rule is tried for each item.
    pub each: Option<Node>,
    /// The name of that item.
    pub r#as: Option<Node>,
    /// A condition for firing.
    pub when: Option<Node>,
    /// Appends to the answer.
    pub delta: Option<Node>,
    /// Replaces the answer, unless empty.
    pub text: Option<Node>,
    /// The model's reasoning.
    pub reasoning: Option<Node>,
    /// A call of one of the client's functions, or more of one: `{ index, id, name, arguments }`.
    pub call: Option<Node>,
    /// Reasoning that the API wants back with the next call, or more of it: `{ index, set, append }`.
    pub thought: Option<Node>,
    /// A tool call: its name, or `{ id, name, detail }`.
    pub tool: Option<Node>,
    /// How a call ended, as `{ id, status, detail }`. The status is `ok`, `failed` or `denied`.
    pub tool_result: Option<Node>,
    /// A tool call that was refused.
    pub denied: Option<Node>,
    /// A tool call that failed, with what went wrong.
    pub tool_error: Option<Node>,
    /// Work that may go on after `done`, as `{ id, detail }`. The backend is waited for meanwhile.
    pub started: Option<Node>,
    /// The id of such work that has ended.
    pub ended: Option<Node>,
    /// The id to resume.
    pub session: Option<Node>,
    /// The model that the backend says it uses.
    pub model: Option<Node>,
    /// Replaces `{ input_tokens, cached_input_tokens, cache_write_tokens, output_tokens,
    /// total_tokens, cost_usd }`. A list is summed.
    pub usage: Option<Node>,
    /// Adds to the usage.
    pub usage_add: Option<Node>,
    /// One message's `id` and usage, which counts until `usage` or `usage_add` gives a total.
    pub message_usage: Option<Node>,
    /// A warning.
    pub warn: Option<Node>,
    /// Facts about a failure, as `{ status, type, resets }`.
    pub cause: Option<Node>,
    /// The run failed, with this message.
    pub fail: Option<Node>,
    /// The model reached its output limit.
    pub cut: Option<Node>,
    /// The run failed, and the backend is stopped now.
    pub abort: Option<Node>,
    /// The backend is trying again, so an earlier `fail` no longer counts.
    pub recovered: bool,
    /// The answer so far is not to be used, and is dropped.
    pub discard: bool,
    /// Neither a later rule nor the protocol reads this frame.
    pub skip: bool,
    /// The backend has finished, and waits for the results of its calls.
    pub awaits_results: bool,
    /// The backend has finished.
    pub done: bool,
}

/// When a failure gets this code, and what to tell the user.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ErrorSpec {
    /// The backend's own names for it, as a rule's `cause.type` gives them. These decide first.
    pub types: Texts,
    /// A condition on `message`, `type`, `status` and `exit`. It wins over what a status means.
    pub when: Option<Node>,
    /// Parts of its message, in any letter case. These decide only if nothing else has.
    pub wording: Texts,
    /// What to do about it.
    pub hint: Option<String>,
    /// Another name for PROVIDER_ERROR.
    pub rename: Option<Located<String>>,
}
