//! A launcher as it is written. Every key is optional, since a file may only patch its parent. The
//! comments here are the descriptions in the JSON Schema.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::manifest::{Located, Node, Texts};
use crate::provider::spec::VarSpec;
use crate::run::PathRule;

/// A way to start a run: in a sandbox, or on another machine.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LauncherSpec {
    /// The version of the format, which is 1.
    #[serde(rename = "format")]
    _format: Option<u64>,
    /// The launcher to start from. The file's own id patches the layer below.
    #[serde(rename = "extends")]
    _extends: Option<String>,
    /// Inherited keys to remove, as dotted paths.
    #[serde(rename = "unset")]
    _unset: Texts,
    /// One line for listings.
    pub description: Option<String>,
    /// The fix to show when the launcher cannot start.
    pub hint: Option<String>,
    /// What the operator can set, through the environment or relay.toml.
    #[schemars(with = "BTreeMap<String, VarSpec>")]
    pub vars: IndexMap<Located<String>, VarSpec>,
    /// A program that runs the agent's `command` on this machine, confined to `paths`.
    pub wrap: Option<Located<WrapSpec>>,
    /// A program that starts `relay worker` elsewhere, and passes its stdin and stdout on.
    pub worker: Option<Located<WorkerSpec>>,
    /// Examples that `relay lint` runs offline.
    #[schemars(with = "BTreeMap<String, TestSpec>")]
    pub tests: IndexMap<Located<String>, TestSpec>,
}

/// A program to run, without a shell.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandSpec {
    /// A name to look for, or a path.
    pub program: Option<Node>,
    /// The arguments, one item each.
    pub args: Option<Node>,
    /// Environment variables to set.
    pub env: Option<Node>,
}

/// How to run the agent's `command` confined to `paths`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WrapSpec {
    /// A name to look for, or a path.
    pub program: Option<Node>,
    /// The arguments, one item each.
    pub args: Option<Node>,
    /// Environment variables to set.
    pub env: Option<Node>,
    /// False if it cannot throw writes away. It then gets no `discard` rule.
    pub discards: Option<bool>,
}

/// How to start `relay worker` elsewhere, and how to stop it there.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerSpec {
    /// The program on this machine: a name to look for, or a path.
    pub program: Option<Node>,
    /// Its arguments, one item each.
    pub args: Option<Node>,
    /// Environment variables to set for it.
    pub env: Option<Node>,
    /// A command that ends the `job` on the far side, whether it runs or is queued.
    pub stop: Option<Located<CommandSpec>>,
    /// The names of the environment variables that travel inside the job.
    pub send_env: Option<Node>,
    /// How long the far relay may take to answer, with any time in a queue. The default is 600000.
    pub start_timeout_ms: Option<Located<u64>>,
}

/// What a launcher is given, and the commands that it should make of that.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestSpec {
    /// The input.
    pub given: Given,
    /// What to compare.
    pub expect: Expect,
}

/// The input of a test.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Given {
    /// The operator's values, as in relay.toml.
    pub vars: Map<String, Value>,
    /// For a wrap, the agent's program and arguments. The default is `["agent"]`.
    pub command: Vec<String>,
    /// For a wrap, what the run may read, write and not see.
    pub paths: Vec<PathRule>,
    /// For a wrap, whether relay runs as root.
    pub is_root: bool,
    /// For a worker, the job's name. The default is `relay-test`.
    pub job: Option<String>,
    /// For a worker, the job's time limit. The default is 600000.
    pub timeout_ms: Option<u64>,
}

/// What a test compares. Keys that are left out are not compared.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// The program.
    pub program: Option<Node>,
    /// All the arguments.
    pub args: Option<Node>,
    /// Arguments that are passed. An item that is a list means consecutive ones.
    pub args_include: Option<Node>,
    /// Arguments that are not passed.
    pub args_exclude: Option<Node>,
    /// Some of the environment; `false` for a variable that is not set.
    pub env: Option<Node>,
    /// Some of `{ program, args, env }` of the stop command; `false` if there is none.
    pub stop: Option<Node>,
    /// All the names of the variables that travel.
    pub send_env: Option<Node>,
}
