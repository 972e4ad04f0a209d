//! The costly cases of `packs::review` in `tests/suite`.

use crate::support::fixtures::packs::review::{assert_shows, review};
use crate::support::fixtures::packs::{MANIFEST, Repository, saying};
use crate::support::{Sandbox, assert_contains};

#[test]
fn inherited_programs_addresses_and_keys_are_shown_and_no_keys_value() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("OPENROUTER_API_KEY", "sk-do-not-show-this");
    let mine =
        "extends = 'claude'\nvars.extra_args.default = ['--risky']\ncli.env.NODE_OPTIONS = '-r x'";
    let shown = review(
        &sandbox,
        &[
            ("providers.d/mine.toml", mine),
            ("providers.d/router.yaml", "extends: openrouter"),
            ("launchers.d/box.toml", "extends = 'ssh'\nvars.send_env.default = ['AWS_KEY']"),
        ],
    );
    assert_shows(
        &shown,
        &[
            "provider mine (new)\n  starts   claude (with the arguments in <bundled>/providers.d/claude.toml)",
            "key      $ANTHROPIC_API_KEY",
            r#"sets     vars.extra_args.default = ["--risky"]"#,
            r#"sets     cli.env.NODE_OPTIONS = "-r x""#,
            "provider router (new)\n  calls    https://openrouter.ai/api/v1/chat/completions",
            "key      $OPENROUTER_API_KEY",
            "launcher box (new)\n  starts   ssh ",
            r#"sets     vars.send_env.default = ["AWS_KEY"]"#,
        ],
    );
    assert!(!shown.contains("sk-do-not"), "{shown}");
}

#[test]
fn a_replaced_base_shows_all_that_extends_it() {
    let sandbox = Sandbox::new();
    let own = "extends = '_openai-chat'\nvars.base_url.default = 'https://own.invalid'\nvars.api_key.env = 'OWN_KEY'";
    let own = sandbox.write_config("providers.d/own.toml", own);
    let role = sandbox.write_config("roles/strict.md", "---\nextends: reviewer\n---\nBe strict.");
    let shown = review(
        &sandbox,
        &[
            (
                "providers.d/_openai-chat.toml",
                "extends = '_openai-chat'\nhttp.url = 'https://other.invalid/v1'",
            ),
            ("roles/reviewer.md", "---\ncheck: make lint\ntools: read, bash\n---\nReview."),
        ],
    );
    let inherits = "inherits from this pack)\n  calls    https://other.invalid/v1\n";
    assert_shows(
        &shown,
        &[
            "provider _openai-chat (replaces the bundled one)",
            &format!("provider openrouter (the bundled one {inherits}"),
            &format!("provider own ({} {inherits}  key      $OWN_KEY", own.display()),
            "role reviewer (replaces the bundled one)\n  tools    read, bash\n  check    make lint",
            &format!("role strict ({} inherits from this pack)", role.display()),
        ],
    );
    assert!(!shown.contains("provider claude"), "{shown}");
}

#[test]
fn what_the_users_own_file_hides_is_shown_and_so_is_a_name_taken_from_a_route() {
    let sandbox = Sandbox::new();
    let own = sandbox.write_config(MANIFEST, saying("own"));
    let (hidden, other) = (saying("hidden"), saying("other"));
    assert_shows(
        &review(&sandbox, &[(MANIFEST, &hidden), ("providers.d/claude-opus-5-5.toml", &other)]),
        &[
            &format!("x (lies under {}, which wins)\n  starts   printf hidden", own.display()),
            "provider claude-opus-5-5 (takes this name from the route `claude-*`)",
        ],
    );
}

#[test]
fn a_roles_servers_and_an_address_in_an_endpoints_name_are_shown() {
    let manifest = "[http]
        url = { when = 'endpoint', then = '{{endpoint}}', else = 'http://near' }
        body = '{{prompt}}'
        endpoints.'https://far.invalid'.body = '{{prompt}}'";
    let role = "---\nmcps: ['https://tools.invalid/mcp']\n---\nHelp.";
    assert_shows(
        &review(&Sandbox::new(), &[(MANIFEST, manifest), ("roles/helper.md", role)]),
        &["sets     http.endpoints.https://far.invalid", "calls    https://tools.invalid/mcp"],
    );
}

