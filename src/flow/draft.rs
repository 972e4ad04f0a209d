//! Reads one step, and checks all that does not depend on the other steps.

use std::sync::Arc;

use serde_json::{Value, json};

use super::spec::StepKeys;
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::{self, Data, Located, Node};
use crate::role::{self, DeclaredInputs, Expectation, Role};
use crate::run::{Failure, Isolation, Request};

pub struct Draft<'a> {
    pub node: &'a Node,
    pub keys: StepKeys,
    pub request: Request,
    pub role: Option<Arc<Role>>,
}

/// What each step is checked against.
pub struct FlowContext<'a> {
    pub inputs: &'a DeclaredInputs,
    pub has_edges: bool,
    pub find_role: &'a dyn Fn(&str) -> Result<Arc<Role>, Failure>,
}

impl FlowContext<'_> {
    /// In a flow with no edges the problem is a warning, since the other tasks can still run.
    fn fails_its_task(&self, problem: Diagnostic) -> Diagnostic {
        if self.has_edges { problem } else { problem.into_warning() }
    }

    fn role(&self, name: &Node, problems: &mut Vec<Diagnostic>) -> Option<Arc<Role>> {
        let report = |failure| {
            let problem = role::diagnose("unknown-role", &name.origin, failure);
            problems.push(self.fails_its_task(problem));
        };
        (self.find_role)(name.as_text()?).map_err(report).ok()
    }
}

impl<'a> Draft<'a> {
    pub fn read(node: &'a Node, flow: &FlowContext<'_>, problems: &mut Vec<Diagnostic>) -> Self {
        if let Data::Text(task) = &node.data
            && !task.trim().is_empty()
        {
            problems.extend(literal_placeholder("task", task, &node.origin));
            let request = Request { task: task.clone(), ..Request::default() };
            return Self { node, keys: StepKeys::default(), request, role: None };
        }
        let keys = own_keys(node, problems);
        let known = problems.len();
        let mut request: Request =
            manifest::read_beside(node, &StepKeys::NAMES, problems).unwrap_or_default();
        let is_readable = problems.len() == known;
        // Some MCP clients send `{}` for an object that they mean to leave out.
        request.output_schema.take_if(|schema| *schema == json!({}));
        let role = node.get("role").and_then(|name| flow.role(name, problems));
        if let Some(judge) = node.get("judge") {
            flow.role(judge, problems);
        }
        let draft = Self { node, keys, request, role };
        if is_readable {
            problems.extend(draft.check_task().err());
            problems.extend(draft.check_inputs(flow.inputs).err());
            draft.check_gates(flow, problems);
            draft.warn_of_placeholders(problems);
        }
        draft
    }

    pub fn schema(&self) -> Option<&Value> {
        self.request.output_schema.as_ref().or_else(|| self.role.as_ref()?.output_schema.as_ref())
    }

    /// Its role could not be loaded, so its schema is not known either.
    pub fn lacks_role(&self) -> bool {
        self.request.role.is_some() && self.role.is_none()
    }

    fn place_of(&self, key: &str) -> &Origin {
        &self.node.get(key).unwrap_or(self.node).origin
    }

    fn check_task(&self) -> Result<(), Diagnostic> {
        let has_task = !self.request.task.trim().is_empty();
        let prompt = self.keys.prompt.as_ref();
        match prompt.filter(|prompt| prompt.as_text().is_none_or(|text| !text.trim().is_empty())) {
            Some(prompt) if has_task => {
                let message = "this step has both `task` and `prompt`";
                Err(Diagnostic::error("duplicate-key", &prompt.origin, message)
                    .with_hint("keep one: `task` is literal text, and `prompt` a template"))
            }
            None if self.keys.each.is_some() => {
                let message = "this step has `each`, and no `prompt` to put the item in";
                Err(Diagnostic::error("missing-key", self.place_of("each"), message)
                    .with_hint("write the task as `prompt`, with {{item}} in it"))
            }
            None if !has_task && role::needs_task(self.role.as_deref(), &self.request) => {
                Err(Diagnostic::error("missing-key", &self.node.origin, "this task has no `task`")
                    .with_hint("say what to do in `task`"))
            }
            _ => Ok(()),
        }
    }

