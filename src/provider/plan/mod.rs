//! From a request to the exact argv, files or HTTP request.

mod acp;
mod calling;
mod cli;
mod confined;
mod files;
mod fit;
mod http;
mod schema;
mod scope;
mod stdio_server;
mod steer;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use confined::{Footprint, State};
pub(super) use scope::variables;

pub(super) use self::acp::Acp;
use self::cli::Cli;
pub use self::cli::check_passable;
use self::http::Http;
pub use self::stdio_server::StdioServer;
pub(super) use self::steer::Steer;
use super::spec::ProviderSpec;
use super::{Image, Provider, Vars};
use crate::diagnostic::{Diagnostic, Origin};
use crate::run::{Calling, ErrorCode, Failure, Plan, ProcessPlan, Sampling, Thinking, Tools, Turn};
use crate::shape::{Reads, Scope, Variable, Word};

/// A request, resolved and assembled for one provider.
#[derive(Clone, Default)]
pub struct Input {
    pub prompt: String,
    pub system: Option<String>,
    pub replace_system: bool,
    /// Whether the CLI is to read no context file by itself, as it would follow a stray link.
    pub skip_context: bool,
    /// Whether relay's sandbox holds the program to the run's paths.
    pub confined: bool,
    /// Whether to leave `cli.steer` unused, as the program waits for the end of its stdin.
    pub skip_steering: bool,
    pub history: Vec<Turn>,
    pub calling: Calling,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// Absent when nobody asked for particular tools.
    pub tools: Option<Tools>,
    pub images: Vec<Image>,
    pub mcps: Vec<String>,
    pub stdio_mcps: Vec<StdioServer>,
    pub session: Option<String>,
    pub output_schema: Option<Value>,
    pub sampling: Sampling,
    pub vars: Vars,
    pub version: Option<String>,
    pub workdir: PathBuf,
    pub scratch: PathBuf,
    pub home: PathBuf,
}

#[derive(Debug)]
pub struct Planned {
    pub plan: Plan,
    /// The id that is sent, which may be the provider's default.
    pub model: Option<String>,
    /// Whether the model is given the client's functions.
    pub has_functions: bool,
    /// What the backend cannot do as asked.
    pub warnings: Vec<String>,
}

/// Gives the text of a file that a `merge` starts from, if there is one.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Result<Option<String>, Failure>;

#[derive(Debug)]
pub(super) enum Launch {
    Cli(Box<Cli>),
    Http(Box<Http>),
    Acp(Box<Acp>),
}

impl Launch {
    pub fn compile(
        spec: &mut ProviderSpec,
        file: &Origin,
        variables: Vec<(&'static str, Variable)>,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<(Self, Reads)> {
        let tables = [
            spec.cli.as_ref().map(|it| ("cli", &it.origin)),
            spec.http.as_ref().map(|it| ("http", &it.origin)),
            spec.acp.as_ref().map(|it| ("acp", &it.origin)),
        ];
        if let [(one, first), (other, second), ..] =
            Vec::from_iter(tables.into_iter().flatten())[..]
        {
            let origin = if first.path() == file.path() { first } else { second };
            let message = format!("there is both `{one}` and `{other}`");
            let problem = Diagnostic::error("two-transports", origin, message);
            problems.push(problem.with_hint("remove one; `unset` removes an inherited one"));
            return None;
        }
        if let Some(cli) = &spec.cli {
            let (cli, reads) = Cli::compile("cli", cli, variables, problems)?;
            Some((Self::Cli(cli.into()), reads))
        } else if let Some(http) = &spec.http {
            let (http, reads) = Http::compile(http, variables, problems)?;
            Some((Self::Http(http.into()), reads))
        } else if let Some(acp) = spec.acp.take() {
            let (acp, reads) = Acp::compile(acp, variables, problems)?;
            Some((Self::Acp(acp.into()), reads))
        } else {
            let problem =
                Diagnostic::error("missing-key", file, "there is no `cli`, `http` or `acp`");
            problems.push(problem.with_hint(
                "add one, or `extends`; a file that is only a parent has a name that starts with `_`",
            ));
            None
        }
    }
}

impl Provider {
    pub fn plan(&self, input: Input, read_file: ReadFile<'_>) -> Result<Planned, Failure> {
        let mut fitted = self.fit(input)?;
        let has_functions = !fitted.input.calling.functions.is_empty();
        let request = self.acp().map(|acp| acp.request(&fitted)).unwrap_or_default();
        let (values, image_files) = self.values(&mut fitted);
        let (fields, sent) = (Scope::Fields(&values), RefCell::default());
        let scope = fields.watching(&sent);
        let secret_files = fitted.input.secret_files();
        let process = |cli: &Cli| -> Result<_, Failure> {
            let mut process = cli.plan(&scope, read_file)?;
            if let Some(steer) = cli.steer.as_ref().filter(|_| fitted.steerable) {
                process.stdin = Some(steer.first_lines(process.stdin.unwrap_or_default(), &scope));
                process.startup = Some(steer.startup);
            }
            process.keeps_stdin = fitted.steerable || self.acp().is_some();
            process.files.extend(image_files.into_iter().chain(secret_files));
            let needs_scratch = self.reads.uses("scratch") || !process.files.is_empty();
            process.scratch = needs_scratch.then_some(fitted.input.scratch);
            process.workdir = fitted.input.workdir;
            process.tools = Some(fitted.tools);
            Ok(process)
        };
        let plan = match &self.launch {
            Launch::Http(http) => Plan::Http(http.plan(fitted.endpoint, &scope)),
            Launch::Cli(cli) => Plan::Cli(process(cli)?),
            Launch::Acp(acp) => {
                let process = ProcessPlan { startup: Some(acp.startup), ..process(&acp.cli)? };
                Plan::Acp { process, session: acp.plan(request, &scope).into() }
            }
        };
        let sent = sent.into_inner();
        if !sent.uses("prompt") && plan.session().is_none() {
            let message = format!("{} would not be sent this task ({})", self.id, self.origin);
            return Err(Failure::new(ErrorCode::ConfigError, message).with_hint(
                "each {{prompt}} of the manifest is under a `when` or `each` that does not apply; add an `else`",
            ));
        }
        fitted.warnings.extend(self.unsent_sampling(&fitted.input.sampling, &sent));
        Ok(Planned { plan, model: fitted.input.model, has_functions, warnings: fitted.warnings })
    }

