//! OpenSSH.

use super::site::{Server, Site};
use super::watch::Watch;
use crate::support::{Run, assert_contains};

super::everywhere::tests!(Server::Ssh, has_the_session: true);

const TASK: &str = "MOCK:WRITE written";

#[test]
fn a_far_side_that_is_not_set_up_gives_an_error_that_says_why() {
    let site = Site::start(Server::Ssh);
    let watch = Watch::new(&site);
    let assert_fails = |code, cause| {
        let outcome = watch.assert_fails(site.run_command(TASK, &[]).start(), code);
        assert_contains(outcome["error"]["message"].as_str().unwrap(), cause);
    };

    site.set_vars("relay = 'missing/relay'");
    assert_fails("UNAVAILABLE", "missing/relay: No such file");
    site.set_vars("args = ['-l', 'stranger']");
    assert_fails("UNAVAILABLE", "Permission denied");
    site.set_vars("");

    let bashrc = site.far_path("home/worker/.bashrc");
    site.write(&bashrc, "echo Welcome aboard");
    assert_fails("CONFIG_ERROR", "Welcome aboard");
    site.write(&bashrc, "echo Welcome aboard >&2");
    site.run(TASK, &[]).success();
    assert!(site.exists("written"));
}

#[test]
fn the_sandbox_confines_the_run_on_the_far_side() {
    let site = Site::start(Server::Ssh);
    let outside = site.far_path("home/worker/outside");
    site.write(site.far_path("home/worker/.ssh/id"), "a stand-in for a key");
    site.write("run.sh", "touch ~/outside; cat ~/.ssh/id > seen; true");
    for flags in [&["--sandbox"][..], &[]] {
        site.run("MOCK:SHELL sh run.sh", flags).success();
        assert_eq!([outside.exists(), !site.read("seen").is_empty()], [flags.is_empty(); 2]);
    }

    std::fs::remove_file(site.far_path("usr/bin/bwrap")).unwrap();
    assert_eq!(site.run(TASK, &["--sandbox"]).json()["error"]["code"], "SANDBOX_UNAVAILABLE");
    assert!(!site.exists("written"));
}

#[test]
fn a_connection_that_is_closed_is_an_error() {
    let site = Site::start(Server::Ssh);
    let watch = Watch::new(&site);
    let running = watch.start_working();
    let mut processes = site.far_processes().into_iter();
    let (session, _) = processes.find(|(_, it)| it.starts_with("sshd: worker@")).unwrap();
    site.inside("kill").args(["-KILL", &session]).run().success();
    watch.assert_fails(running, "INCOMPLETE");
}

mod full {
    use std::process::Command;

    use super::*;
    use crate::support::wait_until;

    #[test]
    fn codex_edits_a_dirty_tree() {
        edits_a_dirty_tree(&Site::start(Server::Ssh), "codex");
    }

    #[test]
    fn relay_can_be_killed_at_any_moment() {
        a_kill_during_the_start_leaves_nothing(&Site::start(Server::Ssh));
    }

    /// Neither side is told, so each must notice the other's silence.
    #[test]
    fn a_connection_that_falls_silent_is_an_error() {
        let site = Site::start(Server::Ssh);
        let watch = Watch::new(&site);
        let mut running = watch.start_working();
        let set_link = |state| Command::new("ip").args(["link", "set", &site.link(), state]).run();
        set_link("down").success();
        wait_until("both sides have given up", || {
            let is_working = |it: &String| it == "sleep 300" || it.ends_with("relay worker");
            running.has_exited() && !site.far_processes().values().any(is_working)
        });
        // sshd keeps its end of the connection until it hears that the other is gone.
        set_link("up").success();
        watch.assert_fails(running, "INCOMPLETE");
    }
}
