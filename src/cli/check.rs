use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde::Serialize;

use super::format::{command_line, counted};
use super::sessions::{
    Database, Ignored, SESSION, Target, print_details, print_document, print_line,
    warning_if_no_work, write_file,
};
use super::{Exit, terminal};
use crate::recorder::check::{self, Checked, Verdict, junit};
use crate::recorder::{Fixture, shorten};
use crate::run::{ErrorCode, Failure};

const LONGEST_TIMEOUT: Duration = Duration::from_hours(24);

#[derive(Args)]
#[command(override_usage = "relay check [OPTIONS] <SESSION> -- <COMMAND>...\n       \
    relay check [OPTIONS] <SESSION> --url <URL>")]
#[command(after_help = "Example:\n  \
    relay check tests/fs.json --ignore-key modified --mask '\\d+ ms' -- node dist/server.js")]
pub struct Check {
    #[arg(help = SESSION)]
    session: String,
    /// How long to wait for each answer, in seconds or as in `2m`
    #[arg(long, default_value = "30", value_parser = parse_timeout)]
    timeout: Duration,
    #[command(flatten)]
    ignored: Ignored,
    /// Accept the changed answers, and write them to the session's file
    #[arg(long)]
    update: bool,
    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    database: Database,
}

#[derive(Serialize)]
struct Summary<'a> {
    passed: usize,
    failed: usize,
    skipped: usize,
    /// Whether the changed answers were written to the file.
    updated: bool,
    calls: &'a [Checked],
    warnings: &'a [String],
}

impl Check {
    pub fn execute(self) -> anyhow::Result<Exit> {
        // If this check cannot start, the last one's report must not pass for its own.
        if let Some(stale) = self.junit.as_ref().filter(|path| path.is_file() && !path.is_symlink())
        {
            let _ = std::fs::remove_file(stale);
        }
        let (server, ignore) = (self.target.server()?, self.ignored.rules());
        let file = Fixture::at(&self.session)?;
        let session = match &file {
            Some(file) => file.session()?,
            None => self.database.library().load_stored(&self.session)?,
        };
        if self.update && file.is_none() {
            let hint = format!("run `relay recordings export {} -o FILE` first", self.session);
            let message = "--update rewrites an exported file, not a recording in the database";
            Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint))?;
        }

        let mut warnings = Vec::from_iter(warning_if_no_work(&self.session, &session));
        warnings.extend(ignore.idle_masks(&[&session]));
        warnings.iter().for_each(|warning| terminal::warn(warning));

        let check = check::Check::start(&session, &server, &ignore, self.timeout)?;
        if !self.json {
            let (calls, server) = (counted(check.len(), "recorded call"), server.command());
            let heading = format!("relay check: {calls} against `{}`", command_line(&server));
            print_line(heading)?;
        }
        let mut calls = Vec::new();
        for call in check {
            if !self.json {
                print_call(&call, self.update)?;
            }
            calls.push(call);
        }

        let count = |verdict| calls.iter().filter(|call| call.verdict == verdict).count();
        let (changed, unanswered) = (count(Verdict::Changed), count(Verdict::Unanswered));
        let updated = self.update && changed > 0 && unanswered == 0;
        if let Some(file) = file.filter(|_| updated) {
            file.update(&Vec::from_iter(calls.iter().filter_map(|call| call.replacement.clone())))?;
        }
        if let Some(path) = &self.junit {
            write_file(path, &junit::report(&self.session, &calls, updated))?;
        }
        let (passed, skipped) = (count(Verdict::Passed), count(Verdict::Skipped));
        let summary = Summary {
            passed,
            failed: changed + unanswered,
            skipped,
            updated,
            calls: &calls,
            warnings: &warnings,
        };
        if self.json {
            print_document(&summary)?;
        } else {
            print_summary(&summary, self.update.then_some(&self.session))?;
        }
        Ok(Exit::success_if(updated || summary.failed == 0))
    }
}

fn print_call(call: &Checked, is_updating: bool) -> io::Result<()> {
    let Some(latency) = call.latency_ms else { return Ok(()) };
    let word = match call.verdict {
        Verdict::Passed => "PASS",
        Verdict::Changed if is_updating => "DIFF",
        _ => "FAIL",
    };
    print_line(format_args!("  {word}  {:<40} {latency:>6}ms", shorten(&call.label)))?;
    print_details(8, &call.details)
}

fn print_summary(summary: &Summary, file_to_update: Option<&str>) -> io::Result<()> {
    let Summary { passed, failed, skipped, updated, .. } = *summary;
    let not_sent = if skipped > 0 { format!(", {skipped} not sent") } else { String::new() };
    let fate = if updated { "accepted" } else { "failed" };
    print_line(format_args!("{passed} passed, {failed} {fate}{not_sent}"))?;
    match file_to_update {
        Some(file) if updated => {
            print_line(format!("updated {} in {file}", counted(failed, "answer")))
        }
        Some(file) if failed > 0 => {
            print_line(format!("left {file} as it was: a call got no answer"))
        }
        _ => Ok(()),
    }
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|timeout| !timeout.is_zero() && *timeout <= LONGEST_TIMEOUT)
        .ok_or("expected seconds, or a time such as 500ms or 2m, above zero and up to 24h")
}
