//! The catalog of a process: loaded on first use, and replaced whole when files change.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Once, OnceLock, Weak};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::places::places;
use super::watcher::Watcher;
use super::{Catalog, Compiling};
use crate::diagnostic::worth_showing;

/// An editor's save is several events. A reload waits for this much quiet, but no longer than
/// `LONGEST_WAIT`.
const QUIET: Duration = Duration::from_millis(25);
const LONGEST_WAIT: Duration = Duration::from_millis(200);

const POLL_SETTINGS: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct LiveCatalog(Arc<Shared>);

struct Shared {
    config_dir: Option<PathBuf>,
    compiling: Compiling,
    current: OnceLock<Mutex<Arc<Catalog>>>,
    changes: watch::Sender<()>,
    /// Set once reloading is on.
    wake: OnceLock<Sender<()>>,
    watcher: Mutex<Option<Watcher>>,
    polling: Once,
}

impl LiveCatalog {
    /// Reads nothing yet.
    pub fn new(config_dir: Option<PathBuf>) -> Self {
        Self::compiling(config_dir, Compiling::AtOnce)
    }

    pub fn compiling(config_dir: Option<PathBuf>, compiling: Compiling) -> Self {
        Self(Arc::new(Shared {
            config_dir,
            compiling,
            current: OnceLock::new(),
            changes: watch::Sender::new(()),
            wake: OnceLock::new(),
            watcher: Mutex::new(None),
            polling: Once::new(),
        }))
    }

    /// A snapshot, which no reload changes. The first call blocks while the files are read.
    pub fn current(&self) -> Arc<Catalog> {
        let current = self.0.current.get_or_init(|| Mutex::new(self.0.load(None)));
        Arc::clone(&current.lock())
    }

    /// One that holds `catalog`, and never reloads.
    pub fn fixed(catalog: Catalog) -> Self {
        let live = Self::new(None);
        live.0.current.get_or_init(|| Mutex::new(Arc::new(catalog)));
        live.0.polling.call_once(|| {});
        live
    }

    #[cfg(test)]
    pub fn replace(&self, catalog: Catalog) {
        *self.0.snapshot() = Arc::new(catalog);
        self.0.changes.send_replace(());
    }

    /// Whether [`Self::current`] will return at once.
    pub fn is_loaded(&self) -> bool {
        self.0.current.get().is_some()
    }

    pub fn config_dir(&self) -> Option<&Path> {
        self.0.config_dir.as_deref()
    }

    /// Turns reloading on for as long as a clone of this handle lives. It too reads nothing yet.
    pub fn watch(&self) {
        let (wake, woken) = mpsc::channel();
        if self.0.wake.set(wake.clone()).is_err() {
            return;
        }
        if self.0.current.get().is_some() {
            // That load was not watched, and may be out of date already.
            let _ = wake.send(());
        }
        let shared = Arc::downgrade(&self.0);
        std::thread::spawn(move || reload_when_woken(&shared, &woken));
    }

    /// From now on reloads when a settings file changes, unless reloading is on already. It is for
    /// processes of which there may be hundreds, as a user can have only so many watchers.
    pub fn poll_settings(&self) {
        if self.0.wake.get().is_none() {
            let shared = Arc::downgrade(&self.0);
            self.0.polling.call_once(|| _ = std::thread::spawn(move || reload_when_saved(&shared)));
        }
    }

    /// Marked as changed after each reload.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.0.changes.subscribe()
    }
}

impl Shared {
    fn snapshot(&self) -> MutexGuard<'_, Arc<Catalog>> {
        self.current.wait().lock()
    }

    fn reload(&self) {
        let previous = Arc::clone(&self.snapshot());
        let next = self.load(Some(&previous));
        *self.snapshot() = next;
        tracing::info!("reloaded the configuration");
        self.changes.send_replace(());
    }

    fn load(&self, previous: Option<&Catalog>) -> Arc<Catalog> {
        let config_dir = self.config_dir.as_deref();
        let Some(wake) = self.wake.get() else {
            return Arc::new(Catalog::reload(config_dir, self.compiling, previous));
        };
        // Watching starts before reading, so that no change falls between the two.
        let watcher = Watcher::start(&places(config_dir), wake);
        *self.watcher.lock() = watcher;
        let catalog = Catalog::reload(config_dir, self.compiling, previous);
        log_new_errors(&catalog, previous);
        Arc::new(catalog)
    }
}

fn reload_when_woken(shared: &Weak<Shared>, woken: &Receiver<()>) {
    while woken.recv().is_ok() {
        let started = Instant::now();
        while woken.recv_timeout(QUIET).is_ok() && started.elapsed() < LONGEST_WAIT {}
        let Some(shared) = shared.upgrade() else { return };
        shared.reload();
    }
}

fn reload_when_saved(shared: &Weak<Shared>) {
    let mut seen: Option<Vec<Option<SystemTime>>> = None;
    while let Some(shared) = shared.upgrade() {
        let catalog = Arc::clone(&shared.snapshot());
        let files = catalog.layers.iter().map(|layer| layer.settings_file().ok().flatten());
        let saved: Vec<_> = files.map(|file| file?.metadata().ok()?.modified().ok()).collect();
        if seen.replace(saved.clone()).is_some_and(|seen| seen != saved) {
            shared.reload();
        }
        drop((catalog, shared));
        std::thread::sleep(POLL_SETTINGS);
    }
}

fn log_new_errors(catalog: &Catalog, previous: Option<&Catalog>) {
    let errors = |catalog: &Catalog| -> Vec<String> {
        let errors: Vec<_> = catalog.diagnostics().iter().filter(|it| it.is_error()).collect();
        worth_showing(&errors).map(ToString::to_string).collect()
    };
    let logged: HashSet<_> = previous.into_iter().flat_map(errors).collect();
    for error in errors(catalog).into_iter().filter(|error| !logged.contains(error)) {
        tracing::warn!("{error}");
    }
}
