use std::sync::Arc;

use serde_json::Value;

use super::layout::Layout;
use super::spec::Mode;
use super::{OutputSchema, Role, RoleSpec, Skill, split_level, tools};
use crate::diagnostic::Diagnostic;
use crate::job::Tools;
use crate::manifest::{self, Located, Node};

/// Compiles a role whose parents are merged in. It gives nothing if it finds an error.
pub fn compile(
    name: &str,
    tree: &Node,
    mut find_skill: impl FnMut(&Located<String>) -> Result<Arc<Skill>, Diagnostic>,
    problems: &mut Vec<Diagnostic>,
) -> Option<Role> {
    let known_before = problems.len();
    let spec: RoleSpec = manifest::read(tree, problems)?;

    let mut skills: Vec<Arc<Skill>> = Vec::new();
    for name in &spec.skills {
        match find_skill(name) {
            Ok(skill) if skills.iter().any(|other| other.folder == skill.folder) => {}
            Ok(skill) => skills.push(skill),
            Err(problem) => problems.push(problem),
        }
    }
    problems.extend(check_output(&spec).err());
    let layout = spec.prompt.as_ref().map(Layout::compile);
    let level = spec.model.as_ref().and_then(|model| split_level(model.trim()).1);
    let role = Role {
        name: name.to_owned(),
        description: spec.description.map(|text| text.trim().to_owned()),
        model: spec.model.and_then(target),
        thinking: level.or(spec.thinking),
        isolation: spec.isolation,
        skills,
        output_schema: spec.output_schema.map(|schema| schema.value),
        allowed: spec.tools.map(|list| tools::read(&list, problems)),
        denied: spec.disallowed_tools.map_or_else(Tools::none, |list| tools::read(&list, problems)),
        timeout_ms: spec.timeout_ms.map(|limit| above_zero(&limit, problems)),
        idle_timeout_ms: spec.idle_timeout_ms.map(|limit| above_zero(&limit, problems)),
        persona: spec.system.unwrap_or_default(),
        replaces_system: spec.system_mode == Some(Mode::Replace),
        layout: layout.and_then(|layout| layout.map_err(|problem| problems.push(problem)).ok()),
        on_failure: spec.on_failure.map(|answer| answer.value),
    };
    (!problems.iter().skip(known_before).any(Diagnostic::is_error)).then_some(role)
}

/// In pi, relay's providers go by `relay-<id>`.
fn target(model: Located<String>) -> Option<Located<String>> {
    let (written, _) = split_level(model.trim());
    let target =
        written.strip_prefix("relay-").filter(|rest| rest.contains('/')).unwrap_or(written);
    (!target.is_empty() && !target.eq_ignore_ascii_case("inherit"))
        .then(|| Located { value: target.to_owned(), origin: model.origin.clone() })
}

fn above_zero(limit: &Located<u64>, problems: &mut Vec<Diagnostic>) -> u64 {
    if limit.origin.text() == "0" {
        problems.push(
            Diagnostic::error("invalid-value", &limit.origin, "a limit of 0 would end every run")
                .with_hint("give milliseconds, such as 600000 for ten minutes"),
        );
    }
    limit.value
}

fn check_output(spec: &RoleSpec) -> Result<(), Diagnostic> {
    let compile = |schema: &Located<Value>| {
        OutputSchema::compile(schema).map_err(|failure| Diagnostic {
            hint: failure.hint,
            ..Diagnostic::error("invalid-schema", &schema.origin, failure.message)
        })
    };
    let schema = spec.output_schema.as_ref().map(compile).transpose()?;
    let Some(answer) = &spec.on_failure else { return Ok(()) };
    let misfit = match schema {
        Some(schema) => schema.misfit(answer),
        None => Some("the role has none".to_owned()),
    };
    misfit.map_or(Ok(()), |reason| {
        let message = format!("`on_failure` does not fit `output_schema`: {reason}");
        Err(Diagnostic::error("invalid-value", &answer.origin, message)
            .with_hint("callers read it in place of an answer, so give it the same form"))
    })
}
