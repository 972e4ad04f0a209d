//! What a person sees while a run is under way.

use std::io::{self, IsTerminal};
use std::mem::take;
use std::time::Duration;

use console::{Term, measure_text_width, style};
use indicatif::{ProgressBar, ProgressStyle};

use crate::cli::terminal::{self, printable};
use crate::run::Event;

const TICK: Duration = Duration::from_millis(100);

/// Finished lines scroll by. Below them are the unfinished line, and the time and current activity.
pub struct Progress {
    bar: ProgressBar,
    target: String,
    line: String,
    /// All the words of this attempt. The answer is those, or their end.
    said: String,
    is_in_message: bool,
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
        Some(Self::new(bar, !json && io::stdout().is_terminal()))
    }

    fn new(bar: ProgressBar, stands_for_stdout: bool) -> Self {
        let [target, line, said] = <[String; 3]>::default();
        Self { bar, target, line, said, is_in_message: false, stands_for_stdout }
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Started { provider, model } => {
                self.end_message();
                self.said.clear();
                self.target =
                    model.as_ref().map_or(provider.clone(), |model| format!("{provider}/{model}"));
                self.set_activity("working");
            }
            Event::Text { text } => {
                self.said.push_str(text);
                self.write(if self.is_in_message { text } else { text.trim_start_matches('\n') });
                self.is_in_message = true;
                self.set_activity("answering");
            }
            Event::Reasoning { .. } => self.set_activity("thinking"),
            Event::ToolCall { name, detail, .. } => {
                self.end_message();
                let call =
                    format!("{name} {}", detail.as_deref().unwrap_or_default().replace('\n', " "));
                let width = Term::stderr().size().1.saturating_sub(2).into();
                let shown = console::truncate_str(&printable(&call), width, "…").into_owned();
                self.bar.suspend(|| terminal::note(style(format!("▸ {shown}")).for_stderr().dim()));
                self.set_activity(&call);
            }
            Event::Message => {
                self.end_message();
                self.said.push_str("\n\n");
            }
            _ => {}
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
        self.is_in_message = false;
    }
}

/// As much of an unfinished line as can be redrawn in place, with a newline after it.
fn last_rows(line: &str) -> String {
    const MOST_BYTES: usize = 600;
    let end = printable(&line[line.ceil_char_boundary(line.len().saturating_sub(MOST_BYTES))..]);
    if measure_text_width(&end) == 0 { String::new() } else { format!("{end}\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_spans_a_tool_call_is_not_printed_again() {
        for (answer, was_shown) in [("Look\n\nDone", true), ("Done", true), ("Other", false)] {
            let mut progress = Progress::new(ProgressBar::hidden(), true);
            progress.show(&Event::Text { text: "Look".into() });
            progress.show(&Event::ToolCall { id: "1".into(), name: "read".into(), detail: None });
            progress.show(&Event::Text { text: "\n\nDone".into() });
            assert_eq!(progress.finish(answer), was_shown, "{answer}");
        }
    }
}
