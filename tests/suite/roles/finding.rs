use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{refusal, role, show};
use crate::support::{Run, Sandbox, assert_contains};

fn part(sandbox: &Sandbox, name: &str, index: usize) -> String {
    show(sandbox, name)["parts"][index]["text"].as_str().unwrap().to_owned()
}

fn list(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.relay(["roles", "--json"]).success().json().as_array().unwrap().clone()
}

#[test]
fn five_roles_are_bundled_and_two_of_them_only_read() {
    let table = Sandbox::new().relay(["roles"]).success().stdout;
    let rows = table
        .lines()
        .skip(1)
        .map(|row| (row.split(' ').next().unwrap(), row.contains("read-only")));
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            ("implementer", false),
            ("judge", true),
            ("planner", true),
            ("reviewer", true),
            ("tester", false),
            ("verifier", false)
        ]
    );
    assert_contains(table, "<bundled>/roles/verifier.md");
}

#[test]
fn the_prompt_is_shown_part_by_part_with_sizes() {
    let sandbox = Sandbox::new();
    sandbox.write_config("roles/poet.md", role("skills: rhyme", "You are a poet."));
    sandbox.write_config("skills/rhyme/SKILL.md", role("name: rhyme", "Rhyme."));
    sandbox.write("AGENTS.md", "Be kind.");
    let shown = sandbox.relay(["roles", "poet"]).success().stdout;
    for text in ["── persona (15 bytes) ──\nYou are a poet.", "── skill rhyme (", "── AGENTS.md ("]
    {
        assert_contains(&shown, text);
    }
    assert_contains(refusal(&sandbox, "peot"), "did you mean `poet`?");
}

#[test]
fn the_agent_files_of_other_hosts_work_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    let claude = "name: Code Auditor\ndescription: Use when: reviewing code\ntools: Read, Glob, Task\n\
                  model: opus\ncolor: red\nskills:\n  - style";
    let pi = "model: relay-claude/claude-opus-5-5\ntools: read, bash\nthinking: high\noutput: a.md";
    let omp = "tools: [read, search, yield]\nmodel: [pi/smol]\nspawns: '*'\nautoloadSkills: Style";
    sandbox.write(sandbox.home().join(".claude/agents/team/audit.md"), role(claude, "Audit."));
    sandbox.write(sandbox.home().join(".claude/agents/README.md"), "My agents.");
    sandbox.write(sandbox.home().join(".agents/skills/x/skill.md"), role("name: style", "Tabs."));
    sandbox.write(".pi/agents/checker.md", role(pi, "Check."));
    sandbox.write(sandbox.home().join(".omp/agent/agents/scout.md"), role(omp, "Scout."));
    sandbox.write("deep/file", "");

    let listed =
        sandbox.relay_command(["roles", "--json"]).current_dir(sandbox.path("deep")).run().json();
    let theirs = listed.as_array().unwrap().iter().filter(|role| role["layer"] != "bundled");
    let facts = |role: &Value| json!([role["name"], role["model"], role["tools"], role["skills"]]);
    assert_eq!(
        theirs.map(facts).collect::<Value>(),
        json!([
            ["checker", "claude/claude-opus-5-5", ["read", "bash"], []],
            ["code-auditor", "opus", ["read", "find"], ["style"]],
            ["scout", null, ["read", "grep"], ["style"]],
        ])
    );
    assert_eq!(show(&sandbox, "Code Auditor")["description"], "Use when: reviewing code");
    assert_contains(format!("{:?}", sandbox.relay(["lint"]).success()), "unquoted-text");
}

#[test]
fn the_hosts_folders_are_a_setting() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home().join(".claude/agents/old.md"), role("model: a", "Old."));
    sandbox.write(sandbox.home().join("crew/new.md"), role("model: a", "New."));
    sandbox.write_config("relay.toml", "agent_dirs = ['~/crew']");
    assert_eq!(part(&sandbox, "new", 0), "New.");
    assert_contains(refusal(&sandbox, "old"), "unknown role");
}

#[test]
fn a_role_extends_another_or_patches_the_layer_below() {
    let sandbox = Sandbox::new();
    let persona = part(&sandbox, "reviewer", 0);
    sandbox.write_config("roles/reviewer.toml", "extends = 'reviewer'\nmodel = 'a/b'");
    sandbox.write_config("roles/_base.yml", "extends: Reviewer\nthinking: low");
    sandbox.write_config("roles/terse.md", role("extends: _base", "Be terse."));
    assert_eq!(part(&sandbox, "reviewer", 0), persona);
    let terse = show(&sandbox, "terse");
    assert_eq!(
        json!([terse["model"], terse["thinking"], terse["tools"], terse["parts"][0]["text"]]),
        json!(["a/b", "low", ["read", "grep", "find", "ls"], "Be terse."])
    );
    assert_contains(refusal(&sandbox, "_base"), "unknown role");
}

