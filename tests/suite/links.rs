//! A clone's links and paths bring no private file to a model or into a message.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::assert_contains;
use crate::support::fixtures::links::{PRIVATE, STRAY, clone_with_link, printed};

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
