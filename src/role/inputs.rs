//! The inputs that a role or a flow declares, and the values that a caller gives for them.

use std::collections::HashMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnostic::{Diagnostic, suggest};
use crate::manifest::Located;
use crate::run::text::is_word;
use crate::run::{ErrorCode, Failure, Inputs};

/// The inputs by name. A name is letters, digits and `_`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[schemars(with = "HashMap<String, Option<Input>>", inline)]
pub struct InputSpecs(IndexMap<Located<String>, Input>);

/// A text that the caller gives.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Input {
    /// What to give, shown in listings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The value if the caller gives none. An input without one is required.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = ["string", "number", "boolean", "null"]))]
    pub default: Option<String>,
}

/// In the order of the file.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DeclaredInputs(IndexMap<String, Input>);

impl DeclaredInputs {
    pub fn compile(specs: InputSpecs, problems: &mut Vec<Diagnostic>) -> Self {
        let mut variables = HashMap::new();
        for name in specs.0.keys() {
            if !is_word(name, "_") {
                let message = format!("`{}` cannot name an input", name.value);
                let problem = Diagnostic::error("invalid-id", &name.origin, message);
                problems.push(problem.with_hint("use letters from a to z, digits and `_`"));
            } else if let Some(twin) = variables.insert(name.to_uppercase(), &name.value) {
                let message = format!("inputs `{twin}` and `{}` differ only in case", name.value);
                let problem = Diagnostic::error("duplicate-key", &name.origin, message);
                problems.push(problem.with_hint("rename one; a check gets both as one variable"));
            }
        }
        Self(specs.0.into_iter().map(|(name, input)| (name.value, input)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Input)> {
        self.0.iter().map(|(name, input)| (name.as_str(), input))
    }

    /// Every input with its default. A required one is empty.
    pub(super) fn defaults(&self) -> Inputs {
        let value = |input: &Input| input.default.clone().unwrap_or_default();
        self.iter().map(|(name, input)| (name.to_owned(), value(input))).collect()
    }

    /// Adds the defaults, and refuses an input that is unknown or missing.
    pub fn fill(&self, given: &Inputs) -> Result<Inputs, Failure> {
        if let Some(name) = given.keys().find(|name| !self.has(name)) {
            let hint = if self.is_empty() {
                "none is declared, so leave out `inputs` and --input".to_owned()
            } else {
                format!("{} (give each as --input NAME=VALUE)", suggest(name, self.0.keys()))
            };
            let message = format!("unknown input `{name:.80}`");
            return Err(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint));
        }
        let value = |(name, input): (&str, &Input)| {
            let value = given.get(name).or(input.default.as_ref());
            Ok((name.to_owned(), value.ok_or_else(|| missing(name, input))?.clone()))
        };
        self.iter().map(value).collect()
    }
}

fn missing(name: &str, input: &Input) -> Failure {
    let about = input.description.as_ref().map(|text| format!(" ({})", text.trim()));
    let message = format!("input `{name}`{} is required", about.unwrap_or_default());
    Failure::new(ErrorCode::InvalidArgs, message)
        .with_hint(format!("give it with --input {name}=VALUE, or in `inputs`"))
}
