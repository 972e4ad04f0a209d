use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::spec::VarSpec;
use crate::diagnostic::{Diagnostic, Origin, suggest};
use crate::manifest::{Located, Node};
use crate::run::{ErrorCode, Failure, MASK};
use crate::shape::{Kind, Taint, Variable, as_text};

/// The variables that a manifest declares.
#[derive(Debug)]
pub struct VarTable {
    /// The table of the settings that gives their values, such as `providers`.
    section: &'static str,
    vars: Vec<Var>,
}

#[derive(Debug)]
pub struct Var {
    pub name: String,
    pub env: Vec<String>,
    pub secret: bool,
    optional: bool,
    pub default: Option<Value>,
    one_of: Vec<String>,
}

/// The values that the operator gave them.
#[derive(Clone, Default)]
pub struct Vars(pub(super) Map<String, Value>);

impl VarTable {
    pub fn compile(
        section: &'static str,
        specs: &IndexMap<Located<String>, VarSpec>,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let vars = specs.iter().map(|(name, var)| Var::compile(name, var, problems)).collect();
        Self { section, vars }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Var> {
        self.vars.iter()
    }

    pub fn declared(&self) -> Variable {
        Variable::record(self.iter().map(|var| (var.name.as_str(), var.declared())))
    }

    /// Checks one value from a settings file or a test.
    pub fn check(&self, name: &str, value: &Value, origin: &Origin) -> Result<(), Diagnostic> {
        let names = self.iter().map(|var| &var.name);
        let var = self.iter().find(|var| var.name == name);
        let var = var.ok_or_else(|| {
            Diagnostic::unknown("unknown-variable", origin, "variable", name, names)
        })?;
        var.accept(value).map(drop).map_err(|hint| {
            Diagnostic::invalid(origin, format!("`{name}` cannot have this value"), hint)
        })
    }

    /// Takes each value from the environment, else the settings, else its default.
    pub fn resolve(
        &self,
        id: &str,
        environment: impl Fn(&str) -> Option<String>,
        settings: &Map<String, Value>,
    ) -> Result<Vars, Failure> {
        let mut values = Map::new();
        for var in self.iter() {
            let value = match var.given(&environment, settings) {
                Some((source, value)) => Some(var.accept(&value).map_err(|hint| {
                    let message = format!("`{source}` has a value that {id} cannot use");
                    Failure::new(ErrorCode::ConfigError, message).with_hint(hint)
                })?),
                None if var.is_required() => return Err(var.missing(self.section, id)),
                None => var.default.clone(),
            };
            values.extend(value.map(|value| (var.name.clone(), value)));
        }
        Ok(Vars(values))
    }

    /// The values to mask, whether or not the other variables are set.
    pub fn secrets(
        &self,
        environment: impl Fn(&str) -> Option<String>,
        settings: &Map<String, Value>,
    ) -> Vec<String> {
        let mut found = Vec::new();
        for var in self.iter().filter(|var| var.secret) {
            let set = var.env.iter().filter_map(|name| environment(name)).map(Value::from);
            for value in set.chain(settings.get(&var.name).into_iter().chain(&var.default).cloned())
            {
                found.push(as_text(&value).into_owned());
                if let Ok(Value::Array(items)) = var.accept(&value) {
                    found.extend(items.iter().map(|item| as_text(item).into_owned()));
                }
            }
        }
        found.iter().map(|secret| secret.trim().to_owned()).collect()
    }
}

impl Vars {
    pub fn to_json(&self) -> Value {
        self.0.clone().into()
    }

