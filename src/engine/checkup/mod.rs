//! What `relay doctor` finds out about a provider.

mod drift;
mod greeting;
mod probe;

use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Map;
use url::{Origin, Url};

use self::probe::Probe;
use super::Engine;
use crate::catalog::{Catalog, check_reachable};
use crate::config::LayerKind;
use crate::diagnostic::Diagnostic;
use crate::run::{Failure, Outcome, Request, Status, Tools};
use crate::workspace::Workdir;

const LIVE_TIMEOUT_MS: u64 = 120_000;

#[derive(Default, Serialize)]
pub struct Checkup {
    pub id: String,
    /// The program's path, or the server's address.
    pub address: Option<String>,
    pub version: Option<String>,
    /// The environment variables that give it a secret.
    pub keys: Vec<String>,
    /// Whether it is installed, running or configured at all, even if it does not work.
    pub set_up: bool,
    /// Why it cannot take a task.
    pub problem: Option<Failure>,
    /// The manifest's flags that the installed program does not take.
    pub drift: Vec<Diagnostic>,
    /// What came of a real task, if one was sent.
    pub live: Option<Arc<Outcome>>,
}

impl Checkup {
    pub fn live_error(&self) -> Option<&Failure> {
        self.live.as_ref()?.error.as_ref()
    }

    pub fn is_ready(&self) -> bool {
        self.problem.is_none()
            && !self.drift.iter().any(Diagnostic::is_error)
            && self.live.as_ref().is_none_or(|outcome| outcome.status == Status::Success)
    }
}

impl Engine {
    /// Spends no token.
    pub async fn check_up(&self, id: &str) -> Checkup {
        let mut checkup = Checkup { id: id.to_owned(), ..Checkup::default() };
        checkup.problem = self.examine(&mut checkup).await.err();
        checkup.set_up = checkup.problem.is_none() || is_set_up(&*self.catalog().await, id);
        checkup
    }

    /// Sends one tiny task, with as few tools as the backend allows.
    pub async fn try_live(&self, id: &str, model: Option<String>) -> Result<Arc<Outcome>, Failure> {
        let catalog = self.catalog().await;
        let provider = catalog.provider(id).ok();
        let first_listed = || {
            let models = &provider.filter(|it| it.models.required)?.models;
            models.default.clone().or_else(|| Some(models.listed().next()?.0.to_owned()))
        };
        let roots = &catalog.settings.allowed_roots;
        let is_here_allowed = Workdir::open(Path::new("."), roots).is_ok();
        let request = Request {
            task: "Reply with the one word OK, and do nothing else.".into(),
            provider: Some(id.to_owned()),
            model: model.or_else(first_listed),
            tools: provider
                .map(|provider| provider.capabilities())
                .filter(|it| it.uses_tools && (it.can_be_read_only || it.may_write_unasked))
                .map(|_| Tools::read_only()),
            workdir: roots.first().filter(|_| !is_here_allowed).cloned(),
            timeout_ms: Some(LIVE_TIMEOUT_MS),
            ..Request::default()
        };
        Ok(self.submit(request).await.wait().await?.outcome)
    }

    async fn examine(&self, checkup: &mut Checkup) -> Result<(), Failure> {
        let catalog = self.catalog().await;
        let provider = catalog.provider(&checkup.id)?;
        let names = provider.vars.iter().filter(|var| var.secret).flat_map(|var| &var.env);
        checkup.keys =
            names.filter(|name| catalog.environment.get(name).is_some()).cloned().collect();
        let address = catalog.locate(&checkup.id)?;
        if !provider.capabilities().starts_program {
            // The rest of a URL may hold a password.
            let origin = Url::parse(&address).ok().map(|url| url.origin()).filter(Origin::is_tuple);
            checkup.address = origin.map(|origin| origin.ascii_serialization());
            return check_reachable(provider, &address).await;
        }
        checkup.address = Some(address);
        let probe = Probe::new(&catalog, provider, &self.0.stopping).await?;
        checkup.version = probe.version().map(str::to_owned);
        checkup.drift = drift::find(&probe).await?;
        let plan = catalog.plan(provider, probe.input.clone())?.plan;
        greeting::greet(provider, &plan, &catalog.secrets, &self.0.stopping).await
    }
}

/// Whether the user has given a provider a file, settings, its program, a key that it needs or an
/// address. Its other variables say nothing, since providers share them.
fn is_set_up(catalog: &Catalog, id: &str) -> bool {
    let is_bundled = catalog.entry(id).is_ok_and(|entry| entry.layer == LayerKind::Bundled);
    let Ok(provider) = catalog.provider(id) else { return true };
    let is_installed = provider.capabilities().starts_program && catalog.locate(id).is_ok();
    let defaults = provider.vars.resolve(id, |_| None, &Map::new());
    let [given, default] = [catalog.vars(provider), defaults]
        .map(|vars| Some(provider.address(&vars.ok()?, Path::new(""))));
    !is_bundled || catalog.settings.provider(id).is_some() || is_installed || given != default
}
