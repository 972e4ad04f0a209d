//! One line for each task. On a terminal the lines of running tasks are live.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::cli::terminal::{self, printable};
use crate::engine::BatchEvent;
use crate::run::{Batch, Event, Outcome, Secrets, Status};

const TICK: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{spinner:.cyan} {elapsed:>3} {prefix} {wide_msg:.dim}";
const NAME_WIDTH: usize = 40;

pub struct Progress {
    screen: MultiProgress,
    /// Each has its task's name as its prefix.
    lines: Vec<ProgressBar>,
}

impl Progress {
    pub fn new(batch: &Batch, secrets: &Secrets) -> Self {
        let style = ProgressStyle::with_template(TEMPLATE);
        let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner());
        let lines = batch.tasks.iter().enumerate().map(|(index, task)| {
            let name = name(index, task.label(secrets).as_deref(), &task.excerpt(secrets));
            ProgressBar::hidden().with_style(style.clone()).with_prefix(name)
        });
        Self { screen: MultiProgress::new(), lines: lines.collect() }
    }

    pub fn show(&self, task: usize, event: BatchEvent) {
        let Some(line) = self.lines.get(task) else { return };
        let activity = match event {
            BatchEvent::Began { .. } if !self.screen.is_hidden() => {
                self.screen.add(line.clone()).with_elapsed(Duration::ZERO).enable_steady_tick(TICK);
                "starting".into()
            }
            BatchEvent::Run(Event::Started { provider, .. }) => provider,
            BatchEvent::Run(Event::Text { .. }) => "answering".into(),
            BatchEvent::Run(Event::Reasoning { .. }) => "thinking".into(),
            BatchEvent::Run(Event::ToolCall { name, detail, .. }) => {
                format!("{name} {}", detail.unwrap_or_default())
            }
            BatchEvent::Held => "done; waiting to apply".into(),
            BatchEvent::Ended(outcome) => {
                line.finish_and_clear();
                self.screen.suspend(|| terminal::note(last_line(&line.prefix(), outcome)));
                return;
            }
            BatchEvent::Began { .. } | BatchEvent::Run(_) => return,
        };
        line.set_message(one_line(&activity));
    }

    pub fn finish(self) {
        let _ = self.screen.clear();
    }
}

/// A task's number in the batch, and its label or else how it begins.
pub fn name(index: usize, label: Option<&str>, excerpt: &str) -> String {
    let name = one_line(label.filter(|label| !label.trim().is_empty()).unwrap_or(excerpt));
    format!("[{index}] {}", console::truncate_str(&name, NAME_WIDTH, "…"))
}

fn last_line(name: &str, outcome: &Outcome) -> String {
    if outcome.status == Status::Skipped {
        return format!("{name}: skipped");
    }
    let code = outcome.error.as_ref().map(|it| format!(" ({})", it.code)).unwrap_or_default();
    let seconds = outcome.meta.duration_ms as f64 / 1000.0;
    format!("{name}: {}{code} · {seconds:.1}s · run {:.8}", outcome.status, outcome.run_id)
}

fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}
