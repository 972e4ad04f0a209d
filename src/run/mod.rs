//! The vocabulary of a run: what is asked, what is carried out, and what came of it.

mod batch;
mod bytes;
mod calling;
mod change;
pub mod chat;
mod check;
mod confinement;
mod diff;
mod ending;
mod event;
mod failure;
mod limit;
mod message;
mod outcome;
mod plan;
mod progress;
mod request;
mod reset;
mod secrets;
mod tail;
pub mod text;
pub mod text_diff;
mod thinking;
mod tool;
mod trace;
mod turn;
mod usage;

pub use batch::{Batch, BatchItem, BatchOptions, BatchOutcome, BatchTask, Definition, RunState};
pub use bytes::Bytes;
pub use calling::{Call, CallMode, Calling, Function, ToolChoice};
pub use change::{Change, ChangeStatus};
pub use check::Check;
pub use confinement::{Access, EmptyFolder, Enclosure, Login, PathRule};
pub use diff::Diff;
pub use ending::{Ending, Flow};
pub use event::{Event, ToolStatus};
pub use failure::{ErrorCode, Failure};
pub use limit::{Budget, OnLimit};
pub use message::{Delivery, Message, Receipt, Refusal, Reply};
pub use outcome::{Attempt, Candidate, Meta, Outcome, Status};
pub use plan::{
    FileAction, HttpPlan, InlineImage, Plan, ProcessPlan, ScratchFile, ServerCommand, SessionPlan,
};
pub use progress::Progress;
pub use request::{Conversation, Inputs, Isolation, Request, STDIN, Sampling, StoredRequest};
pub use reset::Reset;
pub use secrets::{MASK, MaskedStream, Secrets};
pub use tail::Tail;
pub use thinking::Thinking;
pub use tool::{Tool, Tools};
pub use trace::Trace;
pub use turn::{Speaker, Turn};
pub use usage::{CostSource, Tally, Usage};

/// A duration as requests and results give it.
pub fn millis(time: std::time::Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
