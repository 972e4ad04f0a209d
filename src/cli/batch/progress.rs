//! One line for each task. On a terminal the lines of running tasks are live.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::cli::format::seconds;
use crate::cli::terminal::{self, one_line};
use crate::run::{BatchItem, Status};

pub const TICK: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{spinner:.cyan} {elapsed:>3} {prefix} {wide_msg:.dim}";
const NAME_WIDTH: usize = 40;

#[derive(Default)]
pub struct BatchView {
    screen: MultiProgress,
    /// The lines of the tasks that are under way.
    lines: HashMap<usize, ProgressBar>,
    ended: HashSet<usize>,
}

impl BatchView {
    pub fn show(&mut self, item: &BatchItem) {
        let outcome = &item.outcome;
        if let Some(activity) = &outcome.meta.activity {
            let line = self.lines.entry(item.task_id).or_insert_with(|| {
                let style = ProgressStyle::with_template(TEMPLATE).expect("a valid template");
                let line = ProgressBar::no_length().with_style(style).with_prefix(name(item));
                self.screen.add(line.with_elapsed(Duration::from_millis(outcome.meta.duration_ms)))
            });
            line.set_message(one_line(activity));
            line.tick();
        } else if outcome.status != Status::Running && self.ended.insert(item.task_id) {
            self.lines.remove(&item.task_id).inspect(|line| line.finish_and_clear());
            self.screen.suspend(|| terminal::note(last_line(item)));
        }
    }

    pub fn finish(self) {
        let _ = self.screen.clear();
    }
}

/// A task's number in the batch, and its label or else how it begins.
pub fn name(item: &BatchItem) -> String {
    let label = item.task_label.as_deref().filter(|label| !label.trim().is_empty());
    let name = one_line(label.unwrap_or(&item.task_excerpt));
    format!("[{}] {}", item.task_id, console::truncate_str(&name, NAME_WIDTH, "…"))
}

fn last_line(item: &BatchItem) -> String {
    let (name, outcome) = (name(item), &item.outcome);
    if outcome.status == Status::Skipped {
        let reason = item.skip_reason.as_deref().map(|it| format!(" ({})", one_line(it)));
        return format!("{name}: skipped{}", reason.unwrap_or_default());
    } else if item.reused {
        return format!("{name}: done already · run {:.8}", outcome.run_id);
    }
    let code = outcome.error.as_ref().map(|it| format!(" ({})", it.code)).unwrap_or_default();
    let time = seconds(outcome.meta.duration_ms);
    format!("{name}: {}{code} · {time} · run {:.8}", outcome.status, outcome.run_id)
}