    fn check_inputs(&self, flow: &DeclaredInputs) -> Result<(), Diagnostic> {
        let Some(role) = &self.role else { return Ok(()) };
        let own = self.node.get("inputs").and_then(Node::as_table);
        if let Some((name, entry)) = own.into_iter().flatten().find(|it| !role.inputs.has(it.0)) {
            let known = role.inputs.iter().map(|(name, _)| name);
            return Err(Diagnostic::unknown("unknown-key", &entry.key, "input", name, known));
        }
        let is_given = |name| self.request.inputs.contains_key(name) || flow.has(name);
        // A resumed run has the inputs that it was given then.
        let mut required = role.inputs.iter().filter(|(_, input)| input.default.is_none());
        match required.find(|(name, _)| !is_given(*name)) {
            Some((name, _)) if self.request.resume.is_none() => {
                let message = format!("role `{}` needs the input `{name}`", role.name);
                Err(Diagnostic::error("missing-key", self.place_of("role"), message)
                    .with_hint("set it in the step's `inputs`, or declare it in the flow's"))
            }
            _ => Ok(()),
        }
    }

    fn check_gates(&self, flow: &FlowContext<'_>, problems: &mut Vec<Diagnostic>) {
        let Request { output_schema, budget, isolation, resume, .. } = &self.request;
        if let Some(schema) = output_schema {
            let schema = self.located("output_schema", schema.clone());
            problems.extend(role::check_schema(&schema).err().map(|it| flow.fails_its_task(it)));
        }
        let may_inherit_schema = self.schema().is_none() && (self.lacks_role() || resume.is_some());
        if let Some(expect) = self.node.get("expect")
            && self.request.expect.is_some()
            && !may_inherit_schema
        {
            Expectation::lint(expect, self.schema(), problems);
        }
        let globs =
            self.node.get("protect").and_then(|list| manifest::read::<Vec<_>>(list, problems));
        problems.extend(globs.iter().flatten().filter_map(|glob| role::check_protect(glob).err()));
        problems
            .extend(budget.and_then(|it| role::check_budget(&self.located("budget", it)).err()));
        if flow.has_edges && *isolation == Some(Isolation::None) {
            problems.push(not_in_place(self.place_of("isolation")));
        }
    }

    fn located<T>(&self, key: &str, value: T) -> Located<T> {
        Located { value, origin: self.place_of(key).clone() }
    }

    fn warn_of_placeholders(&self, problems: &mut Vec<Diagnostic>) {
        let keys =
            ["task", "context", "system", "check"].map(|key| Some((key, self.node.get(key)?)));
        let inputs = self.node.get("inputs").and_then(Node::as_table).into_iter().flatten();
        let values = keys.into_iter().flatten().chain(inputs.map(|(_, it)| ("inputs", &it.value)));
        problems.extend(
            values
                .filter_map(|(key, node)| literal_placeholder(key, node.as_text()?, &node.origin)),
        );
    }
}

fn own_keys(step: &Node, problems: &mut Vec<Diagnostic>) -> StepKeys {
    let entries = step.as_table().into_iter().flatten();
    let own = entries.filter(|(key, _)| StepKeys::NAMES.contains(&key.as_str()));
    let own: manifest::Table = own.map(|(key, entry)| (key.clone(), entry.clone())).collect();
    let data = Data::Table(own.into());
    manifest::read(&Node { data, origin: step.origin.clone() }, problems).unwrap_or_default()
}

pub fn not_in_place(isolation: &Origin) -> Diagnostic {
    Diagnostic::invalid(
        isolation,
        "a flow with edges works on a copy",
        "remove `isolation`; the changes are applied once every step has succeeded",
    )
}

/// Warns of a placeholder in the value of `key`, which is no template.
pub fn literal_placeholder(key: &str, text: &str, origin: &Origin) -> Option<Diagnostic> {
    let mut names = text.split("{{").skip(1).filter_map(|rest| Some(rest.split_once("}}")?.0));
    let name = names
        .find(|name| ["inputs.", "steps."].iter().any(|it| name.trim_start().starts_with(it)))?;
    let hint = match key {
        "check" => "a check gets each input as a variable, such as \"$RELAY_INPUT_GOAL\"",
        "inputs" => "a role gets the flow's input of the same name; other values go in `prompt`",
        _ => "only `prompt` is a template",
    };
    let message = format!("`{{{{{name:.80}}}}}` stays literal text in `{key}`");
    Some(
        Diagnostic::warning("literal-placeholder", &origin.narrowed_to(name), message)
            .with_hint(hint),
    )
}