    /// The arguments of a CLI's plan, each with its place in the manifest.
    pub fn arguments(&self, input: Input) -> Result<Vec<Word>, Failure> {
        let (values, _) = self.values(&mut self.fit(input)?);
        let args = self.cli().and_then(|cli| cli.args.as_ref());
        Ok(args.map(|args| args.words(&Scope::Fields(&values))).unwrap_or_default())
    }

    /// The program of a CLI, or the address of an API, as far as it is known without a request.
    pub fn address(&self, vars: &Vars, home: &Path) -> String {
        let values = scope::before_planning(vars, home, false, false);
        let shape = match &self.launch {
            Launch::Cli(cli) => &cli.program,
            Launch::Acp(acp) => &acp.cli.program,
            Launch::Http(http) => &http.url,
        };
        shape.text(&Scope::Fields(&values)).unwrap_or_default()
    }

    /// Where a CLI's program is named, which may be in a manifest that this one extends.
    pub fn program_origin(&self) -> Option<&Origin> {
        Some(self.cli()?.program.origin())
    }

    pub fn version_args(&self) -> &[String] {
        self.cli().map_or(&[], |cli| &cli.version_args)
    }

    /// The context files that the CLI finds by itself, and so must not be sent.
    pub fn context_files_read(
        &self,
        vars: &Vars,
        read_only: bool,
        replace_system: bool,
    ) -> Vec<String> {
        let values = || scope::before_planning(vars, Path::new(""), read_only, replace_system);
        let names = self.cli().and_then(|cli| cli.reads_context.as_ref());
        names.map(|names| names.texts(&Scope::Fields(&values()))).unwrap_or_default()
    }

    pub fn is_sandboxed(&self, vars: &Vars, read_only: bool) -> bool {
        let values = scope::before_planning(vars, Path::new(""), read_only, false);
        self.cli()
            .and_then(|cli| cli.sandbox.as_ref())
            .is_some_and(|when| when.holds(&Scope::Fields(&values)))
    }

    /// The name of the manifest's table that says how the backend is reached.
    pub fn transport(&self) -> &'static str {
        match self.launch {
            Launch::Cli(_) => "cli",
            Launch::Http(_) => "http",
            Launch::Acp(_) => "acp",
        }
    }

    pub(super) fn cli(&self) -> Option<&Cli> {
        match &self.launch {
            Launch::Cli(cli) => Some(cli),
            Launch::Acp(acp) => Some(&acp.cli),
            Launch::Http(_) => None,
        }
    }

    pub(super) fn steer(&self) -> Option<&Steer> {
        self.cli()?.steer.as_ref()
    }

    pub(super) fn acp(&self) -> Option<&Acp> {
        if let Launch::Acp(acp) = &self.launch { Some(acp) } else { None }
    }
}
