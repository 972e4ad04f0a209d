//! Wakes the owners of runs when another process has left one of them a request.
//!
//! The request itself is a file, which the owner finds in time even if no ring comes.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{Stream, stream};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until, timeout};

use super::Store;
use crate::sys::doorbell::{self, Listener};

/// A run looks no more often than this, and just this often where there is no doorbell.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);

/// An earlier relay cancels without ringing.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// All the runs of a process listen through one descriptor.
#[derive(Default)]
pub struct Doorbell(Mutex<Weak<NextRing>>);

struct NextRing {
    listener: Listener,
    is_over: AtomicBool,
    pipe: Arc<Pipe>,
}

/// It is removed once the process has no run, as a named pipe hangs tools that copy the state folder.
struct Pipe(PathBuf);

impl Drop for Pipe {
    fn drop(&mut self) {
        doorbell::remove(&self.0);
    }
}

impl Store {
    pub(super) fn ring_doorbell(&self) {
        if let Ok(state) = self.folder() {
            doorbell::ring(&state.doorbell());
        }
    }

    /// It is already listening for the next ring each time that it yields, so none is missed.
    pub(super) fn knocks(&self) -> impl Stream<Item = ()> + use<> {
        let start = (self.clone(), Instant::now(), None::<Arc<NextRing>>);
        stream::unfold(start, |(store, last, ring)| async move {
            if let Some(ring) = &ring {
                let _ = timeout(LONGEST_WAIT, ring.listener.rung()).await;
                ring.is_over.store(true, Ordering::Relaxed);
            }
            sleep_until(last + SHORTEST_WAIT).await;
            let next = store.next_ring().await;
            Some(((), (store, Instant::now(), next)))
        })
    }

    async fn next_ring(&self) -> Option<Arc<NextRing>> {
        let mut shared = self.0.doorbell.0.lock().await;
        let last = shared.upgrade();
        if last.as_ref().is_some_and(|ring| !ring.is_over.load(Ordering::Relaxed)) {
            return last;
        }
        let path = self.folder().ok()?.doorbell();
        let open = move || Some((Listener::open(&path).ok()?, path));
        let (listener, path) = spawn_blocking(open).await.ok()??;
        let pipe = last.map_or_else(|| Arc::new(Pipe(path)), |ring| Arc::clone(&ring.pipe));
        let ring = Arc::new(NextRing { listener, is_over: AtomicBool::new(false), pipe });
        *shared = Arc::downgrade(&ring);
        Some(ring)
    }
}
