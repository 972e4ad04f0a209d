//! A dry run, for a person to read.

use std::iter::once;

use crate::cli::format::{command_line, target};
use crate::engine::DryRun;
use crate::run::text::shell_word;
use crate::run::{FileAction, HttpPlan, Plan, ProcessPlan, SessionPlan};

pub fn render(dry_run: &DryRun) -> String {
    let chosen = target(Some(&dry_run.provider), dry_run.model.as_deref());
    let mut lines = vec![format!("# {chosen}, since {}", dry_run.reason)];
    for attempt in &dry_run.skipped {
        lines.extend(
            attempt
                .error
                .iter()
                .map(|why| format!("# skipped {} ({}): {why}", attempt.provider, why.code)),
        );
    }
    lines.extend(dry_run.fallbacks.iter().map(|target| format!("# falls back to {target}")));
    lines.extend(dry_run.warnings.iter().map(|warning| format!("# warning: {warning}")));
    match &dry_run.plan {
        Plan::Cli(plan) => render_process(plan, &mut lines),
        Plan::Acp { process, session } => {
            render_process(process, &mut lines);
            render_session(session, &mut lines);
        }
        Plan::Http(plan) => render_http(plan, &mut lines),
    }
    if let Some(worker) = &dry_run.worker {
        let names = worker.send_env.iter().map(|name| format!("${name}"));
        let sent =
            ["the task".into(), "the manifest".into(), "the tree".into()].into_iter().chain(names);
        lines.push(format!("\n--- stdin\n({})", Vec::from_iter(sent).join(", ")));
        if let Some(stop) = &worker.stop {
            lines.push("\n--- unless that ends well".to_owned());
            render_process(stop, &mut lines);
        }
    }
    lines.extend(dry_run.check.iter().map(|check| format!("\n--- check\n{check}")));
    lines.extend(dry_run.others.iter().map(|other| format!("\n{}", render(other))));
    lines.join("\n")
}

fn render_process(plan: &ProcessPlan, lines: &mut Vec<String>) {
    lines.push(format!("cd {}", shell_word(&plan.workdir.to_string_lossy())));
    lines.extend(plan.unset_env.iter().map(|name| format!("unset {name}")));
    lines.extend(
        plan.env.iter().map(|(name, value)| format!("export {name}={}", shell_word(value))),
    );
    lines.push(command_line(once(&plan.program).chain(&plan.args)));
    lines.extend(plan.stdin.iter().map(|stdin| format!("\n--- stdin\n{stdin}")));
    for file in &plan.files {
        let content = match &file.action {
            FileAction::Text(text) => text.clone(),
            FileAction::Copy { from, globs, .. } => {
                format!("(a copy of {}: {})", from.display(), globs.join(" "))
            }
            FileAction::Link(folder) => format!("(a link to {})", folder.display()),
            FileAction::Base64(_) => "(an image)".to_owned(),
        };
        let path = plan.scratch.clone().unwrap_or_default().join(&file.path);
        lines.push(format!("\n--- {}\n{content}", path.display()));
    }
}

fn render_session(plan: &SessionPlan, lines: &mut Vec<String>) {
    let SessionPlan { auth, resume, mode, model, thinking, options, mcps, .. } = plan;
    lines.push(format!("\n--- ACP session\ntools: {}", plan.tools));
    let meta = plan.meta.as_ref().map(ToString::to_string);
    let settings = [
        ("auth", auth),
        ("resume", resume),
        ("_meta", &meta),
        ("mode", mode),
        ("model", model),
        ("thinking", thinking),
    ];
    lines
        .extend(settings.iter().filter_map(|(name, it)| Some(format!("{name}: {}", it.as_ref()?))));
    lines.extend(options.iter().chain(mcps).map(|(name, value)| format!("{name}: {value}")));
    for server in &plan.stdio_mcps {
        let command = command_line(once(&server.command).chain(&server.args));
        lines.push(format!("{}: {command}", server.name));
    }
    lines.extend(plan.images.iter().map(|image| format!("image: {}", image.mime)));
    lines.extend(plan.system.iter().map(|system| format!("\n--- system prompt\n{system}")));
    lines.push(format!("\n--- prompt\n{}", plan.prompt));
}

fn render_http(plan: &HttpPlan, lines: &mut Vec<String>) {
    lines.push(format!("POST {}", plan.url));
    lines.extend(plan.headers.iter().map(|(name, value)| format!("{name}: {value}")));
    lines.push(format!("\n{:#}", plan.body));
}
