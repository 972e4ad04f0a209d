//! The thread that writes for every run of a process.
//!
//! It takes all the jobs that are waiting as one group: it does what it was told in order, commits
//! what that changed in one transaction, and only then answers what it was asked.

use std::iter::once;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use parking_lot::Mutex;

use super::on_disk::OnDisk;

/// Other processes wait for a group's transaction.
const LARGEST_GROUP: usize = 256;

/// Only the writer's thread locks it.
pub type SharedOnDisk = Arc<Mutex<OnDisk>>;

struct Job {
    run: SharedOnDisk,
    is_question: bool,
    work: Box<dyn FnOnce(&mut OnDisk) + Send>,
}

#[derive(Default)]
pub struct Writer(OnceLock<mpsc::Sender<Job>>);

impl Writer {
    pub fn tell(&self, run: &SharedOnDisk, work: impl FnOnce(&mut OnDisk) + Send + 'static) {
        self.send(Job { run: Arc::clone(run), is_question: false, work: Box::new(work) });
    }

    /// By the time that `work` is done, other processes can see all that was told before it.
    pub fn ask(&self, run: &SharedOnDisk, work: impl FnOnce(&mut OnDisk) + Send + 'static) {
        self.send(Job { run: Arc::clone(run), is_question: true, work: Box::new(work) });
    }

    fn send(&self, job: Job) {
        // The thread ends only when the sender is dropped.
        let _ = self.0.get_or_init(start).send(job);
    }
}

fn start() -> mpsc::Sender<Job> {
    let (sender, jobs) = mpsc::channel();
    thread::spawn(move || {
        for first in &jobs {
            write(once(first).chain(jobs.try_iter()).take(LARGEST_GROUP));
        }
    });
    sender
}

fn write(group: impl Iterator<Item = Job>) {
    let (mut told, mut questions) = (Vec::<SharedOnDisk>::new(), Vec::new());
    for job in group {
        if job.is_question {
            questions.push(job);
            continue;
        }
        if !told.iter().any(|run| Arc::ptr_eq(run, &job.run)) {
            told.push(Arc::clone(&job.run));
        }
        job.run();
    }
    outlive_panic(move || OnDisk::commit(told.iter().map(|run| run.lock()).collect()));
    questions.into_iter().for_each(Job::run);
}

impl Job {
    fn run(self) {
        outlive_panic(|| (self.work)(&mut self.run.lock()));
    }
}

/// The hook has reported the panic, and the other runs must still be recorded.
fn outlive_panic(work: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(work));
}
