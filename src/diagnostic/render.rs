use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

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
        renderer.render(&[report])
    }
}

/// One line, for logs and warnings.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, " ({hint})"))
    }
}

impl std::error::Error for Diagnostic {}
