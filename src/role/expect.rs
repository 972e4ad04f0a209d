//! `expect`: a condition on the fields of a structured answer.

use serde_json::{Value, json};

use super::diagnose;
use crate::diagnostic::Diagnostic;
use crate::manifest::{Data, Node};
use crate::run::{ErrorCode, Failure};
use crate::shape::{Compiler, Condition, Kind, Miss, Scope, Variable};

const MOST_BYTES: usize = 16 << 10;
const EXAMPLE: &str = "write it like verdict=PASS, or as JSON like {\"verdict\": \"PASS\"}";

#[derive(Debug)]
pub struct Expectation(Condition);

impl Expectation {
    /// `schema` is the request's `output_schema`. An empty table expects nothing, and needs none.
    pub fn compile(expect: &Value, schema: Option<&Value>) -> Result<Self, Failure> {
        let invalid =
            |message: &str| Failure::new(ErrorCode::InvalidArgs, format!("`expect`: {message}"));
        let refuse =
            |problem: Diagnostic| Failure { hint: problem.hint, ..invalid(&problem.message) };
        if expect.to_string().len() > MOST_BYTES {
            return Err(
                invalid(&format!("it is longer than {MOST_BYTES} bytes")).with_hint(EXAMPLE)
            );
        }
        let expect = written_out(expect).map_err(|reason| invalid(&reason).with_hint(EXAMPLE))?;
        let tree = Node::of_json(&expect);
        let mut problems = Vec::new();
        let condition = condition(&tree, schema, &mut problems);
        problems.into_iter().next().map_or(Ok(Self(condition)), |problem| Err(refuse(problem)))
    }

    /// Reports the mistakes of an `expect` that is written in a file, each at its place.
    pub fn lint(expect: &Node, schema: Option<&Value>, problems: &mut Vec<Diagnostic>) {
        if let Data::Table(_) = expect.data {
            let known = problems.len();
            condition(expect, schema, problems);
            if problems.len() > known {
                return;
            }
        }
        if let Err(failure) = Self::compile(&expect.to_json(), schema) {
            problems.push(diagnose("bad-condition", &expect.origin, failure));
        }
    }

    /// Reads `NAME=VALUE`, or a condition written as JSON.
    pub fn shorthand(text: &str) -> Result<Value, String> {
        let text = text.trim();
        if text.starts_with(['{', '[']) {
            return serde_json::from_str(text).map_err(|error| format!("not valid JSON: {error}"));
        }
        let (name, written) = text.split_once('=').unwrap_or_default();
        let (name, written) = (name.trim(), written.trim());
        if name.is_empty() || name.ends_with(['!', '<', '>']) || written.starts_with('=') {
            return Err("expected NAME=VALUE, such as verdict=PASS, or a JSON object".to_owned());
        }
        let value = match serde_json::from_str(written) {
            // As a number, `1.10` would no longer equal the text `1.10`.
            Ok(Value::Number(number)) if number.to_string() != written => written.into(),
            Ok(value) => value,
            Err(_) => written.into(),
        };
        Ok(json!({ name: value }))
    }

    pub fn check(&self, answer: &Value) -> Result<(), Failure> {
        let fields = answer.as_object().into_iter().flatten();
        let fields: Vec<_> = fields.map(|(name, value)| (name.as_str(), value.clone())).collect();
        let scope = Scope::Fields(&fields);
        if self.0.holds(&scope) {
            return Ok(());
        }
        let message = match self.0.miss(&scope) {
            Some(Miss { path, found: Some(found), expected }) => {
                format!("the answer has `{path}` {found}, and {expected} was expected")
            }
            Some(Miss { path, found: None, expected }) => {
                format!("the answer has no `{path}`, and {expected} was expected")
            }
            None => "the answer is not as expected".to_owned(),
        };
        Err(Failure::new(ErrorCode::CheckFailed, message))
    }
}

/// Replaces each `NAME=VALUE` with the table that it stands for.
fn written_out(expect: &Value) -> Result<Value, String> {
    match expect {
        Value::String(text) => Expectation::shorthand(text),
        Value::Array(alternatives) => alternatives.iter().map(written_out).collect(),
        Value::Object(_) => Ok(expect.clone()),
        _ => Err("it names no field of the answer".to_owned()),
    }
}

