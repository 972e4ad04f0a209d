use serde_json::Value;
use strum::IntoStaticStr;

use super::cause::Cause;
use super::one_or_many;
use super::transcript::Transcript;
use crate::diagnostic::Diagnostic;
use crate::manifest::{Located, Node};
use crate::provider::spec::RuleSpec;
use crate::provider::tools::ToolMap;
use crate::run::Usage;
use crate::shape::{Compiler, Policy, Repeat, Scope, Shape, Variable, Want, as_text, content_text};

const USAGE_FIELDS: &[&str] = &["input_tokens", "output_tokens", "total_tokens", "cost_usd"];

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
}

#[derive(Clone, Copy, Debug)]
enum Slot {
    Session,
    Reasoning,
    Delta,
    Text,
    Tool,
    Denied,
    ToolError,
    Started,
    Ended,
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
            (Slot::ToolError, &spec.tool_error),
            (Slot::Started, &spec.started),
            (Slot::Ended, &spec.ended),
            (Slot::Usage, &spec.usage),
            (Slot::UsageAdd, &spec.usage_add),
            (Slot::Warn, &spec.warn),
            (Slot::Cause, &spec.cause),
            (Slot::Fail, &spec.fail),
            (Slot::Cut, &spec.cut),
            (Slot::Abort, &spec.abort),
        ];
        let variables = [Source::Event, Source::Stderr].map(|it| (it.into(), Variable::FOREIGN));
        let mut compiler = Compiler::new(variables, problems);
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
        let reads_stderr = reads.mentions(Source::Stderr.into());
        Self {
            name: name.clone(),
            source: if reads_stderr { Source::Stderr } else { Source::Event },
            reads_arrays: reads.may_be_list(Source::Event.into()),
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
        self.repeat.for_each(&Scope::only(self.source.into(), event), |scope| {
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
            Self::Usage | Self::UsageAdd => (Want::Anything, USAGE_FIELDS),
            Self::Tool => (Want::Anything, &["name", "detail"]),
            Self::Started => (Want::Anything, &["id", "detail"]),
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
            Self::Denied => transcript.deny_tool(&text()),
            Self::ToolError => transcript.fail_tool(&text()),
            Self::Started => {
                let id = as_text(value.get("id").unwrap_or(value));
                transcript.start_work(&id, value.get("detail").map(as_text).as_deref());
            }
            Self::Ended => transcript.end_work(&text()),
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
    let input_tokens = tokens("input_tokens");
    let rest_of_total = || tokens("total_tokens")?.checked_sub(input_tokens?);
    Usage {
        input_tokens,
        output_tokens: rest_of_total().max(tokens("output_tokens")),
        cost_usd: figures("cost_usd").filter_map(Value::as_f64).reduce(|a, b| a + b),
    }
}
