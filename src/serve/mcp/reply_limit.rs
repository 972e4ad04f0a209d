//! Fits a reply into what the client will show its model, and keeps the rest in a file.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::{Value, json};

use crate::run::{BatchItem, BatchOutcome, Candidate, Check, Outcome, RunState, Status};
use crate::store::{RunFiles, Store, StoreError};

/// With less than this of each answer, a list of ids is more use.
const LEAST_OUTPUT: usize = 200;

const CHANGES_LEFT_OUT: &str = "`changes` is left out for lack of room; see delegate_changes";

#[derive(Clone)]
pub struct ReplyLimit {
    pub bytes: usize,
    pub store: Store,
}

impl ReplyLimit {
    /// `warnings` are about the call. It may write files, and so blocks.
    pub fn fit(&self, state: &RunState, warnings: &[String]) -> Value {
        let (outcome, batch) = (&state.outcome, state.batch());
        let lacks_room = self.lacks_room_for_changes(outcome, batch.as_ref());
        let shorten = |outcome, most_output, most_value| {
            let mut outcome = self.shortened(outcome, most_output, most_value);
            if lacks_room && !std::mem::take(&mut outcome.changes).is_empty() {
                outcome.meta.warnings.push(CHANGES_LEFT_OUT.to_owned());
            }
            outcome
        };
        let render = |most_output: usize, most_value: usize| match &batch {
            None => {
                let mut outcome = shorten(outcome, most_output, most_value);
                outcome.meta.warnings.extend_from_slice(warnings);
                json!(outcome)
            }
            Some(batch) => {
                let items = batch.items.iter().map(|item| BatchItem {
                    outcome: Arc::new(shorten(&item.outcome, most_output, most_value)),
                    ..item.clone()
                });
                let checks = shortened_checks(&batch.checks, most_output);
                let changes = if lacks_room { Vec::new() } else { batch.changes.clone() };
                let batch = &BatchOutcome { checks, changes, ..batch.clone() };
                batch_reply(&outcome.run_id, batch, json!(items.collect::<Vec<_>>()), warnings)
            }
        };
        let fullest = |render: &dyn Fn(usize) -> Value| {
            largest(LEAST_OUTPUT, self.bytes, |most| self.holds(&render(most))).map(render)
        };
        // A structured answer is what the caller asked for, so its text gives way first.
        let Some(mut reply) = fullest(&|most| render(most, self.bytes))
            .or_else(|| fullest(&|most| render(most, most)))
        else {
            return self.outline(outcome, batch.as_ref(), warnings);
        };
        match &batch {
            None => self.save_output(outcome, &mut reply),
            Some(batch) => {
                for (index, item) in batch.items.iter().enumerate() {
                    self.save_output(&item.outcome, &mut reply["items"][index]);
                }
            }
        }
        reply
    }

    pub fn holds(&self, reply: &Value) -> bool {
        reply.to_string().len() <= self.bytes
    }

    /// The path of the file that `save` wrote, or null if it could not.
    pub fn save(
        &self,
        id: &str,
        save: impl FnOnce(RunFiles) -> Result<PathBuf, StoreError>,
    ) -> Value {
        let saved = self.store.files(id).and_then(save);
        saved
            .inspect_err(|error| tracing::warn!("{error}"))
            .map_or(Value::Null, |path| path.to_string_lossy().into())
    }

    /// `changes` names the files a second time, so a long one must not push out an answer.
    fn lacks_room_for_changes(&self, outcome: &Outcome, batch: Option<&BatchOutcome>) -> bool {
        let outcomes = match batch {
            Some(batch) => batch.items.iter().map(|item| &*item.outcome).collect(),
            None => vec![outcome],
        };
        let changes: Vec<_> = outcomes.iter().flat_map(|it| &it.changes).collect();
        json!(changes).to_string().len() > self.bytes / 4 && !self.holds(&json!(outcomes))
    }

    fn shortened(&self, outcome: &Outcome, most_output: usize, most_value: usize) -> Outcome {
        let shorten = |candidate: &Candidate| {
            // Each has a run of its own, for `delegate_wait` to give whole.
            let mut outcome = self.shortened(&candidate.outcome, most_output / 4, most_value / 4);
            outcome.meta.output_file = None;
            let (name, won, reason) =
                (candidate.name.clone(), candidate.won, candidate.reason.clone());
            Candidate { name, won, reason, outcome }
        };
        Outcome {
            checks: shortened_checks(&outcome.checks, most_output),
            candidates: outcome.candidates.iter().map(shorten).collect(),
            ..self.with_short_answer(outcome, most_output, most_value)
        }
    }

    fn with_short_answer(
        &self,
        outcome: &Outcome,
        most_output: usize,
        most_value: usize,
    ) -> Outcome {
        let whole = &outcome.output;
        if whole.len() <= most_output {
            return outcome.clone();
        }
        let (start, end) = (
            whole.floor_char_boundary(most_output / 2),
            whole.ceil_char_boundary(whole.len() - most_output / 2),
        );
        let output = format!(
            "{}\n\n[… {} bytes cut; see meta.output_file …]\n\n{}",
            &whole[..start],
            end - start,
            &whole[end..]
        );
        let mut meta = outcome.meta.clone();
        meta.truncated = true;
        meta.output_file = self.store.files(&outcome.run_id).ok().map(|files| files.output());
        // A value cannot be cut, and the file has the text that it was read from.
        let fits = |value: &&Value| value.to_string().len() <= most_value;
        Outcome {
            output,
            structured_output: outcome.structured_output.as_ref().filter(fits).cloned(),
            files_changed: outcome.files_changed.clone(),
            changes: outcome.changes.clone(),
            error: outcome.error.clone(),
            meta,
            ..Outcome::new(&outcome.run_id, outcome.status)
        }
    }

