//! What every command prints with: data on stdout, everything else on stderr.

mod fit;
mod table;
mod tone;
pub mod wrap;

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use console::style;
use serde::Serialize;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub use self::fit::{note_wrapped, print_beside, print_wrapped, shortened, width};
pub use self::table::{Column, print_fitted_table, print_table, table};
pub use self::tone::Tone;
use crate::diagnostic::Diagnostic;
use crate::run::Failure;

pub fn start_logging() {
    let level = std::env::var("RELAY_LOG_LEVEL").ok();
    let level = level.and_then(|name| name.parse().ok()).unwrap_or(LevelFilter::WARN);
    // Below this, libraries quote whole messages, and know nothing of the keys in them.
    let libraries = level.min(LevelFilter::INFO);
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(io::stderr)
        .finish()
        .with(Targets::new().with_default(libraries).with_target(env!("CARGO_CRATE_NAME"), level))
        .init();
}

/// Makes control characters visible, so that nobody's text can drive the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t') || reorders(c);
    if !text.contains(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unsafe(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

/// [`printable`], and with no line break or tab.
pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// Prints text and a newline. A pipe gets the text unchanged.
pub fn print(text: &str) -> io::Result<()> {
    let text = if io::stdout().is_terminal() { printable(text) } else { Cow::Borrowed(text) };
    print_styled(text.strip_suffix('\n').unwrap_or(&text))
}

/// The renderer makes control characters visible itself.
pub fn print_diagnostic(problem: &Diagnostic) -> io::Result<()> {
    print_styled(format_args!("{}\n", problem.render(console::colors_enabled())))
}

/// For a line with colours, in which anyone else's text has been made [`printable`].
///
/// A reader that has left, as `head` does, is no error: the command goes on to its own exit code.
pub fn print_styled(line: impl std::fmt::Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(&serde_json::to_string_pretty(value)?)
}

/// Writes a line to stderr. Unlike `eprintln!`, it does not panic when nobody is reading.
pub fn note(line: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A [`note`] that matters less.
pub fn note_dimly(line: &str) {
    note(style(printable(line)).for_stderr().dim());
}

pub fn warn(message: &str) {
    note(format_args!("{} {}", style("warning:").for_stderr().yellow().bold(), printable(message)));
}

pub fn report(error: &anyhow::Error) {
    match error.downcast_ref::<Failure>() {
        Some(failure) => report_failure(failure),
        None => note_error("error:", &format!("{error:#}")),
    }
}

pub fn report_diagnostic(problem: &Diagnostic) {
    note(problem.render(console::colors_enabled_stderr()));
}

pub fn report_failure(failure: &Failure) {
    note_error(&format!("error[{}]:", failure.code), &failure.message);
    if let Some(hint) = &failure.hint {
        note(format_args!("{} {}", style("hint:").for_stderr().cyan().bold(), printable(hint)));
    }
}

fn note_error(label: &str, message: &str) {
    note(format_args!("{} {}", style(label).for_stderr().red().bold(), printable(message)));
}

/// True after `relay … | head`, which is no failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe)
}
