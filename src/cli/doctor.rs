use std::io;

use clap::Args;
use console::style;
use futures::{StreamExt, stream};
use serde_json::json;

use super::{Exit, Global, block_on, terminal};
use crate::catalog::{Catalog, LauncherListing, ProviderEntry};
use crate::diagnostic::{Diagnostic, worth_showing};
use crate::engine::{Checkup, Engine};
use crate::run::{ErrorCode, Failure};

/// Each may start a CLI, and those are heavy.
const CHECKS_AT_ONCE: usize = 4;

#[derive(Args)]
#[command(after_help = "Example:\n  relay doctor claude")]
pub struct Doctor {
    /// Check only these providers or launchers
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Also send each one tiny task, which costs tokens
    #[arg(long)]
    live: bool,
    /// The model for that task
    #[arg(long, requires = "live", requires = "names")]
    model: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let (engine, catalog) = global.engine();
        let catalog = catalog.current();
        let (entries, mut launchers) = self.chosen(&catalog)?;
        // Every provider would only repeat the error in the settings.
        let entries = entries.into_iter().filter(|_| catalog.check_settings().is_ok());
        let deferred = [catalog.flow_diagnostics(), catalog.launcher_diagnostics()].concat();
        let errors: Vec<_> =
            catalog.diagnostics().iter().chain(&deferred).filter(|it| it.is_error()).collect();
        let checkups = block_on(async {
            let checks = stream::iter(entries).map(|entry| self.check(&engine, &entry.id));
            let mut checks = checks.buffered(CHECKS_AT_ONCE);
            let mut checkups = Vec::new();
            while let Some(checkup) = checks.next().await {
                if !self.json {
                    self.show(&checkup)?;
                }
                checkups.push(checkup);
            }
            for launcher in launchers.iter_mut().filter(|it| it.problem.is_none()) {
                launcher.problem = engine.probe_sandbox(&catalog, &launcher.id).await.err();
            }
            Ok(checkups)
        })?;

        if !self.json {
            self.show_launchers(&catalog, &launchers, !checkups.is_empty())?;
        }

