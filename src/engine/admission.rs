use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::config::Settings;

/// A provider, or all of them, and its limit: a changed setting starts a new queue.
type Key = (Option<String>, usize);

/// Queues attempts, first come first served, by provider and then for the whole process.
#[derive(Default)]
pub struct Admission {
    queues: Mutex<HashMap<Key, Arc<Semaphore>>>,
}

impl Admission {
    /// The attempt may run for as long as the permits are held.
    pub async fn admit(
        &self,
        provider: &str,
        settings: &Settings,
    ) -> [Option<OwnedSemaphorePermit>; 2] {
        // In this order, a busy provider's queue takes no place from the other providers.
        let own = match settings.provider(provider).and_then(|it| it.max_concurrency) {
            Some(limit) => self.queue(Some(provider), limit).acquire_owned().await.ok(),
            None => None,
        };
        [own, self.queue(None, settings.limits.concurrent_runs).acquire_owned().await.ok()]
    }

    fn queue(&self, provider: Option<&str>, limit: usize) -> Arc<Semaphore> {
        let mut queues = self.queues.lock().unwrap_or_else(PoisonError::into_inner);
        let queue = queues.entry((provider.map(String::from), limit));
        Arc::clone(
            queue.or_insert_with(|| Semaphore::new(limit.clamp(1, Semaphore::MAX_PERMITS)).into()),
        )
    }
}
