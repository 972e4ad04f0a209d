use serde_json::Value;
use strum::VariantNames;

use super::cause::Cause;
use super::one_or_many;
use super::transcript::Transcript;
use crate::diagnostic::Diagnostic;
use crate::job::Usage;
use crate::manifest::{Located, Node};
use crate::provider::spec::{RuleSpec, UsageField};
use crate::provider::tools::ToolMap;
use crate::shape::{Compiler, Policy, Repeat, Scope, Shape, Variable, Want, as_text, content_text};

#[derive(Debug)]
pub struct Rule {
    pub name: Located<String>,
    /// Whether `event` is read whole or as a list, and not only by its fields.
    pub reads_arrays: bool,
    repeat: Repeat,
    slots: Vec<(Slot, Shape)>,
    recovered: bool,
    discard: bool,
    done: bool,
}

#[derive(Clone, Copy, Debug)]
enum Slot {
    Session,
    Reasoning,
    Delta,
    Text,
    Tool,
    Denied,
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
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let written = [
            (Slot::Session, &spec.session),
            (Slot::Reasoning, &spec.reasoning),
            (Slot::Delta, &spec.delta),
            (Slot::Text, &spec.text),
            (Slot::Tool, &spec.tool),
            (Slot::Denied, &spec.denied),
            (Slot::Usage, &spec.usage),
            (Slot::UsageAdd, &spec.usage_add),
            (Slot::Warn, &spec.warn),
            (Slot::Cause, &spec.cause),
            (Slot::Fail, &spec.fail),
            (Slot::Cut, &spec.cut),
            (Slot::Abort, &spec.abort),
        ];
        let mut compiler = Compiler::new([("event", Variable::FOREIGN)], problems);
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
        Self {
            name: name.clone(),
            reads_arrays: compiler.into_reads().may_be_list("event"),
            repeat,
            slots,
            recovered: spec.recovered,
            discard: spec.discard,
            done: spec.done,
        }
    }

    /// Returns whether the frame meant anything to this rule.
    pub fn fire(&self, event: &Value, tools: &ToolMap, transcript: &mut Transcript) -> bool {
        let mut fired = false;
        self.repeat.for_each(&Scope::only("event", event), |scope| {
            if self.recovered {
                transcript.recover();
            }
            for (slot, shape) in &self.slots {
                // A failure counts even when its message is not where the manifest looks.
                let is_failure = matches!(slot, Slot::Fail | Slot::Cut | Slot::Abort);
                let value = shape.evaluate(scope).filter(|value| *value != "");
                if let Some(value) = value.or_else(|| is_failure.then(|| event.clone())) {
                    slot.fill(&value, tools, transcript);
                    fired = true;
                }
            }
            if self.discard {
                transcript.discard();
            }
            transcript.done |= self.done;
            fired |= self.done || self.recovered || self.discard;
        });
        fired
    }
}

impl Slot {
    fn compile(self, node: &Node, compiler: &mut Compiler<'_>) -> Shape {
        let (want, fields): (_, &[&str]) = match self {
            Self::Usage | Self::UsageAdd => (Want::Anything, UsageField::VARIANTS),
            Self::Tool => (Want::Anything, &["name", "detail"]),
            Self::Cause => (Want::Anything, Cause::FIELDS),
            _ => (Want::Text, &[]),
        };
        let table = node.as_table().filter(|_| want == Want::Anything && !node.is_directive());
        for (key, entry) in
            table.into_iter().flatten().filter(|(key, _)| !fields.contains(&key.as_str()))
        {
            compiler.report(Diagnostic::unknown("unknown-key", &entry.key, "key", key, fields));
        }
        compiler.optional(node, want, Policy::Ordinary)
    }

    fn fill(self, value: &Value, tools: &ToolMap, transcript: &mut Transcript) {
        let text = || as_text(value).into_owned();
        match self {
            Self::Session => transcript.session = Some(text()),
            Self::Reasoning => transcript.reason(content_text(value).into_owned()),
            Self::Delta => transcript.append(&content_text(value)),
            Self::Text => transcript.replace(text()),
            Self::Tool => {
                let name = as_text(value.get("name").unwrap_or(value));
                transcript.ran_writing_tool |= tools.could_write(&name);
                transcript.call_tool(&name, value.get("detail").map(as_text).as_deref());
            }
            Self::Denied => transcript.warn(&format!("a tool call was denied: {}", text())),
            Self::Usage => {
                let (new, old) = (usage(value), transcript.usage);
                transcript.usage = Usage {
                    input_tokens: new.input_tokens.or(old.input_tokens),
                    output_tokens: new.output_tokens.or(old.output_tokens),
                    cost_usd: new.cost_usd.or(old.cost_usd),
                };
            }
            Self::UsageAdd => transcript.usage += usage(value),
            Self::Warn => transcript.warn(&text()),
            Self::Cut => transcript.cut = Some(text()),
            // What a backend says while it is being stopped is not why it was stopped.
            Self::Cause | Self::Fail | Self::Abort if transcript.aborted => {}
            Self::Cause => transcript.cause.update(value),
            Self::Fail => transcript.fail = Some(text()),
            Self::Abort => (transcript.fail, transcript.aborted) = (Some(text()), true),
        }
    }
}

fn usage(fields: &Value) -> Usage {
    let figures = |name: &str| one_or_many(&fields[name]).iter();
    let tokens = |name| figures(name).filter_map(Value::as_u64).reduce(u64::saturating_add);
    Usage {
        input_tokens: tokens("input_tokens"),
        output_tokens: tokens("output_tokens"),
        cost_usd: figures("cost_usd").filter_map(Value::as_f64).reduce(|a, b| a + b),
    }
}
