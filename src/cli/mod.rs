//! The command line: one file a command.

mod batch;
mod changes;
mod check;
mod checks;
mod completions;
mod confirm;
mod diff;
mod doctor;
mod finish_patch;
mod flags;
mod flow;
mod flows;
mod format;
mod help;
mod install;
mod last;
mod lint;
mod man;
mod mcp;
mod models;
mod new;
mod packs;
mod parallel;
mod pi_bridge;
mod record;
mod recordings;
mod replay;
mod roles;
mod run;
mod runs;
mod schema;
mod serve;
mod sessions;
mod supervise;
mod terminal;
mod top;
mod transcript;
mod trust;
mod unread_stdin;
mod usage;
mod worker;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use crate::catalog::LiveCatalog;
use crate::engine::Engine;
use crate::run::Failure;
use crate::workspace::Workdir;

/// Hand a task to another coding agent or model.
#[derive(Parser)]
#[command(version)]
#[command(after_help = "Example:\n  relay run --provider claude \"Explain src/main.rs\"")]
#[command(arg = sessions::Database::before_the_command())]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

/// Options that every command takes.
#[derive(Args)]
struct Global {
    /// One more configuration folder, which wins over all others [env: RELAY_CONFIG_DIR]
    // It is listed after each command's own options.
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    config_dir: Option<PathBuf>,
}

impl Global {
    /// The engine, and the catalog that it reads.
    fn engine(&self) -> (Engine, LiveCatalog) {
        let catalog = self.catalog();
        (Engine::new(catalog.clone(), None), catalog)
    }

    fn catalog(&self) -> LiveCatalog {
        LiveCatalog::new(self.config_dir.clone())
    }
}

// Only the chosen command's arguments are built, which keeps the others' code out of memory.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Hand one task to an agent or a model
    Run(Box<run::Run>),
    /// Run the tasks in a file, several at once
    Parallel(parallel::Parallel),
    /// Run a flow: steps that build on each other, and land together
    Flow(Box<flow::Flow>),
    /// Look at, follow, wait for, cancel, undo and remove runs
    Runs(runs::Runs),
    /// Watch every run live, read its transcript or its diff, and cancel it
    Top(top::Top),
    /// Add up tokens and cost by day, provider and project
    Usage(usage::Usage),
    /// Serve MCP on stdin and stdout
    Mcp(mcp::Mcp),
    /// Serve MCP and OpenAI's Chat Completions over HTTP
    Serve(serve::Serve),
    /// Check providers, roles, flows and settings, and run the manifests' tests
    ///
    /// Nothing is started and no token is spent, so it is safe on a stranger's files.
    Lint(lint::Lint),
    /// Check each provider's program, version, flags, keys and server, and say how to fix them
    ///
    /// A provider that is only not set up is no failure, unless it is named or no other is ready.
    Doctor(doctor::Doctor),
    /// List each provider's models, and whether it is ready
    Models(models::Models),
    /// List the roles, or show the system prompt that one assembles
    Roles(roles::Roles),
    /// List the flows, and the inputs that each takes
    Flows(flows::Flows),
    /// Write a commented file to start from
    New(new::New),
    /// Install a pack: a git repository's providers, launchers, roles, skills and flows
    ///
    /// It is linted and shown first, and nothing of it runs until you have agreed.
    Add(packs::Add),
    /// Move packs to the newest commits of their refs, once you have seen the difference
    Update(packs::Update),
    /// Remove a pack
    Remove(packs::Remove),
    /// List the packs, or show what one does
    Packs(packs::List),
    /// Let this project add providers, packs, flows, checks and settings, and replace roles
    ///
    /// Trust holds for the files exactly as they are shown. Any edit withdraws it.
    Trust(trust::TrustProject),
    /// Register relay with a coding agent or an editor
    #[command(after_help = "Example:\n  relay install claude --dry-run")]
    Install(install::Install),
    /// Undo `relay install`
    #[command(after_help = "Example:\n  relay uninstall codex --project")]
    Uninstall(install::Registration),
    /// Print a shell's completion script
    Completions(completions::Completions),
    /// Write a man page for each command
    Man(man::Man),
    /// Stand in front of an MCP server and record its traffic
    ///
    /// Give this to an agent as the server's command. Bytes pass unchanged, and the exit code is the
    /// server's.
    Record(record::Record),
    /// Be an MCP server that answers from a recording
    Replay(replay::Replay),
    /// Send a recording's calls to a live MCP server, and fail if an answer changed
    ///
    /// Exits with 0 if every answer is the same, 1 if one changed or did not come, and 2 if the server
    /// did not start or there is nothing to check.
    Check(check::Check),
    /// Find the first call at which two recordings went different ways
    ///
    /// Exits with 0 if they are the same, and 1 if not.
    Diff(diff::Diff),
    /// List, show, export and delete recorded MCP sessions
    Recordings(recordings::Recordings),
    #[command(flatten)]
    Unlisted(recordings::Unlisted),
    #[command(hide = true)]
    PiBridge(pi_bridge::PiBridge),
    /// Print the JSON Schema of a file format, or of a run's result
    Schema(schema::Schema),
    #[command(hide = true)]
    FinishPatch(finish_patch::FinishPatch),
    #[command(hide = true)]
    Worker(worker::Worker),
}

