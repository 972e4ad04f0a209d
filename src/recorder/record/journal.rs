//! Stores a session's messages. Whatever goes wrong with that, the session goes on.

use std::io::{self, BufRead};

use parking_lot::{Mutex, MutexGuard};

use crate::recorder::{Endpoint, rpc};
use crate::store::StoreError;
use crate::store::recordings::{Direction, Writer};

pub struct Journal {
    progress: Mutex<Progress>,
    endpoint: Option<Endpoint>,
}

struct Progress {
    writer: Option<Writer>,
    /// Nothing is stored after a failure, since a gap would mislead more than an early end.
    failed: bool,
}

impl Journal {
    pub fn new(writer: Result<Writer, StoreError>) -> Self {
        let writer = writer.inspect_err(warn).ok();
        Self { progress: Mutex::new(Progress { writer, failed: false }), endpoint: None }
    }

    /// Keeps the endpoint's keys out of the recording, should a message repeat them.
    pub fn hiding_keys_of(self, endpoint: Endpoint) -> Self {
        Self { endpoint: Some(endpoint), ..self }
    }

    /// Stores each line of `input` and then forwards it, until either side is closed.
    pub fn relay(
        &self,
        direction: Direction,
        mut input: impl BufRead,
        mut forward: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut line = Vec::new();
        while rpc::read_line(&mut input, &mut line)? {
            self.store(direction, &line);
            forward(&line)?;
        }
        Ok(())
    }

    pub fn store(&self, direction: Direction, line: &[u8]) {
        let masked = self.endpoint.as_ref().map(|endpoint| endpoint.hide(line));
        let messages = rpc::split(masked.as_deref().unwrap_or(line));
        if let Progress { writer: Some(writer), failed: failed @ false } = &mut *self.progress() {
            let stored = messages.iter().try_for_each(|bytes| writer.append(direction, bytes));
            *failed = stored.inspect_err(warn).is_err();
        }
    }

    pub fn end(&self, exit_code: Option<i32>) {
        let mut progress = self.progress();
        if let Some(writer) = progress.writer.take()
            && let Err(error) = writer.end(exit_code, progress.failed)
        {
            tracing::warn!("the end of this session was not recorded: {error}");
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock()
    }
}

fn warn(error: &StoreError) {
    tracing::warn!("this session goes on without being recorded: {error}");
}
