use serde::{Deserialize, Serialize};

use super::{Bytes, Ending, Event};

/// One thing that a run puts on record. A worker sends these to the relay that keeps the record.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trace {
    Attempt { provider: String, model: Option<String> },
    Stdout(Bytes),
    Stderr(Bytes),
    HttpStatus(u16),
    End(Ending),
    Session(String),
    Event(Event),
}
