use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::manifest::{Located, Node, Texts};

/// What a program needs in relay's sandbox, and what no sandboxed run may write for it to find.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConfinedSpec {
    /// The environment variables that hold its keys, beside those of its secret `vars`.
    pub keys: Texts,
    /// The paths in a project from which it takes hooks or settings. A folder's ends in `/`.
    pub protect: Vec<Located<String>>,
    /// The folders among those that it fails without writing. What it writes is thrown away.
    pub discard: Vec<Located<String>>,
    /// Its files with keys or commands outside its `state`, from `home` and `vars`. Only it reads them.
    pub private: Option<Node>,
    /// The folders that it writes, by any name.
    #[schemars(with = "BTreeMap<String, StateSpec>")]
    pub state: IndexMap<Located<String>, StateSpec>,
    /// A trial of the program in the sandbox. The run is refused unless that exits with 0.
    pub probe: ProbeSpec,
}

/// A folder that the program may write. What it writes there is thrown away, unless it is named.
/// Other providers cannot read it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StateSpec {
    /// Its path, from `home` and `vars`. An absent value leaves the folder out.
    pub folder: Option<Node>,
    /// The folders in it whose changes are kept, such as that of its sessions.
    pub keep: Vec<Located<String>>,
    /// The files in it that hold a login. A refresh is kept.
    pub logins: Vec<Located<String>>,
    /// The JSON fields of a login that a refresh never adds or changes, as they can name a command.
    pub fixed_fields: Texts,
    /// The paths in it that hold hooks, settings or programs. A folder's ends in `/`.
    pub protect: Vec<Located<String>>,
}

/// Arguments with which the program shows that its own sandbox works inside relay's.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeSpec {
    /// The arguments, from `vars`, `home` and `read_only`. With none there is no trial.
    pub args: Option<Node>,
    /// What to do if it fails.
    pub hint: Option<String>,
}
