use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::manifest::FrontMatter;

/// The instructions in one `SKILL.md`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skill {
    pub name: String,
    pub folder: PathBuf,
    body: String,
}

impl Skill {
    /// `source` is the `SKILL.md`. Its front matter is for choosing a skill, so it is left unread.
    pub fn parse(name: &str, source: &Arc<Source>) -> Result<Self, Diagnostic> {
        let body = FrontMatter::split(source)?.body.trim();
        if body.is_empty() {
            let message = format!("skill `{name}` has no instructions");
            return Err(Diagnostic::error("empty-skill", &Origin::start_of(source), message)
                .with_hint("write them below the front matter"));
        }
        let folder = source.path.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self { name: name.to_owned(), folder, body: body.to_owned() })
    }

    /// The skill as a model reads it.
    pub fn render(&self) -> String {
        let Self { name, folder, body } = self;
        let folder = folder.display();
        format!("# Skill: {name}\n\nRelative paths in this skill start from {folder}\n\n{body}")
    }
}
