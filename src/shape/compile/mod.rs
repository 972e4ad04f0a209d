//! Turns a manifest's values into shapes, checking every branch whether or not it can be taken.

mod directive;
mod usage;

use std::collections::BTreeSet;
use std::ops::Bound;

use serde_json::Value;

use super::{Form, Path, Shape, Variable};
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::{Data, Node};

/// What a shape must come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Want {
    Anything,
    Text,
    /// A list of text.
    Texts,
    /// A table of text.
    NamedTexts,
}

/// Which data may go into a shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Ordinary,
    /// Headers and the environment.
    MayHoldSecrets,
    NoRequestData,
    /// Request data only through the `url` helper.
    Url,
    /// Text for a model, in which a value of any kind may stand, or be absent.
    Prose,
}

/// The place that a value is compiled for.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub want: Want,
    pub may_be_absent: bool,
    pub escaped: bool,
}

impl Slot {
    pub fn required(want: Want) -> Self {
        Self { want, may_be_absent: false, escaped: false }
    }

    pub fn optional(want: Want) -> Self {
        Self { may_be_absent: true, ..Self::required(want) }
    }
}

impl Want {
    fn inner(self) -> Self {
        if self == Self::Anything { self } else { Self::Text }
    }
}

/// The variables that a manifest reads, from which follows what its backend can do.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    used: BTreeSet<String>,
    tested: BTreeSet<String>,
    /// What is indexed or looped over.
    lists: BTreeSet<String>,
}

impl Reads {
    /// Whether the value, a part of it or something that holds it goes into the plan.
    pub fn uses(&self, path: &str) -> bool {
        overlaps(&self.used, path)
    }

    /// Whether the value has any bearing on the plan.
    pub fn mentions(&self, path: &str) -> bool {
        self.uses(path) || overlaps(&self.tested, path)
    }

    /// Whether a variable is read in a way that a list would serve: whole, or by its items.
    pub fn may_be_list(&self, name: &str) -> bool {
        self.used.contains(name) || self.lists.contains(name)
    }

    /// The paths whose values go into the result, or are looped over.
    pub fn placed(&self) -> impl Iterator<Item = &str> {
        self.used.iter().chain(&self.lists).map(String::as_str)
    }

    /// The paths that have any bearing on the result.
    pub fn mentioned(&self) -> impl Iterator<Item = &str> {
        self.used.iter().chain(&self.tested).map(String::as_str)
    }

    /// Counts a value as going into the plan by other means than a shape.
    pub fn assume(&mut self, path: &str) {
        self.used.insert(path.to_owned());
    }

    pub fn merge(&mut self, other: Self) {
        self.used.extend(other.used);
        self.tested.extend(other.tested);
        self.lists.extend(other.lists);
    }

    pub(super) fn note_use(&mut self, path: &Path) {
        self.used.insert(path.to_string());
    }
}

fn overlaps(paths: &BTreeSet<String>, path: &str) -> bool {
    let from_there = paths.range::<str, _>((Bound::Included(path), Bound::Unbounded));
    let mut endings = from_there.map_while(|read| read.strip_prefix(path));
    endings.any(|ending| ending.is_empty() || ending.starts_with('.'))
        || path.match_indices('.').any(|(dot, _)| paths.contains(&path[..dot]))
}

struct Binding {
    name: String,
    variable: Variable,
    /// The name to record reads under: for the item of an `each`, that of its list.
    stands_for: String,
}

pub struct Compiler<'a> {
    bindings: Vec<Binding>,
    /// What the enclosing conditions have shown to be present.
    present: Vec<Path>,
    policy: Policy,
    pub(super) reads_answers: bool,
    reads: Reads,
    unknown_fields: usize,
    problems: &'a mut Vec<Diagnostic>,
}

