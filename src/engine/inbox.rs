//! The events that a run's submitter has not read yet. A slow reader never holds the backend up.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::run::{ErrorCode, Event, Failure};

/// A reader that falls further behind than this gets an error, and never a stream with a hole.
const LARGEST_BACKLOG: usize = 32 << 20;

/// Past this many unread events, pieces of text are joined, which takes far less room.
const KEPT_APART: usize = 256;

#[derive(Default)]
pub struct Inbox {
    unread: Mutex<Unread>,
    arrived: Notify,
}

#[derive(Default)]
struct Unread {
    events: VecDeque<Event>,
    bytes: usize,
    /// Set once no more is taken in. It is what the reader gets after the last event.
    end: Option<Result<(), Failure>>,
}

impl Inbox {
    pub fn push(&self, event: Event) {
        let mut unread = self.unread.lock();
        if unread.end.is_some() {
            return;
        }
        if unread.bytes > LARGEST_BACKLOG {
            let message = "the answer came faster than it was read, and its end was dropped";
            let failure = Failure::new(ErrorCode::Incomplete, message)
                .with_hint("read the stream as it comes, or do not ask for one");
            unread.end = Some(Err(failure.not_retryable()));
        } else {
            unread.end = matches!(event, Event::Finished { .. }).then_some(Ok(()));
            unread.add(event);
        }
        self.arrived.notify_one();
    }

    /// Safe to use in `select!`.
    pub async fn next(&self) -> Result<Option<Event>, Failure> {
        loop {
            {
                let mut unread = self.unread.lock();
                if let Some(event) = unread.events.pop_front() {
                    unread.bytes -= weight(&event);
                    return Ok(Some(event));
                }
                if let Some(end) = &unread.end {
                    return end.clone().map(|()| None);
                }
            }
            self.arrived.notified().await;
        }
    }

    /// Drops what is unread, and all that is still to come.
    pub fn close(&self) {
        *self.unread.lock() = Unread { end: Some(Ok(())), ..Unread::default() };
    }
}

impl Unread {
    fn add(&mut self, event: Event) {
        let joins = self.events.len() > KEPT_APART;
        match self.events.back_mut().filter(|_| joins).and_then(|last| last.absorb(&event)) {
            Some(bytes) => self.bytes += bytes,
            None => {
                self.bytes += weight(&event);
                self.events.push_back(event);
            }
        }
    }
}

fn weight(event: &Event) -> usize {
    const OF_ANY_EVENT: usize = 200;
    match event {
        Event::Text { text } | Event::Reasoning { text } => OF_ANY_EVENT + text.len(),
        _ => OF_ANY_EVENT,
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::run::Status;

    fn read_all(inbox: &Inbox) -> (String, Result<(), Failure>) {
        let mut said = String::new();
        loop {
            match inbox.next().now_or_never().unwrap() {
                Ok(Some(Event::Text { text })) => said += &text,
                Ok(Some(_)) => {}
                end => return (said, end.map(drop)),
            }
        }
    }

    #[test]
    fn a_late_reader_gets_every_word_once_or_an_error() {
        for (word, count, is_whole) in
            [("word ".to_owned(), 500_000, true), ("x".repeat(1 << 20), 40, false)]
        {
            let inbox = Inbox::default();
            (0..count).for_each(|_| inbox.push(Event::Text { text: word.clone() }));
            inbox.push(Event::Finished { status: Status::Success, error: None, output: None });
            let (said, end) = read_all(&inbox);
            assert_eq!((said.len() == word.len() * count, end.is_ok()), (is_whole, is_whole));
        }
    }
}
