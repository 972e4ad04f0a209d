//! The costly cases of `packs::fetching` in `tests/suite`.

use std::fs;

use serde_json::json;

use crate::support::fixtures::packs::{Repository, answer, listed, saying};
use crate::support::{HttpServer, Reply, Run, Sandbox, assert_contains};

#[test]
fn a_ref_is_a_branch_a_tag_or_a_commit() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "me@work/kit", "old");
    let old = pack.sh("git rev-parse HEAD");
    pack.say("tagged");
    pack.sh("git tag -am One v1; git tag kit@1; git checkout -qb feature/x");
    pack.say("branched");
    pack.sh("git checkout -q main");
    pack.say("newest");
    // A branch must not pose as the commit that it is named after.
    pack.sh(&format!("git update-ref refs/heads/{old} HEAD"));
    for (reference, word) in [
        ("@v1", "tagged"),
        ("@feature/x", "branched"),
        (&format!("@{old}"), "old"),
        ("", "newest"),
        (&format!("@{}", &old[..7].to_uppercase()), "old"),
    ] {
        sandbox.relay(["add", "--yes", &(pack.url() + reference)]).success();
        assert_eq!(answer(&sandbox), word, "{reference}");
    }
    sandbox.relay(["add", "--yes", "../me@work/kit", "--ref", "kit@1"]).success();
    assert_eq!(answer(&sandbox), "tagged");
    sandbox.relay(["update", "--yes", "kit@feature/x"]).success();
    assert_eq!(listed(&sandbox, "ref"), json!(["feature/x"]));
    assert_contains(sandbox.relay(["update", "kit@v2"]).exits_with(2).stderr, "did you mean `v1`?");
    assert_contains(sandbox.relay(["update", "kit@abcdef01"]).exits_with(2).stderr, "no commit");
}

#[test]
fn a_repository_with_sha256_ids_is_pinned_too() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("GIT_DEFAULT_HASH", "sha256");
    Repository::saying(&sandbox, "kit", "long").add(&["--yes"]).success();
    assert_eq!(listed(&sandbox, "commit")[0].as_str().unwrap().len(), 64);
    assert_eq!(answer(&sandbox), "long");
}

#[test]
fn an_ssh_address_goes_through_the_users_ssh_and_not_the_projects() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "tagged");
    pack.sh("git tag v1");
    pack.say("newest");
    sandbox.fake_cli(
        "ssh",
        r#"for last; do :; done; echo "$*" >> ~/ssh; exec sh -c "git ${last#git-}""#,
    );
    sandbox.git_init();
    sandbox.git(["config", "core.sshCommand", "touch ~/ran; ssh"]);
    let url = format!("git@box:{}", pack.folder.display());
    let mut add = sandbox.relay_command(["add", "--yes", &format!("{url}@v1")]);
    add.env("GIT_DIR", sandbox.path(".git")).run().success();
    assert_eq!((answer(&sandbox), listed(&sandbox, "url")), ("tagged".into(), json!([url])));
    assert_contains(sandbox.sh("cat ~/ssh"), "git@box");
    assert!(!sandbox.signalled("ran"));
    sandbox.git(["ls-remote", &url]);
    assert!(sandbox.signalled("ran"));
}

#[test]
fn a_login_reaches_the_server_and_is_neither_stored_nor_printed() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "private");
    pack.sh("git update-server-info");
    let files = pack.folder.join(".git");
    // This is git's dumb protocol, which cannot give out one commit alone.
    let server = HttpServer::with(move |request| {
        let path = request.path.trim_start_matches("/kit/").split('?').next().unwrap();
        match (request.header("authorization"), fs::read(files.join(path))) {
            (Some("Basic bWU6aHVudGVyMg=="), Ok(bytes)) => Reply::status(200).send(bytes),
            (Some("Basic bWU6aHVudGVyMg=="), _) => Reply::status(404),
            _ => Reply::status(401).header("www-authenticate", "Basic realm=\"kit\""),
        }
    });
    for (login, code) in [("me:hunter2x", 2), ("hunter2", 2), ("me:hunter2", 0)] {
        let url = server.url().replace("//", &format!("//{login}@")) + "/kit";
        let mut add = sandbox.relay_command(["add", "--yes", &url]);
        let finished = add.env("GIT_TERMINAL_PROMPT", "0").run().exits_with(code);
        let printed = finished.stdout + &finished.stderr;
        assert!(!printed.contains("hunter2"), "{printed}");
    }
    assert_eq!(answer(&sandbox), "private");
    assert_eq!(listed(&sandbox, "url"), json!([server.url() + "/kit"]));
    assert_eq!(sandbox.sh("grep -rl hunter2 ~ $TMPDIR || :"), "");
}

#[test]
fn a_packs_settings_and_keys_are_left_out_and_the_user_is_told() {
    let sandbox = Sandbox::new();
    let pack = Repository::new(
        &sandbox,
        "kit",
        &[
            ("Providers.D/x.toml", &saying("first")),
            ("relay.toml", "allowed_roots = ['/nowhere']"),
            ("keys.env", "A=b"),
            ("README.md", "A pack."),
        ],
    );
    pack.sh("ln -s README.md AGENTS.md; git add .; git commit -qm Link");
    let warned = pack.add(&["--yes"]).success().stderr;
    assert_contains(&warned, "the pack's relay.toml is not installed");
    assert_contains(&warned, "the pack's keys.env is not installed");
    assert_eq!(answer(&sandbox), "first");
    let installed = "cd ~/.config/relay/packs/user/kit/*; find . -type f -o -type l";
    assert_eq!(sandbox.sh(installed), "./providers.d/x.toml\n");
}
