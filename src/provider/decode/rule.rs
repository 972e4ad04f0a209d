use serde::Deserialize;
use serde_json::Value;
use strum::{IntoStaticStr, VariantNames};

use super::cause::Cause;
use super::state::DecodeState;
use super::{client_calls, usage};
use crate::diagnostic::Diagnostic;
use crate::manifest::{Located, Node};
use crate::provider::spec::RuleSpec;
use crate::provider::tools::ToolMap;
use crate::run::ToolStatus;
use crate::shape::{Compiler, Policy, Repeat, Scope, Shape, Variable, Want, as_text, content_text};

#[derive(Debug)]
pub struct Rule {
    pub name: Located<String>,
    pub source: Source,
    /// Whether `event` is read whole or as a list, and not only by its fields.
    pub reads_arrays: bool,
    repeat: Repeat,
    slots: Vec<(Slot, Shape)>,
    recovered: bool,
    discard: bool,
    /// Whether a frame that it fires on goes no further.
    pub skip: bool,
    awaits_results: bool,
    done: bool,
}

/// What a rule is tried on, by the name that the rule has for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    /// A frame of output.
    Event,
    /// A line of a program's stderr.
    Stderr,
    /// The end of an ACP agent's turn.
    Turn,
}

#[derive(Clone, Copy, Debug)]
enum Slot {
    Session,
    Model,
    Reasoning,
    Delta,
    Text,
    Thought,
    Call,
    Tool,
    ToolResult,
    Denied,
    ToolError,
    Started,
    Ended,
    MessageUsage,
    Usage,
    UsageAdd,
    Warn,
    Cause,
    Fail,
    Cut,
    Abort,
}

impl Rule {
    pub fn compile(
        name: &Located<String>,
        spec: &RuleSpec,
        has_turn: bool,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let written = [
            (Slot::Session, &spec.session),
            (Slot::Model, &spec.model),
            (Slot::Reasoning, &spec.reasoning),
            (Slot::Delta, &spec.delta),
            (Slot::Text, &spec.text),
            (Slot::Thought, &spec.thought),
            (Slot::Call, &spec.call),
            (Slot::Tool, &spec.tool),
            (Slot::ToolResult, &spec.tool_result),
            (Slot::Denied, &spec.denied),
            (Slot::ToolError, &spec.tool_error),
            (Slot::Started, &spec.started),
            (Slot::Ended, &spec.ended),
            (Slot::MessageUsage, &spec.message_usage),
            (Slot::Usage, &spec.usage),
            (Slot::UsageAdd, &spec.usage_add),
            (Slot::Warn, &spec.warn),
            (Slot::Cause, &spec.cause),
            (Slot::Fail, &spec.fail),
            (Slot::Cut, &spec.cut),
            (Slot::Abort, &spec.abort),
        ];
        let variables = [Source::Event, Source::Stderr].map(|it| (it.into(), Variable::FOREIGN));
        let turn = has_turn.then(|| {
            let scalars = ["stop_reason", "answer", "spoke_last", "refused", "calls"]
                .map(|it| (it, Variable::SCALAR));
            let fields = scalars.into_iter().chain([("reply", Variable::FOREIGN)]);
            (Source::Turn.into(), Variable::record(fields))
        });
        let mut compiler = Compiler::new(variables.into_iter().chain(turn), problems);
        let (repeat, slots) = compiler.repeat(
            spec.each.as_ref(),
            spec.r#as.as_ref(),
            spec.when.as_ref(),
            |compiler| {
                written
                    .iter()
                    .filter_map(|(slot, node)| {
                        Some((*slot, slot.compile(node.as_ref()?, compiler)))
                    })
                    .collect()
            },
        );
        let reads = compiler.into_reads();
        let mut sources = [Source::Stderr, Source::Turn, Source::Event]
            .into_iter()
            .filter(|it| reads.mentions(it.into()));
        let source = sources.next();
        if let Some((one, other)) = source.zip(sources.next()) {
            let [one, other]: [&str; 2] = [one.into(), other.into()];
            let message = format!("this rule is tried on `{one}`, where there is no `{other}`");
            let problem = Diagnostic::invalid(&name.origin, message, "write a rule for each");
            problems.push(problem.into_warning());
        }
        Self {
            name: name.clone(),
            source: source.unwrap_or(Source::Event),
            reads_arrays: reads.may_be_list(Source::Event.into()),
            repeat,
            slots,
            recovered: spec.recovered,
            discard: spec.discard,
            skip: spec.skip,
            awaits_results: spec.awaits_results,
            done: spec.done || spec.awaits_results,
        }
    }

    pub fn reads_calls(&self) -> bool {
        self.slots.iter().any(|(slot, _)| matches!(slot, Slot::Call))
    }

    /// Returns whether the frame meant anything to this rule.
    pub fn fire(&self, event: &Value, tools: &ToolMap, state: &mut DecodeState) -> bool {
        let mut fired = false;
        self.repeat.for_each(&Scope::only(self.source.into(), event), |scope| {
            if self.recovered {
                state.recover();
            }
            for (slot, shape) in &self.slots {
                // A failure counts even when its message is not where the manifest looks.
                let value = shape.evaluate(scope).filter(|value| *value != "");
                if let Some(value) = value.or_else(|| slot.is_failure().then(|| event.clone())) {
                    slot.fill(&value, tools, state);
                    fired = true;
                }
            }
            if self.discard {
                state.discard();
            }
            state.client_calls.are_awaited |= self.awaits_results;
            state.done |= self.done;
            fired |= self.done || self.recovered || self.discard || self.skip;
        });
        fired
    }
}

