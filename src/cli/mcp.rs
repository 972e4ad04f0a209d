use clap::Args;

use super::{Exit, Global, block_on};
use crate::serve::mcp::serve_stdio;
use crate::sys;

#[derive(Args)]
#[command(
    after_help = "Example:\n  claude mcp add relay -- relay mcp\n\n`relay install HOST` registers it for you."
)]
pub struct Mcp {}

impl Mcp {
    pub(super) fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let (engine, catalog) = global.engine();
        catalog.watch();
        block_on(async {
            serve_stdio(engine, sys::stop_requested()?).await?;
            Ok(Exit::Success)
        })
    }
}
