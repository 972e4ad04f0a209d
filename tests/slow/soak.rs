//! One server takes ten thousand runs that end in every way, while its files keep changing.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{HttpServer, McpClient, Reply, Run, Sandbox, assert_contains, wait_until};

/// The first also warms the server up: threads, caches and the database.
const ROUNDS: usize = 10;
const WAVES_A_ROUND: usize = 50;
/// Less than a kilobyte for each run after the first round.
const ALLOWED_GROWTH_KIB: usize = 8 << 10;
/// A server keeps up to this many idle supervisors for its next runs.
const SPARES: usize = 4;
const SPARE_DESCRIPTORS: usize = 2 * SPARES;

/// Twenty runs that go at once: a provider, its task, which names how it ends, and how many.
const WAVE: [(&str, &str, usize); 8] = [
    ("agent", "success", 2),
    ("agent", "error", 1),
    ("agent", "timeout", 1),
    ("agent", "cancelled", 1),
    ("lmstudio", "success", 7),
    ("lmstudio", "error", 4),
    ("lmstudio", "timeout", 2),
    ("lmstudio", "cancelled", 2),
];

/// Every run leaves a process behind, for relay to end.
const AGENT: &str = r#"
read -r task
sleep 600 >/dev/null 2>&1 &
case $task in
  success) echo done ;;
  error) exit 3 ;;
  *) wait ;;
esac
"#;

/// Every run has a temporary file.
const MANIFEST: &str = r#"
[cli]
program = "agent"
stdin = "{{prompt}}\n"
files."task.txt".text = "{{prompt}}"
"#;

struct Soak {
    client: McpClient,
    sandbox: Sandbox,
    _model: HttpServer,
}

impl Soak {
    fn start() -> Self {
        let model = HttpServer::with(|request| {
            match request.json()["messages"][0]["content"].to_string() {
                task if task.contains("success") => Reply::chat("done", "stop"),
                task if task.contains("error") => Reply::json(400, json!({ "error": "no" })),
                _ => Reply::sse([""; 0]).stall(),
            }
        });
        let mut sandbox = Sandbox::new();
        sandbox.set_env("LMSTUDIO_ENDPOINT", model.url());
        sandbox.fake_cli("agent", AGENT);
        sandbox.write_config("providers.d/agent.toml", MANIFEST);
        sandbox.write_config("relay.toml", "limits.concurrent_runs = 20");
        let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"]));
        client.initialize("2025-11-25");
        Self { client, sandbox, _model: model }
    }

    /// Breaks a manifest that is in use, then mends it and adds a role, which must show up.
    fn round(&mut self, round: usize) {
        let role = format!("round-{round}");
        for wave in 0..WAVES_A_ROUND {
            self.wave();
            match wave % 10 {
                0 => self.replace("providers.d/agent.toml", "[cli"),
                5 => self.replace("providers.d/agent.toml", MANIFEST),
                _ if wave == 1 => self.replace(&format!("roles/{role}.md"), "Be brief."),
                _ => {}
            }
        }
        wait_until("the new role is listed", || {
            self.client.request("prompts/list", json!({})).to_string().contains(&role)
        });
    }

    fn replace(&self, path: &str, content: &str) {
        let target = self.sandbox.config_dir().join(path);
        std::fs::create_dir_all(target.parent().unwrap()).unwrap();
        std::fs::rename(self.sandbox.write("../draft", content), target).unwrap();
    }

    fn wave(&mut self) {
        let mut calls = Vec::new();
        for (provider, task, count) in WAVE {
            let mut arguments = json!({ "provider": provider, "model": "m", "task": task });
            match task {
                "timeout" => arguments["timeout_ms"] = 100.into(),
                "cancelled" => arguments["wait_ms"] = 50.into(),
                _ => {}
            }
            for _ in 0..count {
                calls.push((task, self.client.start_call("delegate", arguments.clone())));
            }
        }
        for (task, id) in calls {
            let mut result = self.client.result(id)["structuredContent"].take();
            while result["status"] == "running" {
                let run = json!({ "run_id": result["run_id"] });
                result = self.client.call("delegate_cancel", run)["structuredContent"].take();
            }
            assert_eq!(result["status"], task, "{result:#}");
        }
        self.client.forget_received();
    }

    fn resident_kib(&self) -> usize {
        let pid = self.client.server.pid().to_string();
        Command::new("ps").args(["-o", "rss=", "-p", &pid]).run().stdout.trim().parse().unwrap()
    }

    fn descriptors(&self) -> usize {
        let pid = self.client.server.pid().to_string();
        if cfg!(target_os = "linux") {
            return std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
        }
        Command::new("lsof").args(["-p", &pid]).run().success().stdout.lines().count()
    }

    /// Zombies too, which have no environment to know them by.
    fn children(&self) -> usize {
        let parents = Command::new("ps").args(["-A", "-o", "ppid="]).run().success().stdout;
        parents.lines().filter(|pid| pid.trim().parse() == Ok(self.client.server.pid())).count()
    }

    fn files_but_logs(&self) -> BTreeSet<PathBuf> {
        let (tmp, state) = (self.sandbox.tmp(), self.sandbox.state_dir());
        let found = walkdir::WalkDir::new(tmp).into_iter().chain(walkdir::WalkDir::new(state));
        let paths = found.flatten().map(walkdir::DirEntry::into_path);
        paths.filter(|path| path.extension() != Some("log".as_ref())).collect()
    }

    fn stored_statuses(&self) -> Value {
        let db = rusqlite::Connection::open(self.sandbox.state_dir().join("relay.db")).unwrap();
        let mut query = db.prepare("SELECT status, count(*) FROM runs GROUP BY status").unwrap();
        let rows = query.query_map([], |row| <(String, i64)>::try_from(row)).unwrap();
        rows.map(Result::unwrap).collect()
    }
}

#[test]
fn ten_thousand_mixed_runs_leak_nothing() {
    let mut soak = Soak::start();
    soak.round(0);
    let (memory, descriptors) = (soak.resident_kib(), soak.descriptors());
    let files = soak.files_but_logs();
    for round in 1..ROUNDS {
        soak.round(round);
        println!("round {round}: {} KiB, {} descriptors", soak.resident_kib(), soak.descriptors());
    }

    wait_until("only the server and its spares are left", || {
        let processes = soak.sandbox.processes();
        let spares = processes.iter().filter(|it| it.starts_with("relay supervise")).count();
        spares <= SPARES && processes.len() == 1 + spares && soak.children() == spares
    });
    wait_until("descriptors are closed", || soak.descriptors() <= descriptors + SPARE_DESCRIPTORS);
    assert_eq!(soak.files_but_logs(), files);
    let grown = soak.resident_kib().saturating_sub(memory);
    assert!(grown <= ALLOWED_GROWTH_KIB, "{memory} KiB grew by {grown} KiB");
    assert_eq!(
        soak.stored_statuses(),
        json!({ "cancelled": 1500, "error": 2500, "success": 4500, "timeout": 1500 })
    );
    assert_contains(soak.client.finish().success().stderr, "agent.toml:1:5: not valid TOML");
    wait_until("the spares have gone too", || soak.sandbox.processes().is_empty());
}
