//! The thread that writes for every run of a process, in the order in which it is asked.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{OnceLock, mpsc};
use std::thread;

type Write = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub struct Writer(OnceLock<mpsc::Sender<Write>>);

impl Writer {
    pub fn send(&self, write: impl FnOnce() + Send + 'static) {
        // The thread ends only when the sender is dropped.
        let _ = self.0.get_or_init(start).send(Box::new(write));
    }
}

fn start() -> mpsc::Sender<Write> {
    let (sender, writes) = mpsc::channel::<Write>();
    thread::spawn(move || {
        for write in writes {
            // The hook has reported the panic, and the other runs must still be recorded.
            let _ = catch_unwind(AssertUnwindSafe(write));
        }
    });
    sender
}
