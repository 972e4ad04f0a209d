//! A fake agent CLI that keeps sessions. Its task is a line of shell.

use std::process::Command;

use serde_json::Value;

use crate::support::{Run, Running, Sandbox, wait_until};

pub const MANIFEST: &str = r#"
output = "jsonl"
models."*" = {}
tools = { read = "read", grep = "grep", find = "find", ls = "ls", bash = "bash", edit = "edit", write = "write", web = "web" }

[cli]
program = "agent"
stdin = "{{prompt}}"
args = [
  "--tools={{join tools.allow ','}}",
  { when = "model", then = "--model={{model}}" },
  { when = "session", then = "--resume={{session}}" },
]

[rules]
session = { when = "event.session", session = "{{event.session}}" }
text = { when = "event.text", delta = "{{event.text}}" }
usage = { when = "event.in", usage = { input_tokens = "{{event.in}}", cost_usd = "{{event.cost}}" } }
done = { when = "event.done", done = true }

[errors.QUOTA_EXCEEDED]
when.message.contains = "out of credit"
"#;

const SCRIPT: &str = r#"
echo "$*" >"$HOME/args"
pwd -P >"$HOME/folder"
cat >"$HOME/prompt.$$"
cp "$HOME/prompt.$$" "$HOME/prompt"
session() { printf '{"session":"%s"}\n' "$1"; }
say() { printf '{"text":"%s"}\n' "$1"; }
spend() { printf '{"in":%s,"cost":%s}\n' "$1" "$2"; }
await() { until [ -e "$HOME/$1" ]; do sleep 0.02; done; }
eval "$(tail -n 1 "$HOME/prompt.$$")"
echo '{"done":true}'
"#;

/// A sandbox with the provider `agent`, which leaves `args`, `folder` and `prompt` in the home.
pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("agent", SCRIPT);
    sandbox.write_config("providers.d/agent.toml", MANIFEST);
    sandbox
}

pub fn command(sandbox: &Sandbox, task: &str) -> Command {
    sandbox.relay_command(["run", "--json", "--provider=agent", task])
}

/// Returns once the last run's stored details are as wanted.
pub fn start(sandbox: &Sandbox, task: &str, ready: impl Fn(&Value) -> bool) -> Running {
    let running = command(sandbox, task).start();
    wait_until("the run is under way", || {
        let shown = sandbox.relay(["runs", "show", "last", "--json"]);
        shown.code == Some(0) && shown.json()["status"] == "running" && ready(&shown.json())
    });
    running
}

pub fn last_run(sandbox: &Sandbox) -> Value {
    sandbox.relay(["runs", "show", "last", "--json"]).success().json()
}

pub fn received(sandbox: &Sandbox, what: &str) -> String {
    sandbox.read(sandbox.home().join(what)).trim_end().to_owned()
}
