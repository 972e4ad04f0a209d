use clap::Args;

use super::template::{extending, fill};
use super::{Draft, Format, parse_name};
use crate::catalog::Catalog;
use crate::config::Layer;

/// Add a launcher: write how a run starts elsewhere, or is confined
#[derive(Args)]
#[command(after_help = "Example:\n  relay new launcher build-box --extends ssh")]
pub struct NewLauncher {
    /// The launcher's id
    #[arg(value_parser = parse_name)]
    name: String,
    /// A program that starts `relay worker` somewhere else (the default)
    #[arg(long, group = "start")]
    worker: bool,
    /// A program that runs the agent on this machine, such as a sandbox
    #[arg(long, group = "start")]
    wrap: bool,
    /// Another launcher with changes, or NAME to patch it
    #[arg(long, group = "start", value_name = "ID")]
    extends: Option<String>,
}

impl NewLauncher {
    pub(super) fn draft(self, catalog: &Catalog) -> anyhow::Result<Draft> {
        let Self { name, wrap, extends, .. } = self;
        let text = match extends {
            Some(id) => {
                let parent = catalog.launcher(&id)?;
                extending(include_str!("launcher.toml"), &parent.id, &parent.vars, &name)
            }
            None if catalog.launchers().any(|it| it.name == name) => anyhow::bail!(
                "there is a launcher `{name}` already; patch it with `--extends {name}`, or choose another name"
            ),
            None if wrap => fill(include_str!("wrap.toml"), &name),
            None => fill(include_str!("worker.toml"), &name),
        };
        let trial = format!("relay run --on {name} \"Say hello\"");
        let (folder, format) = (Layer::LAUNCHERS, Format::Launcher);
        Ok(Draft { name, folder, extension: "toml", format, text, trial, namesake: None })
    }
}