        let mut verdicts: Vec<_> = checkups.iter().map(|checkup| self.verdict(checkup)).collect();
        let of_launchers = launchers.iter().map(|launcher| self.verdict_on(&catalog, launcher));
        // A launcher runs nothing without a provider, so it counts only if it was named or is broken.
        let is_counted = |it: &Verdict| !self.names.is_empty() || *it == Verdict::Failing;
        verdicts.extend(of_launchers.filter(is_counted));
        let ready = verdicts.iter().filter(|verdict| **verdict == Verdict::Ready).count();
        let passed = ready > 0
            && !verdicts.contains(&Verdict::Failing)
            && (errors.is_empty() || !self.names.is_empty());
        if self.json {
            terminal::print_json(&json!({
                "passed": passed,
                "providers": checkups,
                "launchers": launchers,
                "diagnostics": Vec::from_iter(worth_showing(&errors)),
                "warnings": catalog.warnings(),
            }))?;
        } else {
            summarize(&catalog, &errors, ready, verdicts.len())?;
        }
        Ok(Exit::success_if(passed))
    }

    /// A name that a provider and a launcher share means the provider.
    fn chosen<'a>(
        &self,
        catalog: &'a Catalog,
    ) -> Result<(Vec<&'a ProviderEntry>, Vec<LauncherListing>), Failure> {
        let (mut providers, mut launchers) = (Vec::new(), Vec::new());
        if self.names.is_empty() {
            providers.extend(catalog.providers());
            launchers.extend(catalog.launchers().filter(|_| catalog.check_settings().is_ok()));
        }
        for name in &self.names {
            match catalog.entry(name) {
                Ok(provider) => providers.push(provider),
                Err(unknown) => launchers.push(catalog.launcher_entry(name).or(Err(unknown))?),
            }
        }
        Ok((providers, launchers.into_iter().map(|it| catalog.list_launcher(it)).collect()))
    }

    async fn check(&self, engine: &Engine, id: &str) -> Checkup {
        let mut checkup = engine.check_up(id).await;
        if self.live && checkup.problem.is_none() {
            match engine.try_live(id, self.model.clone()).await {
                Ok(outcome) => checkup.live = Some(outcome),
                Err(failure) => checkup.problem = Some(failure),
            }
        }
        checkup
    }

    fn verdict(&self, checkup: &Checkup) -> Verdict {
        match &checkup.problem {
            _ if checkup.is_ready() => Verdict::Ready,
            _ if !self.names.is_empty() => Verdict::Failing,
            Some(problem) if problem.code.blames_target() => Verdict::NotSetUp,
            // A server that lists no model cannot be tried without --model.
            None if checkup.live_error().is_some_and(|it| it.code == ErrorCode::InvalidArgs) => {
                Verdict::NotSetUp
            }
            _ => Verdict::Failing,
        }
    }

    fn verdict_on(&self, catalog: &Catalog, launcher: &LauncherListing) -> Verdict {
        let is_always_used = catalog.settings.sandbox.enabled
            && catalog.sandbox_launcher().is_ok_and(|it| it.id == launcher.id);
        let is_needed = is_always_used || !self.names.is_empty();
        let is_absent =
            |code: &ErrorCode| code.blames_target() || *code == ErrorCode::SandboxUnavailable;
        match &launcher.problem {
            None => Verdict::Ready,
            Some(problem) if is_absent(&problem.code) && !is_needed => Verdict::NotSetUp,
            Some(_) => Verdict::Failing,
        }
    }

    fn show_launchers(
        &self,
        catalog: &Catalog,
        launchers: &[LauncherListing],
        follows_providers: bool,
    ) -> io::Result<()> {
        if follows_providers && !launchers.is_empty() {
            terminal::print("\nLaunchers:")?;
        }
        launchers.iter().try_for_each(|it| {
            let lines = Vec::from_iter(it.program.clone());
            print_row(self.verdict_on(catalog, it), &it.id, lines, it.problem.as_ref())
        })
    }

    fn show(&self, checkup: &Checkup) -> io::Result<()> {
        let keys = checkup.keys.iter().map(|name| format!("{name} is set"));
        let facts = checkup.address.iter().chain(&checkup.version).cloned().chain(keys);
        let mut lines = vec![facts.collect::<Vec<_>>().join(", ")];
        lines.extend(checkup.live.iter().map(|outcome| {
            format!("live task: {} after {} ms", outcome.status, outcome.meta.duration_ms)
        }));
        let problem = checkup.problem.as_ref().or(checkup.live_error());
        print_row(self.verdict(checkup), &checkup.id, lines, problem)?;
        checkup.drift.iter().try_for_each(terminal::print_diagnostic)
    }
}

#[derive(PartialEq)]
enum Verdict {
    Ready,
    NotSetUp,
    Failing,
}

fn print_row(
    verdict: Verdict,
    id: &str,
    mut lines: Vec<String>,
    problem: Option<&Failure>,
) -> io::Result<()> {
    let label = match verdict {
        Verdict::Ready => style("ok  ").green(),
        Verdict::NotSetUp => style("--  ").dim(),
        Verdict::Failing => style("FAIL").red().bold(),
    };
    if let Some(problem) = problem {
        lines.push(problem.message.clone());
        lines.extend(problem.hint.iter().map(|hint| format!("fix: {hint}")));
    }
    lines.retain(|line| !line.is_empty());
    let text = lines.join(&format!("\n{:17}", ""));
    terminal::print_styled(format_args!("{label} {id:11} {}", terminal::printable(&text)))
}

fn summarize(
    catalog: &Catalog,
    errors: &[&Diagnostic],
    ready: usize,
    all: usize,
) -> io::Result<()> {
    terminal::print("")?;
    if let Some(first) = errors.first() {
        terminal::print_diagnostic(first)?;
        terminal::print("`relay lint` shows every problem in the configuration.")?;
    }
    catalog.warnings().iter().for_each(|warning| terminal::warn(warning));
    terminal::print(&format!("Ready: {ready} of {all}."))
}
