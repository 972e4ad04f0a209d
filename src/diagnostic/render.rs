use std::fmt;
use std::sync::LazyLock;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use regex::{Captures, Regex};

use super::{Diagnostic, Severity};

impl Diagnostic {
    /// The way rustc shows a problem: with the source line, and the place underlined.
    pub fn render(&self, colored: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let (text, span) = (&self.origin.source.text, &self.origin.span);
        let first_line = text[span.clone()].lines().next().unwrap_or_default();
        let snippet = Snippet::source(text)
            .path(self.origin.path().to_string_lossy())
            .annotation(AnnotationKind::Primary.span(span.start..span.start + first_line.len()));
        let report = Group::with_title(level.primary_title(&self.message).id(self.code))
            .element(snippet)
            .elements(self.hint.iter().map(|hint| Level::HELP.message(hint)));
        let renderer = if colored { Renderer::styled() } else { Renderer::plain() };
        hide_keys(&renderer.render(&[report]))
    }
}

/// A broken file has not said which of its values are secret, so this goes by their names.
fn hide_keys(rendered: &str) -> String {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let name = r#"(?:key|token|secret|password)(?:["']?|[ -~]*[ .{]default)"#;
        Regex::new(&format!(r#"(?i-u)({name} *[=:] *["']?|[=:] *["']?bearer +)([\w.+/=-]{{8,}})"#))
            .expect("a valid pattern")
    });
    let hide = |found: &Captures<'_>| format!("{}{}", &found[1], "*".repeat(found[2].len()));
    KEY.replace_all(rendered, hide).into_owned()
}

/// One line, for logs and warnings.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}

impl std::error::Error for Diagnostic {}

#[cfg(test)]
mod tests {
    use super::hide_keys;

    #[test]
    fn a_bearer_token_is_hidden_and_a_placeholder_for_one_is_not() {
        assert_eq!(
            hide_keys("Authorization = 'Bearer sk-12345"),
            "Authorization = 'Bearer ********"
        );
        let placeholder = "Authorization: Bearer {{vars.api_key}}";
        assert_eq!(hide_keys(placeholder), placeholder);
    }
}
