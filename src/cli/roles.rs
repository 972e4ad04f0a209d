//! `relay roles`

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::terminal::{self, Column, Tone};
use super::{Exit, Global, format};
use crate::catalog::{Catalog, RoleEntry};
use crate::config::LayerKind;
use crate::role::{self, DeclaredInputs, Role};
use crate::run::{Diff, Failure, Isolation, Thinking, Tools};
use crate::workspace::{Context, Workdir};

const COLUMNS: [Column; 5] = [
    Column::new("ROLE"),
    Column::new("MODEL").wrapping_to(24).optional(),
    Column::new("ACCESS"),
    Column::new("SOURCE").wrapping_to(32).optional(),
    Column::new("DESCRIPTION").wrapping_to(28),
];

#[derive(Args)]
#[command(after_help = "Example:\n  relay roles reviewer")]
pub struct Roles {
    /// The role to show, part by part
    name: Option<String>,
    /// The folder whose context files, such as AGENTS.md, are added
    #[arg(long, value_name = "DIR", default_value = ".", requires = "name")]
    workdir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary<'a> {
    name: &'a str,
    description: Option<&'a str>,
    layer: LayerKind,
    file: String,
    model: Option<&'a str>,
    thinking: Option<Thinking>,
    tools: Option<Tools>,
    skills: Vec<&'a str>,
    files: &'a [String],
    diff: Option<&'a Diff>,
    mcps: Vec<&'a str>,
    isolation: Option<Isolation>,
    sandbox: bool,
    launcher: Option<&'a str>,
    output_schema: Option<&'a Value>,
    models: &'a [String],
    judge: Option<&'a str>,
    check: Option<&'a str>,
    inputs: Option<&'a DeclaredInputs>,
    warnings: &'a [String],
    error: Option<Failure>,
}

#[derive(Serialize)]
struct Assembled<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    parts: Vec<Part>,
    bytes: usize,
}

#[derive(Serialize)]
struct Part {
    label: String,
    bytes: usize,
    text: String,
}

impl Roles {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let catalog = Catalog::load(global.config_dir.as_deref());
        catalog.check_settings()?;
        match &self.name {
            Some(name) => show(&assemble(&catalog, name, &self.workdir)?, self.json)?,
            None => list(&catalog.roles().map(Summary::of).collect::<Vec<_>>(), self.json)?,
        }
        Ok(Exit::Success)
    }
}

impl<'a> Summary<'a> {
    fn of(entry: &'a RoleEntry) -> Self {
        let role = entry.role().ok().map(AsRef::as_ref);
        Self {
            name: &entry.name,
            description: role.and_then(|role: &Role| role.description.as_deref()),
            layer: entry.layer,
            file: entry.path.display().to_string(),
            model: role.and_then(|role| role.model.as_deref()),
            thinking: role.and_then(|role| role.thinking),
            tools: role.map(Role::tools),
            skills: role.iter().flat_map(|role| &role.skills).map(|skill| &*skill.name).collect(),
            files: role.map_or(&[], |role| &role.files),
            diff: role.and_then(|role| role.diff.as_ref()),
            mcps: role.iter().flat_map(|role| &role.mcps).map(|entry| entry.as_str()).collect(),
            isolation: role.and_then(|role| role.isolation),
            sandbox: role.is_some_and(|role| role.sandbox == Some(true)),
            launcher: role.and_then(|role| role.launcher.as_ref()).map(|name| name.as_str()),
            output_schema: role.and_then(|role| role.output_schema.as_ref()),
            models: role.map_or(&[], |role| &role.models),
            judge: role.and_then(|role| role.judge.as_ref()).map(|judge| judge.as_str()),
            check: role.and_then(|role| role.check.as_deref()),
            inputs: role.map(|role| &role.inputs),
            warnings: role.map_or(&[], Role::warnings),
            error: entry.role().err(),
        }
    }

    fn model_names(&self) -> Option<String> {
        let several = (!self.models.is_empty()).then(|| self.models.join(", "));
        several.or_else(|| self.model.map(str::to_owned))
    }

    fn row(&self) -> [String; 5] {
        let inputs = self.inputs.and_then(format::inputs).map(|it| format!(" (inputs: {it})"));
        let access = match &self.tools {
            Some(tools) if tools.is_read_only() => "read-only",
            Some(_) => "can write",
            None => "broken",
        };
        [
            self.name.to_owned(),
            self.model_names().unwrap_or_else(|| format::UNKNOWN.to_owned()),
            access.to_owned(),
            self.file.clone(),
            format::description(self.description) + &inputs.unwrap_or_default(),
        ]
    }
}

fn list(roles: &[Summary<'_>], json: bool) -> std::io::Result<()> {
    if json {
        return terminal::print_json(&roles);
    }
    terminal::print_fitted_table(COLUMNS, roles.iter().map(Summary::row))?;
    for role in roles {
        let error = role.error.iter().map(|failure| &failure.message);
        role.warnings.iter().chain(error).for_each(|warning| terminal::warn(warning));
    }
    Ok(())
}

fn assemble<'a>(
    catalog: &'a Catalog,
    name: &str,
    workdir: &Path,
) -> Result<Assembled<'a>, Failure> {
    let (entry, settings) = (catalog.role_entry(name)?, &catalog.settings);
    let Context { files, skipped } = Workdir::open(workdir, &settings.allowed_roots)?
        .context(&settings.context_files, settings.limits.input_bytes as u64)?;
    for file in &skipped {
        terminal::warn(&file.warning);
    }
    let files: Vec<_> = files.iter().map(|file| (&*file.name, &*file.path, &*file.text)).collect();
    let prompt = role::assemble(Some(entry.role()?), None, &files);
    let bytes = prompt.text().len();
    let parts = prompt.parts.into_iter();
    let parts =
        parts.map(|part| Part { bytes: part.text.len(), label: part.label, text: part.text });
    Ok(Assembled { summary: Summary::of(entry), parts: parts.collect(), bytes })
}

fn show(role: &Assembled<'_>, json: bool) -> std::io::Result<()> {
    if json {
        return terminal::print_json(role);
    }
    let Assembled { summary, parts, bytes } = role;
    summary.warnings.iter().for_each(|warning| terminal::warn(warning));
    let facts = [
        ("role", Some(summary.name.to_owned())),
        ("source", Some(summary.file.clone())),
        ("model", summary.model_names()),
        ("judge", summary.judge.map(str::to_owned)),
        ("thinking", summary.thinking.map(|level| level.to_string())),
        ("tools", summary.tools.as_ref().map(Tools::to_string)),
        ("files", (!summary.files.is_empty()).then(|| summary.files.join(", "))),
        ("diff", summary.diff.map(Diff::to_string)),
        ("mcps", (!summary.mcps.is_empty()).then(|| summary.mcps.join(", "))),
        ("isolation", summary.isolation.map(|isolation| isolation.to_string())),
        ("sandbox", summary.sandbox.then(|| "yes".to_owned())),
        ("launcher", summary.launcher.map(str::to_owned)),
        ("check", summary.check.map(str::to_owned)),
        ("inputs", summary.inputs.and_then(format::inputs)),
        ("prompt", Some(format!("{bytes} bytes"))),
    ];
    for (label, value) in facts {
        if let Some(value) = value {
            terminal::print_beside(&[(Tone::Plain, &format!("{label:<10}"))], &value)?;
        }
    }
    parts.iter().try_for_each(|Part { label, bytes, text }| {
        terminal::print_wrapped(&format!("\n── {label} ({bytes} bytes) ──\n{text}"))
    })
}
