//! Rootless podman.

use serde_json::json;

use crate::support::{RELAY, Run, assert_contains, wait_until};
use crate::workers::site::{Server, Site};
use crate::workers::watch::Watch;

crate::workers::everywhere::tests!(Server::Podman, has_the_session: true);

#[test]
fn a_container_that_is_killed_or_cannot_start_is_an_error() {
    let site = Site::start(Server::Podman);
    let watch = Watch::new(&site);
    let running = watch.start_working();
    site.ask(&format!("podman kill {}", site.jobs()[0]));
    watch.assert_fails(running, "INCOMPLETE");

    site.set_vars("relay = 'missing-relay'");
    let outcome = watch.assert_fails(site.run_command("Work", &[]).start(), "UNAVAILABLE");
    assert_contains(outcome["error"]["message"].as_str().unwrap(), "No such file");
}

/// The first podman of a login leaves a process behind for all later ones. Here it ends with its run.
#[test]
fn a_run_outlives_the_one_that_started_podman() {
    let site = Site::start(Server::Podman);
    site.write("tool.sh", "until test -e \"$HOME/go\"; do sleep 0.1; done; touch $1");
    site.ask("podman system migrate");
    let waiting = |name| format!("MOCK:SHELL sh tool.sh {name}");
    let is_running =
        |name| site.far_processes().values().any(|it| *it == format!("sh tool.sh {name}"));
    let first = site.run_command(&waiting("first"), &[]).start();
    wait_until("the first agent works", || is_running("first"));
    let second = site.run_command(&waiting("second"), &[]).start();
    wait_until("the second agent works", || is_running("second"));

    site.kill_relay(first);
    wait_until("one container is left", || site.jobs().len() == 1);
    site.client(RELAY, ["run", "--on=podman", "--provider=claude", "MOCK:SHELL touch ~/go"])
        .run()
        .success();
    assert_eq!(second.wait().success().json()["files_changed"], json!(["second"]));
    assert_eq!(site.jobs(), [""; 0]);
}

#[test]
fn relay_can_be_killed_at_any_moment() {
    a_kill_during_the_start_leaves_nothing(&Site::start(Server::Podman));
}
