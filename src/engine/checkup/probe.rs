//! Starts a CLI as a run would, but with other arguments and no input.

use crate::transport::Control;
use tempfile::TempDir;

use crate::catalog::Catalog;
use crate::engine::printed::Printed;
use crate::provider::{Input, Provider};
use crate::run::{Ending, ErrorCode, Failure};
use crate::transport;

pub struct Probe<'a> {
    pub provider: &'a Provider,
    catalog: &'a Catalog,
    cancel: &'a Control,
    /// The least that can be planned.
    pub input: Input,
    /// Empty, so that no project's settings or hooks play a part.
    _workdir: TempDir,
}

#[derive(PartialEq)]
pub struct Reaction {
    ending: Ending,
    version: Option<String>,
    /// Both streams, stderr first.
    pub text: String,
}

impl<'a> Probe<'a> {
    /// Fails if the program cannot be started.
    pub async fn new(
        catalog: &'a Catalog,
        provider: &'a Provider,
        cancel: &'a Control,
    ) -> Result<Self, Failure> {
        let workdir = TempDir::new().map_err(|error| {
            Failure::new(ErrorCode::ConfigError, format!("cannot make a temporary folder: {error}"))
        })?;
        let input = Input {
            model: provider.models.required.then(|| provider.models.example()),
            vars: catalog.vars(provider)?,
            workdir: workdir.path().to_owned(),
            scratch: transport::scratch_path(&uuid::Uuid::new_v4().to_string()),
            home: catalog.environment.home().map(Into::into).unwrap_or_default(),
            ..Input::default()
        };
        let mut probe = Self { provider, catalog, cancel, input, _workdir: workdir };
        if !provider.version_args().is_empty() {
            let reaction = probe.run(&probe.input, provider.version_args()).await?;
            reaction.check_started()?;
            probe.input.version = reaction.version;
        }
        Ok(probe)
    }

    pub fn version(&self) -> Option<&str> {
        self.input.version.as_deref()
    }

    /// Runs the program with the environment and the scratch files that `input` would have.
    pub async fn run(&self, input: &Input, args: &[String]) -> Result<Reaction, Failure> {
        let mut plan = self.catalog.plan(self.provider, input.clone())?.plan;
        if let Some(process) = plan.process_mut() {
            (process.args, process.stdin) = (args.to_vec(), None);
        }
        let (printed, ending) = Printed::by(&plan, self.cancel).await?;
        let version = printed.version().filter(|_| ending == Ending::Exited(0));
        let text = [printed.stderr, printed.stdout].join(&b'\n');
        let text = console::strip_ansi_codes(&String::from_utf8_lossy(&text)).into_owned();
        Ok(Reaction { ending, version, text: self.catalog.secrets.mask(text.trim()).into_owned() })
    }
}

impl Reaction {
    pub fn is_refusal(&self) -> bool {
        self.ending.exit_code().is_some_and(|code| code != 0)
    }

    /// Not every program has a version flag, but these endings mean that it did not run at all, as
    /// when a script's interpreter is missing.
    fn check_started(&self) -> Result<(), Failure> {
        if !matches!(self.ending, Ending::Exited(126 | 127) | Ending::Signalled(_)) {
            return Ok(());
        }
        let cause = self.text.lines().next().unwrap_or("it printed nothing");
        Err(Failure::new(ErrorCode::ProviderError, format!("the program does not start: {cause}"))
            .with_hint("install it again, along with what it runs on"))
    }
}
