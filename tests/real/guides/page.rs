//! Follows a page of the manual as a reader would.
//!
//! | Block | What is done |
//! |---|---|
//! | `console` | Each `$ command` is run, and must print the lines below it. `…` stands for any text |
//! | `sh` | It is run as one script, which must succeed |
//! | Any other | It is saved as the file that its first line, `# PATH`, names |
//!
//! A command must succeed, unless the next one is `echo $?`.

use std::path::PathBuf;
use std::process::Command;

use regex::Regex;

use crate::support::{Run, Sandbox};

/// What differs from one run to the next, and what stands for it on both sides.
const VARYING: [(&str, &str); 5] = [
    (r"\b[0-9a-f]{8}(-[0-9a-f-]{27})?\b", "ID"),
    (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", "DATE"),
    (r"\b(\d+m ?)?\d+(\.\d+)?m?s\b", "TIME"),
    (r"\$\d+\.\d+", "COST"),
    // A column is as wide as its values.
    (r" +", " "),
];

/// Where the reader works. Pages show it as `/home/you/calendar`.
pub fn project(sandbox: &Sandbox) -> PathBuf {
    sandbox.home().join("calendar")
}

pub fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = sandbox.command("sh", ["-ec", script]);
    command.current_dir(project(sandbox));
    command
}

/// Calls `prepare` with each command before it runs.
pub fn follow(sandbox: &Sandbox, page: &str, mut prepare: impl FnMut(&str)) {
    let blocks = Regex::new(r"(?ms)^```(\w*)\n(.*?)^```$").unwrap();
    let (mut compared, mut mistakes) = (0, String::new());
    for (_, [language, text]) in blocks.captures_iter(page).map(|block| block.extract()) {
        match language {
            "console" => {
                let steps = steps(text);
                let mut code = 0;
                for (index, (command, shown)) in steps.iter().enumerate() {
                    prepare(command);
                    let script = format!("exec 2>&1; set +e; (exit {code}); {command}");
                    let finished = shell(sandbox, &script).run();
                    code = finished.code.expect("no signal ends a command");
                    let real =
                        finished.stdout.replace(sandbox.home().to_str().unwrap(), "/home/you");
                    let may_fail = steps.get(index + 1).is_some_and(|(next, _)| next == "echo $?");
                    if !fits(shown, &real) || (code != 0 && !may_fail) {
                        mistakes += &format!("\n$ {command}\n{real}[exit code {code}]\n");
                    }
                    compared += 1;
                }
            }
            "sh" => drop(shell(sandbox, text).run().success()),
            _ => save(sandbox, text),
        }
    }
    assert!(compared > 0, "the page shows no command");
    assert!(mistakes.is_empty(), "the page does not show what happened:\n{mistakes}");
}

/// Each command of a `console` block, with the output that is shown for it.
fn steps(block: &str) -> Vec<(String, String)> {
    let mut steps: Vec<(String, String)> = Vec::new();
    for line in block.lines() {
        match (line.strip_prefix("$ "), steps.last_mut()) {
            (Some(command), _) => steps.push((command.to_owned(), String::new())),
            (None, Some((command, _))) if command.ends_with('\\') => {
                *command += &format!("\n{line}");
            }
            (None, Some((_, shown))) => *shown += &format!("{line}\n"),
            (None, None) => panic!("this block does not start with a command:\n{block}"),
        }
    }
    steps
}

fn save(sandbox: &Sandbox, text: &str) {
    let path = text.lines().next().and_then(|line| line.strip_prefix("# "));
    let path = path.unwrap_or_else(|| panic!("this block names no file:\n{text}"));
    match path.strip_prefix("~/") {
        Some(path) => sandbox.write(sandbox.home().join(path), text),
        None => sandbox.write(project(sandbox).join(path), text),
    };
}

fn fits(shown: &str, real: &str) -> bool {
    let pattern = regex::escape(&normalise(shown)).replace('…', ".*");
    Regex::new(&format!("(?s)^{pattern}$")).unwrap().is_match(&normalise(real))
}

fn normalise(output: &str) -> String {
    let mut text = Vec::from_iter(output.lines().map(str::trim_end)).join("\n");
    for (pattern, name) in VARYING {
        text = Regex::new(pattern).unwrap().replace_all(&text, name).into_owned();
    }
    text
}

#[test]
fn only_ids_times_costs_and_gaps_may_differ() {
    let shown = "…\ncodex  21e6fb52  passed  6s  $0.0002\n";
    for (real, is_shown) in [
        ("codex: running\ncodex 3a22d1e2 passed 310ms $1.50\n", true),
        ("codex: running\ncodex 3a22d1e2 failed 310ms $1.50\n", false),
        ("codex: running\ncodex 3a22d1e2 passed 310ms $1.50\nwarning\n", false),
        ("", false),
    ] {
        assert_eq!(fits(shown, real), is_shown, "{real}");
    }
}
