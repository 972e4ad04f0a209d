//! Asks a race's judge to merge opinions, or to pick among changes.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::verdict::ALL_KEPT;
use super::{Race, run_part};
use crate::engine::attachments::fenced;
use crate::engine::blocking;
use crate::engine::changes::DiffView;
use crate::engine::landing::Destination;
use crate::engine::merge::Inherited;
use crate::engine::submit::refusal;
use crate::run::{Conversation, ErrorCode, Failure, Outcome, Request, Secrets, Tools};

/// The judge sees no more of one diff than this.
const LONGEST_DIFF: usize = 200 << 10;

const NOBODY: &str = "none";

const MERGE: &str = "Several models were given the task above, and their answers follow it. Merge \
    them into one answer to the task. Say where they disagree, who says what, and who you think is \
    right.";

const PICK: &str = "Several agents were given the task above, each in its own copy of this folder, \
    and their diffs follow it. The folder has none of their changes. Pick the diff that does the \
    task best, or none if no diff does it, and give the reason in a sentence or two.";

/// All of a judge's request but what it is to judge. It only reads, and its role's check is not run.
pub fn request(role: &str, folder: &Path) -> Request {
    Request {
        task: MERGE.to_owned(),
        role: Some(role.to_owned()),
        workdir: Some(folder.to_owned()),
        tools: Some(Tools::read_only()),
        check: Some(String::new()),
        conversation: Conversation { tools_are_a_limit: true, ..Conversation::default() },
        ..Request::default()
    }
}

impl Race<'_> {
    /// The judge's answer is the race's, and is held to the same schema and expectation.
    pub(super) async fn ask_judge_to_merge(&mut self, opinions: &str) -> Result<(), Failure> {
        let Request { output_schema, expect, .. } = self.spec.request.clone();
        let material = fenced("The answers", "markdown", opinions);
        let outcome = self.ask_judge(&material, |it| Request { output_schema, expect, ..it }).await;
        let failure = outcome.error.map(of_judge);
        if failure.is_none() || outcome.meta.is_unexpected {
            let answer = &mut self.answer;
            (answer.output, answer.structured) = (outcome.output, outcome.structured_output);
            (answer.meta.provider, answer.meta.model) = (outcome.meta.provider, outcome.meta.model);
            answer.meta.is_unexpected = outcome.meta.is_unexpected;
        }
        failure.map_or(Ok(()), Err)
    }

    /// The judge gets neither names nor answers, and the diffs in the random order of their ids.
    pub(super) async fn ask_judge_to_pick(
        &mut self,
        mut finalists: Vec<usize>,
    ) -> Result<usize, Failure> {
        finalists.sort_by_key(|index| &self.candidates[*index].outcome.run_id);
        let letters: Vec<_> = ('A'..).take(finalists.len()).map(String::from).collect();
        let patch = |index: &usize| self.candidates[*index].outcome.meta.patch_file.clone();
        let diffs: Vec<_> =
            letters.iter().cloned().zip(finalists.iter().filter_map(patch)).collect();
        let secrets = self.site.run.secrets.clone();
        let material = blocking(move || show_diffs(diffs, &secrets)).await?;

        let choices: Vec<_> = letters.iter().map(String::as_str).chain([NOBODY]).collect();
        let output_schema = Some(json!({
            "type": "object",
            "additionalProperties": false,
            "required": ["reason", "winner"],
            "properties": {
                "reason": { "type": "string" },
                "winner": { "type": "string", "enum": choices },
            },
        }));
        let ask = |request| Request { task: PICK.to_owned(), output_schema, ..request };
        let outcome = self.ask_judge(&material, ask).await;
        if let Some(failure) = outcome.error {
            return Err(of_judge(failure).with_hint(ALL_KEPT));
        }
        let answer = outcome.structured_output.unwrap_or(Value::Null);
        let reason = answer["reason"].as_str().unwrap_or_default().trim();
        let mut winner = None;
        for (index, letter) in finalists.into_iter().zip(letters) {
            self.candidates[index].reason = Some(if answer["winner"] == letter {
                winner = Some(index);
                format!("the judge picked it, as {letter}: {reason:.1000}")
            } else {
                format!("the judge passed over it, as {letter}")
            });
        }
        winner.ok_or_else(|| {
            let message = format!("the judge picked none: {reason:.1000}");
            Failure::new(ErrorCode::CheckFailed, message).with_hint(ALL_KEPT)
        })
    }

    async fn ask_judge(&mut self, material: &str, ask: impl FnOnce(Request) -> Request) -> Outcome {
        let (site, spec) = (self.site, self.spec);
        let role = spec.request.judge.as_deref().unwrap_or_default();
        let context = Some(fenced("The task", "", &spec.prompt()) + material);
        let Request { timeout_ms, idle_timeout_ms, .. } = spec.request;
        let request =
            ask(Request { context, timeout_ms, idle_timeout_ms, ..request(role, &spec.folder) });
        let resolved =
            site.engine.resolved(site.catalog, request, Inherited::of(spec), &site.run.control);
        let outcome = match resolved.await {
            Ok(own) => run_part(site, "judge", own, Destination::Tree).await,
            Err(failure) => refusal(site.catalog, None, failure),
        };
        self.tally.extend([&outcome]);
        outcome
    }
}

fn of_judge(failure: Failure) -> Failure {
    Failure { message: format!("the judge: {failure}"), ..failure.not_retryable() }
}

fn show_diffs(diffs: Vec<(String, PathBuf)>, secrets: &Secrets) -> Result<String, Failure> {
    let show = |(letter, patch): (String, PathBuf)| {
        let mut text = DiffView::of_patch(&patch, secrets)?.text()?;
        let mut heading = format!("Diff {letter}");
        if text.len() > LONGEST_DIFF {
            heading += &format!(", which has {} bytes and is cut short", text.len());
            text.truncate(text.floor_char_boundary(LONGEST_DIFF));
        }
        Ok(fenced(&heading, "diff", &text))
    };
    diffs.into_iter().map(show).collect()
}
