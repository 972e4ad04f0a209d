//! The console events that ask relay to stop: Ctrl-C, Ctrl-Break and the closing of the window.

use std::task::Poll;
use std::{io, thread};

use futures::{FutureExt, Stream, StreamExt, stream};
use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};

pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    Ok(stop_events()?.into_future().map(drop))
}

pub fn on_stop_signal(act: impl Fn() + Send + 'static) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut events = {
        let _inside = runtime.enter();
        stop_events()?
    };
    thread::spawn(move || {
        while runtime.block_on(events.next()).is_some() {
            act();
        }
    });
    Ok(())
}

fn stop_events() -> io::Result<impl Stream<Item = ()> + Unpin> {
    let (mut interrupts, mut breaks, mut closes) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(stream::poll_fn(move |context| {
        let has_come = interrupts.poll_recv(context).is_ready()
            || breaks.poll_recv(context).is_ready()
            || closes.poll_recv(context).is_ready();
        if has_come { Poll::Ready(Some(())) } else { Poll::Pending }
    }))
}
