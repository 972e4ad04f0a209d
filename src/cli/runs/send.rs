use clap::{ArgAction, Args};
use serde_json::json;

use super::RunName;
use crate::cli::run::read_stdin;
use crate::cli::{Exit, block_on, last, terminal};
use crate::engine::Engine;
use crate::run::{ErrorCode, Failure, Message, STDIN, Status, text};
use crate::store::Store;

/// A shorter lone argument may be the start of some old run's id by chance.
const SHORTEST_ID: usize = 4;

/// Correct a run that is under way, without losing its work
///
/// The message joins the running turn where the backend allows that. Elsewhere it is the run's next
/// turn, before its check and before anything is applied.
#[derive(Args)]
#[command(
    override_usage = "relay runs send [OPTIONS] [RUN] <TEXT>",
    after_help = "Example:\n  relay runs send 3f2a \"Keep the old function as a wrapper\""
)]
pub struct Send {
    /// The run [default: this project's newest], and the message or `-` to read it from stdin
    #[arg(value_name = "[RUN] TEXT", required = true, action = ArgAction::Append)]
    words: Vec<String>,
    /// Stop the running turn, keep its edits, and go on with the message
    #[arg(long)]
    now: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Send {
    pub fn execute(self, engine: &Engine) -> anyhow::Result<Exit> {
        let (name, text) = self.run_and_text(engine.history())?;
        let text = if text == STDIN { read_message()? } else { text.to_owned() };
        let message = Message { text, now: self.now };
        message.check()?;
        let run = name.find_run_or_batch(engine.history())?;
        if let Some(name) = &name.run {
            last::warn_if_elsewhere(name, &run);
        }
        let id = &run.summary.id;
        let sent = block_on(async { Ok(engine.attach(id).await?.send(message).await) })?;
        match (&sent, self.json) {
            (Ok(receipt), true) => terminal::print_json(receipt)?,
            (Ok(receipt), false) => terminal::print(&receipt.sentence())?,
            (Err(error), true) => terminal::print_json(&json!({ "run_id": id, "error": error }))?,
            (Err(error), false) => terminal::report_failure(error),
        }
        Ok(Exit::success_if(sent.is_ok()))
    }

    /// A run's name with the message forgotten must not go to the newest run as a message.
    fn run_and_text(&self, store: &Store) -> Result<(RunName, &str), Failure> {
        let is_name = |word: &str| {
            let run = store.find_run_or_batch(word);
            run.is_ok_and(|it| word.len() >= SHORTEST_ID || it.summary.status == Status::Running)
        };
        let (problem, hint) = match &self.words[..] {
            [run, text] => return Ok((RunName { run: Some(run.clone()) }, text)),
            [text] if !is_name(text) => return Ok((RunName { run: None }, text)),
            [run] => (
                format!("`{run}` names a run, and there is no message"),
                "give the message after it",
            ),
            _ => ("there is more than a run and a message".to_owned(), "put the message in quotes"),
        };
        Err(Failure::new(ErrorCode::InvalidArgs, problem).with_hint(hint))
    }
}

fn read_message() -> anyhow::Result<String> {
    let bytes = read_stdin(Message::MOST_BYTES)?;
    Ok(if bytes.len() > Message::MOST_BYTES {
        String::from_utf8_lossy(&bytes).into_owned()
    } else {
        text::decode(&bytes).trim_end().to_owned()
    })
}
