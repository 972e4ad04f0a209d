//! Turns a step whose turn has come into its tasks.

use super::{Answers, Flow, Step};
use crate::run::{BatchTask, ErrorCode, Failure, Request};

#[derive(Debug)]
pub enum Expansion {
    /// There is at least one, and no more than [`Step::most_tasks`].
    Tasks(Vec<BatchTask>),
    /// `when` is false, or `each` has no items. The text says which.
    Skipped(String),
}

impl Flow {
    pub fn expand(&self, step: usize, answers: &Answers) -> Expansion {
        let step = &self.steps[step];
        let alone =
            |request| Expansion::Tasks(vec![BatchTask { label: step.label.clone(), request }]);
        let request = match &step.request {
            Ok(request) => self.with_answers(step, request, answers),
            Err(failure) => return alone(Err(failure.clone())),
        };
        let Some(script) = &step.script else { return alone(Ok(request)) };

        let mut prompts = Vec::new();
        script.repeat.for_each(&answers.scope(), |scope| {
            prompts.push(script.prompt.as_ref().map(|it| it.text(scope).unwrap_or_default()));
        });
        if prompts.is_empty() {
            return Expansion::Skipped(why_skipped(step));
        } else if prompts.len() > script.most_tasks {
            let (count, list) = (prompts.len(), step.each().unwrap_or_default());
            let message = format!("`{list}` has {count} items, which is more than its `maxItems`");
            return alone(Err(Failure::new(ErrorCode::InvalidOutput, message)));
        }
        let task = |(place, prompt): (usize, Option<String>)| {
            let task = prompt.unwrap_or_else(|| request.task.clone());
            BatchTask {
                label: step.label_of(place),
                request: Ok(Request { task, ..request.clone() }),
            }
        };
        Expansion::Tasks(prompts.into_iter().enumerate().map(task).collect())
    }

    /// Adds the answers of the step's needs to the context, unless its prompt places them.
    fn with_answers(&self, step: &Step, request: &Request, answers: &Answers) -> Request {
        let mut request = request.clone();
        let is_placed = |need| step.script.as_ref().is_some_and(|it| it.placed.contains(need));
        let unplaced = step.needs.iter().filter(|need| !is_placed(need));
        for id in unplaced.filter_map(|need| self.steps[*need].id.as_ref()) {
            let Some(output) = answers.output_of(id).filter(|it| !it.trim().is_empty()) else {
                continue;
            };
            let context = request.context.get_or_insert_default();
            let gap = if context.is_empty() { "" } else { "\n\n" };
            context.extend([gap, "## The answer of step `", id, "`\n\n", output.trim_end()]);
        }
        request
    }
}

fn why_skipped(step: &Step) -> String {
    match (step.each(), step.when()) {
        (Some(list), Some(when)) => format!("`{list}` has no items for which `when` holds: {when}"),
        (Some(list), None) => format!("`{list}` has no items"),
        (None, when) => format!("`when` does not hold: {}", when.unwrap_or_default()),
    }
}
