//! Puts what a worker reports on the run's record and its account, as if the run were here.

use std::mem::replace;

use crate::engine::budget::Account;
use crate::engine::live::LiveRun;
use crate::run::{Bytes, Event, Failure, MaskedStream, Outcome, Status, Trace, Usage};

pub struct Mirror<'r> {
    run: &'r LiveRun,
    /// The worker does not know this side's keys, which a task may quote.
    stdout: MaskedStream,
    stderr: MaskedStream,
    /// Has what was left of the budget when the worker began. The worker keeps to that by itself.
    allowance: Account,
    charged: Usage,
}

impl<'r> Mirror<'r> {
    pub fn new(run: &'r LiveRun) -> Self {
        let (stdout, stderr) = (run.secrets.stream(), run.secrets.stream());
        let allowance = Account::new(Some(run.account.left()), None);
        Self { run, stdout, stderr, allowance, charged: Usage::default() }
    }

    /// Fails once this run and the others in its race or flow have together spent too much.
    pub fn note(&mut self, trace: Trace) -> Result<(), Failure> {
        let LiveRun { record, secrets, .. } = self.run;
        match trace {
            Trace::Attempt { provider, model } => {
                let model = model.as_deref().map(|model| secrets.mask(model));
                record.start_attempt(&secrets.mask(&provider), model.as_deref(), None);
            }
            Trace::Stdout(Bytes(bytes)) => record.stdout(&self.stdout.push(&bytes)),
            Trace::Stderr(Bytes(bytes)) => record.stderr(&self.stderr.push(&bytes)),
            Trace::HttpStatus(status) => record.http_status(status),
            Trace::End(ending) => {
                record.stdout(&self.stdout.finish());
                record.stderr(&self.stderr.finish());
                record.end_attempt(&ending);
            }
            Trace::Session(id) => record.session(secrets.mask(&id).into_owned()),
            // Only this side can say these, and whoever follows the run acts on them.
            Trace::Event(
                Event::Finished { .. } | Event::Part { .. } | Event::Won { .. } | Event::Held,
            ) => {}
            Trace::Event(event @ Event::Usage { .. }) => {
                self.run.emit(event);
                self.charge(self.run.progress().usage);
                let overdraft = self.run.account.overdraft();
                return overdraft
                    .filter(|_| self.allowance.overdraft().is_none())
                    .map_or(Ok(()), Err);
            }
            Trace::Event(event) => self.run.emit(event),
        }
        Ok(())
    }

    /// The outcome also has the tokens that the backend did not count.
    pub fn settle(&mut self, Outcome { status, meta, .. }: &Outcome) {
        let cost_usd = meta.usage.cost_usd.or(self.charged.cost_usd);
        self.charge(Usage {
            input_tokens: Some(meta.token_estimate),
            cost_usd,
            ..Usage::default()
        });
        // A check succeeds with no provider, and costs nothing.
        let has_answered = *status == Status::Success && meta.provider.is_some();
        let has_worked = has_answered || meta.usage.tokens().is_some();
        if has_worked && meta.usage.cost_usd.is_none() {
            self.run.account.note_missing_cost();
        }
    }

    fn charge(&mut self, usage: Usage) {
        let before = replace(&mut self.charged, usage);
        self.run.account.revise(before, usage);
        self.allowance.revise(before, usage);
    }
}
