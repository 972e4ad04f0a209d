//! What holds on every launcher.

use std::time::Instant;

use serde_json::json;

use super::site::{Server, Site};
use super::watch::Watch;
use crate::support::{MIB, Moments, RELAY, Run, assert_contains};

/// Lists which of the folders in `folders` can be seen, also through another process.
const LOOK: &str = r#"while read -r folder; do
    for root in / /proc/*/root; do
        if test -e "$root$folder"; then echo "$folder"; break; fi
    done
done < folders"#;

pub fn shares_no_folder(site: &Site) {
    let own_home = std::env::home_dir().unwrap();
    let folders = [site.work(), site.home(), site.state_dir(), site.tmp(), own_home, "/etc".into()];
    let folders: String = folders.iter().map(|it| format!("{}\n", it.display())).collect();
    site.write("folders", &folders);
    site.write("look.sh", LOOK);
    site.run("MOCK:SHELL sh look.sh > seen", &[]).success();
    assert_eq!(site.read("seen"), "/etc\n");
    assert_eq!(site.sh(LOOK), folders);

    let here = site.relay(["run", "--json", "--provider=claude", "Work"]).json();
    assert_eq!(here["error"]["code"], "BINARY_NOT_FOUND");
}

pub fn edits_a_dirty_tree(site: &Site, provider: &str) {
    site.sh("echo old | tee modified deleted removed; git add -A; git commit -qm Files
        echo dirty > modified; echo new > untracked; rm deleted");
    let watch = Watch::new(site);
    let (before, git_state) = (site.tree(), site.git_state());

    let task = "MOCK:SHELL test ! -e deleted && cat untracked >> modified && rm untracked removed\n\
        MOCK:WRITE written";
    let check = "cat /etc/site written";
    let (on, provider) = (format!("--on={}", site.server), format!("--provider={provider}"));
    let mut run = site.client(RELAY, ["run", "--json", &on, &provider, "--check", check, task]);
    let outcome = run.run().success().json();

    assert_eq!(outcome["files_changed"], json!(["modified", "removed", "untracked", "written"]));
    assert_eq!(json!(site.tree().differences(&before)), outcome["files_changed"]);
    assert_eq!(site.read("modified"), "dirty\nnew\n");
    let checked = outcome["checks"][0]["output"].as_str().unwrap();
    assert_eq!(checked.trim(), format!("{}\nwritten by the mock", site.server));

    site.relay(["runs", "undo"]).success();
    watch.assert_nothing_is_left();
    assert_eq!(site.git_state(), git_state);
}

/// The earlier turn's tool result is in the CLI's session, but not in relay's history.
pub fn resumes(site: &Site, has_the_session: bool) {
    // The model follows the directives of a history too, so this one must bear repeating.
    site.run("MOCK:SHELL echo marmalade > first", &[]).success();
    let task = "MOCK:SHELL cp first second";
    let outcome = site.client(RELAY, ["run", "--json", "-c", task]).run().success().json();
    assert_eq!(site.read("second"), "marmalade\n");
    assert_eq!(outcome["meta"]["launcher"], site.server.to_string());
    let messages = site.turns_with(task)[0]["messages"].to_string();
    assert_contains(&messages, "echo marmalade");
    assert_eq!(messages.contains("tool_result"), has_the_session, "{outcome:#}");
    site.sh("rm first second");
}

/// Its frames are larger than any buffer of the launcher's.
pub fn carries_a_large_file_both_ways(site: &Site) {
    let bytes = Vec::from_iter((0..=u8::MAX).cycle().take(2 * MIB));
    site.write("large", &bytes);
    site.run("MOCK:SHELL tail -c +2 large > shorter", &[]).success();
    assert!(std::fs::read(site.path("shorter")).unwrap() == bytes[1..]);
}

pub fn sends_only_the_keys_that_it_names(site: &mut Site) {
    site.set_env("NEAR_KEY", "sk-near-0123456789");
    // The launcher could also leave it with a process around the agent.
    let task = "MOCK:SHELL echo ${#NEAR_KEY} $(grep -qs NEAR_KEY=sk /proc/[0-9]*/environ && echo found) > key";
    site.run(task, &[]).success();
    assert_eq!(site.read("key"), "0\n");
    site.set_vars("send_env = ['NEAR_KEY']");
    site.run(task, &[]).success();
    assert_eq!(site.read("key"), "18 found\n");
}

pub fn a_kill_of_relay_leaves_nothing(site: &Site) {
    let watch = Watch::new(site);
    let running = watch.start_working();
    assert_eq!(site.jobs().len(), usize::from(site.server != Server::Ssh));
    site.kill_relay(running);
    watch.assert_nothing_is_left();
}

/// The launcher may have made only half of its container, job or pod.
pub fn a_kill_during_the_start_leaves_nothing(site: &Site) {
    let (watch, started) = (Watch::new(site), Instant::now());
    let running = watch.start_working();
    let moments = Moments::within(started.elapsed(), 15);
    site.kill_relay(running);
    watch.assert_nothing_is_left();
    for delay in moments.take(12) {
        let running = watch.start();
        std::thread::sleep(delay);
        eprintln!("killing relay after {delay:?}");
        site.kill_relay(running);
        watch.assert_nothing_is_left();
    }
}

pub fn a_cancel_leaves_nothing_but_the_patch(site: &Site) {
    let watch = Watch::new(site);
    let running = watch.start_working();
    site.client(RELAY, ["runs", "cancel", "last"]).run().success();
    assert_eq!(running.wait().json()["status"], "cancelled");
    watch.assert_nothing_is_left();
    site.relay(["runs", "apply"]).success();
    assert_eq!(site.read("edited"), "half\n");
}

/// For a cluster that has no room.
pub fn a_kill_or_a_cancel_empties_the_queue(site: &Site) {
    let watch = Watch::new(site);
    site.kill_relay(watch.start_queued());
    watch.assert_nothing_is_left();

    let running = watch.start_queued();
    site.relay(["runs", "cancel", "last"]).success();
    assert_eq!(running.wait().json()["status"], "cancelled");
    watch.assert_nothing_is_left();
}

/// A few tests with several steps each, as each test starts its own server.
macro_rules! tests {
    ($server:expr, has_the_session: $has_the_session:expr) => {
        use $crate::workers::everywhere::*;

        #[test]
        fn works_with_no_shared_folder() {
            let mut site = Site::start($server);
            shares_no_folder(&site);
            edits_a_dirty_tree(&site, "claude");
            resumes(&site, $has_the_session);
            sends_only_the_keys_that_it_names(&mut site);
            carries_a_large_file_both_ways(&site);
        }

        #[test]
        fn ends_with_the_run() {
            let site = Site::start($server);
            a_kill_of_relay_leaves_nothing(&site);
            a_cancel_leaves_nothing_but_the_patch(&site);
        }
    };
}

pub(super) use tests;
