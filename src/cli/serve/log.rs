//! Prints a line for each request, on a thread that may block.

use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;

use crate::cli::format::{UNKNOWN, cost, duration, local_time, target};
use crate::cli::terminal;
use crate::run::{Outcome, millis};
use crate::serve::log::{Entry, Log};

const MOST_WAITING: usize = 1024;
/// Lines gather meanwhile, so that a busy server does not wake this thread for each.
const BETWEEN_WRITES: Duration = Duration::from_millis(10);
const TIME_TO_FINISH: Duration = Duration::from_millis(500);

pub struct Printer {
    finished: Receiver<()>,
}

impl Printer {
    pub fn start(is_quiet: bool) -> (Log, Self) {
        let (log, entries) = mpsc::sync_channel(MOST_WAITING);
        let (finish, finished) = mpsc::channel();
        if !is_quiet {
            thread::spawn(move || {
                for first in &entries {
                    let waiting = entries.try_iter().take(MOST_WAITING);
                    terminal::note(
                        Vec::from_iter([first].into_iter().chain(waiting).map(line)).join("\n"),
                    );
                    thread::sleep(BETWEEN_WRITES);
                }
                let _ = finish.send(());
            });
        }
        (log, Self { finished })
    }

    /// Waits for the last lines, but not for a reader that has stopped.
    pub fn finish(self) {
        let _ = self.finished.recv_timeout(TIME_TO_FINISH);
    }
}

fn line(entry: Entry) -> String {
    let Entry { method, path, status, model, run_id, outcome, .. } = entry;
    let (now, took) = (local_time(Timestamp::now()), duration(millis(entry.duration)));
    let status = status.map_or(UNKNOWN.to_owned(), |status| status.to_string());
    let mut facts = vec![format!("{now} {method:.20} {path:.100} {status} {took}")];
    facts.extend(model.map(|model| format!("model={model:.100}")));
    if let Some(run_id) = run_id {
        facts.push(format!("run={run_id:.8}"));
        facts.extend(outcome.map_or_else(|| vec!["error=CANCELLED".to_owned()], |it| ending(&it)));
    }
    terminal::one_line(&facts.join(" "))
}

fn ending(Outcome { meta, tool_calls, error, .. }: &Outcome) -> Vec<String> {
    let count = |n: usize| (n > 0).then(|| n.to_string());
    let answered_by = || target(meta.provider.as_deref(), meta.model.as_deref());
    let facts = [
        ("target", meta.started.then(answered_by)),
        ("tokens", meta.started.then(|| meta.token_estimate.to_string())),
        ("cost", cost(meta.usage)),
        ("calls", count(tool_calls.len())),
        ("warnings", count(meta.warnings.len())),
        ("error", error.as_ref().map(|error| error.code.to_string())),
    ];
    facts.into_iter().filter_map(|(name, value)| Some(format!("{name}={:.100}", value?))).collect()
}
