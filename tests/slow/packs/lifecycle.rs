//! The costly cases of `packs::lifecycle` in `tests/suite`.

use std::fs;

use serde_json::json;

use crate::support::fixtures::packs::{MANIFEST, Repository, answer, footprint, listed, saying};
use crate::support::pair::Pair;
use crate::support::{Run, Sandbox, assert_contains};

#[test]
fn the_commit_holds_until_an_update_has_been_shown_and_agreed_to() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "first");
    pack.add(&["--yes"]).success();
    let second = pack.say("second");
    let shown = sandbox.relay(["update"]).exits_with(2).stdout;
    assert_contains(&shown, "-args = ['first']\n+args = ['second']");
    assert_contains(&shown, "-   starts   printf first\n+   starts   printf second");
    assert_eq!(answer(&sandbox), "first");
    sandbox.relay(["update", "KIT", "--yes"]).success();
    assert_eq!((answer(&sandbox), listed(&sandbox, "commit")), ("second".into(), json!([second])));

    pack.commit(&[(MANIFEST, "not = TOML =")]);
    let before = footprint(&sandbox);
    sandbox.relay(["update", "--yes"]).exits_with(2);
    assert_eq!((footprint(&sandbox), answer(&sandbox)), (before, "second".into()));

    pack.say("third");
    sandbox.relay(["update", "--yes"]).success();
    assert_eq!(sandbox.sh("ls ~/.config/relay/packs/user/kit | wc -l").trim(), "2");
}

#[test]
fn a_repository_that_is_gone_does_not_hold_back_the_next_update() {
    let sandbox = Sandbox::new();
    let [gone, kept] = ["gone", "kept"].map(|name| Repository::saying(&sandbox, name, name));
    gone.add(&["--yes"]).success();
    kept.add(&["--yes"]).success();
    kept.say("newer");
    fs::remove_dir_all(&gone.folder).unwrap();
    assert_contains(sandbox.relay(["update", "--yes"]).exits_with(2).stderr, "cannot fetch");
    assert_eq!(answer(&sandbox), "newer");
}

#[test]
fn a_later_pack_wins_over_an_earlier_one_and_the_user_over_both() {
    let sandbox = Sandbox::new();
    Repository::saying(&sandbox, "z", "earlier").add(&["--yes"]).success();
    let later = Repository::saying(&sandbox, "a", "later").add(&["--yes"]).success();
    assert_contains(later.stdout, "provider x (replaces that of pack `z`)");
    assert_eq!(answer(&sandbox), "later");
    assert_eq!(
        sandbox.relay(["models", "x", "--json"]).stdout.matches(r#""layer": "pack""#).count(),
        1
    );
    let own = sandbox.write_config(MANIFEST, "extends = 'x'\ncli.args = ['own']");
    assert_eq!(answer(&sandbox), "own");

    sandbox.relay(["remove", "a"]).success();
    assert_contains(sandbox.relay(["remove", "z"]).success().stderr, "no lower layer has a `x`");
    fs::remove_file(own).unwrap();
    assert_contains(sandbox.relay(["remove", "z"]).exits_with(2).stderr, "unknown pack `z`");
}

#[test]
fn two_repositories_of_one_name_need_another() {
    let sandbox = Sandbox::new();
    Repository::saying(&sandbox, "one/kit", "one").add(&["--yes"]).success();
    let other = Repository::saying(&sandbox, "two/kit", "two");
    assert_contains(other.add(&["--yes"]).exits_with(2).stderr, "--name");
    other.add(&["--yes", "--name=../up"]).exits_with(2);
    other.add(&["--yes", "--name=Second"]).success();
    assert_eq!(listed(&sandbox, "name"), json!(["kit", "second"]));
}

#[test]
fn packs_that_are_added_at_once_are_all_pinned() {
    let sandbox = Sandbox::new();
    let packs = ["a", "b", "c", "d"].map(|name| Repository::saying(&sandbox, name, name));
    let adding = packs.map(|pack| sandbox.relay_command(["add", "--yes", &pack.url()]).start());
    let shown: String = adding.map(|add| add.wait().success().stdout).concat();
    assert_eq!(listed(&sandbox, "state"), json!(["active", "active", "active", "active"]));
    // The last to be pinned has been shown again, with what it replaces.
    let before_last = listed(&sandbox, "name")[2].clone();
    assert_contains(shown, &format!("replaces that of pack `{}`", before_last.as_str().unwrap()));
}

#[test]
fn a_damaged_lock_file_is_located_and_never_overwritten() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "first");
    pack.add(&["--yes"]).success();
    sandbox.write_config("providers.d/own.toml", saying("own"));
    let good = sandbox.read(sandbox.config_dir().join("packs.lock"));
    sandbox.write_config("packs.lock", good.replace("commit = \"", "commit = \"x"));
    let before = footprint(&sandbox);
    for args in
        [&["add", "--yes", &pack.url()][..], &["update"], &["remove", "kit"], &["packs"], &["lint"]]
    {
        let finished = sandbox.relay(args);
        assert_ne!(finished.code, Some(0), "{args:?}");
        assert!(!finished.stderr.contains("no pack"), "{}", finished.stderr);
        assert_contains(finished.stdout + &finished.stderr, "packs.lock:7:10");
    }
    assert_eq!(footprint(&sandbox), before);
    assert_contains(answer(&sandbox), "packs.lock:7:10");
    assert_eq!(sandbox.relay(["run", "-p", "own", "hi"]).success().stdout, "own\n");

    sandbox.write_config("packs.lock", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    assert_eq!(answer(&sandbox), "first");
}

