use std::sync::Arc;

use super::layout::Layout;
use super::spec::Mode;
use super::{DeclaredInputs, Expectation, Role, RoleSpec, Skill, gates, tools};
use crate::diagnostic::Diagnostic;
use crate::manifest::{self, Located, Node};
use crate::route::{Choice, Target, split_level};
use crate::run::Tools;

/// Compiles a role whose parents are merged in. Of the problems that it adds, it returns the first error.
pub fn compile<'r>(
    name: &str,
    tree: &Node,
    find_skill: impl Fn(&Located<String>) -> Result<Arc<Skill>, Diagnostic>,
    choose: impl Fn(&str) -> Choice<'r>,
    problems: &mut Vec<Diagnostic>,
) -> Result<Role, Diagnostic> {
    let known_before = problems.len();
    let spec: RoleSpec = manifest::read(tree, problems).unwrap_or_default();

    let mut skills: Vec<Arc<Skill>> = Vec::new();
    for name in &spec.skills {
        match find_skill(name) {
            Ok(skill) if skills.iter().any(|other| other.folder == skill.folder) => {}
            Ok(skill) => skills.push(skill),
            Err(problem) => problems.push(problem),
        }
    }
    // A test checks the bundled schemas, since a process's first check is slow.
    if !tree.origin.is_bundled() {
        problems.extend(check_output(&spec).err());
    }
    if let Some(expect) = &spec.expect {
        Expectation::lint(expect, spec.output_schema.as_deref(), problems);
    }
    problems.extend(spec.protect.iter().filter_map(|glob| gates::check_protect(glob).err()));
    problems.extend(spec.budget.as_ref().and_then(|budget| gates::check_budget(budget).err()));
    let inputs = DeclaredInputs::compile(spec.inputs, problems);
    let layout = spec.prompt.as_ref().map(|prompt| Layout::compile(prompt, &inputs));
    let level = spec.model.as_ref().and_then(|model| split_level(model.trim()).1);
    let model = spec.model.and_then(target);
    if let (Some(model), Some(several)) = (&model, spec.models.first()) {
        problems.push(model_beside_models(model, several));
    }
    for one in &spec.models {
        targets(one, choose(split_level(one.trim()).0), problems);
    }
    let role = Role {
        name: name.to_owned(),
        description: spec.description.map(|text| text.trim().to_owned()),
        targets: model.iter().flat_map(|model| targets(model, choose(model), problems)).collect(),
        model: model.map(|model| model.value),
        thinking: level.or(spec.thinking),
        isolation: spec.isolation,
        sandbox: spec.sandbox,
        launcher: spec.launcher,
        skills,
        files: spec.files,
        diff: spec.diff,
        mcps: spec.mcps,
        output_schema: spec.output_schema.map(|schema| schema.value),
        check: spec.check,
        models: spec.models.iter().map(|model| model.trim().to_owned()).collect(),
        judge: spec.judge,
        inputs,
        retries: spec.retries,
        protect: spec.protect.into_iter().map(|glob| glob.value).collect(),
        expect: spec.expect.as_ref().map(Node::to_json),
        on_limit: spec.on_limit,
        budget: spec.budget.map(|budget| budget.value),
        warnings: Vec::new(),
        allowed: spec.tools.map(|list| tools::read(&list, problems)),
        denied: spec.disallowed_tools.map_or_else(Tools::none, |list| tools::read(&list, problems)),
        timeout_ms: spec.timeout_ms.map(|limit| above_zero(&limit, problems)),
        idle_timeout_ms: spec.idle_timeout_ms.map(|limit| above_zero(&limit, problems)),
        persona: spec.system.unwrap_or_default(),
        replaces_system: spec.system_mode == Some(Mode::Replace),
        layout: layout.and_then(|layout| layout.map_err(|problem| problems.push(problem)).ok()),
        on_failure: spec.on_failure.map(|answer| answer.value),
    };
    problems
        .iter()
        .skip(known_before)
        .find(|problem| problem.is_error())
        .cloned()
        .map_or(Ok(role), Err)
}

/// In pi, relay's providers go by `relay-<id>`.
fn target(model: Located<String>) -> Option<Located<String>> {
    let (written, _) = split_level(model.trim());
    let target =
        written.strip_prefix("relay-").filter(|rest| rest.contains('/')).unwrap_or(written);
    (!target.is_empty() && !target.eq_ignore_ascii_case("inherit"))
        .then(|| Located { value: target.to_owned(), origin: model.origin.clone() })
}

fn model_beside_models(model: &Located<String>, several: &Located<String>) -> Diagnostic {
    let hint = if model.origin.path() == several.origin.path() {
        "keep one of the two"
    } else {
        "one of them is inherited: remove it with `unset: [model]` or `unset: [models]`"
    };
    Diagnostic::error("duplicate-key", &several.origin, "this role has `model` and `models`")
        .with_hint(hint)
}

fn targets(
    model: &Located<String>,
    choice: Choice<'_>,
    problems: &mut Vec<Diagnostic>,
) -> Vec<Target> {
    match choice {
        Choice::Route(_, targets) => targets,
        Choice::Target(target) => vec![target],
        Choice::Model(..) => {
            problems.extend(model.split_once('/').map(|(provider, _)| {
                let message =
                    format!("`{provider}` is no provider, so the default one gets this model, or it is refused as a typo");
                Diagnostic::warning("unknown-target", &model.origin, message)
                    .with_hint("`relay models` lists the providers")
            }));
            Vec::new()
        }
    }
}

fn above_zero(limit: &Located<u64>, problems: &mut Vec<Diagnostic>) -> u64 {
    if limit.value == 0 && limit.origin.text().starts_with('0') {
        problems.push(Diagnostic::invalid(
            &limit.origin,
            "a limit of 0 would end every run",
            "give milliseconds, such as 600000 for ten minutes",
        ));
    }
    limit.value
}

fn check_output(spec: &RoleSpec) -> Result<(), Diagnostic> {
    let schema = spec.output_schema.as_ref().map(gates::check_schema).transpose()?;
    let Some(answer) = &spec.on_failure else { return Ok(()) };
    let misfit = match schema {
        Some(schema) => schema.misfit(answer),
        None => Some("the role has none".to_owned()),
    };
    misfit.map_or(Ok(()), |reason| {
        let message = format!("`on_failure` does not fit `output_schema`: {reason}");
        Err(Diagnostic::invalid(
            &answer.origin,
            message,
            "callers read it in place of an answer, so give it the same form",
        ))
    })
}
