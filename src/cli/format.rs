//! How the facts of a run are written for people.

use std::path::Path;
use std::time::Duration;

use super::terminal;
use crate::role::DeclaredInputs;
use crate::run::Usage;
use crate::run::text::shell_word;
use crate::store::RunSummary;

/// Stands in a table for what is not known.
pub const UNKNOWN: &str = "-";

pub fn target(provider: Option<&str>, model: Option<&str>) -> String {
    let provider = provider.unwrap_or(UNKNOWN);
    model.map_or_else(|| provider.to_owned(), |model| format!("{provider}/{model}"))
}

/// Cuts a long description short, but only for a terminal.
pub fn description(text: Option<&str>) -> String {
    const LONGEST: usize = 120;
    terminal::shortened(text.unwrap_or_default(), LONGEST)
}

/// The names, with those that may be left out in brackets.
pub fn inputs(inputs: &DeclaredInputs) -> Option<String> {
    let names = inputs.iter().map(|(name, input)| match input.default {
        Some(_) => format!("[{name}]"),
        None => name.to_owned(),
    });
    (!inputs.is_empty()).then(|| names.collect::<Vec<_>>().join(" "))
}

/// A batch, a flow and a race have no target of their own.
pub fn target_of(run: &RunSummary) -> String {
    match (run.is_batch, run.is_whole) {
        (false, false) => target(run.provider.as_deref(), run.model.as_deref()),
        (false, true) => "race".to_owned(),
        (true, false) => "batch".to_owned(),
        (true, true) => "flow".to_owned(),
    }
}

/// Gives `1 call` or `2 calls`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn command_line<'w>(words: impl IntoIterator<Item = &'w String>) -> String {
    Vec::from_iter(words.into_iter().map(|word| shell_word(word))).join(" ")
}

pub fn project_name(project: &Path) -> String {
    project.file_name().unwrap_or(project.as_os_str()).to_string_lossy().into_owned()
}

pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

pub fn duration(ms: u64) -> String {
    let rounded = if ms < 1000 { ms } else { ms - ms % 1000 };
    humantime::format_duration(Duration::from_millis(rounded)).to_string()
}

pub fn seconds(ms: u64) -> String {
    format!("{:.1}s", ms as f64 / 1000.0)
}

/// An estimate starts with `~`.
pub fn cost(usage: Usage) -> Option<String> {
    let mark = if usage.is_estimated() { "~" } else { "" };
    usage.cost_usd.map(|cost| format!("{mark}${cost:.4}"))
}

/// Tokens in, tokens out and cost.
pub fn usage_cells(usage: Usage) -> [String; 3] {
    let tokens = |count: Option<u64>| count.map(|count| count.to_string());
    [tokens(usage.input_tokens), tokens(usage.output_tokens), cost(usage)]
        .map(|cell| cell.unwrap_or_else(|| UNKNOWN.to_owned()))
}

/// How long a worker took to answer, and what it was sent.
pub fn launched(launcher: &str, queued_ms: u64, [sent, files]: [usize; 2], bytes: u64) -> String {
    let (time, bytes) = (duration(queued_ms), indicatif::HumanBytes(bytes));
    format!("on {launcher} after {time}; sent {sent} of {files} files ({bytes})")
}
