use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::run::{Outcome, Status};

/// A role's `on_failure`, which keeps half an answer from being read as a whole one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StandIn {
    pub role: String,
    pub answer: Value,
}

impl StandIn {
    /// Takes the place of the answer of a run that did not succeed.
    pub fn cover(&self, outcome: Outcome) -> Outcome {
        if outcome.status == Status::Success {
            return outcome;
        }
        let (output, mut meta) = (self.answer.to_string(), outcome.meta);
        if !outcome.output.is_empty() && outcome.output != output {
            meta.warnings.push(format!(
                "role `{}` withholds the answer of a failed run; it is in the run's log",
                self.role
            ));
        }
        Outcome { output, structured_output: Some(self.answer.clone()), meta, ..outcome }
    }
}
