//! Kubernetes, with the objects of `examples/workers` and only their rights.

use crate::support::{Run, assert_contains};
use crate::workers::site::{Server, Site};
use crate::workers::watch::Watch;

crate::workers::everywhere::tests!(Server::Kubernetes, has_the_session: false);

#[test]
fn a_claim_keeps_the_session_and_only_the_secret_has_the_login() {
    let site = Site::start(Server::Kubernetes);
    site.set_vars("claim = 'relay-home'");
    resumes(&site, true);
    site.run("MOCK:SHELL ls /var/run/secrets > tokens; ls /etc/site > control", &[]).success();
    assert_eq!([site.read("tokens"), site.read("control")], ["", "/etc/site\n"]);

    site.ask(r#"kubectl-admin patch secret relay-logins -n relay -p '{"data": null}'"#);
    site.set_vars("");
    assert_eq!(site.run("Work", &[]).json()["error"]["code"], "AUTH_FAILURE");
}

#[test]
fn a_pod_that_is_deleted_or_cannot_start_is_an_error() {
    let site = Site::start(Server::Kubernetes);
    let watch = Watch::new(&site);
    for how in ["--wait=false", "--force --grace-period=0"] {
        let running = watch.start_working();
        site.ask(&format!("kubectl delete pod -n relay {how} {}", site.jobs()[0]));
        watch.assert_fails(running, "INCOMPLETE");
    }

    site.set_vars("relay = 'missing-relay'");
    let outcome = watch.assert_fails(site.run_command("Work", &[]).start(), "UNAVAILABLE");
    assert_contains(outcome["error"]["message"].as_str().unwrap(), "missing-relay");
}

#[test]
fn a_pod_that_cannot_be_scheduled_goes_with_its_run() {
    let site = Site::start(Server::Kubernetes);
    site.ask("kubectl-admin cordon localhost");
    a_kill_or_a_cancel_empties_the_queue(&site);
}

#[test]
fn relay_can_be_killed_at_any_moment() {
    a_kill_during_the_start_leaves_nothing(&Site::start(Server::Kubernetes));
}
