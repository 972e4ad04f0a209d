//! What an agent said and did, as `relay runs transcript` and `relay top` show it.
//!
//! A transcript only ever grows at its end, so it reads the same live, afterwards and in a pipe.

mod calls;
mod render;
mod styled;
#[cfg(test)]
mod tests;
mod writer;

use std::thread;
use std::time::{Duration, Instant};

pub use self::styled::Styled;

use self::render::Renderer;
use crate::engine::{Engine, Journal, POLL};
use crate::run::{Event, Failure, Outcome};
use crate::store::{Store, StoredRun};

/// How long a run's owner may take to store the outcome after it has ended the journal.
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(2);

/// Renders a run's journal, a bounded piece at a time. Its calls block.
pub struct Reader {
    store: Store,
    id: String,
    journal: Journal,
    renderer: Renderer,
}

impl Reader {
    pub fn open(engine: &Engine, run: &StoredRun) -> Result<Self, Failure> {
        let id = run.summary.id.clone();
        let journal = engine.journal(&id)?;
        let mut renderer = Renderer::default();
        let task = if run.summary.is_batch { &run.summary.excerpt } else { &run.request.task };
        renderer.heading(&run.summary, task);
        Ok(Self { store: engine.history().clone(), id, journal, renderer })
    }

    /// The next piece. There is none while a run that is under way has nothing new.
    pub fn read(&mut self) -> Result<Option<Styled>, Failure> {
        let entries = self.journal.read()?;
        for entry in &entries {
            self.renderer.event(&entry.event);
            if matches!(entry.event, Event::Finished { .. })
                && let Some(outcome) = self.outcome()
            {
                self.renderer.totals(&outcome);
            }
        }
        let piece = self.renderer.take();
        Ok((!entries.is_empty() || !piece.as_str().is_empty()).then_some(piece))
    }

    pub fn is_over(&self) -> bool {
        self.journal.is_over()
    }

    /// Ends the transcript of a run that is under way.
    pub fn break_off(mut self) -> Styled {
        self.renderer.break_off(&self.id);
        self.renderer.take()
    }

    /// There is none if the run has been pruned meanwhile.
    fn outcome(&self) -> Option<Outcome> {
        let started = Instant::now();
        while self.store.is_running(&self.id) && started.elapsed() < OUTCOME_TIMEOUT {
            thread::sleep(POLL);
        }
        self.store.find_run_or_batch(&self.id).ok().map(|run| run.outcome)
    }
}
