//! Finds the script in a prompt, and the directives in the script.

use crate::directive::NAMES;

/// relay puts the task last, after any role, context and earlier turns.
pub fn last_paragraph(prompt: &str) -> &str {
    prompt.trim_end().rsplit_once("\n\n").map_or(prompt, |(_, last)| last)
}

/// The words of the first statement and what follows it, unless that statement needs a shell.
pub fn next_directive(script: &str) -> Option<(Vec<String>, &str)> {
    let script = script.trim_start();
    let (statement, rest) = split_statement(script)?;
    let words = shlex::split(statement)?;
    NAMES.contains(&words.first()?.as_str()).then_some((words, rest))
}

/// Splits at the first `;` or line end outside quotes. Gives up at what a shell would expand.
fn split_statement(script: &str) -> Option<(&str, &str)> {
    let mut quote = None;
    for (at, character) in script.char_indices() {
        match (quote, character) {
            (None, ';' | '\n') => return Some((&script[..at], &script[at + 1..])),
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '$' | '`' | '\\') => return None,
            (None, _) if "|&<>()*?[#~".contains(character) => return None,
            _ => {}
        }
    }
    Some((script, ""))
}
