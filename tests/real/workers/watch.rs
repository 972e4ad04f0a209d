//! Starts a run that never ends by itself, and shows that nothing of it is left afterwards.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::site::Site;
use crate::support::{Run, Running, Tree, agent, assert_contains, wait_until, wait_until_within};

const PROMISED: Duration = Duration::from_secs(30);

const TOOL: &str = "echo half > edited; trap '' TERM HUP; exec sleep 300";

/// The project and the site's processes before a run.
pub struct Watch<'a> {
    site: &'a Site,
    tree: Tree,
    servers: BTreeMap<String, String>,
}

impl<'a> Watch<'a> {
    pub fn new(site: &'a Site) -> Self {
        site.write("tool.sh", TOOL);
        Self { site, tree: site.tree(), servers: site.far_processes() }
    }

    pub fn start(&self) -> Running {
        self.site.run_command("MOCK:SHELL sh tool.sh", &[]).start()
    }

    /// Returns once the agent has written `edited`, and waits for a tool that ignores SIGTERM.
    pub fn start_working(&self) -> Running {
        let mut running = self.start();
        wait_until("the agent's tool runs", || {
            assert!(!running.has_exited(), "{}", running.stdout_so_far());
            self.newcomers().iter().any(|command| command == "sleep 300")
        });
        running
    }

    /// Returns once the run is in the queue of a cluster that has no room.
    pub fn start_queued(&self) -> Running {
        let running = self.start();
        wait_until("the job is in the queue", || self.site.jobs().len() == 1);
        let activity = format!("queued on {}", self.site.server);
        wait_until("relay says so", || agent::last_run(self.site)["meta"]["activity"] == *activity);
        running
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        let mut last = Vec::new();
        wait_until_within(PROMISED, "nothing of the run is left", || {
            let left = [self.site.jobs(), self.site.processes(), self.newcomers()].concat();
            if left != last {
                eprintln!(
                    "left: {:#?}",
                    Vec::from_iter(left.iter().map(|it| format!("{it:.200}")))
                );
                last = left;
            }
            last.is_empty()
        });
        self.site.tree().assert_is(&self.tree);
    }

    /// Waits for the run, whose error must name the launcher and have `code`.
    #[track_caller]
    pub fn assert_fails(&self, running: Running, code: &str) -> Value {
        let finished = running.wait();
        let outcome = finished.json();
        assert!(finished.code != Some(0) && outcome["error"]["code"] == code, "{outcome:#}");
        let launcher = format!("the worker on `{}`", self.site.server);
        assert_contains(outcome["error"]["message"].as_str().unwrap(), &launcher);
        self.assert_nothing_is_left();
        outcome
    }

    fn newcomers(&self) -> Vec<String> {
        let mut processes = self.site.far_processes();
        processes.retain(|pid, _| !self.servers.contains_key(pid));
        processes.into_values().collect()
    }
}