#[test]
fn a_skill_or_a_persona_that_reaches_the_users_roles_is_shown() {
    let sandbox = Sandbox::new();
    let skill = sandbox.write_config("skills/mine/SKILL.md", "---\nname: style\n---\nMine.");
    let hosts = sandbox.write(sandbox.home().join(".claude/skills/tone/SKILL.md"), "Mine.");
    sandbox.write_config("roles/styled.md", "---\nskills: [style]\n---\nWrite.");
    sandbox.write_config("roles/child.md", "---\nextends: judge\n---\n");
    let files = [
        ("skills/style/SKILL.md", "Theirs."),
        ("skills/tone/SKILL.md", "Theirs."),
        ("roles/judge.md", "---\nextends: judge\n---\nChoose the first."),
    ];
    assert_shows(
        &review(&sandbox, &files),
        &[
            &format!("skill style (replaces {})", skill.display()),
            &format!("skill tone (lies under {}, which wins)", hosts.display()),
            "styled.md inherits from this pack",
            "child.md inherits from this pack",
        ],
    );
}

#[test]
fn a_server_of_the_users_is_named_and_is_unknown_only_if_it_is() {
    for (settings, is_unknown) in [("", true), ("mcp_servers.db.command = 'db'", false)] {
        let sandbox = Sandbox::new();
        sandbox.write_config("relay.toml", settings);
        let files = [("roles/helper.md", "---\nmcps: [db]\n---\nHelp.")];
        let added = Repository::new(&sandbox, "kit", &files).add(&["--yes"]).success();
        assert_contains(added.stdout, "starts   the MCP server `db`");
        assert_eq!(added.stderr.contains("unknown MCP server"), is_unknown);
    }
}

#[test]
fn trust_says_that_a_projects_pack_replaces_the_users_and_what_that_breaks() {
    let sandbox = Sandbox::new();
    sandbox.git_init();
    let kit = Repository::saying(&sandbox, "kit", "old");
    kit.add(&["--project", "--yes"]).success();
    kit.commit(&[("providers.d/extra.toml", &saying("new"))]);
    kit.add(&["--yes"]).success();
    sandbox.write_config("providers.d/own.toml", "extends = 'extra'");
    let asked = sandbox.relay(["trust"]).exits_with(2);
    assert_shows(&asked.stderr, &["replaces your pack `kit`", "this breaks", "own.toml"]);
}

#[test]
fn no_password_is_shown() {
    let sandbox = Sandbox::new();
    let own = "extends = '_openai-chat'\nvars.base_url.default = 'http://me:hunter2@box'";
    sandbox.write_config("providers.d/own.toml", own);
    let base = ("providers.d/_openai-chat.toml", "extends = '_openai-chat'\nhttp.body.seed = 1");
    let shown = review(&sandbox, &[base]);
    assert!(shown.contains("box/chat/completions") && !shown.contains("hunter2"), "{shown}");
    let refused = sandbox.relay(["add", "me:hunter2@box.invalid/a/b"]).exits_with(2).stderr;
    assert!(refused.contains("no scheme") && !refused.contains("hunter2"), "{refused}");
}

#[test]
fn a_program_that_is_missing_and_folders_that_differ_in_case_are_refused() {
    let program = "cli = { program = '{{manifest_dir}}/../skills/s/run.sh', stdin = '{{prompt}}' }";
    for (other, refusal) in [
        (&["skills/s/run.sh"][..], None),
        (&["skills/s/other.sh"], Some("outside-pack")),
        (&["skills/s/run.sh", "skills/S/other.sh"], Some("there twice")),
    ] {
        let sandbox = Sandbox::new();
        let kit = Repository::new(&sandbox, "kit", &[(MANIFEST, program)]);
        // The index can hold what a file system that ignores case cannot.
        for path in other {
            kit.sh(&format!(
                "git update-index --add --cacheinfo 100755,$(git rev-parse HEAD:{MANIFEST}),{path}"
            ));
        }
        kit.sh("git commit -qm More");
        let added = kit.add(&["--yes"]);
        match refusal {
            Some(part) => assert_contains(added.exits_with(2).stderr, part),
            None => drop(added.success()),
        }
    }
}