/// How a command ended when it could do its work. An `Err` is bad usage or configuration.
#[derive(Clone, Copy)]
enum Exit {
    Success,
    /// The run, lint or comparison failed.
    Failure,
    /// The code of a program that relay stood in for.
    Code(u8),
}

impl Exit {
    fn success_if(passed: bool) -> Self {
        if passed { Self::Success } else { Self::Failure }
    }
}

/// Runs the `relay` command with this process's arguments.
pub fn main() -> ExitCode {
    terminal::start_logging();
    // A supervisor lives as long as its server, and is smaller for never having run the parser.
    let ended =
        if supervise::is_asked_for() { supervise::execute() } else { help::parse().execute() };
    match ended {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Failure) => ExitCode::FAILURE,
        Ok(Exit::Code(code)) => ExitCode::from(code),
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error);
            ExitCode::from(2)
        }
    }
}

impl Cli {
    fn execute(self) -> anyhow::Result<Exit> {
        // Not left to clap, which refuses the empty value that a host's template leaves behind.
        let from_environment = std::env::var_os("RELAY_CONFIG_DIR").filter(|path| !path.is_empty());
        let config_dir = self.global.config_dir.or(from_environment.map(PathBuf::from));
        self.command.execute(&Global { config_dir })
    }
}

impl Command {
    fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        match self {
            Self::Serve(command) => command.execute(global),
            Self::Mcp(command) => command.execute(global),
            Self::Run(command) => command.execute(global),
            Self::Parallel(command) => command.execute(global),
            Self::Flow(command) => command.execute(global),
            Self::Runs(command) => command.execute(global),
            Self::Top(command) => command.execute(global),
            Self::Usage(command) => command.execute(global),
            Self::Lint(command) => command.execute(global),
            Self::Models(command) => command.execute(global),
            Self::Roles(command) => command.execute(global),
            Self::Flows(command) => command.execute(global),
            Self::Doctor(command) => command.execute(global),
            Self::New(command) => command.execute(global),
            Self::Schema(command) => command.execute(),
            Self::Add(command) => command.execute(global),
            Self::Update(command) => command.execute(global),
            Self::Remove(command) => command.execute(global),
            Self::Packs(command) => command.execute(global),
            Self::Trust(command) => command.execute(),
            Self::Install(command) => command.execute(global),
            Self::Uninstall(command) => command.uninstall(global),
            Self::Completions(command) => command.execute(),
            Self::Man(command) => command.execute(),
            Self::Record(command) => command.execute(),
            Self::Replay(command) => command.execute(),
            Self::Check(command) => command.execute(),
            Self::Diff(command) => command.execute(),
            Self::Recordings(command) => command.execute(),
            Self::Unlisted(command) => command.execute(),
            Self::PiBridge(command) => command.execute(global),
            Self::FinishPatch(command) => command.execute(),
            Self::Worker(command) => command.execute(global),
        }
    }
}

/// The project that a folder is in, and so the one whose runs a command means by default.
fn project_of(folder: Option<&Path>) -> Result<PathBuf, Failure> {
    Ok(Workdir::open(folder.unwrap_or(Path::new(".")), &[])?.root().to_owned())
}

/// Commands that need a runtime start their own, so the others pay nothing for it.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(work);
    // A blocked read of stdin would hold up an ordinary shutdown.
    runtime.shutdown_background();
    result
}
