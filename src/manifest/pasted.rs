//! What comes along when a file is copied from a chat or a web page. No parser names it.

use std::sync::{Arc, LazyLock};

use regex::Regex;

use super::{Data, Node};
use crate::diagnostic::{Diagnostic, Origin, Source};

pub const NO_BREAK_SPACE: char = '\u{a0}';

/// The cause of a syntax error at `offset`, if it is one of these.
pub fn behind_error(source: &Arc<Source>, offset: usize) -> Option<Diagnostic> {
    static AS_SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m-u)^[ \t]*(?:[\w.-]+ *[:=]? *)?(?u:\u{a0})").expect("a valid pattern")
    });
    let text = &source.text;
    let line_start = |offset: usize| text[..offset].rfind('\n').map_or(0, |newline| newline + 1);
    let start = line_start(offset);
    let end = text[start..].find('\n').map_or(text.len(), |length| start + length);
    if text[start..end].trim_start().starts_with("```") {
        let fence = Origin::new(source, start..end);
        let problem = Diagnostic::error("syntax", &fence, "this line is a Markdown code fence");
        return Some(problem.with_hint("keep only what is between the fences"));
    }
    // YAML may notice only on the next line.
    let start = line_start(start.saturating_sub(1));
    let after = start + AS_SEPARATOR.find(&text[start..end])?.end();
    Some(no_break_space(&Origin::new(source, after - NO_BREAK_SPACE.len_utf8()..after)))
}

/// To YAML a no-break space is a letter, so a key that is indented with one is another key.
pub fn in_keys(node: &Node) -> Option<Diagnostic> {
    match &node.data {
        Data::List(items) => items.iter().find_map(in_keys),
        Data::Table(table) => table.values().find_map(|entry| {
            let is_indented = entry.key.text().starts_with(NO_BREAK_SPACE);
            is_indented.then(|| no_break_space(&entry.key)).or_else(|| in_keys(&entry.value))
        }),
        _ => None,
    }
}

fn no_break_space(origin: &Origin) -> Diagnostic {
    Diagnostic::error("syntax", origin, "this is a no-break space (U+00A0)")
        .with_hint("replace each with an ordinary space")
}
