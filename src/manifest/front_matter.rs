use std::ops::Range;
use std::sync::Arc;

use super::{Node, yaml};
use crate::diagnostic::{Diagnostic, Origin, Source};

/// A Markdown file, split into the YAML between its `---` lines and the text after them.
pub struct FrontMatter<'a> {
    source: &'a Arc<Source>,
    /// Empty when the file has none.
    pub header: Range<usize>,
    pub body: &'a str,
}

impl<'a> FrontMatter<'a> {
    pub fn split(source: &'a Arc<Source>) -> Result<Self, Diagnostic> {
        let text = source.text.as_str();
        let mut lines = text
            .split_inclusive('\n')
            .scan(0, |end, line| {
                *end += line.len();
                Some((line.trim_end(), *end - line.len()..*end))
            })
            .skip_while(|(line, _)| line.is_empty());
        let Some((_, opening)) = lines.next().filter(|(line, _)| line.trim_start() == "---") else {
            return Ok(Self { source, header: 0..0, body: text });
        };
        let (_, closing) =
            lines.find(|(line, _)| matches!(*line, "---" | "...")).ok_or_else(|| {
                let origin = Origin::new(source, opening.clone());
                Diagnostic::error("syntax", &origin, "the front matter never ends")
                    .with_hint("close it with a line that holds only `---`")
            })?;
        Ok(Self { source, header: opening.end..closing.start, body: &text[closing.end..] })
    }

    pub fn parse_header(&self, max_depth: usize) -> Result<Node, Diagnostic> {
        yaml::parse(self.source, self.header.clone(), max_depth)
    }
}
