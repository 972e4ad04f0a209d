use clap::Args;
use serde_json::Value;
use toml_edit::Key;

use super::{Draft, Format, parse_name};
use crate::catalog::Catalog;
use crate::config::Layer;
use crate::provider::{Provider, Var};

/// Add a backend: write its manifest
#[derive(Args)]
#[command(after_help = "Example:\n  relay new provider groq --extends _openai-chat")]
pub struct NewProvider {
    /// The provider's id
    #[arg(value_parser = parse_name)]
    name: String,
    /// A program that prints its answer (the default)
    #[arg(long, group = "start")]
    cli: bool,
    /// An HTTP API with a format of its own
    #[arg(long, group = "start")]
    http: bool,
    /// Another provider with changes; _openai-chat for an OpenAI-compatible API, or NAME to patch it
    #[arg(long, group = "start", value_name = "ID")]
    extends: Option<String>,
}

impl NewProvider {
    pub(super) fn draft(self, catalog: &Catalog) -> anyhow::Result<Draft> {
        let Self { name, http, extends, .. } = self;
        let prefix = name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let fill = |template: &str| template.replace("%NAME%", &name).replace("%PREFIX%", &prefix);
        let (text, needs_model) = match extends {
            Some(id) => {
                let parent = catalog.parent(&id)?;
                (fill(&extension_of(&parent, &name)), parent.models.required)
            }
            None if catalog.has_provider(&name) => anyhow::bail!(
                "there is a provider `{name}` already; patch it with `--extends {name}`, or choose another name"
            ),
            None if http => (fill(include_str!("http.toml")), true),
            None => (fill(include_str!("cli.toml")), false),
        };
        let model = if needs_model { " --model MODEL" } else { "" };
        let trial = format!("relay run --provider {name}{model} \"Say hello\"");
        let (folder, format) = (Layer::PROVIDERS, Format::Provider);
        Ok(Draft { name, folder, extension: "toml", format, text, trial, namesake: None })
    }
}

fn extension_of(parent: &Provider, name: &str) -> String {
    let is_patch = parent.id == name;
    let vars: String = parent.vars.iter().map(|var| override_of(var, is_patch)).collect();
    include_str!("extends.toml").replace("%PARENT%", &parent.id).replace("%VARS%\n", &vars)
}

/// A variable that nobody could set from the environment gets a name there.
fn override_of(var: &Var, is_patch: bool) -> String {
    let key = Key::new(&var.name);
    if var.env.is_empty() && var.default.is_none() && !is_patch {
        let env = var.name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let rest = if var.secret {
            "add `optional = false` if it is required"
        } else {
            "or add `default = \"…\"`"
        };
        return format!("{key} = {{ env = \"%PREFIX%_{env}\" }} # {rest}\n");
    }
    match var.default.as_ref().filter(|_| !var.secret) {
        Some(default) => format!("# {key}.default = {default}\n"),
        None => format!("# {key}.env = {}\n", Value::from(var.env.as_slice())),
    }
}
