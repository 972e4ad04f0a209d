//! `relay flow`.

mod draw;

use std::path::{Path, PathBuf};

use clap::Args;

use super::flags::{BudgetArgs, CHECKS, LaunchArgs, PLACE, choice, input};
use super::unread_stdin::UnreadStdin;
use super::{Exit, Global, batch, block_on, terminal};
use crate::engine::Engine;
use crate::manifest::Syntax;
use crate::run::{Batch, BatchOptions, Definition, Failure, Isolation};

#[derive(Args)]
#[command(after_help = "Examples:
  relay flow review
  relay flow build --input goal=\"Add a --verbose flag\" --check \"cargo test\"
  relay flow release.yaml --dry-run
  relay flow --resume 3f2a")]
pub struct Flow {
    /// One of `relay flows`, or a TOML or YAML file; `-` is stdin
    #[arg(value_name = "NAME_OR_FILE", required_unless_present = "resume")]
    flow: Option<PathBuf>,
    /// A value for one of the flow's inputs; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = input)]
    input: Vec<(String, String)>,
    /// A model, a route or PROVIDER/MODEL, for each step that names none
    #[arg(long, short)]
    model: Option<String>,
    /// Instructions to add to the system prompt of each step that has none of its own
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// Go on with an earlier flow or batch, and run only what is unfinished or was edited
    #[arg(long, value_name = "ID", conflicts_with = "flow")]
    resume: Option<String>,
    /// Print the flow's id and return, while the flow goes on; see `relay runs wait`
    #[arg(long)]
    detach: bool,
    /// Draw the steps, give the most runs that they can start, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
    /// A shell command that must pass before the flow lands, and after each step that edits and has
    /// no check of its own
    #[arg(long, value_name = "CMD", help_heading = CHECKS)]
    check: Option<String>,
    /// Paths that no step may change; may be repeated
    #[arg(long, value_name = "GLOB", help_heading = CHECKS)]
    protect: Vec<String>,
    /// The folder to work in [default: this one]
    #[arg(long, value_name = "DIR", help_heading = PLACE)]
    workdir: Option<PathBuf>,
    /// With `patch`, the changes are kept and not applied
    #[arg(long, value_name = "MODE", ignore_case = true, value_parser = choice::<Isolation>())]
    #[arg(help_heading = PLACE)]
    isolation: Option<Isolation>,
    #[command(flatten)]
    launch: LaunchArgs,
    #[command(flatten)]
    budget: BudgetArgs,
}

impl Flow {
    pub(super) fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let (engine, catalog) = global.engine();
        let (catalog, named) = (catalog.current(), self.flow.unwrap_or_default());
        let definition = match self.resume {
            Some(id) => Some(Definition::Resumed(id)),
            None if is_file(&named) => batch::read_file(&named, &catalog),
            None => Some(Definition::Named(named.to_string_lossy().into_owned())),
        };
        let Some(definition) = definition else { return Ok(Exit::Code(2)) };
        let _stdin = (!batch::is_stdin(&named))
            .then(|| UnreadStdin::watch("give it to the flow as `--input NAME=\"$(…)\"`"));
        let options = BatchOptions {
            isolation: self.isolation,
            sandbox: self.launch.sandbox(),
            launcher: self.launch.launcher,
            detach: self.detach.then_some(true),
            workdir: self.workdir,
            model: self.model,
            system: self.system,
            check: self.check,
            protect: self.protect,
            budget: self.budget.budget(),
            ..BatchOptions::default()
        };
        let flow = Batch { definition, options, inputs: self.input.into_iter().collect() };
        block_on(async {
            let ended = match self.dry_run {
                true => dry_run(&engine, flow, self.json).await,
                false => batch::run(&engine, flow, self.json).await,
            };
            let refusal = ended.as_ref().err().and_then(|error| error.downcast_ref::<Failure>());
            let Some(refusal) = refusal.filter(|_| self.json).cloned() else { return ended };
            terminal::print_json(&engine.refuse(refusal).await)?;
            Ok(Exit::Code(2))
        })
    }
}

async fn dry_run(engine: &Engine, flow: Batch, json: bool) -> anyhow::Result<Exit> {
    let preview = engine.dry_run_batch(flow).await?;
    let text = if json { serde_json::to_string_pretty(&preview)? } else { draw::render(&preview) };
    terminal::print(&engine.catalog().await.secrets.mask(&text))?;
    Ok(Exit::Success)
}

/// A bare name is never a file, so a file in the folder cannot take a flow's place.
fn is_file(named: &Path) -> bool {
    batch::is_stdin(named)
        || named.components().count() > 1
        || Syntax::of(named).is_some()
        || named.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"))
}
