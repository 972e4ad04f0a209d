//! Makes a run wait for its turn: among its provider's runs, and then among all of this process's.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::sleep;

use super::{blocking, lock};
use crate::catalog::LiveCatalog;
use crate::run::{ErrorCode, Failure};
use crate::store::{Slot, Store};
use crate::transport;

/// How often a run that waits behind those of other processes looks again.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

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
    _slot: Option<Arc<Slot>>,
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
        let mut gates = lock(&self.gates);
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
    ) -> Result<Option<Arc<Slot>>, Failure> {
        let (Some(_), Ok(state)) = (gate.limit(), self.admission.store.folder()) else {
            return Ok(None);
        };
        // A nested run has a queue of its own, or it could wait for ever behind its parent.
        let queue = state.slots().join(format!("{provider}.{}", transport::depth()));
        let Ok(slot) = blocking(|| Slot::take(queue)).await.map(Arc::new) else { return Ok(None) };
        // The whole queue is counted only once, to see whether it is full.
        let mut room = Some(self.admission.longest_queue());
        while let Some(limit) = gate.limit() {
            let (own, full) =
                (Arc::clone(&slot), room.take().map(|room| limit.saturating_add(room)));
            match blocking(move || own.ahead(full.unwrap_or(limit))).await {
                Ok(ahead) if Some(ahead) == full => return Err(self.admission.busy()),
                Ok(ahead) if ahead >= limit => self.queue()?,
                _ => break,
            }
            sleep(LOOK_AGAIN).await;
        }
        Ok(Some(slot))
    }

    fn queue(&mut self) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.is_queued, true) {
            let ahead = self.admission.queued.fetch_add(1, Ordering::Relaxed);
            if ahead >= self.admission.longest_queue() {
                return Err(self.admission.busy());
            }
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
        lock(&self.line).waiting.push_back(sender);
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
        let mut line = lock(&self.line);
        while line.waiting.pop_front_if(|next| next.is_closed()).is_some() {}
        let has_room = line.inside < limit;
        let next = line.waiting.pop_front_if(|_| has_room)?;
        line.inside += 1;
        Some(next)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        lock(&self.0.line).inside -= 1;
        self.0.open();
    }
}
