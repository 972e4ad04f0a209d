//! Writes a run down as it happens. Nothing here blocks, and nothing here can fail the run.

use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::oneshot;

use super::drop_box::Slot;
use super::journal::Entry;
use super::log::{LogWriter, Stream};
use super::messages::Note;
use super::on_disk::OnDisk;
use super::{NewRun, RunFiles, Store, writer};
use crate::run::{BatchItem, Bytes, Ending, Event, Message, Outcome, Progress, Trace};

/// With more than this waiting for the disk, the backend is paused.
const LARGEST_BACKLOG: usize = 256 << 10;

/// A run that this process owns. Dropped without [`Self::finish`], it reads as interrupted.
///
/// The default one keeps nothing, for when history is off.
#[derive(Clone, Default)]
pub struct RunRecord(Keeper);

#[derive(Clone, Default)]
enum Keeper {
    #[default]
    Nobody,
    Store(Arc<Shared>),
    /// The relay that sent this one the run.
    Elsewhere(Arc<dyn Fn(Trace) + Send + Sync>),
}

struct Shared {
    store: Store,
    files: Option<RunFiles>,
    backlog: Mutex<Backlog>,
    on_disk: writer::SharedOnDisk,
    set_paused: Box<dyn Fn(bool) + Send + Sync>,
}

/// What has not been written yet. It gathers while the writer is busy, and goes in one write.
#[derive(Default)]
struct Backlog {
    log: LogWriter,
    journal: Vec<u8>,
    next_seq: u64,
    is_write_due: bool,
}

impl Store {
    /// `describe` is called on the store's thread. `set_paused` is told when the disk falls behind,
    /// and when it has caught up.
    pub fn begin<S: Serialize>(
        &self,
        id: &str,
        describe: impl FnOnce() -> NewRun<S> + Send + 'static,
        set_paused: impl Fn(bool) + Send + Sync + 'static,
    ) -> RunRecord {
        let record = RunRecord(Keeper::Store(Arc::new(Shared {
            store: self.clone(),
            files: self.files(id).ok(),
            backlog: Mutex::default(),
            on_disk: Arc::new(Mutex::new(OnDisk::new(self, id))),
            set_paused: Box::new(set_paused),
        })));
        record.tell(move |disk| disk.open(describe()));
        record
    }
}

impl RunRecord {
    /// One that hands the run's log, session and events to `send`, and keeps nothing itself.
    pub fn forwarding(send: impl Fn(Trace) + Send + Sync + 'static) -> Self {
        Self(Keeper::Elsewhere(Arc::new(send)))
    }

    /// Waits until other processes can see all that has been recorded. The error says why they
    /// cannot see the run at all.
    pub async fn synced(&self) -> Result<(), String> {
        self.ask(|disk| disk.check_row()).await.unwrap_or(Err("history is off".to_owned()))
    }

    /// Missing if it could not be created.
    pub async fn log_file(&self) -> Option<PathBuf> {
        self.ask(|disk| disk.log_file()).await?
    }

    /// `writes_in` is the folder that the backend can change: none for a read-only run or a model.
    pub fn start_attempt(&self, provider: &str, model: Option<&str>, writes_in: Option<PathBuf>) {
        self.append(|backlog| backlog.log.attempt(provider, model));
        let (provider, model) = (provider.to_owned(), model.map(String::from));
        self.forward(|| Trace::Attempt { provider: provider.clone(), model: model.clone() });
        self.tell(move |disk| disk.row.start_attempt(provider, model, writes_in.as_deref()));
    }

    /// Records a program's stdout, or the body of a response.
    pub fn stdout(&self, bytes: &[u8]) {
        self.forward(|| Trace::Stdout(Bytes(bytes.into())));
        self.append(|backlog| backlog.log.output(Stream::Stdout, bytes));
    }

    pub fn stderr(&self, bytes: &[u8]) {
        self.forward(|| Trace::Stderr(Bytes(bytes.into())));
        self.append(|backlog| backlog.log.output(Stream::Stderr, bytes));
    }

    pub fn http_status(&self, status: u16) {
        self.forward(|| Trace::HttpStatus(status));
        self.append(|backlog| backlog.log.http_status(status));
    }

    pub fn end_attempt(&self, ending: &Ending) {
        self.forward(|| Trace::End(ending.clone()));
        self.append(|backlog| backlog.log.end(ending));
    }

    pub fn event(&self, event: &Event) {
        self.forward(|| Trace::Event(event.clone()));
        let Some(shared) = self.shared() else { return };
        self.append(|Backlog { journal, next_seq, .. }| {
            let entry = Entry::new(*next_seq, Some(shared.store.now()), event);
            serde_json::to_writer(&mut *journal, &entry)
                .expect("an event is only text and numbers");
            journal.push(b'\n');
            *next_seq += 1;
        });
        if let Event::Sent { id, .. } = *event {
            self.tell(move |disk| disk.note_message(Note::Delivered { id }));
        }
    }