impl Slot {
    fn is_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Cut | Self::Abort)
    }

    fn compile(self, node: &Node, compiler: &mut Compiler<'_>) -> Shape {
        let (want, fields): (_, &[&str]) = match self {
            Self::Usage | Self::UsageAdd => (Want::Anything, usage::FIELDS),
            Self::MessageUsage => (Want::Anything, usage::MESSAGE_FIELDS),
            Self::Thought => (Want::Anything, client_calls::THOUGHT_FIELDS),
            Self::Call => (Want::Anything, client_calls::CALL_FIELDS),
            Self::Tool => (Want::Anything, &["id", "name", "detail"]),
            Self::ToolResult => (Want::Anything, &["id", "status", "detail"]),
            Self::Started => (Want::Anything, &["id", "detail"]),
            Self::Cause => (Want::Anything, Cause::FIELDS),
            _ => (Want::Text, &[]),
        };
        let table = node.as_table().filter(|_| want == Want::Anything && !node.is_directive());
        if want == Want::Anything {
            unknown_keys(node, fields).into_iter().for_each(|problem| compiler.report(problem));
        }
        if self.is_failure() && node.get("when").is_some() && node.get("else").is_none() {
            let message = "the run fails even if this `when` does not hold";
            let problem = Diagnostic::warning("missing-key", &node.origin, message);
            compiler.report(problem.with_hint("move the `when` to the rule, or add an `else`"));
        }
        if let (Self::ToolResult, Some(_)) = (self, table) {
            match node.get("status") {
                Some(status) => check_status(status, compiler),
                None => compiler.report(
                    Diagnostic::error("missing-key", &node.origin, "a result needs a `status`")
                        .with_hint("it is `ok`, `failed` or `denied`"),
                ),
            }
        }
        compiler.optional(node, want, Policy::Ordinary)
    }

    fn fill(self, value: &Value, tools: &ToolMap, state: &mut DecodeState) {
        let text = || as_text(value).into_owned();
        let field = |name| value.get(name).map(as_text).unwrap_or_default();
        match self {
            Self::Session => state.session = Some(text()),
            Self::Model => state.name_model(&text()),
            Self::Reasoning => state.reason(content_text(value).into_owned()),
            Self::Delta => state.append(&content_text(value)),
            Self::Text => state.replace(text()),
            Self::Thought => state.keep_for_client(|calls| calls.add_thought(value)),
            Self::Call => state.keep_for_client(|calls| calls.add_fragment(value)),
            Self::Tool => {
                let name = as_text(value.get("name").unwrap_or(value));
                state.ran_writing_tool |= tools.could_write(&name);
                state.call_tool(&field("id"), &name, &field("detail"));
            }
            Self::ToolResult => {
                if let Ok(status) = ToolStatus::deserialize(&value["status"]) {
                    state.end_tool(&field("id"), status, &content_text(&value["detail"]));
                }
            }
            Self::Denied => state.deny_tool(&text()),
            Self::ToolError => state.fail_tool(&text()),
            Self::Started => {
                let id = as_text(value.get("id").unwrap_or(value));
                state.start_work(&id, value.get("detail").map(as_text).as_deref());
            }
            Self::Ended => state.end_work(&text()),
            Self::MessageUsage => state.usage.count_message(value),
            Self::Usage => state.usage.replace(value),
            Self::UsageAdd => state.usage.add(value),
            Self::Warn => state.warn(&text()),
            Self::Cut => state.cut = Some(text()),
            // What a backend says while it is being stopped is not why it was stopped.
            Self::Cause | Self::Fail | Self::Abort if state.aborted => {}
            Self::Cause => state.cause.update(value),
            Self::Fail => state.fail = Some(text()),
            Self::Abort => (state.fail, state.aborted) = (Some(text()), true),
        }
    }
}

/// Those in a branch only warn, as manifests that have them already load.
fn unknown_keys(node: &Node, known: &[&str]) -> Vec<Diagnostic> {
    if node.is_directive() {
        let branches = ["then", "else"].into_iter().filter_map(|key| node.get(key));
        return branches
            .flat_map(|it| unknown_keys(it, known))
            .map(Diagnostic::into_warning)
            .collect();
    }
    let entries = node.as_table().into_iter().flatten();
    let unknown = entries.filter(|(key, _)| !known.contains(&key.as_str()));
    unknown
        .map(|(key, it)| Diagnostic::unknown("unknown-key", &it.key, "key", key, known))
        .collect()
}

/// A status that comes from a frame may be anything, but one that is written out must be known.
fn check_status(node: &Node, compiler: &mut Compiler<'_>) {
    for branch in ["then", "else"].into_iter().filter_map(|key| node.get(key)) {
        check_status(branch, compiler);
    }
    if let Some(word) = node.as_text()
        && !word.contains("{{")
        && !ToolStatus::VARIANTS.contains(&word)
    {
        let origin = &node.origin;
        compiler.report(Diagnostic::unknown(
            "unknown-value",
            origin,
            "status",
            word,
            ToolStatus::VARIANTS,
        ));
    }
}
