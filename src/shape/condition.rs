use super::matching::{Match, version};
use super::{Compiler, Kind, Path, Scope, Variable, as_text};
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::{Data, Node, Table};

const OPERATORS: [&str; 4] = ["contains", "starts_with", "below", "not"];
const MOST_QUOTED_CHARS: usize = 120;

#[derive(Debug)]
pub struct Condition(Logic);

#[derive(Debug)]
enum Logic {
    Test(Path, Match),
    All(Vec<Logic>),
    Any(Vec<Logic>),
}

/// A test that made a condition fail. Its texts are short enough for a message.
pub struct Miss {
    pub path: String,
    pub found: Option<String>,
    pub expected: String,
}

impl Condition {
    pub fn holds(&self, scope: &Scope<'_>) -> bool {
        self.0.holds(scope)
    }

    /// The first test that fails, if the condition does.
    pub fn miss(&self, scope: &Scope<'_>) -> Option<Miss> {
        self.0.miss(scope)
    }

    /// The paths that have a value whenever the condition comes out as `outcome`.
    pub(super) fn present_if(&self, outcome: bool) -> Vec<Path> {
        self.0.present_if(outcome)
    }
}

impl Logic {
    fn holds(&self, scope: &Scope<'_>) -> bool {
        match self {
            Self::Test(path, test) => test.accepts(scope.get(path)),
            Self::All(parts) => parts.iter().all(|part| part.holds(scope)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(scope)),
        }
    }

    fn miss(&self, scope: &Scope<'_>) -> Option<Miss> {
        match self {
            _ if self.holds(scope) => None,
            Self::Test(path, test) => Some(Miss {
                path: shortened(&path.to_string()),
                found: scope.get(path).map(|value| shortened(&as_text(value))),
                expected: shortened(&test.to_string()),
            }),
            Self::All(parts) | Self::Any(parts) => parts.iter().find_map(|part| part.miss(scope)),
        }
    }

    fn present_if(&self, outcome: bool) -> Vec<Path> {
        match (self, outcome) {
            (Self::Test(path, test), _) if test.accepts(None) != outcome => vec![path.clone()],
            (Self::Test(..), _) => Vec::new(),
            (Self::All(parts), true) | (Self::Any(parts), false) => {
                parts.iter().flat_map(|part| part.present_if(outcome)).collect()
            }
            (Self::All(parts) | Self::Any(parts), _) => parts
                .iter()
                .map(|part| part.present_if(outcome))
                .reduce(|common, next| {
                    common.into_iter().filter(|path| next.contains(path)).collect()
                })
                .unwrap_or_default(),
        }
    }
}

/// On one line, and in quotes if there is nothing to see.
fn shortened(text: &str) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = chars.by_ref().take(MOST_QUOTED_CHARS).collect();
    match chars.next() {
        _ if start.is_empty() => "\"\"".to_owned(),
        Some(_) => start + "…",
        None => start,
    }
}

