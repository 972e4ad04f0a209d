//! Real pi and oh-my-pi, through the installed extension, to real CLIs.

mod chat;
mod omp;
mod providers;
mod releases;
mod subagents;

use serde_json::Value;

use crate::rig::Rig;

const OPUS: &str = "relay-claude/claude-opus-5-5";
const SKILL: &str = "---\nname: method\ndescription: A method.\n---\nSKILL-BODY\n";

fn rig_with(host: &str) -> Rig {
    let rig = Rig::new();
    rig.relay(["install", host]).success();
    rig
}

/// How many times relay was asked to run something.
fn runs(rig: &Rig) -> usize {
    rig.relay(["runs", "list", "--json"]).success().json()["runs"].as_array().unwrap().len()
}

/// The turns that Claude Code asked of the model. The hosts themselves use another API.
fn claude_turns(rig: &Rig) -> Vec<Value> {
    let is_turn = |request: &Value| {
        request["offers_tools"] == true && request["path"].as_str().unwrap().contains("/messages")
    };
    rig.requests().into_iter().filter(is_turn).map(|mut request| request["body"].take()).collect()
}

/// What a tool last told a host's own model.
fn last_tool_result(rig: &Rig) -> String {
    let requests = rig.requests();
    let messages = requests.iter().filter_map(|request| request["body"]["messages"].as_array());
    messages.flatten().rfind(|message| message["role"] == "tool").unwrap()["content"].to_string()
}

fn tool_names(turn: &Value) -> Vec<&str> {
    let tools = turn["tools"].as_array().unwrap().iter();
    let mut names: Vec<_> =
        tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str()).collect();
    names.retain(|name| *name != "DeferredToolPlaceholder");
    names.sort_unstable();
    names
}
