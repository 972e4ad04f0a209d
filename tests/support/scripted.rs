//! An agent that does what it is told: its task is a shell script.

use super::Sandbox;

const AGENT: &str = r#"
signal() { : > "$HOME/$1"; }
await() { until test -e "$HOME/$1"; do sleep 0.02; done; }
task=$(cat)
echo '{"session": "one"}'
said=$(set -e; eval "$task")
code=$?
printf '{"text": "%s"}\n' "$(printf %s "$said" | tr '\n' ' ')"
exit $code
"#;

const MANIFEST: &str = r#"
output = "jsonl"
[cli]
program = "script"
stdin = "{{prompt}}"
args = [{ when = "session", then = "{{session}}" }]
[rules]
session = { when = "event.session", session = "{{event.session}}" }
answer = { when = "event.text", text = "{{event.text}}", done = true }
"#;

impl Sandbox {
    /// Adds the provider `script`, which runs its task under `set -e`, answers with what that
    /// printed, and can be resumed. One task's `await NAME` waits for another's `signal NAME`.
    pub fn script_provider(&self) {
        self.fake_cli("script", AGENT);
        self.write_config("providers.d/script.toml", MANIFEST);
    }

    pub fn signalled(&self, name: &str) -> bool {
        self.home().join(name).exists()
    }

    /// The copies and journals of isolated runs that are still in the state folder.
    pub fn leftover_copies(&self) -> usize {
        let folders = ["copies", "journals"].map(|name| self.state_dir().join(name).read_dir());
        folders.into_iter().flatten().flatten().count()
    }
}
