//! Problems in users' files, each with its place and a hint.

mod render;
mod source;

use std::borrow::Borrow;

use serde::Serialize;

pub use source::{Origin, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    /// The kind of problem, in kebab case. Programs may match on it.
    pub code: &'static str,
    pub message: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub hint: Option<String>,
}

impl Diagnostic {
    pub fn error(code: &'static str, origin: &Origin, message: impl Into<String>) -> Self {
        let (origin, message) = (origin.clone(), message.into());
        Self { severity: Severity::Error, code, message, origin, hint: None }
    }

    pub fn warning(code: &'static str, origin: &Origin, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, origin, message) }
    }

    /// "unknown `what` `name`", with the nearest of the known names.
    pub fn unknown<S: AsRef<str>>(
        code: &'static str,
        origin: &Origin,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        Self::error(code, origin, format!("unknown {what} `{name}`"))
            .with_hint(suggest(name, known))
    }

    pub fn invalid(origin: &Origin, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::error("invalid-value", origin, message).with_hint(hint)
    }

    pub fn missing_key(table: &Origin, key: &str, example: &str) -> Self {
        Self::error("missing-key", table, format!("`{key}` is missing"))
            .with_hint(format!("add it, like {example}"))
    }

    pub fn bad_glob(origin: &Origin, error: &globset::Error) -> Self {
        Self::error("bad-glob", origin, format!("not a valid glob: {}", error.kind()))
            .with_hint("`*` matches any text, and `{a,b}` either of two")
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn into_warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Past this many in one file, the rest are most likely echoes of the first.
pub const MOST_SHOWN: usize = 100;

/// The first problems of each file. Showing one takes a pass over its file, to find the line.
pub fn worth_showing<D: Borrow<Diagnostic>>(problems: &[D]) -> impl Iterator<Item = &D> {
    let files = problems.chunk_by(|a, b| D::borrow(a).origin.path() == D::borrow(b).origin.path());
    files.flat_map(|file| file.iter().take(MOST_SHOWN))
}

/// A hint for a name that is not among the known ones: the nearest, else all of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    suggest_among(name, &Vec::from_iter(known.iter().map(AsRef::as_ref)))
}

fn suggest_among(name: &str, known: &[&str]) -> String {
    const MOST_LISTED: usize = 20;
    const LONGEST_COMPARED: usize = 100;

    let name: String = name.to_lowercase().chars().take(LONGEST_COMPARED).collect();
    let nearest = known
        .iter()
        .map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other))
        .filter(|(distance, _)| *distance <= name.len().div_ceil(3))
        .min_by_key(|(distance, _)| *distance);
    match (nearest, known.len()) {
        (Some((_, other)), _) => format!("did you mean `{other}`?"),
        (None, 0) => "none is defined".to_owned(),
        (None, ..=MOST_LISTED) => format!("expected one of: {}", known.join(", ")),
        (None, _) => format!("expected one of: {}, …", known[..MOST_LISTED].join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::suggest;

    #[test]
    fn suggests_the_nearest_name_else_lists_them() {
        assert_eq!(suggest("promt", ["system", "prompt"]), "did you mean `prompt`?");
        assert_eq!(suggest("Tools", ["tools", "model"]), "did you mean `tools`?");
        assert_eq!(suggest("zebra", ["a", "b"]), "expected one of: a, b");
    }
}
