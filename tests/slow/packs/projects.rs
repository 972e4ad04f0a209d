//! The costly cases of `packs::projects` in `tests/suite`.

use serde_json::json;

use crate::support::fixtures::packs::projects::{LOCK, project};
use crate::support::fixtures::packs::{Repository, answer, listed};
use crate::support::{McpClient, Run, Sandbox, assert_contains, wait_until};

#[test]
fn a_teammate_gets_the_pinned_commit_by_trusting_the_project() {
    let (author, teammate) = (Sandbox::new(), Sandbox::new());
    project(&author).say("newer");
    teammate.git(["clone", "--quiet", author.work().to_str().unwrap(), "."]);
    let mut client = McpClient::connect(&teammate);
    let mut ask = || client.ask("delegate", json!({ "task": "hi", "provider": "x" })).to_string();
    assert_contains(ask(), "`relay trust`");

    assert_contains(teammate.relay(["trust"]).exits_with(2).stdout, "starts   printf pinned");
    assert!(!teammate.config_dir().exists());
    teammate.relay(["trust", "--yes"]).success();
    wait_until("the server has the pack", || ask().contains(r#""output":"pinned""#));

    teammate.sh("rm -r ~/.config/relay/packs");
    wait_until("the server misses it", || ask().contains("run `relay trust` to fetch it"));
    teammate.relay(["trust", "--yes"]).success();
    wait_until("the server has it again", || ask().contains(r#""output":"pinned""#));
}

#[test]
fn a_lock_file_that_cannot_be_fetched_or_is_hostile_gains_no_trust() {
    let sandbox = Sandbox::new();
    let pack = project(&sandbox);
    sandbox.sh("rm -r ~/.config/relay/packs");
    let good = sandbox.read(LOCK);
    for (old, new, message) in [
        (pack.sh("git rev-parse HEAD"), "1".repeat(40), "has no commit"),
        (pack.url(), "ext::touch ran".into(), "packs.lock:6:7"),
        ("\"kit\"".into(), "'../../roles'".into(), "packs.lock:5:8"),
    ] {
        sandbox.write(LOCK, good.replace(&old, &new));
        assert_contains(sandbox.relay(["trust", "--yes"]).exits_with(2).stderr, message);
        assert_contains(answer(&sandbox), "ignored until");
    }
    sandbox.write(LOCK, good);
    sandbox.relay(["trust", "--yes"]).success();
}

#[test]
fn the_projects_version_of_a_pack_takes_the_place_of_the_users() {
    let sandbox = Sandbox::new();
    let pack = project(&sandbox);
    pack.say("own");
    pack.add(&["--yes"]).success();
    assert_eq!(answer(&sandbox), "own");
    sandbox.relay(["trust", "--yes"]).success();
    assert_eq!(listed(&sandbox, "state"), json!(["replaced", "active"]));
    sandbox.relay(["remove", "kit"]).success();
    assert_eq!(answer(&sandbox), "pinned");

    sandbox.git(["worktree", "add", "--quiet", "../other"]);
    let mut run = sandbox.relay_command(["run", "--provider", "x", "hi"]);
    assert_eq!(run.current_dir(sandbox.root().join("other")).run().success().stdout, "pinned\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandboxed_run_reads_a_pack_and_can_neither_alter_nor_pin_one() {
    for flags in [&[][..], &["--sandbox"]] {
        let sandbox = Sandbox::new();
        sandbox.link_bubblewrap();
        sandbox.write_config("relay.toml", "sandbox.writable = ['~/.config']");
        sandbox.git_init();
        let script = r#"cat > /dev/null; echo > ~/.config/other; mkdir -p .relay
            for file in "$0" ~/.config/relay/packs.lock .relay/packs.lock; do echo '#planted' >> "$file"; done
            echo Ran"#;
        let manifest = "cli = { program = 'sh', args = ['{{manifest_dir}}/../skills/run'], stdin = '{{prompt}}' }";
        let files =
            [("providers.d/x.toml", manifest), ("skills/run", &format!("{script}; exit\n"))];
        Repository::new(&sandbox, "kit", &files).add(&["--yes"]).success();
        let ran = sandbox.relay([&["run", "--provider", "x", "hi"], flags].concat()).success();
        assert_eq!(ran.stdout, "Ran\n");
        let planted =
            sandbox.sh("test -e ~/.config/other; grep -rlx '#planted' ~/.config .relay | wc -l");
        assert_eq!(planted.trim(), if flags.is_empty() { "3" } else { "0" });
    }
}
