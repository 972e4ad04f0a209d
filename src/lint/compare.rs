//! Holds what a test expects against what came of it.

use serde_json::Value;

use super::example::Seen;
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::{Data, Located, Node};
use crate::provider::spec::Expect;
use crate::run::text_diff;

pub fn check(name: &Located<String>, expect: &Expect, seen: &Seen, problems: &mut Vec<Diagnostic>) {
    let mut test = Test { name, seen, problems };
    test.check_error(&expect.error, &expect.message);
    // A refused request has no plan to compare, and the refusal explains all the rest.
    if seen.values.is_empty() && expect.error.is_none() {
        return;
    }
    test.compare_each(&[
        ("program", &expect.program),
        ("args", &expect.args),
        ("stdin", &expect.stdin),
        ("env", &expect.env),
        ("files", &expect.files),
        ("url", &expect.url),
        ("headers", &expect.headers),
        ("body", &expect.body),
        ("acp", &expect.acp),
        ("output", &expect.output),
        ("reasoning", &expect.reasoning),
        ("session", &expect.session),
        ("tools", &expect.tools),
        ("tool_calls", &expect.tool_calls),
        ("calls", &expect.calls),
        ("model", &expect.model),
        ("usage", &expect.usage),
        ("retry_after_ms", &expect.retry_after_ms),
    ]);
    test.check_arguments(&expect.args_include, &expect.args_exclude);
    expect.sent.iter().for_each(|expected| test.check_sent(expected));
    for part in expect.warnings.iter().flat_map(items) {
        if !seen.warnings.iter().any(|warning| warning.contains(&text_of(part))) {
            test.fail(
                &part.origin,
                "no warning holds this",
                format!("they are {:?}", seen.warnings),
            );
        }
    }
}

pub struct Test<'a> {
    pub name: &'a Located<String>,
    pub seen: &'a Seen,
    pub problems: &'a mut Vec<Diagnostic>,
}

impl<'a> Test<'a> {
    pub fn compare_each(&mut self, keys: &[(&str, &Option<Node>)]) {
        for (key, expected) in keys {
            if let Some(expected) = expected
                && let Some(actual) = self.value(key, expected)
            {
                self.compare(key, expected, actual);
            }
        }
    }

    pub fn check_arguments(&mut self, included: &Option<Node>, excluded: &Option<Node>) {
        for (expected, is_wanted) in [(included, true), (excluded, false)] {
            expected.iter().flat_map(items).for_each(|run| self.check_run(run, is_wanted));
        }
    }

    fn fail(&mut self, origin: &Origin, fault: &str, hint: String) {
        let message = format!("test `{}` failed: {fault}", self.name.value);
        self.problems.push(Diagnostic::error("test-failed", origin, message).with_hint(hint));
    }

