//! Makes a run wait for its turn: among its provider's runs, and then among all of this process's.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::blocking;
use crate::catalog::LiveCatalog;
use crate::run::{ErrorCode, Failure};
use crate::store::Store;
use crate::store::liveness::LockFile;
use crate::store::queue::{Standing, Ticket};
use crate::transport;

/// How often the first run in a queue of several processes asks for its turn. The second waits
/// twice as long, and so on up to the last that is counted.
const ASK_AGAIN: Duration = Duration::from_millis(100);
const PLACES_COUNTED: usize = 9;

pub struct Admission {
    catalog: LiveCatalog,
    store: Store,
    /// The gate of all runs has no provider.
    gates: Mutex<HashMap<Option<String>, Arc<Gate>>>,
    queued: AtomicUsize,
}

/// The backend may run for as long as this is held.
pub struct Permit {
    // The slot goes first, so that it is free by the time that the next run is let through.
    _slot: Option<LockFile>,
    _passes: [Pass; 2],
}

/// Lets runs through in the order in which they came, while fewer than today's limit are inside.
struct Gate {
    catalog: LiveCatalog,
    provider: Option<String>,
    line: Mutex<Line>,
}

#[derive(Default)]
struct Line {
    inside: usize,
    waiting: VecDeque<oneshot::Sender<Pass>>,
}

struct Pass(Arc<Gate>);

/// One run on its way in. It counts as queued from the first time that it has to wait.
struct Applicant<'a, F> {
    admission: &'a Admission,
    on_queued: F,
    is_queued: bool,
}

impl Admission {
    pub fn new(catalog: LiveCatalog, store: Store) -> Self {
        Self { catalog, store, gates: Mutex::default(), queued: AtomicUsize::new(0) }
    }

    /// Fails if the queue is full, and else calls `on_queued` if the run has to wait in it.
    pub async fn admit(&self, provider: &str, on_queued: impl Fn()) -> Result<Permit, Failure> {
        let mut applicant = Applicant { admission: self, on_queued, is_queued: false };
        // In this order, a busy provider's queue takes no place from the other providers.
        let gate = self.gate(Some(provider));
        let own = applicant.pass(&gate).await?;
        let slot = applicant.take_slot(provider, &gate).await?;
        Ok(Permit { _slot: slot, _passes: [own, applicant.pass(&self.gate(None)).await?] })
    }

    fn gate(&self, provider: Option<&str>) -> Arc<Gate> {
        let mut gates = self.gates.lock();
        let gate = gates.entry(provider.map(String::from)).or_insert_with_key(|provider| {
            let (catalog, provider) = (self.catalog.clone(), provider.clone());
            Arc::new(Gate { catalog, provider, line: Mutex::default() })
        });
        Arc::clone(gate)
    }

    fn longest_queue(&self) -> usize {
        self.catalog.current().settings.limits.queued_runs
    }

    fn busy(&self) -> Failure {
        let message = format!("the queue is at `limits.queued_runs` ({})", self.longest_queue());
        Failure::new(ErrorCode::Busy, message).with_hint("try again when some runs have ended")
    }
}

impl<F: Fn()> Applicant<'_, F> {
    async fn pass(&mut self, gate: &Arc<Gate>) -> Result<Pass, Failure> {
        let mut reloads = self.admission.catalog.subscribe();
        let mut turn = gate.join();
        if let Ok(pass) = turn.try_recv() {
            return Ok(pass);
        }
        self.queue()?;
        loop {
            tokio::select! {
                pass = &mut turn => return Ok(pass.expect("a gate answers all who wait at it")),
                // The limit may have been raised.
                _ = reloads.changed() => gate.open(),
            }
        }
    }

    /// Waits for the provider's runs in other processes. Without a state folder to meet in, the
    /// limit still holds for this one.
    async fn take_slot(
        &mut self,
        provider: &str,
        gate: &Gate,
    ) -> Result<Option<LockFile>, Failure> {
        let (Some(_), Ok(state)) = (gate.limit(), self.admission.store.folder()) else {
            return Ok(None);
        };
        // A nested run has a queue of its own, or it could wait for ever behind its parent.
        let ticket = Ticket::new(state.queues().join(format!("{provider}.{}", transport::depth())));
        let ticket = Arc::new(ticket);
        let ask = async |most| {
            let (ticket, limit) = (Arc::clone(&ticket), gate.limit().unwrap_or(usize::MAX));
            blocking(move || ticket.ask(limit, most)).await.ok()
        };

        let longest = self.admission.longest_queue();
        let mut turn = ask(longest).await;
        if matches!(turn, Some(Standing::Behind(ahead)) if ahead >= longest) {
            return Err(self.admission.busy());
        }
        loop {
            match turn {
                Some(Standing::Behind(ahead)) => {
                    self.queue()?;
                    sleep(ASK_AGAIN * (1 + ahead.min(PLACES_COUNTED) as u32)).await;
                    turn = ask(PLACES_COUNTED).await;
                }
                Some(Standing::Admitted(slot)) => return Ok(Some(slot)),
                None => return Ok(None),
            }
        }
    }

    fn queue(&mut self) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.is_queued, true) {
            let ahead = self.admission.queued.fetch_add(1, Ordering::Relaxed);
            if ahead >= self.admission.longest_queue() {
                return Err(self.admission.busy());
            }
            self.admission.catalog.poll_settings();
            (self.on_queued)();
        }
        Ok(())
    }
}

impl<F> Drop for Applicant<'_, F> {
    fn drop(&mut self) {
        self.admission.queued.fetch_sub(usize::from(self.is_queued), Ordering::Relaxed);
    }
}

impl Gate {
    fn limit(&self) -> Option<usize> {
        let settings = &self.catalog.current().settings;
        let limit = match &self.provider {
            Some(id) => settings.provider(id)?.max_concurrency?,
            None => settings.limits.concurrent_runs,
        };
        Some(limit.max(1))
    }

    fn join(self: &Arc<Self>) -> oneshot::Receiver<Pass> {
        let (sender, turn) = oneshot::channel();
        self.line.lock().waiting.push_back(sender);
        self.open();
        turn
    }

    fn open(self: &Arc<Self>) {
        let limit = self.limit().unwrap_or(usize::MAX);
        while let Some(next) = self.let_one_in(limit) {
            // If it has left meanwhile, the pass is dropped, and so goes to the next.
            let _ = next.send(Pass(Arc::clone(self)));
        }
    }

    fn let_one_in(&self, limit: usize) -> Option<oneshot::Sender<Pass>> {
        let mut line = self.line.lock();
        while line.waiting.pop_front_if(|next| next.is_closed()).is_some() {}
        let has_room = line.inside < limit;
        let next = line.waiting.pop_front_if(|_| has_room)?;
        line.inside += 1;
        Some(next)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        self.0.line.lock().inside -= 1;
        self.0.open();
    }
}
