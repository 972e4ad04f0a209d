//! Gets a message to a run's mailbox and the reply back, whichever process owns the run.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::live::LiveRun;
use super::{Engine, POLL, blocking, nested};
use crate::run::{Delivery, ErrorCode, Failure, Message, Refusal, Reply, Status};
use crate::store::{Slot, Store};

/// An owner that has not taken a message by then is suspended, or is an earlier relay.
const PICK_UP_TIMEOUT: Duration = Duration::from_secs(10);

/// An agent that has been offered a message may never say whether it took it.
const REPLY_TIMEOUT: Duration = Duration::from_secs(45);

/// A locked database holds up the store's thread, and must not hold up the reply.
const RECORD_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn to_own_run(run: &LiveRun, message: Message) -> Result<Delivery, Failure> {
    if let Some(parts) = run.parts_under_way().filter(|_| !run.has_ended()) {
        return Err(has_parts(&run.id, parts.iter().map(|part| part.id.clone()).collect()));
    }
    let reply = timeout(REPLY_TIMEOUT, post(run, message)).await;
    conclude(&run.id, reply.ok())
}

pub async fn to_other_process(
    engine: &Engine,
    id: &str,
    message: Message,
) -> Result<Delivery, Failure> {
    let (store, run_id) = (engine.history().clone(), id.to_owned());
    let reply = blocking(move || -> Result<_, Failure> {
        let run = store.find_run_or_batch(&run_id)?;
        if run.summary.status != Status::Running {
            return Ok(Some(Err(Refusal::Closed)));
        } else if run.summary.is_batch || run.summary.is_whole {
            return Err(has_parts(&run_id, store.parts_under_way(&run_id)?));
        }
        nested::check_may_steer(run.tools)?;
        Ok(await_reply(&store, &run_id, &store.drop_message(&run_id, &message)?))
    });
    conclude(id, reply.await?)
}

/// Does `work`, and meanwhile takes other processes' messages. Each that is taken gets its reply.
pub async fn receiving<T>(run: &LiveRun, work: impl Future<Output = T>) -> T {
    let done = CancellationToken::new();
    let work = async {
        let result = work.await;
        run.mailbox.close();
        done.cancel();
        result
    };
    tokio::join!(work, receive(run, &done)).0
}

async fn receive(run: &LiveRun, done: &CancellationToken) {
    let (mut replies, mut knocks) = (FuturesUnordered::new(), run.record.knocks());
    loop {
        tokio::select! {
            Some(()) = knocks.next() => {
                for (slot, message) in run.record.take_messages().await {
                    replies.push(reply_in(slot, message.map(|message| post(run, message))));
                }
            }
            Some(()) = replies.next() => {}
            () = done.cancelled() => break,
        }
    }
    drop(knocks);
    replies.collect().await
}

async fn reply_in(slot: Slot, reply: Option<impl Future<Output = Reply>>) {
    let reply = match reply {
        Some(reply) => reply.await,
        None => Err(Refusal::Unread),
    };
    if let Err(error) = blocking(move || slot.put_reply(reply)).await {
        tracing::debug!("the sender of a message could not be answered: {error}");
    }
}

/// The message takes its place in the order at once, before the future is polled.
fn post(run: &LiveRun, message: Message) -> impl Future<Output = Reply> {
    let text = run.secrets.mask(&message.text).into_owned();
    let ticket = run.mailbox.post(message).inspect(|it| run.record.accept_message(it.id, text));
    async move {
        let delivery = run.mailbox.reply(ticket?).await?;
        // A promise that is on record can be reported as broken, even if this process is killed.
        let _ = timeout(RECORD_TIMEOUT, run.record.synced()).await;
        Ok(delivery)
    }
}

/// Gives nothing if the owner took the message and has not replied. It blocks.
fn await_reply(store: &Store, run_id: &str, slot: &Slot) -> Option<Reply> {
    let since = Instant::now();
    loop {
        // It is asked first, so that a reply which is written as the run ends is still read.
        let has_owner = store.is_running(run_id);
        if let Some(reply) = slot.take_reply() {
            return Some(reply);
        } else if !has_owner {
            return slot.withdraw().then_some(Err(Refusal::Closed));
        } else if since.elapsed() > PICK_UP_TIMEOUT && slot.withdraw() {
            return Some(Err(Refusal::Unread));
        } else if since.elapsed() > REPLY_TIMEOUT {
            return None;
        }
        std::thread::sleep(POLL);
    }
}

pub fn conclude(id: &str, reply: Option<Reply>) -> Result<Delivery, Failure> {
    let Some(reply) = reply else {
        let message = format!("run {id:.8} took the message, and has not said what came of it");
        let failure = Failure::new(ErrorCode::Incomplete, message).with_hint(format!(
            "do not send it again yet: `relay runs transcript {id:.8}` shows it once the agent has \
             it, and the result warns if it never does"
        ));
        return Err(failure.not_retryable());
    };
    reply.map_err(|refusal| {
        let (code, why, hint) = match refusal {
            Refusal::Closed => (
                ErrorCode::InvalidArgs,
                "has ended, or will take no more turns",
                format!("give the message as the task of `relay run --resume {id:.8}`"),
            ),
            Refusal::Full => (
                ErrorCode::Busy,
                "has too many messages waiting",
                "send it again when its next turn has begun".to_owned(),
            ),
            Refusal::Unread => (
                ErrorCode::Busy,
                "did not pick it up",
                "the relay that owns the run may be suspended, or of another release".to_owned(),
            ),
        };
        Failure::new(code, format!("the message was not delivered: run {id:.8} {why}"))
            .with_hint(hint)
    })
}

fn has_parts(id: &str, under_way: Vec<String>) -> Failure {
    let message = format!("the message was not delivered: {id:.8} is a batch, a flow or a race");
    Failure::new(ErrorCode::InvalidArgs, message).with_hint(if under_way.is_empty() {
        "send it to one of its runs, of which none is under way just now".to_owned()
    } else {
        format!("send it to one of its runs: {}", under_way.join(", "))
    })
}