    fn value(&mut self, key: &str, expected: &Node) -> Option<&'a Value> {
        let value = self.seen.values.get(key);
        if value.is_none() {
            let hint = "`url`, `headers` and `body` need `http`, the rest of a plan needs `cli` or \
                        `acp`, and what is decoded needs a `reply`";
            self.fail(&expected.origin, &format!("there is no `{key}` to compare"), hint.into());
        }
        value
    }

    pub fn check_error(&mut self, error: &Option<Node>, message: &Option<Node>) {
        let failure = self.seen.failure.as_ref();
        let outcome = match failure {
            Some(failure) => format!("it gave {}: {}", failure.code, failure.message),
            None => "it succeeded".to_owned(),
        };
        let code = failure.map(|failure| failure.code.to_string());
        match (error, message) {
            (None, _) if code.is_some() => {
                self.fail(&self.name.origin, "no error was expected", outcome);
            }
            (Some(error), _) if code != Some(text_of(error).to_uppercase()) => {
                self.fail(&error.origin, "this error did not come", outcome);
            }
            (_, Some(part)) if !failure.is_some_and(|it| it.message.contains(&text_of(part))) => {
                self.fail(&part.origin, "no error's message holds this", outcome);
            }
            _ => {}
        }
    }

    fn check_run(&mut self, run: &Node, is_wanted: bool) {
        let Some(Value::Array(args)) = self.value("args", run) else { return };
        let words: Vec<Value> = items(run).iter().map(|word| text_of(word).into()).collect();
        let is_passed = words.is_empty() || args.windows(words.len()).any(|it| it == words);
        if is_passed != is_wanted {
            let fault = if is_wanted { "this is not passed" } else { "this is passed" };
            self.fail(
                &run.origin,
                fault,
                format!("the arguments are {}", Value::from(args.clone())),
            );
        }
    }

    fn check_sent(&mut self, expected: &Node) {
        let Some(Value::Array(all)) = self.value("sent", expected) else { return };
        let mut later = all.iter();
        let is_missing = |message: &&Node| !later.any(|actual| self.matches(message, actual));
        if let Some(missing) = items(expected).iter().find(is_missing) {
            let lines: Vec<_> = all.iter().map(Value::to_string).collect();
            let hint = format!("the messages are:\n{}", lines.join("\n"));
            self.fail(&missing.origin, "this is not sent, or not in this order", hint);
        }
    }

    fn matches(&self, expected: &Node, actual: &Value) -> bool {
        let mut problems = Vec::new();
        Test { problems: &mut problems, ..*self }.compare("body", expected, actual);
        problems.is_empty()
    }

    /// A table's fields are compared one by one, so that a failure points at the field.
    fn compare(&mut self, path: &str, expected: &Node, actual: &Value) {
        if let Some(parsed) = as_json_text(expected, actual) {
            return self.compare(path, expected, &parsed);
        }
        match (&expected.data, actual) {
            (Data::Table(fields), Value::Object(actual)) => {
                for (key, field) in fields.iter() {
                    let same_header = || {
                        let mut all = actual.iter().filter(|_| path == "headers");
                        Some(all.find(|(name, _)| name.eq_ignore_ascii_case(key))?.1)
                    };
                    let actual = actual.get(key).or_else(same_header).unwrap_or(&Value::Null);
                    self.compare(&format!("{path}.{key}"), &field.value, actual);
                }
            }
            (Data::List(items), Value::Array(actual))
                if items.len() == actual.len()
                    && items.iter().any(|it| it.as_table().is_some()) =>
            {
                for (index, (item, actual)) in items.iter().zip(actual).enumerate() {
                    self.compare(&format!("{path}.[{index}]"), item, actual);
                }
            }
            _ if is_equal(expected, actual, !path.starts_with("body")) => {}
            _ => {
                let hint = diff(&expected.to_json(), actual);
                self.fail(&expected.origin, &format!("`{path}` differs"), hint);
            }
        }
    }
}

/// A file or stdin that holds JSON can be compared field by field.
fn as_json_text(expected: &Node, actual: &Value) -> Option<Value> {
    expected.as_table()?;
    serde_json::from_str(actual.as_str()?).ok().filter(Value::is_object)
}

/// Outside a JSON body everything is text, so there `5` may be written for `"5"`.
fn is_equal(expected: &Node, actual: &Value, may_omit_quotes: bool) -> bool {
    match (&expected.data, actual) {
        (Data::Bool(false), Value::Null) => true,
        (Data::Number(expected), Value::Number(actual)) => {
            // Costs are sums of fractions.
            let difference = expected.as_f64().zip(actual.as_f64()).map(|(a, b)| (a - b).abs());
            difference.is_some_and(|difference| difference < 1e-9)
        }
        (Data::Number(_) | Data::Bool(true), Value::String(actual)) if may_omit_quotes => {
            expected.as_text() == Some(actual)
        }
        (Data::List(items), Value::Array(actual)) => {
            items.len() == actual.len()
                && items.iter().zip(actual).all(|(a, b)| is_equal(a, b, may_omit_quotes))
        }
        _ => expected.to_json() == *actual,
    }
}

fn diff(expected: &Value, actual: &Value) -> String {
    let show = |value: &Value| match value {
        Value::Null => "(absent)\n".to_owned(),
        // Quoted, so that a stray space or newline shows.
        Value::String(text) if !text.is_empty() => {
            text.split_inclusive('\n').map(|line| format!("{line:?}\n")).collect()
        }
        other => format!("{other:#}\n"),
    };
    let hunks = text_diff::unified(&show(expected), &show(actual));
    let changes: Vec<_> = hunks.lines().filter(|line| !line.starts_with("@@")).collect();
    format!("- is expected, + is actual:\n{}", changes.join("\n"))
}

/// One value may stand for a list of one.
fn items(node: &Node) -> &[Node] {
    match &node.data {
        Data::List(items) => items,
        _ => std::slice::from_ref(node),
    }
}

fn text_of(node: &Node) -> String {
    node.as_text().map_or_else(|| node.to_json().to_string(), str::to_owned)
}
