//! A flow's steps in stages, for a person to read.

use crate::cli::format::counted;
use crate::cli::terminal::{one_line, table};
use crate::engine::{FlowPreview, StepPreview};

pub fn render(flow: &FlowPreview) -> String {
    let stages = stages(&flow.steps);
    let mut order: Vec<_> = (0..flow.steps.len()).collect();
    order.sort_by_key(|step| stages[*step]);
    let rows = order.iter().enumerate().map(|(place, &index)| {
        let is_in_stage =
            |other: Option<&usize>| other.is_some_and(|it| stages[*it] == stages[index]);
        let before = place.checked_sub(1).and_then(|it| order.get(it));
        let mark = match (is_in_stage(before), is_in_stage(order.get(place + 1))) {
            (false, false) => format!("{} ─", stages[index] + 1),
            (false, true) => format!("{} ┬", stages[index] + 1),
            (true, more) => {
                let indent = (stages[index] + 1).to_string().len();
                format!("{:indent$} {}", "", if more { "├" } else { "└" })
            }
        };
        let step = &flow.steps[index];
        let needs: Vec<_> = step.needs.iter().map(|need| flow.steps[*need].name.as_str()).collect();
        let role = step.role.as_ref().map(|role| format!("{role} on ")).unwrap_or_default();
        [
            format!("{mark} {}", step.name),
            needs.join(", "),
            role + &step.targets.join(", "),
            step.most_runs.to_string(),
            details(step).join("; "),
        ]
    });
    let mut lines = vec![table(["STEP", "NEEDS", "WHO", "RUNS", "HOW"], rows), String::new()];
    let retried = (flow.most_rounds > flow.most_runs)
        .then(|| format!(", and {} rounds with every retry", flow.most_rounds));
    lines.push(format!(
        "At most {}{}.",
        counted(flow.most_runs, "run"),
        retried.unwrap_or_default()
    ));
    let budget = flow.budget.unwrap_or_default();
    lines.extend(budget.cost_usd.map(|cost| format!("It stops at ${cost}.")));
    lines.extend(budget.tokens.map(|tokens| format!("It stops at {tokens} tokens.")));
    lines.extend(flow.warnings.iter().map(|warning| format!("warning: {}", one_line(warning))));
    lines.join("\n")
}

/// A step's stage is one after the latest of those that it needs, in whatever order they are written.
fn stages(steps: &[StepPreview]) -> Vec<usize> {
    let mut stages = vec![0; steps.len()];
    let next = |stages: &[usize], step: &StepPreview| {
        step.needs.iter().map(|need| stages[*need] + 1).max()
    };
    loop {
        let before = stages.clone();
        for (index, step) in steps.iter().enumerate() {
            stages[index] = next(&stages, step).unwrap_or(0);
        }
        if stages == before {
            return stages;
        }
    }
}

fn details(step: &StepPreview) -> Vec<String> {
    let details = [
        step.when.as_ref().map(|when| format!("when {when}")),
        step.each.as_ref().map(|each| format!("for each of {each}")),
        step.launcher.as_ref().map(|launcher| format!("on {launcher}")),
        step.sandbox.then(|| "sandboxed".to_owned()),
        step.writes.then(|| "writes".to_owned()),
        step.check.as_ref().map(|check| format!("check `{check}`")),
        (step.retries > 0).then(|| format!("up to {} rounds", step.retries + 1)),
        step.judge.as_ref().map(|judge| format!("judged by {judge}")),
    ];
    details.into_iter().flatten().collect()
}
