//! Front matter as people write it, which is often not quite YAML.

use std::sync::Arc;

use serde_json::Value;

use super::foreign;
use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::manifest::{self, FrontMatter, NO_BREAK_SPACE, Node, Syntax};

/// The labels of the sample dialogues that Claude Code writes into a description.
const DIALOGUE: &[&str] = &["user", "assistant", "context", "example", "examples", "commentary"];

/// Parses the header. Text that lacks the quotes YAML wants is read whole, with a warning.
pub fn parse(
    source: &Arc<Source>,
    front: &FrontMatter<'_>,
    max_depth: usize,
    problems: &mut Vec<Diagnostic>,
) -> Result<Node, Diagnostic> {
    let refusal = match front.parse_header(max_depth) {
        Err(refusal) if refusal.code == "syntax" => refusal,
        parsed => return parsed,
    };
    let mut mended = source.text[..front.header.start].to_owned();
    let mut warnings = Vec::new();
    let mut start = front.header.start;
    for entry in entries(&source.text[front.header.clone()]) {
        let quoted = quote(entry, max_depth);
        if quoted.is_some() {
            let origin = Origin::new(source, start..start + entry.len());
            let message = "this is not valid YAML, and was read as plain text";
            warnings.push(
                Diagnostic::warning("unquoted-text", &origin, message)
                    .with_hint("put the value in quotes"),
            );
        }
        mended.push_str(quoted.as_deref().unwrap_or(entry));
        start += entry.len();
    }
    if warnings.is_empty() {
        return Err(refusal);
    }
    mended.push_str("---\n");
    let tree = FrontMatter::split(&Source::new(&source.path, &mended))?.parse_header(max_depth)?;
    problems.append(&mut warnings);
    Ok(tree)
}

/// The `name` of a role or skill, even where the rest of the file cannot be parsed.
pub fn declared_name(source: &Source) -> Option<&str> {
    let mut lines = source.text.trim_start().strip_prefix("---")?.lines();
    let line = lines.find(|line| line.starts_with("name:") || line.trim_end() == "---")?;
    Some(line.strip_prefix("name:")?.trim().trim_matches(['"', '\'']))
        .filter(|name| !name.is_empty())
}

/// Refuses keys that were meant as front matter but lie in the body, where they would limit nothing.
pub fn check_body(source: &Arc<Source>, body: &str, lines: usize) -> Result<(), Diagnostic> {
    let mut start = source.text.len() - body.len();
    for line in body.split_inclusive('\n').take(lines) {
        let key = line.split_once([':', '=']).map_or("", |(key, _)| key.trim());
        let is_spelled_as_key = key.starts_with(|first: char| first.is_ascii_lowercase());
        if is_spelled_as_key && limits_tools(key) {
            let origin = Origin::new(source, start..start + line.len());
            let message = format!("`{key}` is outside the front matter");
            return Err(Diagnostic::error("syntax", &origin, message)
                .with_hint("start the file with `---`, then the keys, then `---` again"));
        }
        start += line.len();
    }
    Ok(())
}

pub fn limits_tools(key: &str) -> bool {
    foreign::own_key(key).is_some_and(|key| key.ends_with("tools"))
}

fn entries(header: &str) -> Vec<&str> {
    let mut entries = Vec::new();
    let (mut start, mut end) = (0, 0);
    for line in header.split_inclusive('\n') {
        if starts_entry(line) {
            entries.push(&header[start..end]);
            start = end;
        }
        end += line.len();
    }
    entries.push(&header[start..]);
    entries
}

/// A role's key counts however it is mistyped, so that no description can swallow it.
fn starts_entry(line: &str) -> bool {
    let line = line.trim_start_matches(NO_BREAK_SPACE);
    let text = line.trim_start_matches([' ', '\t', NO_BREAK_SPACE, '"', '\'']);
    let (word, rest) =
        text.split_at(text.find(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).unwrap_or(0));
    let is_key = text.len() == line.len() && rest.starts_with(':');
    let is_dialogue = DIALOGUE.contains(&word.to_lowercase().as_str());
    (is_key && !is_dialogue) || limits_tools(word)
}

/// The entry with its value in quotes, on as many lines, if it is text that YAML refuses.
fn quote(entry: &str, max_depth: usize) -> Option<String> {
    let (key, value) = entry.split_once(':')?;
    let value = value.trim();
    let is_one_phrase = !value.contains('\n') && !value.starts_with(['[', '{', '"', '\'']);
    let is_text = key == "description" || is_one_phrase;
    (is_text && manifest::parse(&Source::new("", entry), Syntax::Yaml, max_depth).is_err())
        .then(|| format!("{key}: {}{}", Value::from(value), "\n".repeat(entry.lines().count())))
}
