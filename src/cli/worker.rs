//! `relay worker`, which relay starts for each detached run or batch.

use std::io::{self, Read};

use clap::Args;

use super::{Exit, Global, block_on, terminal};
use crate::engine::WorkerJob;
use crate::sys;

/// Carry out the detached run that is given on stdin; relay starts this by itself
#[derive(Args)]
pub struct Worker {}

impl Worker {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        // A pipe of the caller's would otherwise stay open for as long as the run.
        sys::close_inherited_files();
        let mut job = Vec::new();
        io::stdin().read_to_end(&mut job)?;
        let job = WorkerJob::parse(&{ job })?;
        let catalog = global.catalog();
        block_on(async {
            // The run goes on even if its caller has not waited for the reply.
            let reply = |reply: &_| _ = terminal::print_styled(serde_json::json!(reply));
            job.run(catalog, sys::stop_requested()?, reply).await;
            Ok(Exit::Success)
        })
    }
}
