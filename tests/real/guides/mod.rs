//! The README and the guides print what they show, with the real CLIs on the project `calendar`.

mod page;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::rig::Rig;
use crate::support::{RELAY, REPOSITORY, Run, Sandbox, assert_contains};

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(REPOSITORY).join(path)).unwrap()
}

fn guide(name: &str) -> String {
    read(&format!("docs/guides/{name}.md"))
}

/// Runs a script in the project, and returns its stdout.
#[track_caller]
fn sh(sandbox: &Sandbox, script: &str) -> String {
    page::shell(sandbox, script).run().success().stdout
}

fn set_up(sandbox: &Sandbox) {
    sandbox.link_program(RELAY);
    sandbox.sh(&format!("cp -R '{REPOSITORY}/tests/real/guides/calendar' ~"));
    sh(sandbox, "git init -q; git add .; git commit -qm Start");
}

fn rig() -> Rig {
    let rig = Rig::new();
    set_up(&rig);
    rig
}

/// Scripts the model for `command` through the CLIs' own instruction files in `home`, so that the
/// page can show a task as a user would write it.
fn cue(sandbox: &Sandbox, home: &Path, command: &str) {
    let cues: BTreeMap<String, BTreeMap<String, String>> =
        toml::from_str(&read("tests/real/guides/cues.toml")).unwrap();
    let Some((_, scripts)) = cues.iter().find(|(phrase, _)| command.contains(*phrase)) else {
        return;
    };
    for (key, file) in
        [("codex", ".codex/AGENTS.md"), ("claude", ".claude/CLAUDE.md"), ("retry", "retry")]
    {
        sandbox.write(home.join(file), scripts.get(key).map_or("", String::as_str));
    }
}

fn follow(sandbox: &Sandbox, page: &str) {
    page::follow(sandbox, page, |command| cue(sandbox, &sandbox.home(), command));
}

#[track_caller]
fn assert_fixed(sandbox: &Sandbox) {
    assert_contains(sh(sandbox, "cat dates.js"), "year % 400 === 0");
}

#[test]
fn each_guide_has_a_test_and_opens_with_a_command() {
    for file in fs::read_dir(Path::new(REPOSITORY).join("docs/guides")).unwrap() {
        let path = file.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        assert!(include_str!("mod.rs").contains(&format!("guide({name:?})")), "{name}");
        let text = guide(name);
        assert!(text.find("```") == text.find("```console"), "{name}");
    }
}

#[test]
fn the_readme() {
    let (rig, readme) = (rig(), read("README.md"));
    // What comes before installs relay, which `.ci/check-install` does.
    follow(&rig, &readme[readme.find("```console").unwrap()..]);
    assert_fixed(&rig);
}

#[test]
fn add_a_backend() {
    let mut sandbox = Sandbox::new();
    set_up(&sandbox);
    sandbox.link_program(which::which("rev").unwrap());
    let path = std::env::join_paths([sandbox.bin(), sandbox.home().join(".local/bin")]).unwrap();
    sandbox.set_env("PATH", path);
    follow(&sandbox, &guide("add-a-backend"));
}

mod full {
    use super::*;
    use crate::support::wait_until;
    use crate::workers::site::{Server, Site};

    /// A branch whose fix forgets the year 2000.
    fn rig_on_a_branch() -> Rig {
        let rig = rig();
        sh(
            &rig,
            "git update-ref refs/remotes/origin/main main; git checkout -qb leap-years
             sed -i 's/=== 0/& \\&\\& year % 100 !== 0/' dates.js; git commit -qam 'Fix leap years'",
        );
        rig
    }

    /// The scripted model calls a tool in its first turn, so Claude Code must have loaded them all.
    fn rig_for_mcp() -> Rig {
        let mut rig = rig();
        rig.set_env("ENABLE_TOOL_SEARCH", "false");
        rig.set_env("MCP_CONNECTION_NONBLOCKING", "false");
        rig.set_env("MCP_CONNECT_TIMEOUT_MS", "100000");
        rig
    }

    #[test]
    fn review_a_branch() {
        let rig = rig_on_a_branch();
        follow(&rig, &guide("review-a-branch"));
        assert!(!rig.turns_with("+  return year % 4 === 0 && year % 100 !== 0;").is_empty());
    }

    #[test]
    fn pass_the_tests() {
        let rig = rig();
        follow(&rig, &guide("pass-the-tests"));
        assert_fixed(&rig);
    }

    #[test]
    fn run_in_the_background() {
        let rig = rig();
        let hold = rig.write_home("hold", "");
        page::follow(&rig, &guide("run-in-the-background"), |command| match command {
            "relay runs list" => wait_until("the agent runs the tests", || {
                sh(&rig, "relay runs transcript").contains("node --test")
            }),
            "relay runs wait" => fs::remove_file(&hold).unwrap(),
            _ => cue(&rig, &rig.home(), command),
        });
        assert_fixed(&rig);
    }

    #[test]
    fn use_it_in_ci() {
        follow(&rig_on_a_branch(), &guide("use-it-in-ci"));
    }

    #[test]
    fn use_it_from_an_agent() {
        let rig = rig_for_mcp();
        follow(&rig, &guide("use-it-from-an-agent"));
        assert_fixed(&rig);
    }

    #[test]
    fn test_an_mcp_server() {
        let rig = rig_for_mcp();
        sh(&rig, &format!("mkdir tests; cp '{REPOSITORY}/examples/recording/time.json' tests"));
        follow(&rig, &guide("test-an-mcp-server"));
        // The model got the answer from the server, and then from the recording.
        assert_eq!(rig.turns_with("+9.0h").len(), 2);
    }

    #[test]
    fn run_on_a_cluster() {
        let site = Site::start(Server::Slurm);
        set_up(&site);
        let far_home = site.far_path("home/worker");
        page::follow(&site, &guide("run-on-a-cluster"), |command| cue(&site, &far_home, command));
        assert_fixed(&site);
    }
}
