use std::io;

use clap::Args;
use serde::Serialize;

use super::format::counted;
use super::sessions::{
    Database, Ignored, SESSION, print_details, print_document, print_line, title,
    warning_if_no_work,
};
use super::{Exit, terminal};
use crate::recorder::diff::{self, Difference, Kind, Pairing, SessionDiff, SessionFacts};
use crate::recorder::shorten;

#[derive(Args)]
#[command(after_help = "Example:\n  relay diff fs~1 fs")]
pub struct Diff {
    #[arg(help = SESSION)]
    a: String,
    /// The session to compare it with
    b: String,
    #[command(flatten)]
    ignored: Ignored,
    /// List every difference, lining the calls up again after an extra or missing one
    #[arg(long)]
    all: bool,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    database: Database,
}

#[derive(Serialize)]
struct Document<'a> {
    identical: bool,
    a: &'a SessionFacts,
    b: &'a SessionFacts,
    first_divergence: Option<&'a Difference>,
    differences: &'a [Difference],
    warnings: &'a [String],
}

impl Diff {
    pub fn execute(self) -> anyhow::Result<Exit> {
        let library = self.database.library();
        let (a, b) = (library.load(&self.a)?, library.load(&self.b)?);
        let pairing = if self.all { Pairing::Realigned } else { Pairing::ByPosition };
        let ignore = self.ignored.rules();
        let report = diff::diff(&a, &b, &ignore, pairing);
        let lacks = [warning_if_no_work(&self.a, &a), warning_if_no_work(&self.b, &b)]
            .into_iter()
            .flatten();
        let warnings = &Vec::from_iter(lacks.chain(ignore.idle_masks(&[&a, &b])));
        warnings.iter().for_each(|warning| terminal::warn(warning));

        let SessionDiff { a, b, differences } = &report;
        let (identical, first_divergence) = (differences.is_empty(), differences.first());
        if self.json {
            print_document(&Document { identical, a, b, first_divergence, differences, warnings })?;
        } else {
            print_runs(a, b)?;
            print_differences(&report, self.all)?;
        }
        Ok(Exit::success_if(identical))
    }
}

fn print_runs(a: &SessionFacts, b: &SessionFacts) -> io::Result<()> {
    let [title_a, title_b] = [a, b].map(|run| title(&run.id, run.name.as_deref()));
    print_line(format_args!("relay diff: A = {title_a}   B = {title_b}"))?;
    let [facts_a, facts_b] = [a, b].map(|SessionFacts { peers, calls, .. }| {
        [&peers.client, &peers.server, &peers.protocol_version, &Some(calls.to_string())]
            .map(|fact| shorten(fact.as_deref().unwrap_or("unknown")))
    });
    let width = facts_a.iter().map(|fact| fact.chars().count()).max().unwrap_or(0);
    let rows = ["client", "server", "protocol", "calls"].iter().zip(facts_a).zip(facts_b);
    for ((what, a), b) in rows {
        print_line(format_args!("  {what:<8}  A: {a:<width$}   B: {b}"))?;
    }
    print_line("")
}

fn print_differences(report: &SessionDiff, all: bool) -> io::Result<()> {
    let Some((first, later)) = report.differences.split_first() else {
        return print_line(format_args!("No differences in {}", counted(report.a.calls, "call")));
    };
    let before = counted(first.call - 1, "matching call");
    print_difference(
        &format!("First divergence at call #{} ({before} before it)", first.call),
        first,
    )?;
    if !all && !later.is_empty() {
        print_line("")?;
        return print_line("Later calls differ too; --all lists every difference");
    }
    later.iter().try_for_each(|difference| {
        print_line("")?;
        let heading = match (&difference.a, &difference.b) {
            (Some(a), Some(b)) if a.call != b.call => {
                format!("Call #{} (#{} in B)", a.call, b.call)
            }
            _ => format!("Call #{}", difference.call),
        };
        print_difference(&heading, difference)
    })
}

fn print_difference(heading: &str, difference: &Difference) -> io::Result<()> {
    let what = match difference.kind {
        Kind::DifferentCall => "different call",
        Kind::DifferentArguments => "same call, different arguments",
        Kind::DifferentResult => "same call, different answer",
        Kind::OnlyInA => "only in A",
        Kind::OnlyInB => "only in B",
    };
    print_line(format_args!("{heading}: {what}"))?;
    for (run, side) in [("A", &difference.a), ("B", &difference.b)] {
        let Some(side) = side else { continue };
        let [label, params, status] = [&side.label, side.params.text(), &side.status].map(shorten);
        print_line(format_args!("  {run}: {label}   {params}  [{status}]"))?;
    }
    print_details(5, &difference.details)
}