impl<'a> Compiler<'a> {
    pub fn new(
        variables: impl IntoIterator<Item = (&'a str, Variable)>,
        problems: &'a mut Vec<Diagnostic>,
    ) -> Self {
        let bindings = variables
            .into_iter()
            .map(|(name, variable)| Binding {
                name: name.into(),
                variable,
                stands_for: name.into(),
            })
            .collect();
        Self {
            bindings,
            present: Vec::new(),
            policy: Policy::Ordinary,
            reads_answers: false,
            reads: Reads::default(),
            unknown_fields: 0,
            problems,
        }
    }

    /// For what people and models wrote, rather than a backend's protocol. In a condition the text
    /// `false` is false, and `[]` is an empty list.
    pub fn for_answers(self) -> Self {
        Self { reads_answers: true, ..self }
    }

    /// A shape that always has a value.
    pub fn required(&mut self, node: &Node, want: Want, policy: Policy) -> Shape {
        self.policy = policy;
        self.shape(node, Slot::required(want))
    }

    /// A shape that may come to nothing.
    pub fn optional(&mut self, node: &Node, want: Want, policy: Policy) -> Shape {
        self.policy = policy;
        self.shape(node, Slot::optional(want))
    }

    /// Runs `compile` with one more variable in scope.
    pub fn with_variable<T>(
        &mut self,
        name: &str,
        variable: Variable,
        compile: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.bindings.push(Binding { name: name.into(), variable, stands_for: name.into() });
        let compiled = compile(self);
        self.bindings.pop();
        compiled
    }

    pub fn into_reads(self) -> Reads {
        self.reads
    }

    pub fn report(&mut self, problem: Diagnostic) {
        self.problems.push(problem);
    }

    pub(super) fn reject<T>(&mut self, problem: Diagnostic) -> Option<T> {
        self.report(problem);
        None
    }

    /// After a mistake has been reported, null stands in for the value.
    fn shape(&mut self, node: &Node, slot: Slot) -> Shape {
        let form = self.form(node, slot).unwrap_or(Form::Literal(Value::Null));
        Shape { form, origin: node.origin.clone() }
    }

    fn form(&mut self, node: &Node, slot: Slot) -> Option<Form> {
        match &node.data {
            Data::Text(text) if self.policy == Policy::Prose => {
                self.prose(text, &node.origin).map(Form::Template)
            }
            Data::Text(text) if text.contains("{{") => {
                self.template(text, &node.origin, slot).map(Form::Template)
            }
            Data::Table(table) if directive::is_meant(table) => self.directive(node, table, slot),
            Data::Table(table) => {
                self.check_fits(Want::NamedTexts, slot.want, &node.origin);
                let field = Slot::optional(slot.want.inner());
                let fields =
                    table.iter().map(|(key, entry)| (key.clone(), self.shape(&entry.value, field)));
                Some(Form::Table(fields.collect()))
            }
            Data::List(items) => {
                self.check_fits(Want::Texts, slot.want, &node.origin);
                Some(Form::List(
                    items.iter().map(|item| self.item(item, slot.want.inner())).collect(),
                ))
            }
            Data::Null if slot.want != Want::Anything => {
                let problem = Diagnostic::error("wrong-type", &node.origin, "this value is empty");
                self.reject(problem.with_hint("write a value, in quotes if it is `null` or `~`"))
            }
            _ if slot.want == Want::Anything => Some(Form::Literal(node.to_json())),
            _ => {
                self.check_fits(Want::Text, slot.want, &node.origin);
                Some(Form::Literal(node.as_text()?.into()))
            }
        }
    }

    pub(super) fn check_fits(&mut self, found: Want, want: Want, origin: &Origin) {
        if want != found && want != Want::Anything {
            self.report_misfit(&format!("this is {}", describe(found)), want, origin);
        }
    }

    fn report_misfit(&mut self, found: &str, want: Want, origin: &Origin) {
        let hint = match want {
            Want::Texts => "write one item for each value, like [\"--flag\", \"value\"]",
            Want::NamedTexts => "write it like { NAME = \"value\" }",
            _ => {
                "splice a list with { each, as, then }, or make text with {{join x ','}} or {{json x}}"
            }
        };
        let message = format!("{found}, but {} is needed here", describe(want));
        self.report(Diagnostic::error("wrong-type", origin, message).with_hint(hint));
    }
}

fn describe(want: Want) -> &'static str {
    match want {
        Want::Anything => "a value",
        Want::Text => "text",
        Want::Texts => "a list",
        Want::NamedTexts => "a table",
    }
}
