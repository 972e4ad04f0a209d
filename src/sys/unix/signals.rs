//! The signals that ask relay to stop.

use std::ffi::c_int;
use std::task::Poll;
use std::{io, mem, ptr, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tokio::signal::unix::{SignalKind, signal};

pub(super) const ALL: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];

/// Lists SIGINT, SIGTERM and SIGHUP, less those that relay was started to ignore, as by `nohup`.
pub(super) fn stop_signals() -> impl Iterator<Item = c_int> {
    ALL.into_iter().filter(|signal| !is_ignored(*signal))
}

/// Resolves on one of the [`stop_signals`]. From this call on, none of them ends the process.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let listeners = stop_signals().map(|number| signal(SignalKind::from_raw(number)));
    let mut listeners = listeners.collect::<io::Result<Vec<_>>>()?;
    Ok(std::future::poll_fn(move |context| {
        let has_come = listeners.iter_mut().any(|listener| listener.poll_recv(context).is_ready());
        if has_come { Poll::Ready(()) } else { Poll::Pending }
    }))
}

/// Calls `act` on a thread of its own for each of the [`stop_signals`] that comes. From this call
/// on, none of them ends the process.
pub fn on_stop_signal(act: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new(stop_signals())?;
    thread::spawn(move || signals.forever().for_each(|_| act()));
    Ok(())
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zero is valid for the struct, and without a new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
