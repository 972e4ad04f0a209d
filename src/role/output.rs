//! Structured answers: finding the JSON in what a model wrote, and holding it to a schema.

use jsonschema::Validator;
use serde_json::Value;

use crate::job::{ErrorCode, Failure};

#[derive(Debug)]
pub struct OutputSchema(Validator);

impl OutputSchema {
    /// A `$ref` to another file or a URL is refused, never fetched.
    pub fn compile(schema: &Value) -> Result<Self, Failure> {
        let refuse = |reason: &str| {
            let message = format!("`output_schema` is not a usable JSON Schema: {reason}");
            Failure::new(ErrorCode::InvalidArgs, message).with_hint(
                r#"Give one whole schema, such as {"type": "object", "required": ["answer"]}."#,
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
                .with_hint("Try again, with a stronger model or a simpler `output_schema`.")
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
        while let Some(start) = rest.find(['{', '[']) {
            rest = &rest[start..];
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
