use clap::Args;

use super::{Draft, Format, parse_name};
use crate::catalog::Catalog;
use crate::config::Layer;

/// Add a role: write its persona and limits
#[derive(Args)]
#[command(after_help = "Example:\n  relay new role security-reviewer")]
pub struct NewRole {
    /// The role's name
    #[arg(value_parser = parse_name)]
    name: String,
}

impl NewRole {
    pub(super) fn draft(self, catalog: &Catalog) -> Draft {
        Draft {
            namesake: catalog.role_entry(&self.name).ok().map(|role| role.path.clone()),
            trial: format!("relay run --role {} \"Say hello\"", self.name),
            name: self.name,
            folder: Layer::ROLES,
            extension: "md",
            format: Format::Role,
            text: include_str!("role.md").to_owned(),
        }
    }
}
