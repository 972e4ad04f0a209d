//! `relay parallel`.

use std::path::PathBuf;

use clap::Args;

use super::flags::LaunchArgs;
use super::unread_stdin::UnreadStdin;
use super::{Exit, Global, batch, block_on};
use crate::run::Batch;

#[derive(Args)]
#[command(after_help = "Example:
  relay parallel tasks.yaml

tasks.yaml:
  max_concurrency: 2
  tasks:
    - { task: Build the LoginForm component, task_label: login-form }
    - { task: Build the NavBar component, provider: claude }")]
pub struct Parallel {
    /// JSON or YAML, with the `tasks` and options of the MCP tool `delegate_parallel`; `-` is stdin
    file: PathBuf,
    #[command(flatten)]
    launch: LaunchArgs,
    /// Print the batch's id and return, while the batch goes on; see `relay runs wait`
    #[arg(long)]
    detach: bool,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

impl Parallel {
    pub(super) fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let (engine, catalog) = global.engine();
        let Some(definition) = batch::read_file(&self.file, &catalog.current()) else {
            return Ok(Exit::Code(2));
        };
        let _stdin = (!batch::is_stdin(&self.file)).then(|| {
            UnreadStdin::watch(
                "put it in a task's `context`, or give `-` to read the tasks from it",
            )
        });
        let mut tasks = Batch::of(definition);
        tasks.options.detach = self.detach.then_some(true);
        tasks.options.sandbox = self.launch.sandbox();
        tasks.options.launcher = self.launch.launcher;
        block_on(batch::run(&engine, tasks, self.json))
    }
}
