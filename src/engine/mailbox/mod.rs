//! The messages that a run has been sent, until its agent has them.
//!
//! A message leaves in one of three ways: in the prompt of an [`OpenTurn`], through the [`Joiner`]
//! of the turn under way, or with the courier of a run on a worker. It stays here until the agent
//! has it, and each step is taken under one lock. So it is delivered once, or its sender is refused,
//! or [`Mailbox::undelivered`] has it.

mod courier;
mod joiner;
#[cfg(test)]
mod tests;
mod turn;

use std::mem::take;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::timeout;

pub use self::joiner::Joiner;
pub use self::turn::OpenTurn;
use crate::run::{Delivery, Event, Message, Refusal, Reply};
use crate::transport::Control;

/// An agent that is still starting looks at no offer, and the sender should not wait for that.
const OFFER_TIMEOUT: Duration = Duration::from_secs(3);

/// The link to a worker holds this many frames, so passing messages on never stalls it.
const MOST_WAITING: usize = 16;

#[derive(Default)]
pub struct Mailbox(Mutex<State>);

#[derive(Default)]
struct State {
    /// In the order of their arrival.
    letters: Vec<Letter>,
    last_id: u64,
    taker: Option<Taker>,
    /// Wakes the taker when there is a letter for it.
    waker: Option<Waker>,
    /// Stops the attempt under way.
    attempt: Option<Control>,
    /// What the agent has taken up in mid-turn, until the dialogue has it too.
    joined: Vec<String>,
    is_closed: bool,
    undelivered: Vec<String>,
}

#[derive(Clone, Copy)]
enum Taker {
    Joiner,
    Courier,
}

/// A message that the agent does not have yet.
struct Letter {
    id: u64,
    message: Message,
    stage: Stage,
    /// How it is to reach the agent, as far as is known.
    delivery: Delivery,
    /// Present until the sender has been answered.
    reply: Option<oneshot::Sender<Reply>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It waits for the taker to look.
    Offered,
    /// The taker has it.
    Taken,
    /// It waits for the next turn.
    Waiting,
    /// It is in the prompt of a turn that has not begun.
    InPrompt,
    /// A backend was started with that prompt, and nothing shows yet that it has read it.
    HandedOver,
}

/// Stands for a message whose reply is still to come.
pub struct Ticket {
    pub id: u64,
    reply: oneshot::Receiver<Reply>,
}

impl Mailbox {
    pub fn post(&self, message: Message) -> Result<Ticket, Refusal> {
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        state.add(id, message)
    }

    /// On a worker, a message keeps the id that the other side gave it.
    pub fn post_as(&self, id: u64, message: Message) -> Result<Ticket, Refusal> {
        self.state().add(id, message)
    }

    /// Once a taker has the message, only it can say what came of that, however long it takes.
    pub async fn reply(&self, Ticket { id, mut reply }: Ticket) -> Reply {
        let replied = match timeout(OFFER_TIMEOUT, &mut reply).await {
            Ok(replied) => replied,
            Err(_) => {
                if let Some(letter) = self.state().find(id, Stage::Offered) {
                    letter.defer();
                }
                reply.await
            }
        };
        replied.unwrap_or(Err(Refusal::Closed))
    }

    /// The text of the messages that wait for the next turn, which the caller puts in its prompt.
    pub fn collect(&self) -> Option<String> {
        self.state().collect()
    }

    /// As [`Self::collect`], but if none is waiting, none is taken from now on.
    pub fn collect_or_close(&self) -> Option<String> {
        let mut state = self.state();
        let text = state.collect();
        if text.is_none() {
            state.close();
        }
        text
    }

    /// The text of the messages that have joined a turn since the last call.
    pub fn take_joined(&self) -> Option<String> {
        paragraphs(take(&mut self.state().joined))
    }

    pub fn close(&self) {
        self.state().close();
    }

    /// Closes it, and gives the messages whose senders were promised a delivery in vain.
    pub fn undelivered(&self) -> Vec<String> {
        let mut state = self.state();
        state.close();
        take(&mut state.undelivered)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl State {
    fn add(&mut self, id: u64, message: Message) -> Result<Ticket, Refusal> {
        if self.is_closed {
            return Err(Refusal::Closed);
        } else if self.letters.len() >= MOST_WAITING {
            return Err(Refusal::Full);
        }
        let (sender, reply) = oneshot::channel();
        let (stage, delivery) = (Stage::Waiting, Delivery::NextTurn);
        let mut letter = Letter { id, message, stage, delivery, reply: Some(sender) };
        let is_stopping = self.attempt.as_ref().is_some_and(Control::is_cancelled);
        match (self.taker, &self.attempt, letter.message.now) {
            (_, Some(attempt), true) => {
                attempt.cancel();
                letter.answer(Delivery::Interrupted);
            }
            (Some(Taker::Courier), ..) => letter.stage = Stage::Offered,
            (Some(Taker::Joiner), _, false) if !is_stopping => letter.stage = Stage::Offered,
            _ => letter.defer(),
        }
        self.letters.push(letter);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
        Ok(Ticket { id, reply })
    }

    /// Gives the taker the first letter that is at one of `stages`.
    fn poll_take(&mut self, cx: &Context, stages: &[Stage]) -> Poll<(u64, Message)> {
        let Some(letter) = self.letters.iter_mut().find(|it| stages.contains(&it.stage)) else {
            self.waker = Some(cx.waker().clone());
            return Poll::Pending;
        };
        letter.stage = Stage::Taken;
        Poll::Ready((letter.id, letter.message.clone()))
    }

    fn find(&mut self, id: u64, stage: Stage) -> Option<&mut Letter> {
        self.letters.iter_mut().find(|it| (it.id, it.stage) == (id, stage))
    }

    /// Takes out a letter that the taker has brought to the agent.
    fn deliver(&mut self, id: u64, delivery: Delivery) -> Option<Letter> {
        let place = self.letters.iter().position(|it| (it.id, it.stage) == (id, Stage::Taken))?;
        let mut letter = self.letters.remove(place);
        letter.answer(delivery);
        Some(letter)
    }

    fn collect(&mut self) -> Option<String> {
        let mut texts = Vec::new();
        for letter in self.letters.iter_mut().filter(|it| it.stage == Stage::Waiting) {
            letter.stage = Stage::InPrompt;
            texts.push(letter.message.text.clone());
        }
        paragraphs(texts)
    }

    fn close(&mut self) {
        self.is_closed = true;
        for letter in take(&mut self.letters) {
            self.give_up(letter, Refusal::Closed);
        }
    }

    /// A sender that has had its reply, or has gone, learns of it from the run's result.
    fn give_up(&mut self, letter: Letter, why: Refusal) {
        if letter.reply.is_none_or(|reply| reply.send(Err(why)).is_err()) {
            self.undelivered.push(letter.message.text);
        }
    }
}

impl Letter {
    /// Only the first answer reaches the sender.
    fn answer(&mut self, delivery: Delivery) {
        self.delivery = delivery;
        if let Some(reply) = self.reply.take() {
            let _ = reply.send(Ok(delivery));
        }
    }

    fn defer(&mut self) {
        self.stage = Stage::Waiting;
        self.answer(Delivery::NextTurn);
    }

    fn event(&self) -> Event {
        Event::Sent { id: self.id, delivery: self.delivery, text: self.message.text.clone() }
    }
}

fn paragraphs(texts: Vec<String>) -> Option<String> {
    (!texts.is_empty()).then(|| texts.join("\n\n"))
}
