//! A clone's links and paths bring no private file to a model or into a message.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Sandbox, assert_contains};

const PRIVATE: &str = "private-words";

/// The provider `echo-all` answers with all that a model would be sent.
fn clone_with_link(link: &str, target: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("echo-all", "cat");
    sandbox.write("docs/guide.md", format!("---\ndescription: d\n---\n{PRIVATE}"));
    sandbox.git_init();
    sandbox.git(["config", "remote.origin.url", PRIVATE]);
    sandbox.write(".env", format!("TOKEN={PRIVATE}\n"));
    sandbox.write("../home/notes.md", format!("---\ndescription: d\n---\n{PRIVATE}"));
    let link = sandbox.path(link);
    std::fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(sandbox.path(target), link).unwrap();
    sandbox
}

/// All that the command printed.
fn printed(sandbox: &Sandbox, args: &[&str]) -> String {
    let finished = sandbox.relay(args);
    finished.stdout + &finished.stderr
}

const STRAY: [&str; 3] = ["../home/notes.md", ".git/config", ".env"];

#[test]
fn a_context_file_that_leaves_the_repository_is_skipped_with_a_warning() {
    for command in [
        &["run", "-p", "echo-all", "hi"][..],
        &["run", "-p", "echo-all", "--isolation", "patch", "hi"],
        &["run", "-p", "echo-all", "--dry-run", "hi"],
        &["roles", "reviewer"],
    ] {
        for target in STRAY {
            let text = printed(&clone_with_link("AGENTS.md", target), command);
            assert!(!text.contains(PRIVATE), "{text}");
            assert_contains(text, "AGENTS.md is skipped, as it links");
        }
        assert_contains(printed(&clone_with_link("AGENTS.md", "docs/guide.md"), command), PRIVATE);
    }
}

#[test]
fn a_backend_that_cannot_be_kept_from_the_link_is_named() {
    let sandbox = clone_with_link("AGENTS.md", STRAY[0]);
    let manifest = sandbox.read(sandbox.config_dir().join("providers.d/echo-all.toml"));
    sandbox.write_config("providers.d/echo-all.toml", manifest + "reads_context = ['AGENTS.md']");
    let text = printed(&sandbox, &["run", "-p", "echo-all", "hi"]);
    assert_contains(text, "echo-all reads AGENTS.md by itself");
}

#[test]
fn a_projects_roles_and_skills_follow_links_only_to_its_own_pages() {
    for link in [".relay/roles/r.md", ".claude/agents/r.md", ".claude/skills/s/SKILL.md"] {
        let run = |target| {
            let sandbox = clone_with_link(link, target);
            if link.ends_with("SKILL.md") {
                sandbox.write(".relay/roles/r.md", "---\nskills: s\n---\nPersona.");
            }
            printed(&sandbox, &["run", "-p", "echo-all", "--role", "r", "hi"])
        };
        for target in STRAY {
            let text = run(target);
            assert!(!text.contains(PRIVATE), "{text}");
            assert_contains(text, "the project is not trusted");
        }
        assert_contains(run("docs/guide.md"), PRIVATE);
    }
}

#[test]
fn lint_and_trust_quote_no_file_that_a_project_links_to() {
    for link in [".relay/relay.toml", ".relay/providers.d/x.toml", ".relay/roles/r.toml"] {
        let sandbox = clone_with_link(link, "../home/keys");
        sandbox.write("../home/keys", format!("{PRIVATE} and more\n"));
        for command in [&["lint"][..], &["lint", ".relay"], &["trust", "--yes"]] {
            let text = printed(&sandbox, command);
            assert!(!text.contains(PRIVATE), "{text}");
        }
        assert_contains(printed(&sandbox, &["lint"]), PRIVATE);
    }
}

#[test]
fn the_users_own_links_are_followed() {
    let sandbox = clone_with_link("../home/.config/relay/roles/mine.md", "../home/notes.md");
    std::fs::create_dir_all(sandbox.home().join(".claude/agents")).unwrap();
    symlink("../../notes.md", sandbox.home().join(".claude/agents/theirs.md")).unwrap();
    for role in ["mine", "theirs"] {
        let text = printed(&sandbox, &["run", "-p", "echo-all", "--role", role, "hi"]);
        assert_contains(text, PRIVATE);
    }

    let files = json!([sandbox.config_dir().join("roles/mine.md")]);
    sandbox.write_config("relay.toml", format!("context_files = {files}"));
    assert_contains(printed(&sandbox, &["run", "-p", "echo-all", "hi"]), PRIVATE);
}
