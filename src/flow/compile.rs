//! From a file's tree to a flow, with every mistake in it reported.

use std::num::NonZeroUsize;
use std::sync::Arc;

use indexmap::IndexMap;

use super::draft::{Draft, FlowContext, literal_placeholder, not_in_place};
use super::graph::Graph;
use super::script::{Script, limit_answers, result_of};
use super::{Flow, FlowSpec, MOST_STEPS, Step};
use crate::diagnostic::Diagnostic;
use crate::manifest::{self, Data, Located, Node};
use crate::role::{self, DeclaredInputs, Role};
use crate::run::{BatchOptions, Failure, Isolation};
use crate::shape::{Kind, Variable};

impl Flow {
    /// Gives nothing if it adds an error to `problems`. Warnings may come with a flow.
    ///
    /// Only the catalog can follow `extends`, so it merges the parents and removes that key first.
    pub fn compile(
        tree: &Node,
        find_role: impl Fn(&str) -> Result<Arc<Role>, Failure>,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        check_top(tree).map_err(|problem| problems.push(problem)).ok()?;
        let known = problems.len();
        let mut spec: FlowSpec = manifest::read(tree, problems).unwrap_or_default();
        let is_readable = problems.len() == known;
        let has_edges = spec.tasks.iter().any(has_needs);
        if has_edges && let Some(extra) = spec.tasks.get(MOST_STEPS) {
            let message = format!("a flow with edges has at most {MOST_STEPS} steps");
            problems
                .push(Diagnostic::error("too-large", &extra.origin, message).with_hint("split it"));
            return None;
        }
        if is_readable {
            check_options(&spec, has_edges, problems);
        }
        let inputs = DeclaredInputs::compile(std::mem::take(&mut spec.inputs), problems);
        let flow = FlowContext { inputs: &inputs, has_edges, find_role: &find_role };
        let drafts = spec.tasks.iter().map(|step| Draft::read(step, &flow, problems)).collect();
        let steps = link(drafts, &inputs, problems);
        let options = BatchOptions {
            max_concurrency: spec.max_concurrency.and_then(|limit| NonZeroUsize::new(limit.value)),
            continue_on_error: spec.continue_on_error,
            max_failures: spec.max_failures,
            isolation: spec.isolation.map(|isolation| isolation.value),
            detach: spec.detach,
            workdir: spec.workdir,
            model: spec.model,
            system: spec.system,
            check: spec.check.map(|check| check.value),
            protect: spec.protect.into_iter().map(|glob| glob.value).collect(),
            budget: spec.budget.map(|budget| budget.value),
            sandbox: spec.sandbox,
            launcher: spec.launcher,
        };
        let description = spec.description.map(|text| text.trim().to_owned());
        let is_sound = !problems[known..].iter().any(Diagnostic::is_error);
        is_sound.then_some(Self { description, inputs, options, steps })
    }
}

fn check_top(tree: &Node) -> Result<(), Diagnostic> {
    if let Data::List(_) = tree.data {
        let problem = Diagnostic::error("wrong-type", &tree.origin, "the list of tasks has no key");
        return Err(problem.with_hint("put it under `tasks`"));
    }
    if let Some(key) = tree.get("extends").or(tree.get("unset")) {
        let message = "only a flow that is run by its name can inherit";
        return Err(Diagnostic::error("unknown-parent", &key.origin, message)
            .with_hint("put the file in a layer's flows/, and run `relay flow NAME`"));
    }
    manifest::check_format(tree)
}

fn has_needs(step: &Node) -> bool {
    let needs = step.get("needs").and_then(|it| manifest::read::<Vec<String>>(it, &mut Vec::new()));
    needs.is_some_and(|needs| !needs.is_empty())
}

fn check_options(spec: &FlowSpec, has_edges: bool, problems: &mut Vec<Diagnostic>) {
    if let Some(Located { value: 0, origin }) = &spec.max_concurrency {
        let problem = Diagnostic::error("out-of-range", origin, "no task could start");
        problems.push(problem.with_hint("it must be at least 1"));
    }
    if let Some(Located { value: Isolation::None, origin }) = &spec.isolation
        && has_edges
    {
        problems.push(not_in_place(origin));
    }
    problems.extend(spec.protect.iter().filter_map(|glob| role::check_protect(glob).err()));
    problems.extend(spec.budget.as_ref().and_then(|budget| role::check_budget(budget).err()));
    problems
        .extend(spec.check.as_ref().and_then(|it| literal_placeholder("check", it, &it.origin)));
}

/// Compiles each step after those that it needs, since an `each` may go over another's answers.
fn link(
    drafts: Vec<Draft<'_>>,
    inputs: &DeclaredInputs,
    problems: &mut Vec<Diagnostic>,
) -> Vec<Step> {
    let graph = Graph::of(&drafts, problems);
    let id_of = |draft: &Draft<'_>| draft.keys.id.as_ref().map(|id| id.value.clone());
    let input_names = Variable::record(inputs.iter().map(|(name, _)| (name, Variable::SCALAR)));
    // All steps share this one record, so that a long chain costs no more than its length.
    let results = drafts.iter().filter_map(|draft| Some((id_of(draft)?, result_of(draft))));
    let mut results: Arc<IndexMap<_, _>> = Arc::new(results.collect());

    let mut scripts = vec![None; drafts.len()];
    for &place in &graph.order {
        let draft = &drafts[place];
        let steps = Variable::of(Kind::Record(Arc::clone(&results)));
        let variables = [("inputs", input_names.clone()), ("steps", steps)];
        let Some(script) = Script::compile(place, draft, variables, &graph, problems) else {
            continue;
        };
        if draft.keys.each.is_some()
            && let Some(result) =
                id_of(draft).and_then(|id| Arc::make_mut(&mut results).get_mut(&id))
        {
            limit_answers(result, script.most_tasks);
        }
        scripts[place] = Some(Arc::new(script));
    }
    let steps = drafts.into_iter().zip(graph.needs).zip(scripts);
    let step = |((draft, needs), script): ((Draft<'_>, _), _)| Step {
        id: id_of(&draft),
        label: draft.keys.task_label.clone().or_else(|| id_of(&draft)),
        request: Ok(draft.request),
        needs,
        script,
    };
    steps.map(step).collect()
}