    /// The message counts as undelivered until there is an [`Event::Sent`] with its id.
    pub fn accept_message(&self, id: u64, text: String) {
        self.tell(move |disk| disk.note_message(Note::Accepted { id, text }));
    }

    /// Saves the backend's id for the conversation at once, so that a crash does not lose it.
    pub fn session(&self, id: String) {
        self.forward(|| Trace::Session(id.clone()));
        self.tell(move |disk| disk.row.set_session(id));
    }

    /// For a run that turns out not to go on from the one that it was to resume.
    pub fn start_over(&self) {
        self.tell(|disk| disk.row.clear_parent());
    }

    /// For a run that worked in a copy, and now brings its changes to `tree`.
    pub fn applies_to(&self, tree: PathBuf) {
        self.tell(move |disk| disk.row.set_writes_in(&tree));
    }

    /// For a batch, one of whose tasks has begun or ended.
    pub fn item(&self, item: BatchItem) {
        self.tell(move |disk| disk.row.set_item(&item));
    }

    pub fn progress(&self, progress: Progress) {
        self.tell(move |disk| disk.row.set_progress(progress));
    }

    /// Yields whenever another process may have asked to cancel the run, or left it a message.
    pub fn knocks(&self) -> BoxStream<'static, ()> {
        self.shared().map_or_else(|| stream::pending().boxed(), |it| it.store.knocks().boxed())
    }

    /// Whether any process has called [`Store::request_cancel`] for this run.
    pub async fn is_asked_to_cancel(&self) -> bool {
        // This does not go through the writer, which a locked database may be holding up.
        match self.files() {
            Some(files) => tokio::fs::try_exists(files.cancel_request()).await.unwrap_or(false),
            None => false,
        }
    }

    /// Takes what was left with [`Store::drop_message`]. If the future is dropped, that is lost.
    pub async fn take_messages(&self) -> Vec<(Slot, Option<Message>)> {
        let Some(folder) = self.files().map(RunFiles::drop_box) else { return Vec::new() };
        tokio::task::spawn_blocking(move || Slot::take_all(&folder)).await.unwrap_or_default()
    }

    /// The other runs, of any process, that could write in `tree` since this one began.
    pub async fn others_writing_in(&self, tree: PathBuf) -> Vec<String> {
        self.ask(move |disk| disk.others_writing_in(&tree)).await.unwrap_or_default()
    }

    /// Returns once the outcome is stored, with a warning if any of the run could not be.
    pub async fn finish(
        &self,
        outcome: Arc<Outcome>,
        asked_model: Option<String>,
    ) -> Option<String> {
        self.tell(move |disk| disk.save(outcome, asked_model));
        self.ask(OnDisk::close).await?
    }

    fn shared(&self) -> Option<&Arc<Shared>> {
        if let Keeper::Store(shared) = &self.0 { Some(shared) } else { None }
    }

    fn files(&self) -> Option<&RunFiles> {
        self.shared()?.files.as_ref()
    }

    fn forward(&self, trace: impl FnOnce() -> Trace) {
        if let Keeper::Elsewhere(send) = &self.0 {
            send(trace());
        }
    }

    fn append(&self, add: impl FnOnce(&mut Backlog)) {
        let Some(shared) = self.shared() else { return };
        let mut backlog = shared.backlog.lock();
        add(&mut backlog);
        if backlog.log.len() + backlog.journal.len() > LARGEST_BACKLOG {
            (shared.set_paused)(true);
        }
        if !std::mem::replace(&mut backlog.is_write_due, true) {
            let shared = Arc::clone(shared);
            self.tell(move |disk| shared.write_backlog(disk));
        }
    }

    fn tell(&self, work: impl FnOnce(&mut OnDisk) + Send + 'static) {
        if let Some(shared) = self.shared() {
            shared.store.0.writer.tell(&shared.on_disk, work);
        }
    }

    async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut OnDisk) -> T + Send + 'static,
    ) -> Option<T> {
        let (shared, (answer, answered)) = (self.shared()?, oneshot::channel());
        shared.store.0.writer.ask(&shared.on_disk, move |disk| _ = answer.send(work(disk)));
        answered.await.ok()
    }
}

impl Shared {
    fn write_backlog(&self, disk: &mut OnDisk) {
        let mut backlog = self.backlog.lock();
        let (log, journal) = (backlog.log.take(), take(&mut backlog.journal));
        backlog.is_write_due = false;
        (self.set_paused)(false);
        drop(backlog);
        disk.append(&log, &journal);
    }
}
