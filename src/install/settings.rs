//! Installing into a host that starts relay as an MCP server.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::change::{Change, Versions};
use super::document::Document;
use super::receipt::Receipt;
use super::server::{Entry, NAME, Server, starts_relay};
use super::{Goal, Launch, file};
use crate::run::{ErrorCode, Failure};

pub fn plan(goal: Goal, server: &Server, file: PathBuf, launch: &Launch) -> anyhow::Result<Change> {
    let old = file::read(&file)?;
    let mut document = parse(&file, old.as_deref().unwrap_or_default())?;
    let table = server.table.as_str();
    let servers = servers_of(&document, &file, table)?;
    let present = match servers.and_then(|servers| servers.get(NAME)) {
        None => None,
        Some(Value::Object(entry)) if starts_relay(entry, launch) => Some(entry.clone()),
        Some(_) => {
            let message = format!("`{table}.{NAME}` is there, but does not run `relay mcp`");
            return Err(refusal(&file, &message, "rename or remove that entry").into());
        }
    };
    let is_alone = servers.is_some_and(|servers| servers.len() == 1);
    let wanted = match goal {
        Goal::Install => Some(server.entry(launch, &present.clone().unwrap_or_default())),
        Goal::Uninstall => None,
    };
    let receipt = match goal {
        Goal::Install => Receipt::new(&file, old.as_deref(), servers.is_none()),
        Goal::Uninstall => Receipt::load(&file),
    };

    let new = match &wanted {
        _ if wanted == present => old.clone(),
        Some(entry) => {
            document.update(
                &[table],
                NAME,
                present.clone().map(Value::from).as_ref(),
                &json!(entry),
            );
            Some(document.text())
        }
        None => {
            document.remove(&[table], NAME);
            let mut text = document.text();
            if receipt.table && is_alone {
                document.remove(&[], table);
                // A table that holds a comment is not empty.
                let comments = |text: &str| text.matches("//").chain(text.matches("/*")).count();
                text = Some(document.text())
                    .filter(|it| comments(it) == comments(&text))
                    .unwrap_or(text);
            }
            what_remains(text, &receipt)
        }
    };
    // A key that is written twice can make an edit miss the one that counts.
    let written = parse(&file, new.as_deref().unwrap_or_default())?;
    if servers_of(&written, &file, table)?.and_then(|all| all.get(NAME)?.as_object())
        != wanted.as_ref()
    {
        let message = format!("`{table}.{NAME}` cannot be edited safely");
        return Err(refusal(&file, &message, "look for a key that is written twice").into());
    }
    let show = |entry: Option<Entry>| entry.map(|entry| alone(&file, server, &entry)).transpose();
    let shown = Versions { old: show(present)?, new: show(wanted)? };
    Ok(Change { file, text: Versions { old, new }, shown, receipt })
}

fn parse(file: &Path, text: &str) -> Result<Document, Failure> {
    Document::parse(file, text).map_err(|problem| {
        Failure::new(ErrorCode::ConfigError, problem.to_string())
            .with_hint("nothing was changed; mend the file and try again")
    })
}

fn servers_of<'a>(
    document: &'a Document,
    file: &Path,
    table: &str,
) -> Result<Option<&'a Entry>, Failure> {
    let not_a_table =
        |what: &str| refusal(file, &format!("{what} is not a table"), "mend the file");
    let settings = document.data.as_object().ok_or_else(|| not_a_table("the top level"))?;
    let servers = settings.get(table).map(Value::as_object);
    servers.map(|servers| servers.ok_or_else(|| not_a_table(&format!("`{table}`")))).transpose()
}

/// Once a file holds nothing but what installing put around the entry, it goes back to what it was.
fn what_remains(text: String, receipt: &Receipt) -> Option<String> {
    let is_empty = text.chars().all(|c| c.is_whitespace() || matches!(c, '{' | '}' | '\u{feff}'));
    if is_empty && (receipt.file || receipt.blank.is_some()) {
        receipt.blank.clone()
    } else {
        Some(text)
    }
}

/// The entry as a file of its own.
fn alone(file: &Path, server: &Server, entry: &Entry) -> Result<String, Failure> {
    let mut document = parse(file, "")?;
    document.update(&[&server.table], NAME, None, &server.masked(entry).into());
    Ok(document.text())
}

fn refusal(file: &Path, message: &str, remedy: &str) -> Failure {
    Failure::new(ErrorCode::ConfigError, format!("{}: {message}", file.display()))
        .with_hint(format!("nothing was changed; {remedy} and try again"))
}
