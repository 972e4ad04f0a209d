//! Each real CLI starts its shell tool in another process group. The tool ends with the run.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::Rig;
use crate::support::{McpClient, Run, Running, wait_until, wait_until_within};

const PROMISED: Duration = Duration::from_secs(5);

const TASK: &str = "MOCK:SHELL sh tool.sh";

/// A run whose shell tool ignores SIGTERM.
struct Case {
    rig: Rig,
    provider: &'static str,
}

impl Case {
    fn new(provider: &'static str, portable: bool) -> Self {
        let mut rig = Rig::new();
        if portable {
            rig.set_env("RELAY_NO_SUBREAPER", "1");
        }
        rig.write(
            "tool.sh",
            "trap '' TERM HUP; ln -s \"$(command -v sleep)\" sleep; exec \"$PWD/sleep\" 300",
        );
        Self { rig, provider }
    }

    fn start(&self, options: &[&str]) -> Running {
        self.rig
            .relay_command(["run", "--json", "--provider", self.provider, TASK])
            .args(options)
            .start()
    }

    /// Told by its path, because in a CLI's sandbox the tool does not know its true pid.
    fn tool_runs(&self) -> bool {
        let tool = format!("{} 300", self.rig.path("sleep").display());
        let table = self.rig.command("ps", ["-Aww", "-o", "args="]).run().success().stdout;
        table.lines().any(|line| line == tool)
    }

    fn assert_ends_the_tool(&self, stop: impl FnOnce()) {
        wait_until("the tool runs", || self.tool_runs());
        stop();
        wait_until_within(PROMISED, "the tool is gone", || !self.tool_runs());
    }

    fn timeout(&self) {
        // On a busy machine a short limit can pass before the CLI has started its tool.
        for limit in ["6s", "20s", "60s"] {
            let _ = fs::remove_file(self.rig.path("sleep"));
            let mut relay = self.start(&["--timeout", limit]);
            let mut tool_ran = false;
            wait_until("the tool runs or the time is up", || {
                tool_ran = self.tool_runs();
                tool_ran || relay.has_exited()
            });
            assert_eq!(relay.wait().json()["status"], "timeout");
            assert!(!self.tool_runs());
            if tool_ran {
                return;
            }
        }
        panic!("the tool never ran");
    }

    fn cancel(&self) {
        let mut client = McpClient::spawn(&mut self.rig.relay_command(["mcp"]));
        client.initialize("2025-11-25");
        let request =
            json!({ "task": TASK, "provider": self.provider, "workdir": self.rig.work() });
        let call = client.start_call("delegate", request);
        self.assert_ends_the_tool(|| client.cancel(call));
    }

    fn sigkill(&self) {
        let relay = self.start(&[]);
        self.assert_ends_the_tool(|| relay.signal(Signal::SIGKILL));
    }
}

macro_rules! shell_tool_ends {
    ($($provider:ident),*) => {$(
        mod $provider {
            use crate::processes::Case;

            #[test]
            fn after_a_timeout() {
                Case::new(stringify!($provider), false).timeout();
            }

            #[test]
            fn after_a_cancel() {
                Case::new(stringify!($provider), false).cancel();
            }

            #[test]
            fn after_sigkill_of_relay() {
                Case::new(stringify!($provider), false).sigkill();
            }

            #[test]
            fn after_sigkill_of_relay_on_the_portable_path() {
                Case::new(stringify!($provider), true).sigkill();
            }
        }
    )*};
}

shell_tool_ends!(codex, claude);

mod full {
    shell_tool_ends!(gemini, opencode, pi, grok);
}
