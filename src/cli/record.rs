use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::Exit;
use super::sessions::{Database, Target};
use crate::recorder::record::record;

#[derive(Args)]
#[command(override_usage = "relay record [OPTIONS] -- <COMMAND>...\n       \
    relay record [OPTIONS] --url <URL>")]
#[command(after_help = "Example:\n  \
    claude mcp add fs -- relay record --name fs -- npx -y @modelcontextprotocol/server-filesystem .")]
pub struct Record {
    /// A name by which to find the newest such recording
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    database: Database,
}

impl Record {
    pub fn execute(self) -> anyhow::Result<Exit> {
        let code = record(&self.target.server()?, self.name.as_deref(), &self.database.library())?;
        Ok(code.and_then(|code| code.try_into().ok()).map_or(Exit::Failure, Exit::Code))
    }
}
