use std::io::{self, IsTerminal, Read};
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use serde_json::Value;

use crate::catalog::Catalog;
use crate::cli::flags::{BudgetArgs, CHECKS, LIMITS, LaunchArgs, PLACE, PROMPT, choice, input};
use crate::cli::terminal;
use crate::cli::unread_stdin::UnreadStdin;
use crate::config::{self, Limits};
use crate::diagnostic::Source;
use crate::manifest::{self, Syntax};
use crate::role::{Expectation, needs_task};
use crate::run::{
    Diff, ErrorCode, Failure, Isolation, OnLimit, Request, STDIN, Thinking, Tools, millis, text,
};

#[derive(Args)]
pub struct RequestArgs {
    /// What to do. Without it, or as `-`, it is read from stdin. A role with --file or --diff needs
    /// none
    task: Option<String>,
    /// The backend; see `relay models` [default: that of the setting `default_model`, else the first
    /// agent CLI that is installed]
    #[arg(long, short)]
    provider: Option<String>,
    /// A model, a route or PROVIDER/MODEL, with an optional :LEVEL. Repeated, each gets the task
    #[arg(long, short)]
    model: Vec<String>,
    /// A persona, with its model, tools and limits; see `relay roles`
    #[arg(long)]
    role: Option<String>,
    /// From read,grep,find,ls,bash,edit,write,web, or none. Without bash, edit and write, the run is
    /// read-only [default: all but web]
    #[arg(long, value_name = "A,B")]
    tools: Option<Tools>,
    /// A text file to put before the task, or `-` for stdin; may be repeated
    #[arg(long, value_name = "PATH")]
    file: Vec<String>,
    /// Put the uncommitted changes before the task, or all since the merge base with REF
    #[arg(long, value_name = "REF", require_equals = true)]
    diff: Option<Option<Diff>>,
    /// Print the run's id and return, while the run goes on; see `relay runs wait`
    #[arg(long)]
    detach: bool,
    /// Continue an earlier run, by the start of its id or `last`
    #[arg(long, value_name = "RUN")]
    resume: Option<String>,
    /// A shell command that must pass afterwards, such as the tests
    #[arg(long, value_name = "CMD", help_heading = CHECKS)]
    check: Option<String>,
    /// How often a failed check goes back to the agent [default: 0]
    #[arg(long, value_name = "N", help_heading = CHECKS)]
    retries: Option<u32>,
    /// Paths that the agent may not change; may be repeated
    #[arg(long, value_name = "GLOB", help_heading = CHECKS)]
    protect: Vec<String>,
    /// A value that the structured answer must have; may be repeated
    #[arg(long, value_name = "FIELD=VALUE", value_parser = Expectation::shorthand)]
    #[arg(help_heading = CHECKS)]
    expect: Vec<Value>,
    /// A JSON Schema that the answer must match, inline or in a file
    #[arg(long, value_name = "FILE|JSON", help_heading = CHECKS)]
    output_schema: Option<String>,
    /// A role that chooses among several models, such as `judge`
    #[arg(long, value_name = "ROLE", help_heading = CHECKS)]
    judge: Option<String>,
    /// Background to put before the task
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = PROMPT)]
    context: Option<String>,
    /// Instructions to add to the system prompt, after the role's
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = PROMPT)]
    system: Option<String>,
    /// A value for one of the role's inputs; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = input, help_heading = PROMPT)]
    input: Vec<(String, String)>,
    /// An image to look at; may be repeated
    #[arg(long, value_name = "FILE|URL", help_heading = PROMPT)]
    image: Vec<String>,
    /// An MCP server for the agent, by its URL or its name in relay.toml; may be repeated
    #[arg(long, value_name = "URL|NAME", help_heading = PROMPT)]
    mcp: Vec<String>,
    /// How hard the model thinks
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = choice::<Thinking>())]
    #[arg(help_heading = PROMPT)]
    thinking: Option<Thinking>,
    /// The folder to work in [default: this one]
    #[arg(long, value_name = "DIR", help_heading = PLACE)]
    workdir: Option<PathBuf>,
    /// Work in a copy, and apply its changes (worktree) or keep them as a patch (patch)
    #[arg(long, value_name = "MODE", ignore_case = true, value_parser = choice::<Isolation>())]
    #[arg(help_heading = PLACE)]
    isolation: Option<Isolation>,
    #[command(flatten)]
    launch: LaunchArgs,
    /// How long the run may take, such as 90s or 5m [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(help_heading = LIMITS)]
    timeout: Option<Duration>,
    /// How long the backend may be silent [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    #[arg(help_heading = LIMITS)]
    idle_timeout: Option<Duration>,
    #[command(flatten)]
    budget: BudgetArgs,
    /// If the quota runs out halfway: hand over to the route's next target, or wait [default: fail]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = choice::<OnLimit>())]
    #[arg(help_heading = LIMITS)]
    on_limit: Option<OnLimit>,
}

