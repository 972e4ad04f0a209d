use std::io;
use std::task::Poll;

use tokio::signal::unix::{SignalKind, signal};

use crate::transport::stop_signals;

/// Resolves on one of the [`stop_signals`]. From this call on, none of them ends the process.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let listeners = stop_signals().map(|number| signal(SignalKind::from_raw(number)));
    let mut listeners = listeners.collect::<io::Result<Vec<_>>>()?;
    Ok(std::future::poll_fn(move |context| {
        let has_come = listeners.iter_mut().any(|listener| listener.poll_recv(context).is_ready());
        if has_come { Poll::Ready(()) } else { Poll::Pending }
    }))
}