#[test]
fn a_broken_role_fails_alone_and_nothing_stands_in_for_it() {
    let sandbox = Sandbox::new();
    sandbox.write_config("roles/mine.md", role("name: tester\ntools: [read", "Test."));
    sandbox.write_config("roles/lost.md", role("skills: nowhere", "Hi."));
    sandbox.write_config("roles/loop.md", role("extends: pool", "Hi."));
    sandbox.write_config("roles/pool.md", role("extends: loop", "Hi."));
    sandbox.write_config("roles/twin.md", "One.");
    sandbox.write_config("roles/twin.toml", "system = 'Two.'");
    let linted = format!("{:?}", sandbox.relay(["lint"]).exits_with(1));
    for (name, cause) in [
        ("tester", "mine.md:3"),
        ("lost", "lost.md:2:9: unknown skill `nowhere`"),
        ("loop", "circle"),
        ("twin", "also named"),
    ] {
        assert_contains(refusal(&sandbox, name), cause);
        assert_contains(&linted, cause.split(':').next().unwrap());
    }
    assert_contains(refusal(&sandbox, "absent"), "cannot load role");
    assert_eq!(show(&sandbox, "planner")["error"], Value::Null);
}

#[test]
fn a_project_replaces_a_role_or_a_skill_only_once_it_is_trusted() {
    let sandbox = Sandbox::new();
    sandbox.write_config("roles/mine.md", role("skills: style", "Mine."));
    sandbox.write_config("skills/style/SKILL.md", "The user's.");
    sandbox.write(".relay/skills/style/SKILL.md", "The project's.");
    sandbox.write(".relay/roles/new.md", role("extends: planner\nskills: style", "New."));
    sandbox.write(".claude/agents/reviewer.md", role("tools: Bash", "Replaced."));

    let reviewer = show(&sandbox, "reviewer");
    assert_eq!(reviewer["layer"], "bundled");
    assert_contains(reviewer["warnings"].to_string(), "relay trust");
    assert_contains(part(&sandbox, "mine", 1), "The user's.");
    assert_contains(part(&sandbox, "new", 1), "The project's.");

    sandbox.relay(["trust", "--yes"]).success();
    assert_eq!(part(&sandbox, "reviewer", 0), "Replaced.");
    assert_contains(part(&sandbox, "mine", 1), "The project's.");
}

#[test]
fn a_project_reads_outside_itself_only_once_it_is_trusted() {
    let sandbox = Sandbox::new();
    sandbox.git(["init", "--quiet", ".."]);
    let private = sandbox.write_config("roles/private.md", "Private.");
    let skill = sandbox.write_config("skills/private/SKILL.md", "Private.");
    sandbox.write(".relay/roles/child.md", role("extends: private", ""));
    sandbox.write(".relay/roles/named.md", role("skills: private", ""));
    sandbox.write(".relay/roles/by-file.md", role("skills: file", ""));
    sandbox.write(".relay/roles/by-folder.md", role("skills: folder", ""));
    sandbox.write(".relay/skills/file/other", "");
    symlink(&private, sandbox.path(".relay/roles/link.md")).unwrap();
    symlink(&skill, sandbox.path(".relay/skills/file/SKILL.md")).unwrap();
    symlink(skill.parent().unwrap(), sandbox.path(".relay/skills/folder")).unwrap();

    let names = ["child", "named", "by-file", "by-folder", "link"];
    for name in names {
        assert_contains(refusal(&sandbox, name), "not trusted");
    }
    sandbox.relay(["trust", "--yes"]).success();
    for name in names {
        assert_contains(part(&sandbox, name, 0), "Private.");
    }
}

#[test]
fn a_thousand_roles_load() {
    let sandbox = Sandbox::new();
    sandbox.write_config("skills/style/SKILL.md", "Tabs.");
    for number in 0..1000 {
        let header = format!("extends: reviewer\nskills: style\nmodel: m{number}");
        sandbox.write_config(format!("roles/r{number}.md"), role(&header, "Hi."));
    }
    assert_eq!(list(&sandbox).iter().filter(|role| role["skills"][0] == "style").count(), 1000);
}

#[test]
fn a_new_role_and_the_examples_in_the_docs_lint_clean() {
    let sandbox = Sandbox::new();
    sandbox.relay(["new", "role", "fresh"]).success();
    let examples = include_str!("../../../docs/reference/roles.md").split("```markdown\n").skip(1);
    for (number, example) in examples.enumerate() {
        sandbox.write_config(format!("roles/{number}.md"), example.split("```").next().unwrap());
    }
    sandbox.relay(["lint", "--deny-warnings"]).success();
    let added = list(&sandbox).into_iter().filter(|role| role["layer"] == "user");
    assert_eq!(
        added.map(|role| role["name"].clone()).collect::<Vec<_>>(),
        ["branch-review", "fixer", "fresh", "gate", "security-reviewer", "translator"]
    );
}
