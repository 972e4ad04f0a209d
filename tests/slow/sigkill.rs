//! relay is killed at seeded moments while it, or its worker, runs a batch in a dirty repository.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill as send};
use serde_json::json;

use crate::support::{
    Moments, PATIENCE, Run, Running, Sandbox, agent, wait_until, wait_until_within,
};

const KILLS: usize = 100;
const TASKS: [&str; 3] = ["a", "b", "c"];
/// Enough that applying a patch takes a good share of the time.
const FILES: usize = 150;

struct Scene(Sandbox);

impl Scene {
    fn new() -> Self {
        let sandbox = agent::sandbox();
        sandbox.git_init();
        let script = |task| {
            format!(
                "lingerer \"$HOME\" >/dev/null 2>&1 &
                 for file in {task}/*; do echo new > $file; done; signal {task}; say done"
            )
        };
        sandbox.fake_cli("lingerer", "while :; do sleep 1; done");
        let tasks = TASKS.map(|task| json!({ "provider": "agent", "task": script(task) }));
        sandbox.write("../batch.json", json!({ "tasks": tasks }).to_string());
        Self(sandbox)
    }

    fn start(&self, flags: &[&str]) -> Running {
        for task in TASKS {
            for file in 0..FILES {
                self.0.write(format!("{task}/{file}"), "old\n");
            }
            let _ = std::fs::remove_file(self.0.home().join(task));
        }
        self.0.relay_command(["parallel", "../batch.json"]).args(flags).start()
    }

    fn new_files(&self, task: &str) -> usize {
        assert_eq!(self.0.path(task).read_dir().unwrap().count(), FILES, "litter in {task}");
        (0..FILES).filter(|file| self.0.read(format!("{task}/{file}")) == "new\n").count()
    }

    /// The ids and statuses of the stored runs, read after checking the database.
    fn runs(&self) -> Vec<(String, String)> {
        let database = self.0.state_dir().join("relay.db");
        let db = rusqlite::Connection::open(database).unwrap();
        let verdict: String = db.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(verdict, "ok");
        let mut query = db.prepare("SELECT id, status FROM runs").unwrap();
        query.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
    }
}

#[test]
fn a_hundred_kills_leave_nothing_behind_and_lose_nothing() {
    let scene = Scene::new();
    let sandbox = &scene.0;
    let repository = || sandbox.command("find", [".git", "-type", "f"]).run().success().stdout;
    let untouched = repository();

    let relay = scene.start(&[]);
    let started = Instant::now();
    wait_until("the processes can be seen", || !sandbox.processes().is_empty());
    relay.wait().success();
    let whole_run = started.elapsed();

    let mut tally = BTreeMap::<_, usize>::new();
    for (kill, delay) in Moments::within(whole_run, 1).take(KILLS).enumerate() {
        let is_detached = kill % 2 == 1;
        let mut relay = scene.start(if is_detached { &["--detach"] } else { &[] });
        if is_detached {
            wait_until("the worker has the batch", || relay.has_exited());
        }
        let workers = sandbox.workers();
        // Chance alone would seldom hit the moments that matter most.
        if kill % 5 == 0 {
            let first = format!("{}/0", TASKS[kill % TASKS.len()]);
            let since = Instant::now();
            while sandbox.read(&first) == "old\n" {
                assert!(since.elapsed() < PATIENCE, "{first} was never applied");
            }
        } else if kill % 5 < 3 {
            wait_until("an agent has done its work", || sandbox.signalled("a"));
            std::thread::sleep(delay / 2);
        } else {
            std::thread::sleep(delay);
        }
        if is_detached {
            // It may have finished.
            workers.into_iter().for_each(|worker| _ = send(worker, Signal::SIGKILL));
            relay.wait().success();
        } else {
            relay.signal(Signal::SIGKILL);
            relay.wait();
        }

        let gone = || sandbox.processes().is_empty();
        wait_until_within(Duration::from_secs(5), "every process is gone", gone);
        for task in TASKS {
            let new = scene.new_files(task);
            assert!(new == 0 || new == FILES, "kill {kill} left {new} new files in {task}");
        }

        sandbox.relay(["runs", "list"]).success();
        assert_eq!(sandbox.leftover_copies(), 0, "kill {kill}");
        let mut patches = 0;
        for (id, status) in scene.runs() {
            assert_ne!(status, "running", "kill {kill}");
            if sandbox.state_dir().join(format!("patches/{id}.patch")).exists() {
                sandbox.relay(["runs", "apply", &id]).success();
                patches += 1;
            }
        }
        let finished = TASKS.into_iter().filter(|task| sandbox.signalled(task));
        for task in finished.clone() {
            assert_eq!(scene.new_files(task), FILES, "kill {kill} lost the work of {task}");
        }
        let moment = match (finished.count(), patches) {
            (0, 0) => "before any work",
            (_, 0) => "after the last patch",
            _ => "with work to recover",
        };
        *tally.entry((is_detached, moment)).or_default() += 1;
    }
    println!("{tally:?}");
    assert!([false, true].iter().all(|it| tally.contains_key(&(*it, "with work to recover"))));
    assert_eq!(repository(), untouched);
}

#[test]
fn a_batch_whose_starter_is_killed_runs_whole_or_not_at_all() {
    const KILLS: usize = 30;
    let scene = Scene::new();
    let sandbox = &scene.0;
    let starter = scene.start(&["--detach"]);
    let started = Instant::now();
    starter.wait().success();
    let handover = started.elapsed();
    sandbox.wait_until_idle();

    let mut whole = 0;
    // The last kill surely comes after the handover.
    for delay in Moments::within(handover, 2).take(KILLS).map(Some).chain([None]) {
        let starter = scene.start(&["--detach"]);
        match delay {
            Some(delay) => std::thread::sleep(delay),
            None => sandbox.await_signal("a"),
        }
        starter.signal(Signal::SIGKILL);
        let has_printed_id = !starter.wait().stdout.is_empty();
        sandbox.wait_until_idle();

        let new = TASKS.map(|task| scene.new_files(task));
        assert!(new == [FILES; 3] || (new == [0; 3] && !has_printed_id), "{new:?}");
        assert!(scene.runs().iter().all(|(_, status)| status == "success"));
        assert_eq!(sandbox.leftover_copies(), 0);
        whole += usize::from(new[0] > 0);
    }
    println!("{whole} of {} ran", KILLS + 1);
    assert!(whole > 0);
}
