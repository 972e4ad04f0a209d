use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::transport::Control;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinHandle;

use super::Engine;
use crate::run::{Event, Outcome, Request, Status};

/// A backend is never held up by a slow reader. Past this many unread bytes, events are dropped.
const LARGEST_BACKLOG: usize = 32 << 20;

/// A run in the background. Dropping the handle cancels it.
pub struct RunHandle {
    pub id: String,
    events: UnboundedReceiver<Event>,
    backlog: Arc<AtomicUsize>,
    task: JoinHandle<Outcome>,
    cancel: Control,
}

impl Engine {
    pub fn start(&self, request: Request) -> RunHandle {
        let ticket = self.ticket();
        let (sender, events) = unbounded_channel();
        let backlog = Arc::new(AtomicUsize::new(0));
        let (engine, unread) = (self.clone(), Arc::clone(&backlog));
        let observer = move |event: Event| {
            if unread.load(Ordering::Relaxed) < LARGEST_BACKLOG {
                unread.fetch_add(weight(&event), Ordering::Relaxed);
                let _ = sender.send(event);
            }
        };
        let (id, cancel) = (ticket.id.clone(), ticket.cancel.clone());
        let task = self.runs.spawn(async move {
            // Lets the requests that came with this one be read, so that they can share a survey.
            tokio::task::yield_now().await;
            // Boxed, or the large future would be copied several times on its way into the task.
            Box::pin(engine.run(request, &ticket, &observer)).await
        });
        RunHandle { id, events, backlog, task, cancel }
    }
}

impl RunHandle {
    /// `None` once the run has ended. Safe to use in `select!`.
    pub async fn next_event(&mut self) -> Option<Event> {
        let event = self.events.recv().await?;
        self.backlog.fetch_sub(weight(&event), Ordering::Relaxed);
        Some(event)
    }

    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// Waits for the end, dropping the events that are still to come.
    pub async fn outcome(mut self) -> Outcome {
        self.events.close();
        (&mut self.task).await.unwrap_or_else(|_| Outcome::new(&self.id, Status::Interrupted))
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        self.cancel();
    }
}

fn weight(event: &Event) -> usize {
    const OF_ANY_EVENT: usize = 100;
    match event {
        Event::Text { text } | Event::Reasoning { text } => OF_ANY_EVENT + text.len(),
        _ => OF_ANY_EVENT,
    }
}
