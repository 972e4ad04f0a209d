//! `relay new`: commented files to start from.

mod flow;
mod launcher;
mod provider;
mod role;
mod template;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Args, Subcommand};

use super::schema::Format;
use super::{Exit, Global, terminal};
use crate::catalog::{Catalog, id_of, is_valid_id};
use crate::config::{Layer, LayerKind, Layers};

#[derive(Args)]
#[command(after_help = "Example:\n  relay new provider groq --extends _openai-chat")]
pub struct New {
    #[command(subcommand)]
    kind: Kind,
    /// Write into the project's .relay folder, not into your own configuration
    #[arg(long, global = true)]
    project: bool,
}

#[derive(Subcommand)]
enum Kind {
    Provider(provider::NewProvider),
    Role(role::NewRole),
    Flow(flow::NewFlow),
    Launcher(launcher::NewLauncher),
}

/// A file that is yet to be written.
struct Draft {
    name: String,
    folder: &'static str,
    extension: &'static str,
    format: Format,
    text: String,
    /// A command to try it with.
    trial: String,
    /// Another layer's file that has the same name, and that this one does not extend.
    namesake: Option<PathBuf>,
}

impl New {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let catalog = Catalog::load(global.config_dir.as_deref());
        let layer = destination(&catalog.layers, self.project)?;
        let draft = match self.kind {
            Kind::Provider(provider) => provider.draft(&catalog)?,
            Kind::Role(role) => role.draft(&catalog),
            Kind::Flow(flow) => flow.draft(&catalog),
            Kind::Launcher(launcher) => launcher.draft(&catalog)?,
        };
        let path = draft.write_into(&layer)?;
        terminal::print(&path.to_string_lossy())?;
        if let Some(other) = &draft.namesake {
            terminal::warn(&format!(
                "{} is also named `{}`, and only the later layer's is used",
                other.display(),
                draft.name
            ));
        }
        let trust = if self.project { "  relay trust\n" } else { "" };
        terminal::note(format_args!(
            "Edit that file, then:\n  relay lint\n{trust}  {}",
            draft.trial
        ));
        Ok(Exit::Success)
    }
}

/// The project's layer if asked for, else the explicit one, else the user's.
fn destination(layers: &Layers, in_project: bool) -> anyhow::Result<Layer> {
    if !in_project {
        let own =
            layers.iter().rfind(|it| matches!(it.kind, LayerKind::User | LayerKind::Explicit));
        return own.cloned().context("there is no home folder; name a folder with --config-dir");
    }
    let root = layers.project_folders().last().context("there is no working directory")?;
    let fresh = || Layer::at(LayerKind::Project, root.join(Layers::PROJECT_FOLDER));
    Ok(layers.project().cloned().unwrap_or_else(fresh))
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    // relay adds the ending.
    let name =
        [".toml", ".md", ".yaml"].iter().find_map(|it| name.strip_suffix(it)).unwrap_or(name);
    let is_valid = is_valid_id(name) && !name.starts_with('_');
    let rule = "use letters, digits, `-`, `_` and `.`, and start with a letter or digit";
    is_valid.then(|| name.to_lowercase()).ok_or(rule)
}

impl Draft {
    fn write_into(&self, layer: &Layer) -> anyhow::Result<PathBuf> {
        let files = layer.list(self.folder, &mut Vec::new());
        if let Some(taken) = files.iter().find(|path| id_of(path) == self.name) {
            bail!("{} exists already; edit it, or choose another name", taken.display());
        }
        // The file's first line points an editor to this.
        let schema = layer.root.join(format!("schemas/{}.json", self.format));
        if !schema.exists() {
            create(&schema, &format!("{:#}\n", self.format.schema()))?;
        }
        let path = layer.root.join(self.folder).join(format!("{}.{}", self.name, self.extension));
        create(&path, &self.text)?;
        Ok(path)
    }
}

fn create(path: &Path, text: &str) -> anyhow::Result<()> {
    fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| File::create_new(path)?.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}
