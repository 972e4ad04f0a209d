use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use anyhow::{Context, bail};
use clap::Args;

use super::{Exit, terminal};
use crate::config::{Environment, Layers, Trust};
use crate::diagnostic::Source;
use crate::store::StateFolder;

/// Let this project's .relay/ folder add providers and settings
///
/// Trust holds for the files exactly as they are shown. Any edit withdraws it.
#[derive(Args)]
#[command(after_help = "Example:\n  relay trust")]
pub struct TrustProject {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Withdraw trust
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
}

impl TrustProject {
    pub fn execute(self) -> anyhow::Result<Exit> {
        let layers = Layers::discover(&Environment::load(&mut Vec::new()), None);
        let project = layers.project().context(
            "there is no .relay folder here, or above here in this repository; \
             `relay new provider NAME --project` starts one",
        )?;
        let trust = Trust::new(project, &StateFolder::from_env()?);
        let root = project.root.display();
        let unwritable = || format!("cannot write {}", trust.record().display());
        if self.revoke {
            let state = if trust.revoke().with_context(unwritable)? { "no longer" } else { "not" };
            terminal::print(&format!("{root} is {state} trusted."))?;
            return Ok(Exit::Success);
        }
        if project.trusted {
            terminal::print(&format!("{root} is trusted already."))?;
            return Ok(Exit::Success);
        }
        let files = trust.files()?;
        show(&files)?;
        if !self.yes && !confirm()? {
            terminal::note("Nothing was trusted.");
            return Ok(Exit::Failure);
        }
        trust.grant(&files).with_context(unwritable)?;
        terminal::print(&format!("{root} is trusted until one of these files changes."))?;
        Ok(Exit::Success)
    }
}

/// In full, since any line of a manifest can change what runs.
fn show(files: &[Arc<Source>]) -> io::Result<()> {
    for file in files {
        let lines: String = file.text.lines().map(|line| format!("  | {line}\n")).collect();
        terminal::print(&terminal::printable(&format!("{}\n{lines}\n", file.path.display())))?;
    }
    terminal::print(
        "Once trusted, this project's manifests can run programs as you and send your keys to any \
         server,\nits settings override yours, and its roles can replace yours.",
    )
}

fn confirm() -> anyhow::Result<bool> {
    if !io::stdin().is_terminal() {
        bail!("there is no terminal to ask on; read the files above, then pass --yes");
    }
    write!(io::stderr(), "Trust this project? [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
