//! Structured answers: finding the JSON in what a model wrote, and holding it to a schema.

use jsonschema::Validator;
use serde_json::Value;

use crate::run::{ErrorCode, Failure};

/// Some chat templates put the opening tag in the prompt, so the decoder sees no reasoning begin.
const END_OF_REASONING: &str = "</think>";

#[derive(Debug)]
pub struct OutputSchema(Validator);

impl OutputSchema {
    /// A `$ref` to another file or a URL is refused, never fetched.
    pub fn compile(schema: &Value) -> Result<Self, Failure> {
        let refuse = |reason: &str| {
            let message = format!("`output_schema` is not a usable JSON Schema: {reason}");
            Failure::new(ErrorCode::InvalidArgs, message).with_hint(
                r#"give one whole schema, such as {"type": "object", "required": ["answer"]}"#,
            )
        };
        if !schema.is_object() {
            return Err(refuse("it is not an object"));
        }
        let validator = jsonschema::options().offline().build(schema);
        validator.map(Self).map_err(|error| refuse(&error.to_string()))
    }

    /// The one JSON value in `answer`, which may have a code fence or prose round it.
    pub fn validate(&self, answer: &str) -> Result<Value, Failure> {
        let refuse = |message: String| {
            Failure::new(ErrorCode::InvalidOutput, message)
                .with_hint("try again, with a stronger model or a simpler `output_schema`")
        };
        let value = self.find(answer).map_err(refuse)?;
        match self.misfit(&value) {
            Some(reason) => Err(refuse(format!("the answer does not fit the schema: {reason}"))),
            None => Ok(value),
        }
    }

    /// Where and why `value` does not fit. The value is not quoted, as it is not to be believed.
    pub(super) fn misfit(&self, value: &Value) -> Option<String> {
        let error = self.0.validate(value).err()?;
        Some(match error.instance_path().as_str() {
            "" => format!("at the top, {}", error.masked()),
            path => format!("at {path}, {}", error.masked()),
        })
    }

    fn find(&self, answer: &str) -> Result<Value, String> {
        if let Ok(whole) = serde_json::from_str(unfenced(answer)) {
            return Ok(whole);
        }
        let mut found = None;
        let mut rest = answer;
        loop {
            let prose;
            (prose, rest) = rest.split_at(rest.find(['{', '[']).unwrap_or(rest.len()));
            if prose.contains(END_OF_REASONING) {
                found = None;
            }
            if rest.is_empty() {
                break;
            }
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            match values.next() {
                // Prose is full of `[1]`, `{}` and `map["key"]`.
                Some(Ok(value)) if !has_fields(&value) && !self.0.is_valid(&value) => {}
                Some(Ok(value)) if found.as_ref().is_some_and(|first| *first != value) => {
                    return Err("the answer holds more than one JSON value".to_owned());
                }
                Some(Ok(value)) => found = Some(value),
                // A part of a broken value must not pass for the answer.
                Some(Err(error)) if error.is_eof() || opens_object(rest) => {
                    return Err(format!("the JSON in the answer is broken: {error}"));
                }
                _ => {}
            }
            rest = &rest[values.byte_offset().max(1)..];
        }
        found.ok_or_else(|| "the answer holds no JSON value that could fit the schema".to_owned())
    }
}

fn unfenced(answer: &str) -> &str {
    let inside = || answer.trim().strip_prefix("```")?.strip_suffix("```")?.split_once('\n');
    inside().map_or(answer, |(_language, code)| code)
}

fn has_fields(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => items.iter().any(has_fields),
        _ => false,
    }
}

/// Whether the text starts like `{"` or `[{"`.
fn opens_object(text: &str) -> bool {
    let text = text.strip_prefix('[').unwrap_or(text).trim_start();
    text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::manifest::testing::seeded;

    fn validate(answer: &str) -> Result<Value, Failure> {
        let schema = json!({
            "type": "object",
            "required": ["n"],
            "properties": { "n": { "$ref": "#/$defs/count" } },
            "$defs": { "count": { "type": "integer" } },
        });
        OutputSchema::compile(&schema).unwrap().validate(answer)
    }

    #[test]
    fn one_value_is_found_in_a_fence_or_in_prose() {
        for answer in [
            r#" {"n": 1} "#,
            "```json\n{\"n\": 1}\n```\n",
            "See [1], `f() {}`, map[\"k\"] and {x}:\n```\n{\"n\": 1}\n```\nDone [x].",
            r#"Maybe {"n": 2}?</think>{"n": 1}"#,
            r#"{"n": 1}, that is, { "n": 1 }"#,
        ] {
            assert_eq!(validate(answer), Ok(json!({"n": 1})), "{answer}");
        }
        let number = OutputSchema::compile(&json!({"type": "number"})).unwrap();
        assert_eq!(number.validate("```\n7\n```"), Ok(json!(7)));
    }

    #[test]
    fn nothing_is_guessed() {
        for (answer, reason) in [
            ("All good.", "no JSON value"),
            (r#"Maybe {"n": 1}?</think>No."#, "no JSON value"),
            (r#"{"n": "one"}"#, "at /n, "),
            ("{}", "at the top, \"n\" is a required"),
            (r#"{"n": 1} or {"n": 2}"#, "more than one"),
            (r#"{"n": 1} no: {"n": "two"}"#, "more than one"),
            (r#"{"n": 1} no: {"n": "#, "broken"),
            (r#"{"draft": {"n": 1}, oops}"#, "broken"),
            (r#"[{"n": 1}, oops]"#, "broken"),
        ] {
            let failure = validate(answer).unwrap_err();
            assert_eq!(failure.code, ErrorCode::InvalidOutput);
            assert!(failure.message.contains(reason), "{answer}: {failure}");
        }
    }

    #[test]
    fn a_schema_must_be_whole_and_valid() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        let elsewhere = json!({ "$ref": format!("file://{}", file.path().display()) });
        for schema in [elsewhere, json!({"type": "thing"}), json!("object")] {
            assert_eq!(OutputSchema::compile(&schema).unwrap_err().code, ErrorCode::InvalidArgs);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_cut_answer_is_never_valid(prose in "[a-zé \n\\]}]{0,20}", kept in 0..34usize) {
            let whole = r#"{"inner": {"n": 2}, "n": 1, "s":1}"#;
            prop_assert!(validate(&(prose.clone() + whole)).is_ok());
            prop_assert!(validate(&(prose + &whole[..kept])).is_err());
        }
    }
}
