//! A run's events as any process reads them, while it runs or long after.

use std::thread;

use tokio::sync::mpsc;

use super::{Engine, POLL};
use crate::run::{Event, Failure};
use crate::store::{Entry, JournalReader};

/// How many events wait for a slow reader before the journal is read no further.
const READ_AHEAD: usize = 256;

/// Its calls block. Its last entry is always [`Event::Finished`], even if the run's owner was killed.
pub struct Journal {
    engine: Engine,
    id: String,
    /// Absent for a run from before journals, whose log is decoded instead.
    reader: Option<JournalReader>,
    next_seq: u64,
    is_over: bool,
}

impl Engine {
    /// `id` is a run's full id.
    pub fn journal(&self, id: &str) -> Result<Journal, Failure> {
        let reader = JournalReader::open(self.history().files(id)?.journal())?;
        Ok(Journal { engine: self.clone(), id: id.to_owned(), reader, next_seq: 0, is_over: false })
    }

    pub(super) fn follow_journal(&self, id: &str) -> mpsc::Receiver<Result<Event, Failure>> {
        let (sender, events) = mpsc::channel(READ_AHEAD);
        let (engine, id) = (self.clone(), id.to_owned());
        tokio::task::spawn_blocking(move || {
            let follow = || {
                let mut journal = engine.journal(&id)?;
                while !journal.is_over() && !sender.is_closed() {
                    let entries = journal.read()?;
                    if entries.is_empty() {
                        thread::sleep(POLL);
                    }
                    entries.into_iter().for_each(|entry| _ = sender.blocking_send(Ok(entry.event)));
                }
                Ok(())
            };
            follow().unwrap_or_else(|failure| _ = sender.blocking_send(Err(failure)));
        });
        events
    }
}

impl Journal {
    /// The next entries. There are none while a run that is under way has nothing new.
    pub fn read(&mut self) -> Result<Vec<Entry>, Failure> {
        // Asked first, so that what the run writes as it ends is still read.
        let has_owner = self.engine.history().is_running(&self.id);
        let mut entries = match &mut self.reader {
            Some(reader) => reader.read()?,
            None => Vec::new(),
        };
        if entries.is_empty() && !has_owner && !self.is_over {
            let number = |(seq, event)| Entry::new(seq, None, event);
            entries = (self.next_seq..).zip(self.unwritten()?).map(number).collect();
        }
        if let Some(last) = entries.last() {
            self.next_seq = last.seq + 1;
            self.is_over = matches!(last.event, Event::Finished { .. });
        }
        Ok(entries)
    }

    /// Whether the last entry has been read.
    pub fn is_over(&self) -> bool {
        self.is_over
    }

    /// What the rest of the history can tell of a run whose journal is missing or has no end.
    fn unwritten(&self) -> Result<Vec<Event>, Failure> {
        let run = self.engine.history().find_run_or_batch(&self.id)?;
        let (mut events, was_streamed) = match self.reader {
            Some(_) => (Vec::new(), false),
            None => self.engine.events_from_log(&run),
        };
        events.push(Event::finished(&run.outcome, was_streamed));
        Ok(events)
    }
}
