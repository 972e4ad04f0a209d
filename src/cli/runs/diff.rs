use std::io::{self, BufWriter, IsTerminal, Write};

use clap::Args;

use super::RunName;
use crate::cli::terminal::Tone;
use crate::cli::{Exit, block_on, changes, terminal};
use crate::engine::{DiffView, Engine};
use crate::run::ChangeStatus;

/// Show what a run or a batch changed
///
/// A terminal gets colours, with keys masked. A pipe or a file gets the plain patch that `git apply`
/// takes, with nothing masked.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  relay runs diff --stat\n  relay runs diff 3f2a > changes.patch"
)]
pub struct Diff {
    #[command(flatten)]
    run: RunName,
    /// List the files with their line counts, and leave the lines out
    #[arg(long)]
    stat: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn execute(self, engine: &Engine) -> anyhow::Result<Exit> {
        let run = self.run.find_run_or_batch(engine.history())?;
        let view = block_on(async { Ok(engine.view_diff(run).await?) })?;
        if self.json {
            let mut facts = view.facts();
            if !self.stat {
                facts["diff"] = view.text()?.into();
            }
            terminal::print_json(&facts)?;
            return Ok(Exit::Success);
        }
        // Before the diff, so that a reader who leaves early has been warned too.
        for (tone, note) in changes::notes(&view) {
            match tone {
                Tone::Warning => terminal::warn(&note),
                _ => terminal::note(note),
            }
        }
        let mut out = BufWriter::new(io::stdout().lock());
        if self.stat {
            write_stat(&view, &mut out)?;
        } else if io::stdout().is_terminal() || console::colors_enabled() {
            changes::read_lines(&view, |tone, line| {
                writeln!(out, "{}", tone.paint(line)).map(|()| true)
            })?;
        } else {
            write_patch(&view, &mut out)?;
        }
        out.flush()?;
        Ok(Exit::Success)
    }
}

fn write_patch(view: &DiffView, out: &mut impl Write) -> io::Result<()> {
    for run in &view.runs {
        run.lines()?.try_for_each(|line| out.write_all(&line?))?;
    }
    Ok(())
}

fn write_stat(view: &DiffView, out: &mut impl Write) -> io::Result<()> {
    for run in view.runs.iter().filter(|run| !run.changes.is_empty()) {
        if view.is_batch {
            let name = terminal::one_line(&view.name_of(run));
            writeln!(out, "{}", Tone::Strong.paint(&format!("# {name}")))?;
        }
        for (change, row) in run.changes.iter().zip(changes::rows(&run.changes)) {
            let tone = match change.status {
                ChangeStatus::Added => Tone::Good,
                ChangeStatus::Deleted => Tone::Bad,
                ChangeStatus::Modified | ChangeStatus::Renamed => Tone::Plain,
            };
            writeln!(out, "{}", tone.paint(&row))?;
        }
        writeln!(out, "{}", Tone::Dim.paint(&changes::totals(&run.changes)))?;
    }
    Ok(())
}
