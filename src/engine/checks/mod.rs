//! Holds an agent's work to what the request asks of it.

mod command;
mod merged;
mod permit;
mod protect;
mod rounds;

pub use self::command::{CheckCommand, distinct};
pub use self::merged::{Baseline, pass_in_copy, pass_when_merged};
pub use self::permit::check_may_run;
pub use self::protect::missing_folders;
pub use self::rounds::{Round, Rounds};
use crate::role::{Expectation, OutputSchema, Protected};
use crate::run::{ErrorCode, Failure, Request};

/// Rounds that never agree must end, even without a budget.
const MOST_RETRIES: u32 = 100;

/// Refuses, before anything is spent, what could only fail afterwards.
pub fn check_criteria(request: &Request) -> Result<(), Failure> {
    let schema = request.output_schema.as_ref();
    schema.map(OutputSchema::compile).transpose()?;
    request.expect.as_ref().map(|it| Expectation::compile(it, schema)).transpose()?;
    Protected::compile(&request.protect)?;
    let mut texts =
        request.check.iter().chain(request.check.iter().flat_map(|_| request.inputs.values()));
    let (message, hint) = if request.retries > Some(MOST_RETRIES) {
        (format!("`retries` is more than {MOST_RETRIES}"), "two or three are usually enough")
    } else if texts.any(|text| text.contains('\0')) {
        ("a check and its inputs cannot hold a zero byte".to_owned(), "take it out")
    } else {
        return Ok(());
    };
    Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint))
}
