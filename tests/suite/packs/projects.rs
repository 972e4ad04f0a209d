//! A lock file that a team commits.

use serde_json::json;

use crate::support::fixtures::packs::projects::{LOCK, project};
use crate::support::fixtures::packs::{Repository, answer, footprint, listed};
use crate::support::{Sandbox, assert_contains};

#[test]
fn a_projects_pack_takes_effect_after_trust_until_the_lock_file_changes() {
    let sandbox = Sandbox::new();
    let pack = project(&sandbox);
    assert_eq!(sandbox.git(["ls-files", ".relay"]).trim(), LOCK);
    assert_contains(answer(&sandbox), "the packs, providers");
    assert_eq!(listed(&sandbox, "state"), json!(["untrusted"]));
    assert_contains(sandbox.relay(["trust", "--yes"]).success().stdout, "starts   printf pinned");
    assert_eq!(answer(&sandbox), "pinned");

    let first = sandbox.read(LOCK);
    pack.say("newer");
    assert_contains(sandbox.relay(["update", "kit"]).exits_with(2).stderr, "add --project");
    sandbox.relay(["update", "--project", "--yes"]).success();
    assert_contains(answer(&sandbox), "`relay trust`");
    sandbox.relay(["trust", "--yes"]).success();
    assert_eq!(answer(&sandbox), "newer");

    // Both versions are on this machine, so only trust tells them apart.
    sandbox.write(LOCK, first);
    assert_contains(answer(&sandbox), "`relay trust`");
    sandbox.relay(["remove", "--project", "kit"]).success();
    assert!(!sandbox.exists(LOCK));
}

#[test]
fn a_lock_file_is_not_read_or_written_through_a_link_out_of_a_clone() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "pinned");
    sandbox.git_init();
    sandbox.sh("echo private > ~/private; mkdir ~/folder");
    for link in ["mkdir .relay; ln -s ~/private .relay/packs.lock", "ln -s ~/folder .relay"] {
        sandbox.sh(&format!("rm -rf .relay; {link}"));
        let before = footprint(&sandbox);
        assert_contains(pack.add(&["--project", "--yes"]).exits_with(2).stderr, "links out of");
        assert_eq!(footprint(&sandbox), before);
    }
}
