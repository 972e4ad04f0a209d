//! What a transcript says for each event.

use std::collections::HashSet;

use super::calls::Calls;
use super::styled::Styled;
use super::writer::{Block, Writer};
use crate::cli::format::{duration, launched, local_time, target, usage_cells};
use crate::cli::terminal::Tone;
use crate::cli::{changes, checks};
use crate::run::{Event, Failure, Outcome, Status};
use crate::store::RunSummary;

/// More warnings than this are shown but not remembered, so that memory stays bounded.
const MOST_WARNINGS: usize = 1000;

#[derive(Default)]
pub struct Renderer {
    out: Writer,
    calls: Calls,
    /// The target of the current attempt.
    target: Option<String>,
    model: Option<String>,
    /// Whether it is a batch, a flow or a race, which has no target of its own.
    has_parts: bool,
    /// The outcome repeats these.
    warnings: HashSet<String>,
}

impl Renderer {
    pub fn take(&mut self) -> Styled {
        self.out.take()
    }

    pub fn heading(&mut self, run: &RunSummary, task: &str) {
        self.fact("Run", Tone::Strong, &run.id);
        for (label, value) in [
            ("Resumes", run.parent.clone()),
            ("Target", run.provider.as_deref().map(|it| target(Some(it), run.model.as_deref()))),
            ("Role", run.role.clone()),
            ("Project", Some(run.project.display().to_string())),
            (if run.is_queued() { "Queued" } else { "Started" }, Some(local_time(run.started))),
        ] {
            if let Some(value) = value {
                self.fact(label, Tone::Plain, &value);
            }
        }
        self.out.prose(Block::Task, task);
        self.out.end_block();
    }

    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Started { provider, model } => self.start(provider, model.as_deref()),
            Event::Model { model } => {
                if self.model.replace(model.clone()).as_ref() != Some(model) {
                    self.step(Tone::Dim, &format!("· the model is {model}"));
                }
            }
            Event::Message => {
                self.calls.leave_line(&mut self.out);
                self.out.end_block();
            }
            Event::Text { text } => self.prose(Block::Message, text),
            Event::Reasoning { text } => self.prose(Block::Reasoning, text),
            Event::ToolCall { id, name, detail } => {
                self.calls.begin(&mut self.out, id, name, detail.as_deref());
            }
            Event::ToolResult { id, status, detail } => {
                self.calls.end(&mut self.out, id, *status, detail.as_deref());
            }
            Event::ClientCall { name, detail } => {
                let detail = detail.as_deref().unwrap_or_default();
                self.step(Tone::Active, &format!("· for the client to run: {name} {detail}"));
            }
            Event::Usage { .. } => {}
            Event::Warning { message } => {
                self.step(Tone::Warning, &format!("! {message}"));
                if self.warnings.len() < MOST_WARNINGS {
                    self.warnings.insert(message.clone());
                }
            }
            Event::Sent { delivery, text, .. } => {
                self.step(Tone::Active, &format!("· {}", delivery.describe()));
                self.out.prose(Block::Task, text);
                self.out.end_block();
            }
            Event::Queued { provider } => self.step(Tone::Dim, &format!("· queued for {provider}")),
            Event::Launching { launcher } => {
                self.step(Tone::Dim, &format!("· queued on {launcher}"));
            }
            Event::Launched { launcher, queued_ms, files, sent_files, sent_bytes } => {
                let line = launched(launcher, *queued_ms, [*sent_files, *files], *sent_bytes);
                self.step(Tone::Dim, &format!("· {line}"));
            }
            Event::Checking { command, merged } => {
                self.calls.abandon(&mut self.out);
                let tree = if *merged { " the merged tree" } else { "" };
                self.step(Tone::Dim, &format!("· checking{tree}: {command}"));
            }
            Event::Checked { check } => {
                let tone = if check.passed == Some(true) { Tone::Good } else { Tone::Bad };
                self.step(tone, &format!("· the check {}", checks::line(check)));
                for line in checks::last_lines(check) {
                    self.step(Tone::Dim, &format!("  {line}"));
                }
            }
            Event::Retry { round, reason } => {
                self.calls.abandon(&mut self.out);
                self.step(Tone::Warning, &format!("! round {round}, since {reason}"));
            }
            Event::Waiting { until } => {
                self.calls.abandon(&mut self.out);
                let until = local_time(*until);
                self.step(Tone::Warning, &format!("! waiting until {until} for a limit to reset"));
            }
            Event::Part { name, run_id, status, note } => {
                self.has_parts = true;
                let id = run_id.as_ref().map(|id| format!(" (run {id:.8})")).unwrap_or_default();
                let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
                self.step(Tone::of(*status), &format!("· {name}{id}: {status}{note}"));
            }
            Event::Won { name, reason } => {
                self.step(Tone::Good, &format!("· {name} won: {reason}"))
            }
            Event::Held => {
                self.calls.abandon(&mut self.out);
                self.step(Tone::Dim, "· its changes wait for the rest of the batch");
            }
            Event::Finished { status, error, output } => {
                self.finish(*status, error.as_ref(), output.as_deref());
            }
        }
    }

    /// Follows the last event with what only the outcome knows.
    pub fn totals(&mut self, outcome: &Outcome) {
        let meta = &outcome.meta;
        self.fact("Time", Tone::Plain, &duration(meta.duration_ms));
        let [input, output, cost] = usage_cells(meta.usage);
        if meta.usage.tokens().is_some() {
            self.fact("Tokens", Tone::Plain, &format!("{input} in, {output} out"));
        }
        if meta.usage.cost_usd.is_some() {
            self.fact("Cost", Tone::Plain, &cost);
        }
        if !outcome.candidates.is_empty() {
            self.fact("Models", Tone::Plain, &checks::table(&outcome.candidates));
        }
        self.fact("Changed", Tone::Plain, &changes::files(outcome).join("\n"));
        if let Some(patch) = &meta.patch_file {
            self.fact("Patch", Tone::Plain, &patch.display().to_string());
        }
        for attempt in &meta.attempts {
            let Some(error) = &attempt.error else { continue };
            let label = if attempt.status == Status::Skipped { "Skipped" } else { "Tried" };
            let target = target(Some(&attempt.provider), attempt.model.as_deref());
            self.fact(label, Tone::Plain, &format!("{target}: {}: {error}", error.code));
        }
        for warning in &meta.warnings {
            if !self.warnings.contains(warning) {
                self.fact("Warning", Tone::Warning, warning);
            }
        }
    }

    pub fn break_off(&mut self, id: &str) {
        self.calls.leave_line(&mut self.out);
        let state = if self.target.is_some() || self.has_parts { "running" } else { "queued" };
        self.fact("Status", Tone::Active, state);
        self.fact(
            "Hint",
            Tone::Plain,
            &format!("follow it with `relay runs transcript -f {id:.8}`"),
        );
    }

    fn start(&mut self, provider: &str, model: Option<&str>) {
        self.calls.abandon(&mut self.out);
        self.model = model.map(String::from);
        let next = target(Some(provider), model);
        match self.target.replace(next.clone()) {
            None => self.step(Tone::Dim, &format!("· {next} started")),
            Some(last) if last == next => self.step(Tone::Dim, &format!("· {next} started again")),
            Some(last) => self.step(Tone::Warning, &format!("! fell back from {last} to {next}")),
        }
    }

    fn finish(&mut self, status: Status, error: Option<&Failure>, output: Option<&str>) {
        self.calls.abandon(&mut self.out);
        if let Some(output) = output {
            self.step(Tone::Dim, "· the run's output follows");
            self.out.prose(Block::Message, output);
        }
        self.fact("Status", Tone::of(status), &status.to_string());
        if let Some(error) = error {
            self.fact("Error", Tone::Plain, &format!("{}: {error}", error.code));
            if let Some(hint) = &error.hint {
                self.fact("Hint", Tone::Plain, hint);
            }
        }
    }

    fn prose(&mut self, block: Block, text: &str) {
        self.calls.leave_line(&mut self.out);
        self.out.prose(block, text);
    }

    fn step(&mut self, tone: Tone, text: &str) {
        self.calls.leave_line(&mut self.out);
        self.out.line(Block::Steps, tone, text);
        self.out.end_line();
    }

    fn fact(&mut self, label: &str, tone: Tone, value: &str) {
        for (index, line) in value.lines().enumerate() {
            let label = if index == 0 { label } else { "" };
            self.out.line(Block::Facts, Tone::Dim, &format!("{label:9}"));
            self.out.add(tone, line);
        }
        self.out.end_line();
    }
}
