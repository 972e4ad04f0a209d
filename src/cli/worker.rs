//! `relay worker`, which relay starts for each detached run or batch, and on other machines.

use anyhow::Context;
use clap::Args;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::{Exit, Global, block_on, terminal};
use crate::engine::{self, WorkerJob};
use crate::sys;

/// Carry out the job that is given on stdin; relay starts this by itself
#[derive(Args)]
pub struct Worker {}

impl Worker {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        // A pipe of the caller's would otherwise stay open for as long as the run.
        sys::close_inherited_files();
        let catalog = global.catalog();
        block_on(async {
            let mut stdin = BufReader::new(tokio::io::stdin());
            // A pod or a cluster's job may start after the relay that asked for it has gone.
            let start = tokio::time::timeout(engine::LONGEST_SILENCE, stdin.fill_buf()).await;
            let is_framed = start.context("no job came on stdin")??.starts_with(&[engine::MARK]);
            if is_framed {
                let config_dir = catalog.config_dir().map(Into::into);
                engine::serve(config_dir, stdin, tokio::io::stdout(), sys::stop_requested()?)
                    .await?;
                return Ok(Exit::Success);
            }
            let mut job = Vec::new();
            stdin.read_to_end(&mut job).await?;
            let job = WorkerJob::parse(&{ job })?;
            // The run goes on even if its caller has not waited for the reply.
            let reply = |reply: &_| _ = terminal::print_styled(serde_json::json!(reply));
            job.run(catalog, sys::stop_requested()?, reply).await;
            Ok(Exit::Success)
        })
    }
}
