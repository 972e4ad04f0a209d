//! What `relay.toml` may hold. The defaults are in the bundled one.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use globset::GlobBuilder;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::McpServer;
use crate::manifest::{Located, Node};
use crate::run::{Tool, Tools};
use crate::store::Retention;

/// A name or a glob, and its targets in order of preference.
pub type RouteTable = IndexMap<Located<String>, Vec<Located<String>>>;

/// relay's settings. Every key is optional, and a later layer wins.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The version of this format.
    pub format: u64,
    /// The folders that a run may work in. With none, any folder is allowed.
    pub allowed_roots: Vec<PathBuf>,
    /// A route, `provider` or `provider/model`, for a run whose request and role name neither a
    /// provider nor a model. An empty one names none.
    #[serde(skip_serializing)]
    #[schemars(with = "Option<String>")]
    pub default_model: Option<Located<String>>,
    /// The first of these CLIs that is installed runs a request that names no provider.
    pub default_providers: Vec<String>,
    /// The bundled providers whose ids are names of models too. One gets such a name only if it is
    /// installed, no glob route matches, and no API is among `default_providers`.
    pub shared_ids: Vec<String>,
    /// These are the user's own `default_providers`, with the place of each.
    #[serde(skip)]
    pub written_default_providers: Vec<Located<String>>,
    /// How long a run may take, unless its request or role says.
    pub timeout_ms: u64,
    /// How long a run may be silent, unless its request or role says.
    pub idle_timeout_ms: u64,
    /// How long routes pass over a target that failed and did not say when to retry.
    pub cooldown_ms: u64,
    /// The names of the files that are added to the system prompt.
    pub context_files: Vec<String>,
    /// Other hosts' folders of agents, read as roles: `~/…` or `{HOST}/…` for the user's, relative for
    /// a project's, and `{HOST.plugins}` for those of a host's enabled plugins.
    pub agent_dirs: Vec<PathBuf>,
    /// Other hosts' folders of skills, written as in `agent_dirs`.
    pub skill_dirs: Vec<PathBuf>,
    /// These are the user's own `agent_dirs` and `skill_dirs`, with the place of each.
    #[serde(skip)]
    pub written_dirs: Vec<Located<PathBuf>>,
    /// A name or a glob of models, and its targets in order of preference.
    #[serde(skip_serializing)]
    #[schemars(with = "BTreeMap<String, Vec<String>>")]
    pub routes: RouteTable,
    /// The routes that relay ships with and the user has not replaced. They are not in `routes`.
    #[serde(skip)]
    pub bundled_routes: RouteTable,
    /// Settings for one provider, by its id.
    #[serde(skip_serializing)]
    #[schemars(with = "BTreeMap<String, ProviderSettings>")]
    pub providers: IndexMap<Located<String>, ProviderSettings>,
    /// Settings for one launcher, by its id.
    #[serde(skip_serializing)]
    #[schemars(with = "BTreeMap<String, LauncherSettings>")]
    pub launchers: IndexMap<Located<String>, LauncherSettings>,
    /// The stdio MCP servers that a request or a role can name in `mcps`.
    #[serde(skip_serializing)]
    #[schemars(with = "BTreeMap<String, McpServer>")]
    pub mcp_servers: IndexMap<Located<String>, McpServer>,
    /// Whether runs are confined, and by what.
    pub sandbox: Sandbox,
    /// Settings for one MCP client, by the name that it gives or a glob of names.
    pub clients: BTreeMap<String, Client>,
    /// Past one of these, relay refuses at once.
    pub limits: Limits,
    /// What is kept of past runs.
    pub history: History,
    /// How a task's own copy of a repository is made.
    pub isolation: Isolation,
    /// Settings for `relay serve`.
    pub serve: Serve,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    /// How many of its runs may go at once, in all relay processes together. The rest queue.
    pub max_concurrency: Option<usize>,
    /// Values for the variables that its manifest declares.
    #[serde(skip_serializing)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub vars: IndexMap<Located<String>, Node>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LauncherSettings {
    /// Values for the launcher's variables.
    #[serde(skip_serializing)]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub vars: IndexMap<Located<String>, Node>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    /// Whether every run is sandboxed, whatever its request says.
    pub enabled: bool,
    /// More paths that a run may write. A relative one lifts the protection of a path in the tree.
    pub writable: Vec<PathBuf>,
    /// The paths that a run cannot read, in groups of any name. One may start with `~` or `$NAME`.
    pub hidden: BTreeMap<String, Vec<PathBuf>>,
    /// The environment variables that a run loses, beside other providers' keys.
    pub unset_env: Vec<String>,
    /// The environment variables that a run keeps all the same.
    pub keep_env: Vec<String>,
    /// The launcher that is the sandbox, for each system.
    #[serde(skip_serializing)]
    pub launchers: SandboxLaunchers,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxLaunchers {
    /// The id of a launcher that has `wrap`, for Linux.
    #[serde(skip_serializing)]
    linux: Option<Located<String>>,
    /// The same for macOS.
    #[serde(skip_serializing)]
    macos: Option<Located<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Client {
    /// How long a call blocks before it answers `running`. Without it, until the run ends.
    pub wait_ms: Option<u64>,
    /// The size of a reply, where it differs from `limits.reply_bytes`.
    pub reply_bytes: Option<usize>,
    /// Whether its runs are detached unless a call says otherwise, and so outlive it.
    pub detach: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Task, context and system prompt together.
    pub input_bytes: usize,
    /// One image.
    pub image_bytes: u64,
    /// One frame of a backend's output.
    pub frame_bytes: usize,
    /// One manifest, role or skill file.
    pub file_bytes: u64,
    /// How deep the values in such a file may nest. At most 128.
    pub nesting: usize,
    /// Tasks in one parallel call.
    pub parallel_tasks: usize,
    /// Runs at once in one process. The rest queue.
    pub concurrent_runs: usize,
    /// Runs that may wait in one process, or for one provider. One more is refused as `BUSY`.
    pub queued_runs: usize,
    /// How deep relay may run inside relay.
    pub depth: u32,
    /// One MCP reply. A longer one is cut, and points to a file with all of it.
    pub reply_bytes: usize,
    /// The changed files that a worker sends back, together.
    pub returned_bytes: u64,
    /// Files compared to find `files_changed` outside git, or sent back by a worker.
    pub walked_files: usize,
    /// One file that is kept to undo a run in place. A larger one is left out.
    pub undo_file_bytes: u64,
    /// All such files of one run, each counted as 16 KiB at least.
    pub undo_bytes: u64,
    /// The body of one request to `relay serve`, or one call from pi with its chat.
    pub request_bytes: usize,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    /// Whether runs are kept at all.
    pub enabled: bool,
    /// Older runs are pruned.
    pub max_age_days: u64,
    /// The oldest runs are pruned until the rest fit in this.
    pub max_bytes: u64,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Isolation {
    /// Ignored paths, such as `node_modules`, to link into each copy.
    pub link: Vec<String>,
    /// A shell command, such as `npm ci`, to run at the top of each new copy before the agent starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Serve {
    /// The most that a chat completion may do.
    pub tools: Vec<Tool>,
    /// Whether a chat completion gets the folder's context files, such as AGENTS.md.
    pub context_files: bool,
}

impl Settings {
    pub fn provider(&self, id: &str) -> Option<&ProviderSettings> {
        self.providers.get(id)
    }

    /// The names of the variables that hold the secrets of MCP servers.
    pub fn server_secrets(&self) -> impl Iterator<Item = &String> {
        self.mcp_servers.values().flat_map(|server| &server.secrets).map(|name| &name.value)
    }

    /// Each value comes from the most specific entry that has it: the name, else the longest glob.
    pub fn client(&self, name: &str) -> Client {
        let mut entries: Vec<_> = self.clients.iter().filter(|(key, _)| names(key, name)).collect();
        entries.sort_by_key(|(key, _)| (key.eq_ignore_ascii_case(name), key.len()));
        entries.into_iter().fold(Client::default(), |general, (_, specific)| Client {
            wait_ms: specific.wait_ms.or(general.wait_ms),
            reply_bytes: specific.reply_bytes.or(general.reply_bytes),
            detach: specific.detach.or(general.detach),
        })
    }
}

fn names(pattern: &str, name: &str) -> bool {
    let start = pattern.split(['*', '?', '[', '{', '\\']).next().unwrap_or_default();
    // Compiling a glob is slow, and its start rules most of them out.
    let may_match = name.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start));
    let glob = || GlobBuilder::new(pattern).case_insensitive(true).build();
    pattern.eq_ignore_ascii_case(name)
        || may_match && glob().is_ok_and(|glob| glob.compile_matcher().is_match(name))
}

impl SandboxLaunchers {
    pub fn of_this_system(&self) -> Option<&Located<String>> {
        match std::env::consts::OS {
            "linux" => self.linux.as_ref(),
            "macos" => self.macos.as_ref(),
            _ => None,
        }
    }
}

impl Limits {
    /// For the files that are read before `file_bytes` is known.
    pub const FIXED_FILE_BYTES: u64 = 1 << 20;
    /// What the parsers' stack can take.
    pub const MAX_NESTING: usize = 128;
}

impl History {
    pub fn retention(&self) -> Retention {
        let max_age = Duration::from_secs(self.max_age_days.saturating_mul(24 * 60 * 60));
        Retention { max_age, max_bytes: self.max_bytes, discard_patches: false }
    }
}

impl Serve {
    pub fn tools(&self) -> Tools {
        self.tools.iter().copied().collect()
    }
}
