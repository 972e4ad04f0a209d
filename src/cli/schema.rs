use clap::{Args, ValueEnum};
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{Exit, terminal};
use crate::config::{Environment, Layers, Settings};
use crate::flow::FlowSpec;
use crate::launcher::spec::LauncherSpec;
use crate::provider::spec::ProviderSpec;
use crate::role::RoleSpec;
use crate::run::Outcome;

#[derive(Args)]
#[command(after_help = "Example:\n  relay schema provider > provider.json")]
pub struct Schema {
    format: Format,
    /// Accepted for uniformity: a schema is always JSON
    #[arg(long, hide = true)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    /// A manifest in providers.d
    Provider,
    /// A role, or the front matter of one
    Role,
    /// A flow, or a file of tasks
    Flow,
    /// A manifest in launchers.d
    Launcher,
    /// relay.toml
    Settings,
    /// What `relay run --json` and `delegate` return
    Result,
}

impl Schema {
    pub fn execute(self) -> anyhow::Result<Exit> {
        terminal::print_json(&self.format.schema())?;
        Ok(Exit::Success)
    }
}

impl Format {
    /// In draft 7, the latest that editors' TOML and YAML plug-ins all read.
    pub fn schema(self) -> Value {
        let draft = SchemaSettings::draft07();
        let mut schema = match self {
            Self::Provider => draft.into_generator().into_root_schema_for::<ProviderSpec>(),
            Self::Role => draft.into_generator().into_root_schema_for::<RoleSpec>(),
            Self::Flow => draft.into_generator().into_root_schema_for::<FlowSpec>(),
            Self::Launcher => draft.into_generator().into_root_schema_for::<LauncherSpec>(),
            Self::Settings => {
                let inline = draft.with(|draft| draft.inline_subschemas = true);
                inline.into_generator().into_root_schema_for::<Settings>()
            }
            Self::Result => {
                draft.for_serialize().into_generator().into_root_schema_for::<Outcome>()
            }
        }
        .to_value();
        schema["title"] = format!("relay {self}").into();
        if let Self::Settings = self {
            let bundled = Settings::load(&Layers::of([]), &Environment::default(), &mut Vec::new());
            set_defaults(&mut schema, &serde_json::to_value(bundled).unwrap_or_default());
        }
        schema
    }
}

/// The real defaults are those of the bundled relay.toml, not of the types.
fn set_defaults(schema: &mut Value, defaults: &Value) {
    let Some(Value::Object(properties)) = schema.get_mut("properties") else { return };
    for (name, property) in properties {
        if let Some(default) = defaults.get(name) {
            property["default"] = default.clone();
            set_defaults(property, default);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::{Layer, LayerKind};
    use crate::manifest::{self, FrontMatter, Syntax};
    use crate::run::{Thinking, Tool};

    const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

    #[test]
    fn the_schemas_folder_is_up_to_date() {
        for format in Format::value_variants() {
            let path = Path::new(REPOSITORY).join(format!("schemas/{format}.json"));
            let is_fresh =
                std::fs::read_to_string(path).unwrap() == format!("{:#}\n", format.schema());
            assert!(is_fresh, "run: cargo run -- schema {format} > schemas/{format}.json");
        }
    }

    #[test]
    fn every_key_is_described() {
        fn undescribed(schema: &Value) -> Vec<String> {
            let fields = schema.as_object().into_iter().flatten();
            let own = schema["properties"].as_object().into_iter().flatten();
            let own = own.filter(|(name, property)| {
                let is_choice = name.parse::<Tool>().is_ok() || name.parse::<Thinking>().is_ok();
                !is_choice && property.get("description").is_none()
            });
            let deeper = fields.flat_map(|(_, inner)| undescribed(inner));
            own.map(|(name, _)| name.clone()).chain(deeper).collect()
        }
        for format in Format::value_variants() {
            assert_eq!(undescribed(&format.schema()), [""; 0], "{format}");
        }
    }

    #[test]
    fn shipped_files_name_their_schema_and_fit_it() {
        let (bundled, problems) = (Layer::at(LayerKind::User, REPOSITORY.into()), &mut Vec::new());
        let examples = Layer::at(LayerKind::User, bundled.root.join("examples"));
        let providers = [&bundled, &examples].map(|layer| layer.list(Layer::PROVIDERS, problems));
        for (format, paths) in [
            (Format::Provider, providers.concat()),
            (Format::Role, bundled.list(Layer::ROLES, problems)),
            (Format::Flow, bundled.list(Layer::FLOWS, problems)),
            (Format::Launcher, bundled.list(Layer::LAUNCHERS, problems)),
            (Format::Settings, vec![bundled.root.join(Layer::SETTINGS)]),
        ] {
            let validator = jsonschema::validator_for(&format.schema()).unwrap();
            assert!(!paths.is_empty() && !validator.is_valid(&serde_json::json!({ "typo": 1 })));
            for path in paths {
                let file = bundled.read(&path, 1 << 20).unwrap();
                let directive = file.text.lines().take(2).find_map(|line| {
                    line.strip_prefix("#:schema ")
                        .or(line.strip_prefix("# yaml-language-server: $schema="))
                });
                let named = directive.and_then(|it| path.with_file_name(it).canonicalize().ok());
                assert!(named.is_some_and(|it| it.ends_with(format!("{format}.json"))), "{path:?}");
                let tree = match Syntax::of(&path) {
                    Some(syntax) => manifest::parse(&file, syntax, 64),
                    None => FrontMatter::split(&file).unwrap().parse_header(64),
                };
                let json = tree.unwrap().to_json();
                let errors: Vec<_> =
                    validator.iter_errors(&json).map(|it| it.to_string()).collect();
                assert_eq!(errors, [""; 0], "{path:?}");
            }
        }
    }
}