impl RequestArgs {
    /// If the request has no use for stdin, it comes with a watch on it.
    pub fn read(mut self, catalog: &Catalog) -> anyhow::Result<(Request, Option<UnreadStdin>)> {
        self.warn_of_value_as_task();
        let (task, limits) = (self.task.take(), &catalog.settings.limits);
        let mut request = self.without_task(limits)?;
        let attaches_stdin = request.files.iter().any(|file| file == STDIN);
        let role = request.role.as_deref().and_then(|name| catalog.role(name).ok());
        let task_is_stdin = match &task {
            Some(task) => task == STDIN,
            None => !attaches_stdin && needs_task(role.map(AsRef::as_ref), &request),
        };
        if task_is_stdin && attaches_stdin {
            let message = "stdin cannot be both the task and a file";
            let failure = Failure::new(ErrorCode::InvalidArgs, message);
            return Err(failure.with_hint("give the task as an argument").into());
        }
        request.task =
            if task_is_stdin { read_task(limits.input_bytes)? } else { task.unwrap_or_default() };
        if attaches_stdin {
            request.stdin = Some(read_stdin(limits.input_bytes)?);
        }
        let unread = (!task_is_stdin && !attaches_stdin)
            .then(|| UnreadStdin::watch("to send it along, use `… | relay run --file - WORDS`"));
        Ok((request, unread))
    }

    /// `--file a b` and `--diff main` would run, with the last word as their task.
    fn warn_of_value_as_task(&self) {
        let Some(task) = self.task.as_deref().filter(|task| *task != STDIN) else { return };
        if !self.file.is_empty() && Path::new(task).is_file() {
            terminal::warn(&format!("`{task}` is the task; to attach it, give it its own --file"));
        } else if !self.protect.is_empty() && Path::new(task).exists() {
            terminal::warn(&format!("`{task}` is the task; put the glob of --protect in quotes"));
        } else if self.diff == Some(None) && !task.contains(char::is_whitespace) {
            terminal::warn(&format!("`{task}` is the task; if it is a ref, write --diff={task}"));
        }
    }

    fn without_task(self, limits: &Limits) -> anyhow::Result<Request> {
        Ok(Request {
            workdir: self.workdir,
            context: self.context,
            system: self.system,
            files: self.file.into_iter().map(file_from_this_folder).collect(),
            diff: self.diff.map(|diff| diff.unwrap_or(Diff::Uncommitted)),
            role: self.role,
            provider: self.provider,
            models: self.model,
            judge: self.judge,
            inputs: self.input.into_iter().collect(),
            check: self.check,
            retries: self.retries,
            protect: self.protect,
            expect: all_of(self.expect)?,
            budget: self.budget.budget(),
            on_limit: self.on_limit,
            thinking: self.thinking,
            tools: self.tools,
            images: self.image.into_iter().map(image_from_this_folder).collect(),
            mcps: self.mcp,
            timeout_ms: self.timeout.map(millis),
            idle_timeout_ms: self.idle_timeout.map(millis),
            resume: self.resume,
            output_schema: self
                .output_schema
                .map(|schema| read_schema(&schema, limits))
                .transpose()?,
            isolation: self.isolation,
            sandbox: self.launch.sandbox(),
            launcher: self.launch.launcher,
            detach: self.detach.then_some(true),
            ..Request::default()
        })
    }
}

/// A table of conditions holds if each does.
fn all_of(conditions: Vec<Value>) -> Result<Option<Value>, Failure> {
    let mut conditions = conditions.into_iter();
    let Some(first) = conditions.next() else { return Ok(None) };
    let both = |all, next| match (all, next) {
        (Value::Object(mut all), Value::Object(next))
            if next.keys().all(|it| !all.contains_key(it)) =>
        {
            all.extend(next);
            Ok(all.into())
        }
        _ => Err(Failure::new(ErrorCode::InvalidArgs, "each --expect must name another field")
            .with_hint(
                r#"for one of several values, write --expect '{"verdict": ["PASS", "SKIP"]}'"#,
            )),
    };
    conditions.try_fold(first, both).map(Some)
}

/// Reads one byte past the limit, so that what is too long is refused rather than cut.
pub fn read_stdin(limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let most = (limit as u64).saturating_add(1);
    io::stdin().take(most).read_to_end(&mut bytes).context("cannot read stdin")?;
    Ok(bytes)
}

fn read_task(limit: usize) -> anyhow::Result<String> {
    if io::stdin().is_terminal() {
        let failure = Failure::new(ErrorCode::InvalidArgs, "there is no task");
        return Err(failure.with_hint("give it as an argument, or pipe it in").into());
    }
    let bytes = read_stdin(limit)?;
    if bytes.len() > limit {
        // Decoding might shorten it, and the engine must see that it is too long.
        return Ok(String::from_utf8_lossy(&bytes).into_owned());
    }
    let task = text::decode(&bytes);
    if task.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(&bytes).is_err() {
        terminal::warn("the task is not UTF-8, so some of its characters were replaced");
    }
    Ok(task)
}

/// A path typed in a shell is relative to the shell's folder, not to `--workdir`.
fn image_from_this_folder(image: String) -> String {
    Path::new(&image)
        .canonicalize()
        .ok()
        .and_then(|path| path.into_os_string().into_string().ok())
        .unwrap_or(image)
}

/// Unlike an image, a file is always a path, and a link keeps its name for the label.
fn file_from_this_folder(file: String) -> String {
    // A shell leaves the `~` of `--file=~/a` for the engine to expand.
    if file == STDIN || Path::new(&file).starts_with("~") {
        return file;
    }
    let full = path::absolute(&file).ok().and_then(|it| it.into_os_string().into_string().ok());
    full.unwrap_or(file)
}

fn read_schema(given: &str, limits: &Limits) -> anyhow::Result<Value> {
    let source = if given.trim_start().starts_with('{') {
        Source::new("--output-schema", given)
    } else {
        config::read_file(Path::new(given), limits.file_bytes)?
    };
    let syntax = Syntax::of(&source.path).unwrap_or(Syntax::Yaml);
    Ok(manifest::parse(&source, syntax, limits.nesting)?.to_json())
}
