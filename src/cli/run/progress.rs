//! What a person sees while a run is under way.

use std::io::{self, IsTerminal};
use std::mem::take;
use std::time::Duration;

use console::{Term, measure_text_width, style};
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::checks;
use crate::cli::format::{launched, local_time, target};
use crate::cli::terminal::{self, printable};
use crate::run::{Event, Progress, Status};

const TICK: Duration = Duration::from_millis(100);
const TEMPLATE: &str = "{prefix}{spinner:.cyan} {elapsed:>3} {wide_msg:.dim}";

/// A line in a CI log is cut to this many columns.
const PLAIN_WIDTH: usize = 160;

/// On a terminal, finished lines scroll by, and below them are the unfinished line, the time and
/// the current activity. Anywhere else there is only a line for each tool call, queue or check.
pub struct RunView {
    bar: ProgressBar,
    progress: Progress,
    line: String,
}

impl RunView {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(TEMPLATE).expect("a valid template");
        let bar = ProgressBar::new_spinner().with_style(style);
        let view = Self { bar, progress: Progress::default(), line: String::new() };
        if !view.bar.is_hidden() {
            view.show_activity();
            view.bar.enable_steady_tick(TICK);
        }
        view
    }

    pub fn show(&mut self, event: &Event) {
        if self.bar.is_hidden() {
            return plain_line(event).into_iter().for_each(terminal::note);
        }
        self.progress.note(event);
        match event {
            Event::Started { .. } | Event::Message => self.end_message(),
            Event::Text { text } => self.write(text),
            Event::ToolCall { name, detail, .. } => {
                self.end_message();
                let call =
                    call(name, detail.as_deref(), Term::stderr().size().1.saturating_sub(2).into());
                self.bar.suspend(|| terminal::note(style(format!("▸ {call}")).for_stderr().dim()));
            }
            _ => {
                if let Some(line) = milestone(event) {
                    self.end_message();
                    self.bar.suspend(|| terminal::note_dimly(&line));
                }
            }
        }
        self.show_activity();
    }

    /// Returns whether the messages were shown on the screen that stdout goes to.
    pub fn finish(mut self) -> bool {
        let stands_for_stdout = !self.bar.is_hidden() && io::stdout().is_terminal();
        self.end_message();
        self.bar.finish_and_clear();
        stands_for_stdout
    }

    fn show_activity(&self) {
        let progress = &self.progress;
        let activity =
            if progress.is_speaking() { "answering".into() } else { progress.activity() };
        let message = match progress.provider.as_deref() {
            Some(provider) => format!("{} · {activity}", target(Some(provider), progress.model())),
            None => activity,
        };
        self.bar.set_message(printable(&message).into_owned());
    }

    fn write(&mut self, text: &str) {
        let (ends, unfinished) = text.split_at(text.rfind('\n').map_or(0, |end| end + 1));
        let finished = ends.strip_suffix('\n').map(|ends| take(&mut self.line) + ends);
        self.line.push_str(unfinished);
        self.bar.set_prefix(last_rows(&self.line));
        if let Some(lines) = finished {
            self.bar.suspend(|| terminal::note(printable(&lines)));
        }
    }

    fn end_message(&mut self) {
        if !self.line.is_empty() {
            self.write("\n");
        }
    }
}

fn plain_line(event: &Event) -> Option<String> {
    match event {
        Event::Queued { provider } => Some(format!("queued: waiting for a turn on {provider}")),
        Event::Launching { launcher } => {
            Some(format!("queued: waiting for a worker on {launcher}"))
        }
        Event::ToolCall { name, detail, .. } => {
            Some(format!("tool: {}", call(name, detail.as_deref(), PLAIN_WIDTH)))
        }
        _ => milestone(event),
    }
}

/// What relay itself did, between its backends' work.
fn milestone(event: &Event) -> Option<String> {
    let line = match event {
        Event::Checked { check } => format!("check {}", checks::line(check)),
        Event::Launched { launcher, queued_ms, files, sent_files, sent_bytes } => {
            launched(launcher, *queued_ms, [*sent_files, *files], *sent_bytes)
        }
        Event::Sent { delivery, text, .. } => format!("{}: {text}", delivery.describe()),
        Event::Retry { round, reason } => format!("round {round}, since {reason}"),
        Event::Waiting { until } => {
            format!("waiting until {} for a limit to reset", local_time(*until))
        }
        Event::Part { name, status: Status::Error, note: Some(why), .. } => {
            format!("{name}: error: {why}")
        }
        Event::Part { name, status, .. } => format!("{name}: {status}"),
        _ => return None,
    };
    Some(console::truncate_str(&terminal::one_line(&line), PLAIN_WIDTH, "…").into_owned())
}

fn call(name: &str, detail: Option<&str>, width: usize) -> String {
    let call = format!("{name} {}", detail.unwrap_or_default());
    console::truncate_str(terminal::one_line(&call).trim_end(), width, "…").into_owned()
}

/// As much of an unfinished line as can be redrawn in place, with a newline after it.
fn last_rows(line: &str) -> String {
    const MOST_BYTES: usize = 600;
    let end = printable(&line[line.ceil_char_boundary(line.len().saturating_sub(MOST_BYTES))..]);
    if measure_text_width(&end) == 0 { String::new() } else { format!("{end}\n") }
}
