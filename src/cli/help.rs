//! Lists the commands in groups, which clap can do only for flags.

use std::fmt::Write;

use clap::builder::StyledStr;
use clap::{Command, CommandFactory, Parser};

use super::Cli;

/// Headings, each with the names of its commands.
type Groups = [(&'static str, &'static [&'static str])];

const RELAY: &Groups = &[
    ("Common commands", &["run", "runs", "top", "doctor", "models", "install"]),
    ("Bigger jobs", &["parallel", "flow", "flows", "roles", "usage"]),
    ("Servers", &["mcp", "serve"]),
    ("Configuration", &["new", "lint", "trust", "schema"]),
    ("Packs", &["add", "update", "remove", "packs"]),
    ("Testing MCP servers", &["record", "replay", "check", "diff", "recordings"]),
    ("Other commands", &["uninstall", "completions", "man", "help"]),
];

const RUNS: &Groups = &[
    ("Reading runs", &["list", "show", "transcript", "logs"]),
    ("Runs under way", &["wait", "send", "cancel"]),
    ("Changes", &["diff", "undo", "apply", "discard"]),
    ("Other commands", &["replay", "prune", "help"]),
];

/// Parses this process's arguments, or prints help or an error and exits.
pub fn parse() -> Cli {
    // Grouping builds every command, so it waits until there is something to print.
    Cli::try_parse().unwrap_or_else(|error| {
        let mut relay = Cli::command();
        relay.build();
        let relay = grouped(relay, RELAY).mut_subcommand("runs", |runs| grouped(runs, RUNS));
        relay.try_get_matches().err().unwrap_or(error).exit()
    })
}

fn grouped(parent: Command, groups: &Groups) -> Command {
    let mut template = StyledStr::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (heading, names) in groups {
        let commands = names.iter().filter_map(|name| parent.find_subcommand(name));
        let mut group = Command::default()
            .subcommands(commands.map(|command| command.clone().display_order(None)))
            .subcommand_help_heading(*heading)
            .disable_help_flag(true)
            .disable_help_subcommand(true)
            .help_template("{all-args}");
        let _ = writeln!(template, "{}", group.render_help().ansi());
    }
    let style = parent.get_styles().get_header();
    let _ = write!(template, "{style}Options:{style:#}\n{{options}}{{after-help}}");
    parent.help_template(template)
}
