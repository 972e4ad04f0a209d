//! Decodes a run's log again with today's manifest. All of it blocks.

use std::sync::Arc;

use serde::Deserialize;

use super::Engine;
use super::attempt::needs_no_answer;
use crate::catalog::Catalog;
use crate::provider::{Decoded, Provider, Reply};
use crate::run::{Calling, Ending, ErrorCode, Event, Failure, SessionPlan};
use crate::store::{LoggedAttempt, StoredRun};

/// One attempt of a run, decoded again and with its secrets masked.
pub struct Replayed {
    pub attempt: LoggedAttempt,
    pub provider: Arc<Provider>,
    pub decoded: Decoded,
    /// Whether a key that came in pieces, or with escapes, is whole once it is decoded.
    pub spells_out_key: bool,
}

impl Engine {
    /// Replays the run's last attempt.
    pub fn replay(&self, run: &StoredRun) -> Result<Replayed, Failure> {
        let attempt = LoggedAttempt::read_all(&run.files.log())?.pop().ok_or_else(|| {
            let message = format!("run {} never started a backend", run.summary.id);
            Failure::new(ErrorCode::InvalidArgs, message).with_hint("`relay runs show` says why")
        })?;
        let calling = Calling::deserialize(&self.0.store.spec(&run.summary.id)?["calling"]);
        decode(&self.0.catalog.current(), run, attempt, &calling.unwrap_or_default())
    }

    /// The events of a run that has no journal, and whether they end with its output.
    pub(super) fn events_from_log(&self, run: &StoredRun) -> (Vec<Event>, bool) {
        let catalog = self.0.catalog.current();
        let (mut events, mut was_streamed) = (Vec::new(), false);
        let unreadable = |why: Failure| Event::Warning {
            message: format!("the run's steps cannot be read from its log: {why}"),
        };
        let attempts = LoggedAttempt::read_all(&run.files.log());
        for attempt in attempts.map_err(|it| events.push(unreadable(it.into()))).unwrap_or_default()
        {
            let (provider, model) = (attempt.provider.clone(), attempt.model.clone());
            events.push(Event::Started { provider, model });
            let decoded = decode(&catalog, run, attempt, &Calling::default())
                .map(|replayed| replayed.decoded);
            was_streamed =
                decoded.as_ref().is_ok_and(|it| it.was_streamed && it.output == run.outcome.output);
            match decoded {
                Ok(decoded) => decoded.events.into_iter().for_each(|it| join(&mut events, it)),
                Err(why) => events.push(unreadable(why)),
            }
        }
        // The log may have a whole session's figures, and the outcome has the run's own.
        events.push(Event::Usage { usage: run.outcome.meta.usage });
        events.iter_mut().for_each(|event| event.hide(&catalog.secrets));
        (events, was_streamed)
    }
}

fn decode(
    catalog: &Catalog,
    run: &StoredRun,
    attempt: LoggedAttempt,
    calling: &Calling,
) -> Result<Replayed, Failure> {
    let provider = Arc::clone(catalog.provider(&attempt.provider)?);
    let asked = SessionPlan { tools: run.tools, ..SessionPlan::default() };
    let had_functions = !calling.functions.is_empty();
    let has_changed = provider.writes_with(run.tools) && !run.outcome.files_changed.is_empty();
    let reply = Reply {
        asked: Some(&asked),
        had_functions,
        status: attempt.http_status,
        stdout: &attempt.stdout,
        stderr: &attempt.stderr,
        ending: attempt.ending.clone().unwrap_or(Ending::Broken("its log has no end".into())),
        needs_no_answer: needs_no_answer(has_changed, had_functions, calling),
    };
    let mut decoded = provider.decode(&reply, catalog.settings.limits.frame_bytes);
    let message = decoded.failure.iter_mut().map(|failure| &mut failure.message);
    let texts = message
        .chain(&mut decoded.warnings)
        .chain(&mut decoded.session)
        .chain(decoded.calls.iter_mut().map(|call| &mut call.arguments))
        .chain([&mut decoded.output]);
    let mut spells_out_key = false;
    for text in texts {
        spells_out_key |= catalog.secrets.are_in(text);
        catalog.secrets.hide(text);
    }
    Ok(Replayed { attempt, provider, decoded, spells_out_key })
}

/// A key that came in pieces can be masked only once they are joined.
fn join(events: &mut Vec<Event>, event: Event) {
    let is_usage = matches!(event, Event::Usage { .. });
    if !is_usage && events.last_mut().and_then(|last| last.absorb(&event)).is_none() {
        events.push(event);
    }
}
