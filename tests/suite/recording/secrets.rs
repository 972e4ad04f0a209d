//! What `export` hides, and that the file still does its work.

use serde_json::json;

use super::{Studio, text};
use crate::support::assert_contains;

const PASSWORD: &str = "hunter2-hunter2";

/// Records a login with a password, and the use of the token that it issues.
fn record_login(studio: &Studio) -> String {
    let mut client = studio.connect("record --name s -- demo");
    let token = client.call("login", json!({ "password": PASSWORD }))["token"].take();
    client.call("use", json!({ "as": token }));
    client.call("greet", json!({}));
    studio.export(client).stderr
}

#[test]
fn export_hides_secrets_unless_told_not_to() {
    let studio = Studio::new();
    insta::assert_snapshot!(record_login(&studio), @r"
    wrote 9 messages to s.json
    hid 2 likely secrets (--no-redact keeps them):
      <redacted:1>  the value of `password`, in 1 place
      <redacted:2>  the value of `token`, in 3 places
    ");
    let (redacted, whole) = (studio.read("s.json"), studio.run("export s --no-redact").success());
    for secret in [PASSWORD, "issued-to-"] {
        assert!(!redacted.contains(secret), "{redacted}");
        assert_contains(&whole.stdout, secret);
    }
    studio.run("diff s s.json").success();
}

#[test]
fn a_redacted_file_replays_strictly() {
    let studio = Studio::new();
    record_login(&studio);
    let mut client = studio.connect("replay s.json --strict");
    let token = client.call("login", json!({ "password": PASSWORD }))["token"].take();
    assert_eq!(text(&client.call("use", json!({ "as": token }))), "used <redacted:2>");
}

#[test]
fn a_redacted_file_checks_with_the_secret_from_the_environment() {
    let mut studio = Studio::new();
    record_login(&studio);
    assert_contains(studio.run("check s.json -- demo").exits_with(1).stderr, "RELAY_SECRET_1");
    studio.set_env("RELAY_SECRET_1", PASSWORD);
    studio.run("check s.json -- demo").success();
}

#[test]
fn a_new_answer_is_redacted_in_the_report_and_in_the_updated_file() {
    let mut studio = Studio::new();
    record_login(&studio);
    studio.set_env("RELAY_SECRET_1", PASSWORD);
    studio.set_env("GREETING", format!("{PASSWORD} API_KEY=brand-new"));
    let report = studio.run("check s.json --update -- demo").success().stdout;
    for shown in [report, studio.read("s.json")] {
        assert_contains(shown, "\"<redacted:1> API_KEY=<redacted:3>\"");
    }
    studio.run("check s.json -- demo").success();
}
