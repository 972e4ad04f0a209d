//! What a person sees while a run is under way.

use std::io::{self, IsTerminal};
use std::time::Duration;

use console::{Term, measure_text_width, style};
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::terminal::{self, printable};
use crate::job::Event;

const TICK: Duration = Duration::from_millis(100);

/// Finished lines scroll by. Below them are the unfinished line, and the time and current activity.
pub struct Progress {
    bar: ProgressBar,
    target: String,
    line: String,
    /// The model's words since its last tool call.
    said: String,
    /// Whether stdout is this same screen, so that the answer need not be printed again.
    stands_for_stdout: bool,
}

impl Progress {
    pub fn on_terminal(json: bool) -> Option<Self> {
        let bar = ProgressBar::new_spinner();
        if bar.is_hidden() {
            return None;
        }
        let template = "{prefix}{spinner:.cyan} {elapsed:>3} {wide_msg:.dim}";
        bar.set_style(ProgressStyle::with_template(template).ok()?);
        bar.enable_steady_tick(TICK);
        let stands_for_stdout = !json && io::stdout().is_terminal();
        Some(Self {
            bar,
            target: String::new(),
            line: String::new(),
            said: String::new(),
            stands_for_stdout,
        })
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Started { provider, model } => {
                self.end_message();
                self.target =
                    model.as_ref().map_or(provider.clone(), |model| format!("{provider}/{model}"));
                self.set_activity("working");
            }
            Event::Text { text } => {
                self.write(text);
                self.set_activity("answering");
            }
            Event::Reasoning { .. } => self.set_activity("thinking"),
            Event::Tool { name, detail } => {
                self.end_message();
                let call =
                    format!("{name} {}", detail.as_deref().unwrap_or_default().replace('\n', " "));
                let width = Term::stderr().size().1.saturating_sub(2).into();
                let shown = console::truncate_str(&printable(&call), width, "…").into_owned();
                self.bar.suspend(|| terminal::note(style(format!("▸ {shown}")).for_stderr().dim()));
                self.set_activity(&call);
            }
            // The closing summary has them all.
            Event::Warning { .. } => {}
        }
    }

    /// Returns whether `answer` has been shown in place of stdout.
    pub fn finish(mut self, answer: &str) -> bool {
        let was_shown = self.stands_for_stdout && self.said.trim_end().ends_with(answer.trim());
        self.end_message();
        self.bar.finish_and_clear();
        was_shown
    }

    fn set_activity(&self, activity: &str) {
        self.bar.set_message(printable(&format!("{} · {activity}", self.target)).into_owned());
    }

    fn write(&mut self, text: &str) {
        let text = if self.said.is_empty() { text.trim_start_matches('\n') } else { text };
        self.said.push_str(text);
        self.line.push_str(text);
        let unfinished = self.line.split_off(self.line.rfind('\n').map_or(0, |end| end + 1));
        let finished = std::mem::replace(&mut self.line, unfinished);
        self.bar.set_prefix(last_rows(&self.line));
        if let Some(lines) = finished.strip_suffix('\n') {
            self.bar.suspend(|| terminal::note(printable(lines)));
        }
    }

    fn end_message(&mut self) {
        if !self.line.is_empty() {
            self.write("\n");
        }
        self.said.clear();
    }
}

/// As much of an unfinished line as can be redrawn in place, with a newline after it.
fn last_rows(line: &str) -> String {
    const MOST_BYTES: usize = 600;
    let end = printable(&line[line.ceil_char_boundary(line.len().saturating_sub(MOST_BYTES))..]);
    if measure_text_width(&end) == 0 { String::new() } else { format!("{end}\n") }
}