    /// These values with each secret one replaced, for a plan that will be shown.
    pub fn masked(&self, table: &VarTable) -> Self {
        let mut values = self.0.clone();
        for var in table.iter().filter(|var| var.secret) {
            values.entry(&var.name).and_modify(|value| *value = MASK.into());
        }
        Self(values)
    }
}

impl Var {
    fn compile(name: &Located<String>, spec: &VarSpec, problems: &mut Vec<Diagnostic>) -> Self {
        let mut var = Self {
            name: name.value.clone(),
            env: spec.env.to_vec(),
            secret: spec.secret,
            optional: spec.optional,
            default: spec.default.as_ref().map(Node::to_json),
            one_of: spec.one_of.to_vec(),
        };
        if let Some(default) = &spec.default {
            // A choice that is written `1.10` must not become `1.1`.
            let choice = default.as_text().filter(|text| var.one_of.iter().any(|it| it == text));
            match var.accept(&choice.map_or_else(|| default.to_json(), Value::from)) {
                Ok(value) => var.default = Some(value),
                Err(hint) => problems.push(Diagnostic::invalid(
                    &default.origin,
                    "this cannot be the default",
                    hint,
                )),
            }
        }
        var
    }

    pub fn is_required(&self) -> bool {
        self.default.is_none() && !self.optional
    }

    /// What a test has for a required variable that it does not set.
    pub fn stand_in(&self) -> String {
        self.one_of.first().cloned().unwrap_or_else(|| format!("<{}>", self.name))
    }

    fn declared(&self) -> Variable {
        let kind = match &self.default {
            Some(Value::Array(_)) => Kind::List(Box::new(Variable::SCALAR)),
            Some(Value::Bool(_)) => Kind::Scalar,
            _ if self.one_of.is_empty() => Kind::Scalar,
            _ => Kind::Choice(self.one_of.clone()),
        };
        let taint = if self.secret { Taint::Secret } else { Taint::Trusted };
        Variable { optional: self.optional && self.default.is_none(), taint, ..Variable::of(kind) }
    }

    /// The operator's value, and the name that it was set under.
    fn given(
        &self,
        environment: impl Fn(&str) -> Option<String>,
        settings: &Map<String, Value>,
    ) -> Option<(&str, Value)> {
        let from_environment = self.env.iter().find_map(|name| {
            let text = environment(name).filter(|text| !text.trim().is_empty())?;
            Some((name.as_str(), text.trim().into()))
        });
        from_environment.or_else(|| Some((self.name.as_str(), settings.get(&self.name)?.clone())))
    }

    /// Gives a value the type of the default. The error is a hint, and never quotes the value.
    fn accept(&self, value: &Value) -> Result<Value, String> {
        let is_scalar = |value: &Value| !(value.is_array() || value.is_object() || value.is_null());
        let text = as_text(value);
        match (&self.default, value) {
            (Some(Value::Array(_)), Value::Array(items)) if items.iter().all(is_scalar) => {
                Ok(value.clone())
            }
            (Some(Value::Array(_)), _) => {
                let words = value.as_str().and_then(shlex::split);
                words
                    .map(Value::from)
                    .ok_or_else(|| "give a list of text, or words quoted as in a shell".into())
            }
            _ if !is_scalar(value) => Err("give text, a number or a boolean".into()),
            (Some(Value::Bool(_)), _) => match text.to_ascii_lowercase().as_str() {
                "1" | "true" | "yes" | "on" => Ok(true.into()),
                "0" | "false" | "no" | "off" => Ok(false.into()),
                _ => Err("give true or false (1 or 0)".into()),
            },
            _ if !self.one_of.is_empty() => {
                let choice = self.one_of.iter().find(|choice| choice.eq_ignore_ascii_case(&text));
                choice
                    .map(|choice| choice.as_str().into())
                    .ok_or_else(|| suggest(&text, &self.one_of))
            }
            (Some(Value::Number(_)), _) => {
                text.parse().map(Value::Number).map_err(|_| "give a number".into())
            }
            _ => Ok(text.into()),
        }
    }

    fn missing(&self, section: &str, id: &str) -> Failure {
        let (name, hint) = match self.env.first() {
            Some(name) => (
                name,
                format!(
                    "set {name} in relay's environment, or add the line {name}=… to keys.env (usually in ~/.config/relay)"
                ),
            ),
            None => (&self.name, format!("set `{section}.{id}.vars.{}` in relay.toml", self.name)),
        };
        Failure::new(
            ErrorCode::ProviderNotConfigured,
            format!("{id} needs {name}, which is not set"),
        )
        .with_hint(hint)
    }
}