fn condition(tree: &Node, schema: Option<&Value>, problems: &mut Vec<Diagnostic>) -> Condition {
    let fields = match schema.map(Variable::of_schema).map(|answer| answer.kind) {
        Some(Kind::Record(fields)) => fields,
        _ => Default::default(),
    };
    let variables = fields.iter().map(|(name, field)| (name.as_str(), field.clone()));
    let mut found = Vec::new();
    let condition = Compiler::new(variables, &mut found).for_answers().condition(tree);
    if fields.is_empty() && !found.is_empty() {
        let message = match schema {
            Some(_) => "the `output_schema` declares no fields to test",
            None => "there is no `output_schema`, so the answer has no fields to test",
        };
        found = vec![Diagnostic::error("bad-condition", &tree.origin, message).with_hint(
            "give an `output_schema` with `properties`, or a role that has one, such as verifier",
        )];
    }
    problems.append(&mut found);
    condition
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn compile(expect: impl Into<Value>) -> Result<Expectation, Failure> {
        let schema = json!({ "properties": {
            "verdict": { "enum": ["PASS", "FAIL"] },
            "ok": { "type": "boolean" },
            "absent": { "type": "boolean" },
            "count": { "type": "number" },
            "findings": { "type": "array" },
            "about": { "properties": { "text": { "type": "string" }, "score": { "type": "number" } } },
        } });
        Expectation::compile(&expect.into(), Some(&schema))
    }

    #[test]
    fn an_answer_passes_or_is_told_what_was_expected() {
        let about = json!({ "text": "1.10", "score": 0.25 });
        let answer =
            json!({ "verdict": "FAIL", "ok": false, "count": 0.0, "findings": [], "about": about });
        for expect in [
            json!("verdict = FAIL"),
            json!("ok=false"),
            json!("count=0"),
            json!("findings=[]"),
            json!("about.text=1.10"),
            json!(r#"{"about": {"score": {"below": 0.5}}}"#),
            json!(["verdict=PASS", { "ok": false }]),
            json!({}),
        ] {
            assert_eq!(compile(expect.clone()).unwrap().check(&answer), Ok(()), "{expect}");
        }
        for (expect, message) in [
            (json!("verdict=PASS"), "the answer has `verdict` FAIL, and PASS was expected"),
            (json!("ok=true"), "the answer has `ok` false, and true was expected"),
            (json!("absent=false"), "the answer has no `absent`, and false was expected"),
            (
                json!({ "ok": false, "count": [1, 2] }),
                "the answer has `count` 0.0, and 1 or 2 was expected",
            ),
        ] {
            let failure = compile(expect).unwrap().check(&answer).unwrap_err();
            assert_eq!((failure.code, &*failure.message), (ErrorCode::CheckFailed, message));
        }
        let long = json!({ "findings": vec!["é\n"; 10_000] });
        assert!(compile("findings=[]").unwrap().check(&long).unwrap_err().message.len() < 300);
    }

    #[test]
    fn a_condition_that_no_answer_could_decide_is_refused() {
        let texts =
            ["verdit=PASS", "verdict=pass", "verdict", "verdict!=FAIL", "ok=yes", "findings=0"];
        let others =
            [json!("verdict=[]"), json!("about.other=1"), json!("{"), json!([]), json!(true)];
        for expect in texts.map(Value::from).into_iter().chain(others) {
            let failure = compile(expect.clone()).unwrap_err();
            assert!(failure.code == ErrorCode::InvalidArgs && failure.hint.is_some(), "{expect}");
        }
        let failure = Expectation::compile(&json!("a=b"), None).unwrap_err();
        assert!(failure.message.contains("no `output_schema`"), "{failure}");
    }

    proptest! {
        #![proptest_config(crate::manifest::testing::seeded())]

        #[test]
        fn any_text_is_compared_as_it_is(text in r#"[a:#{}&*' "\\\n\té😀\x7f\u{85}\u{2028}\u{feff}]{0,8}"#) {
            let expectation = compile(json!({ "about.text": text })).unwrap();
            let answer = |text: String| json!({ "about": { "text": text } });
            prop_assert!(expectation.check(&answer(text.clone())).is_ok());
            prop_assert!(expectation.check(&answer(text + "x")).is_err());
        }
    }
}
