use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::format::counted;
use super::{Exit, Global, terminal};
use crate::catalog::Report;
use crate::diagnostic::{MOST_SHOWN, worth_showing};

#[derive(Args)]
#[command(after_help = "Example:\n  relay lint ~/.config/relay/providers.d/groq.toml")]
pub struct Lint {
    /// Files or folders to check [default: every layer]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    deny_warnings: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Lint {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let report = Report::of(&self.paths, global.config_dir.as_deref())?;
        let errors = report.diagnostics.iter().filter(|problem| problem.is_error()).count();
        let warnings = report.diagnostics.len() - errors;
        let passed = errors == 0 && !(self.deny_warnings && warnings > 0);
        let shown: Vec<_> = worth_showing(&report.diagnostics).collect();
        if self.json {
            terminal::print_json(&json!({
                "passed": passed,
                "providers": report.providers,
                "roles": report.roles,
                "flows": report.flows,
                "launchers": report.launchers,
                "tests": report.tests,
                "errors": errors,
                "warnings": warnings,
                "diagnostics": shown,
            }))?;
            return Ok(Exit::success_if(passed));
        }
        shown.iter().try_for_each(|problem| terminal::print_diagnostic(problem))?;
        let if_any = |number, noun| (number > 0).then(|| format!(", {}", counted(number, noun)));
        let others = [if_any(report.flows, "flow"), if_any(report.launchers, "launcher")];
        let mut summary = format!(
            "Checked {}, {}{} and {}: {}, {}",
            counted(report.providers, "provider"),
            counted(report.roles, "role"),
            others.into_iter().flatten().collect::<String>(),
            counted(report.tests, "test"),
            counted(errors, "error"),
            counted(warnings, "warning"),
        );
        if shown.len() < report.diagnostics.len() {
            summary += &format!(" (only the first {MOST_SHOWN} of each file are shown)");
        }
        terminal::print(&summary)?;
        Ok(Exit::success_if(passed))
    }
}
