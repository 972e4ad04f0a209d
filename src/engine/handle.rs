//! The one way to follow, wait for and cancel a run or a batch, whichever process owns it.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::time::sleep;

use super::inbox::Inbox;
use super::live::LiveRun;
use super::{Engine, POLL};
use crate::run::{Event, Failure, Outcome, RunState, Status};

/// A handle from `submit` cancels its run when it is dropped, unless the run is detached or the
/// handle is given up with [`Self::leave`]. One from `attach` never does.
pub struct RunHandle {
    engine: Engine,
    id: String,
    owner: Owner,
    events: Events,
    cancels_on_drop: bool,
    has_schema: bool,
}

enum Owner {
    ThisProcess(Arc<LiveRun>),
    /// The history is the only way to it. A worker's comes with how it stood when it was accepted.
    Other {
        receipt: Option<RunState>,
    },
    /// It was refused, and there is nothing but its outcome.
    Nobody(Arc<Outcome>),
}

enum Events {
    Inbox(Arc<Inbox>),
    /// The journal, which is opened when the first event is asked for.
    Journal(Option<mpsc::Receiver<Result<Event, Failure>>>),
    None,
}

impl Engine {
    /// `name` is an id, the start of one, or `last`.
    pub async fn attach(&self, name: &str) -> Result<RunHandle, Failure> {
        let id = match self.0.registry.get(name) {
            Some(run) => run.id.clone(),
            None => {
                let name = name.to_owned();
                let find = move |engine: &Self| engine.history().find_run_or_batch(&name);
                self.off_runtime(find).await?.summary.id
            }
        };
        let owner =
            self.0.registry.get(&id).map_or(Owner::Other { receipt: None }, Owner::ThisProcess);
        Ok(RunHandle::new(self, id, owner, Events::Journal(None)))
    }
}

impl RunHandle {
    fn new(engine: &Engine, id: String, owner: Owner, events: Events) -> Self {
        Self {
            engine: engine.clone(),
            id,
            owner,
            events,
            cancels_on_drop: false,
            has_schema: false,
        }
    }

    pub(super) fn submitted(
        engine: &Engine,
        run: Arc<LiveRun>,
        inbox: Option<Arc<Inbox>>,
        has_schema: bool,
    ) -> Self {
        let events = inbox.map_or(Events::None, Events::Inbox);
        let mut handle = Self::new(engine, run.id.clone(), Owner::ThisProcess(run), events);
        (handle.cancels_on_drop, handle.has_schema) = (true, has_schema);
        handle
    }

    pub(super) fn detached(engine: &Engine, receipt: RunState) -> Self {
        let id = receipt.outcome.run_id.clone();
        Self::new(engine, id, Owner::Other { receipt: Some(receipt) }, Events::Journal(None))
    }

    pub(super) fn ended(engine: &Engine, outcome: Arc<Outcome>) -> Self {
        let Outcome { run_id, status, error, output, .. } = (*outcome).clone();
        let inbox = Arc::new(Inbox::default());
        inbox.push(Event::Finished {
            status,
            error,
            output: Some(output).filter(|it| !it.is_empty()),
        });
        Self::new(engine, run_id, Owner::Nobody(outcome), Events::Inbox(inbox))
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// How the run stood when its worker took it, if it was submitted to one.
    pub fn receipt(&self) -> Option<&RunState> {
        match &self.owner {
            Owner::Other { receipt } => receipt.as_ref(),
            _ => None,
        }
    }

    /// Whether a submitted run's text is no answer until it has been checked against a schema.
    pub fn has_schema(&self) -> bool {
        self.has_schema
    }

    /// Gives each event once, from the first, and then `None`. Safe to use in `select!`.
    pub async fn next_event(&mut self) -> Result<Option<Event>, Failure> {
        match &mut self.events {
            Events::Inbox(inbox) => inbox.next().await,
            Events::Journal(events) => {
                let events = events.get_or_insert_with(|| self.engine.follow_journal(&self.id));
                events.recv().await.transpose()
            }
            Events::None => Ok(None),
        }
    }

    /// How it stands now.
    pub async fn state(&self) -> Result<RunState, Failure> {
        match &self.owner {
            Owner::ThisProcess(run) => Ok(run.state().await),
            Owner::Nobody(outcome) => Ok(Arc::clone(outcome).into()),
            Owner::Other { .. } => {
                let state = self.stored_state().await?;
                if state.outcome.status != Status::Interrupted {
                    return Ok(state);
                }
                // Its copy must become a patch first, or the result would not name its work.
                if self.engine.off_runtime(Engine::may_need_recovery).await {
                    self.engine.recover().await;
                }
                self.stored_state().await
            }
        }
    }

    /// Waits for the end, and drops the events that are still unread. Safe to use in `select!`.
    pub async fn wait(&mut self) -> Result<RunState, Failure> {
        self.drop_events();
        match &self.owner {
            Owner::ThisProcess(run) => drop(run.ended().await),
            Owner::Nobody(_) => {}
            Owner::Other { .. } => {
                while self.is_owned_elsewhere().await {
                    sleep(POLL).await;
                }
            }
        }
        self.state().await
    }

    /// Stops the backend. Changes in a copy that have not been applied yet are kept as a patch.
    pub async fn cancel(&self) -> Result<(), Failure> {
        match &self.owner {
            Owner::ThisProcess(run) => run.control.cancel(),
            Owner::Nobody(_) => {}
            Owner::Other { .. } => {
                let id = self.id.clone();
                self.engine.off_runtime(move |engine| engine.history().request_cancel(&id)).await?;
            }
        }
        Ok(())
    }

    /// Cancels the tasks of this process's batch that are still at work, and skips the rest. Unlike
    /// a cancel of the batch, it lets those that are done apply their changes.
    pub fn interrupt_batch(&self) {
        if let Owner::ThisProcess(batch) = &self.owner {
            let _ = batch.interrupted.set(());
        }
    }

    /// Lets the run go on for as long as its process does. [`Engine::attach`] finds it again.
    pub fn leave(mut self) {
        if let (Owner::ThisProcess(run), true) = (&self.owner, self.cancels_on_drop) {
            self.engine.0.registry.keep(Arc::clone(run));
            self.cancels_on_drop = false;
        }
    }

    #[cfg(test)]
    pub(super) fn own_run(&self) -> &LiveRun {
        let Owner::ThisProcess(run) = &self.owner else {
            panic!("{} is not a run of this engine", self.id)
        };
        run
    }

    async fn stored_state(&self) -> Result<RunState, Failure> {
        let id = self.id.clone();
        let read = move |engine: &Engine| {
            Ok(engine.history().state(engine.history().find_run_or_batch(&id)?)?)
        };
        self.engine.off_runtime(read).await
    }

    async fn is_owned_elsewhere(&self) -> bool {
        let id = self.id.clone();
        self.engine.off_runtime(move |engine| engine.history().is_running(&id)).await
    }

    fn drop_events(&mut self) {
        if let Events::Inbox(inbox) = std::mem::replace(&mut self.events, Events::None) {
            inbox.close();
        }
    }
}

impl Drop for RunHandle {
    fn drop(&mut self) {
        self.drop_events();
        if let (Owner::ThisProcess(run), true) = (&self.owner, self.cancels_on_drop) {
            run.control.cancel();
        }
    }
}
