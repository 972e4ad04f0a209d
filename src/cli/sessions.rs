//! The options and the output that the commands for MCP sessions share.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::Path;
use std::{fs, io};

use anyhow::Context;
use clap::{Arg, Args, value_parser};
use serde::Serialize;
use serde_json_path::JsonPath;

use super::terminal;
use crate::config::Environment;
use crate::recorder::{self, Endpoint, Ignore, Json, Library, Mask, Program, Server, Session};
use crate::run::Failure;

/// How a session can be named, for `--help`.
pub const SESSION: &str =
    "An exported file, a name, NAME~N for an earlier one, or the start of an id";

/// A heading of `--help`.
const IGNORED: &str = "What to ignore";

/// How many differences are printed for one call.
const MOST_DETAILS: usize = 8;

#[derive(Args)]
pub struct Database {
    /// The database of recordings, if not relay's own
    #[arg(long, global = true, value_name = "FILE", env = "RELAYORB_DB")]
    db: Option<OsString>,
}

impl Database {
    /// Lets `--db` come first, as RelayOrb does. clap hands the value to the option of that id.
    pub fn before_the_command() -> Arg {
        Arg::new("db").long("db").value_parser(value_parser!(OsString)).hide(true)
    }

    pub fn library(self) -> Library {
        let expand = |path: OsString| Environment::load(&mut Vec::new()).expand(path.as_ref());
        Library { database: self.db.filter(|path| !path.is_empty()).map(expand) }
    }
}

#[derive(Args)]
pub struct Target {
    /// A Streamable HTTP server, in place of a command
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A header for --url, never stored; relay fills in ${VARIABLE} from its environment
    #[arg(long, value_name = "NAME: VALUE", requires = "url", conflicts_with = "command")]
    header: Vec<String>,
    /// The server's program and its arguments
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<OsString>,
}

impl Target {
    pub fn server(self) -> Result<Server, Failure> {
        let mut words = self.command.into_iter();
        match words.next() {
            Some(name) => Ok(Server::Stdio(Program { name, args: words.collect() })),
            None => {
                let (url, variable) =
                    (self.url.unwrap_or_default(), |n: &str| std::env::var(n).ok());
                Endpoint::new(&url, &self.header, variable).map(Server::Http)
            }
        }
    }
}

#[derive(Args)]
pub struct Ignored {
    /// Leave this key out of answers, at any depth
    #[arg(long, value_name = "KEY", value_delimiter = ',', help_heading = IGNORED)]
    ignore_key: Vec<String>,
    /// Leave out what this JSONPath finds in an answer, such as '$.result.content[0].text'
    #[arg(long, value_name = "PATH", value_parser = recorder::parse_path, help_heading = IGNORED)]
    ignore_path: Vec<JsonPath>,
    /// Leave out what this regular expression matches within a text, such as '\d+ ms'
    #[arg(long, value_name = "PATTERN", value_parser = Mask::everywhere, help_heading = IGNORED)]
    mask: Vec<Mask>,
    /// The same, in the answers of one tool only
    #[arg(long, value_name = "TOOL=PATTERN", value_parser = Mask::in_tool, help_heading = IGNORED)]
    mask_in: Vec<Mask>,
}

impl Ignored {
    pub fn rules(self) -> Ignore {
        let keys = self.ignore_key.iter().map(|key| key.trim().to_owned()).collect();
        Ignore { keys, paths: self.ignore_path, masks: [self.mask, self.mask_in].concat() }
    }
}

/// Returns a warning if the session is not likely to be the one that was meant.
pub fn warning_if_no_work(reference: &str, session: &Session) -> Option<String> {
    (!session.has_work()).then(|| {
        format!(
            "`{reference}` has no answered tool call, as after a host's health check; \
             `relay recordings list` shows the others, and NAME~1 is the one before NAME"
        )
    })
}

/// Prints a line that holds text from a peer.
pub fn print_line(line: impl Display) -> io::Result<()> {
    terminal::print(&terminal::printable(&line.to_string()).replace('\n', " "))
}

pub fn print_details(indent: usize, details: &[impl Display]) -> io::Result<()> {
    for detail in details.iter().take(MOST_DETAILS) {
        print_line(format_args!("{:indent$}{detail}", ""))?;
    }
    match details.len().saturating_sub(MOST_DETAILS) {
        0 => Ok(()),
        more => print_line(format_args!("{:indent$}… and {more} more; --json lists all", "")),
    }
}

/// Unlike [`terminal::print_json`], this also indents the messages within.
pub fn print_document(value: &impl Serialize) -> io::Result<()> {
    terminal::print(&Json::of(value)?.pretty())
}

pub fn write_file(path: &Path, text: &str) -> anyhow::Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// The start of an id, and the name if there is one.
pub fn title(id: &str, name: Option<&str>) -> String {
    name.map_or_else(|| format!("{id:.8}"), |name| format!("{id:.8} ({name})"))
}