impl Compiler<'_> {
    /// A mistake in it is reported, and the result is then of no use.
    pub fn condition(&mut self, node: &Node) -> Condition {
        Condition(self.logic(node))
    }

    fn logic(&mut self, node: &Node) -> Logic {
        match &node.data {
            Data::Bool(true) => Logic::All(Vec::new()),
            Data::Bool(false) => Logic::Any(Vec::new()),
            Data::Text(name) => {
                let path = Path::dotted(name);
                self.test_value(&path, &node.origin);
                Logic::Test(
                    path,
                    if self.reads_answers { Match::Flag(true) } else { Match::Set(true) },
                )
            }
            Data::List(parts) if parts.is_empty() && self.reads_answers => {
                self.report_bad_condition(node, "at least one condition in the list");
                Logic::All(Vec::new())
            }
            Data::List(parts) => Logic::Any(parts.iter().map(|part| self.logic(part)).collect()),
            Data::Table(table) => Logic::All(self.tests("", table)),
            Data::Null | Data::Number(_) => {
                self.report_bad_condition(
                    node,
                    "a path such as \"model\", or a table such as { read_only = true }",
                );
                Logic::All(Vec::new())
            }
        }
    }

    /// TOML reads `when.a.b = 1` as nested tables, which mean the same as the key `"a.b"`.
    fn tests(&mut self, prefix: &str, table: &Table) -> Vec<Logic> {
        let mut tests = Vec::new();
        for (key, entry) in table {
            let name = format!("{prefix}{key}");
            match entry.value.as_table() {
                Some(inner)
                    if !inner.is_empty()
                        && !inner.keys().any(|key| OPERATORS.contains(&key.as_str())) =>
                {
                    tests.extend(self.tests(&format!("{name}."), inner));
                }
                _ => {
                    let path = Path::dotted(&name);
                    let subject = self.test_value(&path, &entry.key).unwrap_or(Variable::FOREIGN);
                    tests.push(Logic::Test(path, self.matcher(&entry.value, &subject)));
                }
            }
        }
        tests
    }

    fn matcher(&mut self, node: &Node, subject: &Variable) -> Match {
        match &node.data {
            Data::Bool(flag) if self.reads_answers => match &subject.kind {
                // A boolean that is absent is no evidence that it is false.
                Kind::Choice(choices) if choices.contains(&flag.to_string()) => {
                    Match::Equals(flag.to_string())
                }
                _ => Match::Flag(*flag),
            },
            Data::Bool(set) => Match::Set(*set),
            Data::Null => Match::Set(false),
            Data::List(items) if items.is_empty() && self.reads_answers => {
                if subject.item().is_none() {
                    self.report_bad_condition(node, "a value, or a list of those that will do");
                }
                Match::Set(false)
            }
            Data::List(items) => {
                Match::Any(items.iter().map(|it| self.matcher(it, subject)).collect())
            }
            Data::Text(_) | Data::Number(_) => {
                if matches!(subject.kind, Kind::List(_) | Kind::Record(_) | Kind::Table) {
                    self.report_bad_condition(
                        node,
                        "true, false or { contains = … } for a list or a table",
                    );
                }
                Match::Equals(self.operand(node, Some(subject)))
            }
            Data::Table(table) => match (table.first(), table.len()) {
                (Some((name, entry)), 1) => self.operator(name, &entry.key, &entry.value, subject),
                _ => {
                    self.report_bad_condition(
                        node,
                        "exactly one of contains, starts_with, below and not",
                    );
                    Match::Set(true)
                }
            },
        }
    }

    fn operator(&mut self, name: &str, at: &Origin, operand: &Node, subject: &Variable) -> Match {
        match (name, &operand.data) {
            ("not", _) => Match::Not(Box::new(self.matcher(operand, subject))),
            ("contains" | "starts_with", Data::List(items)) => Match::Any(
                items.iter().map(|item| self.operator(name, at, item, subject)).collect(),
            ),
            ("contains", _) => Match::Contains(self.operand(operand, subject.item().as_ref())),
            ("starts_with", _) => Match::StartsWith(self.operand(operand, None)),
            ("below", _) => {
                let bound = operand.as_text().unwrap_or_default();
                if version(bound).is_none() {
                    self.report_bad_condition(operand, "a version such as \"1.2\"");
                }
                Match::Below(bound.to_owned())
            }
            _ => {
                self.report(Diagnostic::unknown("unknown-key", at, "operator", name, OPERATORS));
                Match::Set(true)
            }
        }
    }

    /// Text to compare with. Where the subject has a fixed set of values, it must be one of them.
    fn operand(&mut self, node: &Node, subject: Option<&Variable>) -> String {
        let Some(text) = node.as_text() else {
            self.report_bad_condition(node, "text or a number");
            return String::new();
        };
        if let Some(Variable { kind: Kind::Choice(choices), .. }) = subject
            && !choices.iter().any(|choice| choice == text)
        {
            self.report(Diagnostic::unknown("unknown-value", &node.origin, "value", text, choices));
        }
        text.to_owned()
    }

    fn report_bad_condition(&mut self, node: &Node, expected: &str) {
        let message = format!("{} does not fit here in a condition", node.kind());
        self.report(
            Diagnostic::error("bad-condition", &node.origin, message)
                .with_hint(format!("write {expected}")),
        );
    }
}