    fn save_output(&self, outcome: &Outcome, shown: &mut Value) {
        if shown["meta"]["truncated"] == true && outcome.meta.output_file.is_none() {
            shown["meta"]["output_file"] =
                self.save(&outcome.run_id, |files| files.save_output(&outcome.output));
        }
    }

    /// For when even the shortest answers do not fit: the whole reply goes to a file.
    fn outline(
        &self,
        outcome: &Outcome,
        batch: Option<&BatchOutcome>,
        warnings: &[String],
    ) -> Value {
        let id = &outcome.run_id;
        let save = |whole: &Value| self.save(id, |files| files.save_result(&whole.to_string()));
        match batch {
            None => {
                let mut brief = self.shortened(outcome, self.bytes / 8, self.bytes / 8);
                let file = save(&json!(outcome));
                let notice = format!(
                    "lists are cut short; the whole result is in {}",
                    file.as_str().unwrap_or("no file")
                );
                brief.meta.attempts.clear();
                brief.meta.warnings = vec![notice];
                brief.meta.truncated = true;
                brief.meta.output_file = file.as_str().map(Into::into);
                ["candidates", "checks", "changes", "files_changed"]
                    .iter()
                    .fold(json!(brief), |reply, key| self.with_list_cut(reply, key))
            }
            Some(batch) => {
                let mut reply = batch_reply(id, batch, json!(batch.items), warnings);
                reply["results_file"] = save(&reply);
                reply["truncated"] = true.into();
                reply["items"] = batch.items.iter().map(id_and_status).collect();
                for list in ["changes", "files_changed", "checks"] {
                    reply.as_object_mut().map(|fields| fields.shift_remove(list));
                }
                if self.holds(&reply) {
                    return reply;
                }
                let failed =
                    batch.items.iter().filter(|item| item.outcome.status != Status::Success);
                self.with_as_many_as_fit(
                    reply,
                    "items",
                    &failed.map(id_and_status).collect::<Vec<_>>(),
                )
            }
        }
    }

    /// Keeps as much of the start of a list as fits.
    pub fn with_list_cut(&self, mut reply: Value, key: &str) -> Value {
        match reply.get_mut(key).map(Value::take) {
            Some(Value::Array(items)) => self.with_as_many_as_fit(reply, key, &items),
            _ => reply,
        }
    }

    pub fn with_as_many_lines_as_fit(&self, mut reply: Value, key: &str, text: &str) -> Value {
        let start = |bytes| {
            let start = &text[..text.floor_char_boundary(bytes)];
            start.rfind('\n').map_or("", |end| &start[..=end])
        };
        let bytes = largest(0, self.bytes, |bytes| {
            reply[key] = start(bytes).into();
            self.holds(&reply)
        });
        reply[key] = start(bytes.unwrap_or(0)).into();
        reply
    }

    pub fn with_as_many_as_fit(&self, mut reply: Value, key: &str, items: &[Value]) -> Value {
        let count = largest(0, items.len(), |count| {
            reply[key] = items[..count].into();
            self.holds(&reply)
        });
        reply[key] = items[..count.unwrap_or(0)].into();
        reply
    }
}

fn id_and_status(item: &BatchItem) -> Value {
    json!({ "task_id": item.task_id, "run_id": item.outcome.run_id, "status": item.outcome.status })
}

/// What a check printed matters only if it is the last, and did not pass.
fn shortened_checks(checks: &[Check], most: usize) -> Vec<Check> {
    let cut = |(place, check): (usize, &Check)| {
        let matters = place + 1 == checks.len() && check.passed != Some(true);
        let most = if matters { most } else { most.min(LEAST_OUTPUT) };
        let start = check.output.ceil_char_boundary(check.output.len().saturating_sub(most));
        Check { output: check.output[start..].to_owned(), ..check.clone() }
    };
    checks.iter().enumerate().map(cut).collect()
}

/// The batch's warnings and the call's are one list.
fn batch_reply(id: &str, batch: &BatchOutcome, items: Value, warnings: &[String]) -> Value {
    let mut reply = json!({ "run_id": id });
    let fields = json!(BatchOutcome { items: Vec::new(), ..batch.clone() });
    for (name, value) in fields.as_object().into_iter().flatten() {
        reply[name] = value.clone();
    }
    reply["items"] = items;
    reply["warnings"] = json!(IndexSet::<_>::from_iter(batch.meta.warnings.iter().chain(warnings)));
    reply["meta"].as_object_mut().map(|meta| meta.shift_remove("warnings"));
    reply
}

/// The largest number in `low..=high` that `fits`, taking it that smaller ones fit too.
fn largest(mut low: usize, mut high: usize, mut fits: impl FnMut(usize) -> bool) -> Option<usize> {
    if fits(high) {
        return Some(high);
    }
    if low > high || !fits(low) {
        return None;
    }
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if fits(middle) { &mut low } else { &mut high }) = middle;
    }
    Some(low)
}
