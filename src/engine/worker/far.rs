//! The worker's end. It takes one job from stdin, does it, and answers.

use std::io;
use std::path::PathBuf;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::assignment::Assignment;
use super::fault::Fault;
use super::frame::Frame;
use super::job::Report;
use super::link::{LONGEST_SILENCE, Link};
use super::transfer;
use crate::engine::blocking;
use crate::engine::live::LiveRun;
use crate::engine::steps::Steps;
use crate::run::{ErrorCode, Failure, Message, Trace};
use crate::store::{RunRecord, StateFolder, Store};
use crate::transport::Control;
use crate::workspace::Git;
use crate::workspace::shipping::{Depot, Parcel, Quota};

/// Returns once the job has been answered or the other side has gone, and nothing of it runs any
/// more. After `stop` it still tries to send back what it has.
pub async fn serve(
    config_dir: Option<PathBuf>,
    input: impl AsyncRead + Unpin + Send + 'static,
    output: impl AsyncWrite + Unpin + Send + 'static,
    stop: impl Future<Output = ()> + Send + 'static,
) -> Result<(), Failure> {
    let (mut link, stopping) = (Link::new(input, output), Control::default());
    let on_stop = stopping.clone();
    tokio::spawn(async move {
        stop.await;
        on_stop.cancel();
    });
    let Err(fault) = take_job(&mut link, config_dir, &stopping).await else { return Ok(()) };
    let is_heard = !matches!(fault, Fault::Ended | Fault::Silent);
    let failure = match fault {
        Fault::Failed(failure) | Fault::Refused(failure) => failure,
        Fault::Ended | Fault::Silent => gave_up("the relay that sent the job has gone"),
        Fault::Version { version, .. } => gave_up(&format!("the job has version {version}")),
        Fault::Garbled(why) => gave_up(&format!("cannot read a frame: {why:.200}")),
        Fault::TooLarge => gave_up("a frame is too large"),
        Fault::Noise(_) | Fault::Changes(_) => {
            gave_up("its stdin holds something other than frames")
        }
    };
    // A launcher may lose the last output of a program that ends at once.
    if is_heard && link.send(Frame::Failed(failure.clone())).await.is_ok() {
        stopping.unless_cancelled(timeout(LONGEST_SILENCE, link.await_end())).await;
    }
    link.close().await;
    Err(failure)
}

fn gave_up(why: &str) -> Failure {
    Failure::new(ErrorCode::Incomplete, format!("the worker gave up: {why}"))
}

async fn take_job(
    link: &mut Link,
    config_dir: Option<PathBuf>,
    stopping: &Control,
) -> Result<(), Fault> {
    let depot = Depot::at(StateFolder::from_env().map_err(Failure::from)?.depot());
    let prepared = stopping.unless_cancelled(prepare(link, config_dir, &depot)).await;
    let assignment = prepared.ok_or_else(|| gave_up("it was stopped from outside"))??;

    let (traces, backlog) = unbounded_channel();
    let run = assignment.begin(RunRecord::forwarding(move |trace| _ = traces.send(trace)));
    let done = CancellationToken::new();
    let work = async {
        let _done = done.drop_guard_ref();
        assignment.execute(&run).await
    };
    let forwarding = async {
        let result = forward(link, &run, backlog, stopping, &done).await;
        result.inspect_err(|_| run.cancel())
    };
    let (report, mut result) = tokio::join!(work, forwarding);

    if result.is_ok() {
        result = answer(link, report).await;
    }
    let is_delivered = result.is_ok();
    blocking(move || {
        assignment.clean_up(&run, is_delivered);
        depot.prune();
    })
    .await;
    result
}

/// Takes in the job and its files.
async fn prepare(
    link: &mut Link,
    config_dir: Option<PathBuf>,
    depot: &Depot,
) -> Result<Assignment, Fault> {
    let greeting = timeout(LONGEST_SILENCE, link.receive()).await.map_err(|_| Fault::Silent)??;
    link.send(Frame::hello()).await?;
    greeting.check_hello()?;
    let Frame::Job(job) = link.receive().await? else { return Err(Fault::out_of_turn()) };
    let (catalog, job) = blocking(move || (job.accept(config_dir.as_deref()), job)).await;
    let (catalog, blobs, depot) = (catalog?, depot.blobs()?, depot.clone());
    let parcel = transfer::receive(link, &blobs, Quota::NONE, Fault::from).await?;

    let unpack = move |git: &Git| -> io::Result<_> {
        let job_folder = depot.job_folder(git, job.first_run)?;
        let folder = job_folder.fill(&parcel, &blobs, &job.tree.prefix)?;
        job_folder.commit(git, &job.tree.ignore_rules.0)?;
        Ok(Assignment::new(catalog, *job, job_folder, folder))
    };
    Ok(Steps::unlimited(&Store::new()).prepare(unpack).await?)
}

/// Sends the run's traces until it is `done`, and passes messages and a cancel on to it.
async fn forward(
    link: &mut Link,
    run: &LiveRun,
    mut backlog: UnboundedReceiver<Trace>,
    stopping: &Control,
    done: &CancellationToken,
) -> Result<(), Fault> {
    let mut replies = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            frame = link.receive() => match frame? {
                Frame::Cancel => run.cancel(),
                Frame::Message { id, message } => replies.push(post(run, id, message)),
                _ => return Err(Fault::out_of_turn()),
            },
            () = stopping.cancelled(), if !run.control.is_cancelled() => run.cancel(),
            Some(reply) = replies.next() => link.send(reply).await?,
            Some(trace) = backlog.recv() => {
                // On a slow link the backend waits, so that its output does not pile up here.
                run.control.set_paused(true);
                let sent = link.send(Frame::Trace(trace)).await;
                run.control.set_paused(sent.is_ok() && !backlog.is_empty());
                sent?;
            }
            () = done.cancelled() => if backlog.is_empty() { return Ok(()) },
        }
    }
}

/// The message takes its place in the order at once, before the future is polled.
fn post(run: &LiveRun, id: u64, message: Message) -> impl Future<Output = Frame> {
    let ticket = run.mailbox.post_as(id, message);
    async move {
        let reply = async { run.mailbox.reply(ticket?).await }.await;
        Frame::Reply { id, reply }
    }
}

async fn answer(link: &mut Link, report: Report) -> Result<(), Fault> {
    let patch = report.outcome.meta.patch_file.clone();
    link.send(Frame::Report(Box::new(report))).await?;
    let pack = move |git: &Git| -> io::Result<_> {
        let scratch = tempfile::tempdir()?;
        let packed =
            patch.map(|patch| Parcel::of_patch(git, &patch, scratch.path())).transpose()?;
        Ok((packed.unwrap_or_default(), scratch))
    };
    let (sides, _scratch) = Steps::unlimited(&Store::new()).prepare(pack).await?;
    for (parcel, folder) in sides {
        transfer::send(link, &parcel, folder).await?;
    }
    match link.receive_next_step().await? {
        Frame::Bye => Ok(()),
        _ => Err(Fault::out_of_turn()),
    }
}
