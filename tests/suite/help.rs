//! `--help`, completions and man pages.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use regex::Regex;

use crate::support::{Sandbox, assert_contains};

/// The help of every command that can be found by reading help, by its words.
fn every_help(sandbox: &Sandbox) -> BTreeMap<String, String> {
    let listed = Regex::new(r"(?m)^  ([a-z][a-z-]*)  ").unwrap();
    let (mut commands, mut found) = (vec!["relay".to_owned()], BTreeMap::new());
    while let Some(command) = commands.pop() {
        let help = sandbox.relay(command.split(' ').skip(1).chain(["--help"])).success().stdout;
        let lists = help.split("\nOptions:").next().unwrap();
        let names = listed.captures_iter(lists).filter(|name| &name[1] != "help");
        commands.extend(names.map(|name| format!("{command} {}", &name[1])));
        assert_eq!(found.insert(command, help), None, "it is in two groups");
    }
    assert!(found.len() > 25, "only {:?} were found", found.keys());
    found
}

#[test]
fn every_help_has_an_example() {
    for (command, help) in every_help(&Sandbox::new()) {
        let examples =
            help.split_once("\nExample").unwrap_or_else(|| panic!("no example in:\n{help}")).1;
        assert_contains(examples, &command);
    }
}

/// The pages are written without regard to the groups.
#[test]
fn every_command_is_in_a_group_and_has_a_man_page() {
    let sandbox = Sandbox::new();
    sandbox.relay(["man", "man/man1"]).success();

    let pages = fs::read_dir(sandbox.path("man/man1")).unwrap();
    let pages: BTreeSet<_> =
        pages.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    let listed = every_help(&sandbox).into_keys().map(|command| command.replace(' ', "-") + ".1");
    assert_eq!(pages, listed.collect());
    assert_contains(sandbox.read("man/man1/relay-run.1"), r"idle\-timeout");
}

#[test]
fn the_first_screen_has_the_common_commands_and_flags() {
    let sandbox = Sandbox::new();
    for (asked, common, rare) in [
        ("--help", &["  run ", "  runs ", "  doctor ", "  install "][..], "  record "),
        ("run --help", &["--provider", "--model", "--role", "--continue", "--json"], "--max-cost"),
    ] {
        let help = sandbox.relay(asked.split(' ')).success().stdout;
        let screen = help.lines().take(24).collect::<Vec<_>>().join("\n");
        for name in common {
            assert_contains(&screen, name);
        }
        assert!(help.contains(rare) && !screen.contains(rare), "{help}");
    }
}

#[test]
fn help_is_grouped_however_it_is_asked_for() {
    let sandbox = Sandbox::new();
    for (command, heading) in [(&[][..], "\nCommon commands:\n"), (&["runs"], "\nChanges:\n")] {
        let help = sandbox.relay([command, &["--help"]].concat()).success().stdout;
        assert_contains(&help, heading);
        assert_eq!(sandbox.relay([&["help"], command].concat()).success().stdout, help);
        assert_eq!(sandbox.relay(command).exits_with(2).stderr, help);
    }
    let version = sandbox.relay(["--version"]).success().stdout;
    assert_eq!(version, format!("relay {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn completions_offer_the_listed_commands_and_no_others() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = sandbox.relay(["completions", shell]).success().stdout;
        assert!(script.contains("idle-timeout") && !script.contains("finish-patch"), "{shell}");
    }
}