#[test]
fn a_missing_pack_is_fetched_at_its_pinned_commit_and_a_linked_lock_file_stays_linked() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "first");
    pack.add(&["--yes"]).success();
    pack.say("second");
    sandbox
        .sh("cd ~/.config/relay; rm -r packs; mv packs.lock ~/dotfile; ln -s ~/dotfile packs.lock");
    assert_contains(answer(&sandbox), "packs.lock:5:8: pack `kit` is pinned here");
    assert_contains(sandbox.relay(["lint"]).exits_with(1).stdout, "run `relay add`");
    assert_eq!(listed(&sandbox, "state"), json!(["missing"]));
    sandbox.relay(["add"]).exits_with(2);
    sandbox.relay(["add", "--yes"]).success();
    assert_eq!(answer(&sandbox), "first");

    sandbox.relay(["update", "--yes"]).success();
    assert_contains(sandbox.sh("cat ~/dotfile"), &pack.sh("git rev-parse HEAD"));
}

#[test]
fn a_lock_file_that_cannot_be_written_leaves_no_pack_behind() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "first");
    sandbox.sh("mkdir -p ~/.config/relay/packs; chmod 555 ~/.config/relay");
    let add = || sandbox.unprivileged_relay(["add", "--yes", &pack.url()]).run();
    assert_contains(add().exits_with(2).stderr, "packs.lock");
    assert_eq!(sandbox.sh("chmod 755 ~/.config/relay; find ~/.config -name kit"), "");
    add().success();
}

#[test]
fn a_packs_backend_travels_through_a_packs_worker() {
    let pair = Pair::new();
    let near = &pair.near;
    let files = ["providers.d/agent.toml", "launchers.d/far.toml"].map(|path| {
        let text = near.read(near.config_dir().join(path));
        fs::remove_file(near.config_dir().join(path)).unwrap();
        (path, text)
    });
    let files = files.each_ref().map(|(path, text)| (*path, text.as_str()));
    let shown = Repository::new(near, "kit", &files).add(&["--yes"]).success().stdout;
    assert_contains(shown, "launcher far (new)\n  starts   go-far '{{job}}'\n  starts   stop-far");
    assert_eq!(pair.run("say Far", &[]).success().json()["output"], "Far");
}
