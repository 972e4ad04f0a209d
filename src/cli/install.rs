//! `relay install` and `relay uninstall`.

use std::path::Path;

use clap::Args;
use clap::builder::PossibleValuesParser;
use serde::Serialize;

use super::{Exit, Global, terminal};
use crate::catalog::Catalog;
use crate::install::{self, Action, Goal, Host, Launch, Scope};

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    registration: Registration,
    /// Name relay by no path of yours, for a file that the team commits; it must be in PATH
    #[arg(long, requires = "project")]
    portable: bool,
}

#[derive(Args)]
pub struct Registration {
    /// The program that calls relay
    #[arg(value_parser = PossibleValuesParser::new(Host::names()), ignore_case = true)]
    host: String,
    /// Use the settings of the project in this folder, not those of the user
    #[arg(long)]
    project: bool,
    /// Show the change, and do not make it
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    host: &'a str,
    file: &'a Path,
    action: Action,
    dry_run: bool,
    diff: String,
    /// Where relay copies itself to, as it runs from a cache.
    copy: Option<&'a Path>,
}

impl Install {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        self.registration.execute(Goal::Install, self.portable, global)
    }
}

impl Registration {
    pub fn uninstall(self, global: &Global) -> anyhow::Result<Exit> {
        self.execute(Goal::Uninstall, false, global)
    }

    fn execute(self, goal: Goal, is_portable: bool, global: &Global) -> anyhow::Result<Exit> {
        let name = self.host.to_lowercase();
        let host = Host::named(&name)?;
        let scope = if self.project { Scope::Project } else { Scope::User };
        let catalog = Catalog::load(global.config_dir.as_deref());
        if let Err(failure) = catalog.check_settings() {
            terminal::warn(&failure.message);
        }
        let launch = if is_portable {
            warn_of_portable(global, &catalog);
            Launch::portable(&catalog)
        } else {
            Launch::of_this_program(global.config_dir.as_deref(), &catalog)?
        };
        let change = install::plan(goal, &host, scope, &launch)?;
        let copy = launch.copy.as_ref().filter(|_| goal == Goal::Install);
        if !self.dry_run {
            if let Some(copy) = copy {
                copy.write()?;
            }
            change.apply()?;
        }

        let (action, dry_run, diff) = (change.action(), self.dry_run, change.diff());
        let copy = copy.map(|copy| copy.path.as_path());
        let report = Report { host: &name, file: &change.file, action, dry_run, diff, copy };
        if let Some(copy) = copy.filter(|_| !self.json) {
            let verb = if dry_run { "would copy" } else { "copied" };
            terminal::note(format_args!(
                "relay runs from a cache, so it {verb} itself to {}",
                copy.display()
            ));
        }
        if self.json {
            terminal::print_json(&report)?;
        } else if dry_run && action != Action::Unchanged {
            terminal::print(&report.diff)?;
        } else {
            terminal::print(&report.summary(goal))?;
            if matches!(action, Action::Added | Action::Updated) {
                terminal::print(
                    &host.next_step(scope, &catalog.environment.keys_file().unwrap_or_default()),
                )?;
            }
        }
        Ok(Exit::Success)
    }
}

fn warn_of_portable(global: &Global, catalog: &Catalog) {
    // npx and uvx put their cache in the PATH of this process alone.
    let mut found = which::which_all(Launch::NAME).into_iter().flatten();
    if found.all(|program| install::is_cached(&program, &catalog.environment)) {
        terminal::warn("relay is not in your PATH, where the host will look for it");
    }
    if let Some(folder) = &global.config_dir {
        terminal::warn(&format!("a portable entry leaves out the folder {}", folder.display()));
    }
}

impl Report<'_> {
    fn summary(&self, goal: Goal) -> String {
        let what = match (self.action, goal) {
            (Action::Added, _) => "Added relay to",
            (Action::Updated, _) => "Updated relay in",
            (Action::Removed, _) => "Removed relay from",
            (Action::Unchanged, Goal::Install) => "relay is up to date in",
            (Action::Unchanged, Goal::Uninstall) => "relay is not in",
        };
        format!("{what} {}", self.file.display())
    }
}
