//! `relay pi-bridge`, which only the pi extension runs.

use anyhow::ensure;
use clap::{Args, Subcommand};

use super::{Exit, Global, block_on};
use crate::serve::pi;
use crate::sys;

#[derive(Args)]
pub struct PiBridge {
    #[arg(long)]
    protocol: u32,
    #[command(subcommand)]
    service: Service,
}

#[derive(Subcommand)]
enum Service {
    Models {
        #[arg(long)]
        watch: bool,
    },
    Run,
}

impl PiBridge {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        ensure!(
            self.protocol == pi::PROTOCOL,
            "the extension was written by another version of relay; run `relay install` again"
        );
        let (engine, catalog) = global.engine();
        block_on(async {
            let served = match self.service {
                Service::Models { watch } => pi::list_models(&catalog, watch).await,
                Service::Run => pi::complete(&engine, sys::stop_requested()?).await,
            };
            engine.shut_down().await;
            served?;
            Ok(Exit::Success)
        })
    }
}
