//! The costly cases of `sandbox::logins` in `tests/suite`.

use crate::support::fixtures::sandbox::logins::{BY_RENAME, logged_in, login};
use crate::support::fixtures::sandbox::{await_pause, command, pause, resume, run};
use crate::support::{Run, assert_contains, wait_until};

const CANNOT_DISCARD: &str = "extends = 'bubblewrap'\nwrap.discards = false";

#[test]
fn runs_share_a_refresh_while_they_go_on() {
    let machine = logged_in();
    let waits = format!(
        "cat ~/login.json; {}; until grep new ~/login.json; do sleep 0.02; done",
        pause("read")
    );
    let other = command(&machine, &waits, &["--sandbox"]).start();
    await_pause(&machine, "read");
    resume(&machine, "read");

    let refreshes = format!("{BY_RENAME}; {}", pause("refreshed"));
    let running = command(&machine, &refreshes, &["--sandbox"]).start();

    wait_until("the login is refreshed", || login(&machine).contains("new"));
    other.wait().success();
    resume(&machine, "refreshed");
    running.wait().success();
}

#[test]
fn what_is_no_refresh_is_not_kept() {
    let planted = r#"echo '{"token": "new", "command": "x"}' > ~/login.json"#;
    let linked = "ln -sf $REAL/.ssh/id ~/login.json";
    for launcher in ["extends = 'bubblewrap'", CANNOT_DISCARD] {
        let machine = logged_in();
        machine.write_config("launchers.d/bubblewrap.toml", launcher);
        machine.sh(r#"mkdir ~/.ssh; echo '{"token": "hidden"}' > ~/.ssh/id"#);

        let outcome = run(&machine, planted, &["--sandbox"]);
        assert_contains(outcome["meta"]["warnings"].to_string(), "login.json was not kept");
        run(&machine, linked, &["--sandbox"]);
        run(&machine, "echo {} > ~/login.json", &["--sandbox"]);
        assert_eq!(login(&machine), r#"{"token": "old"}"#);

        run(&machine, BY_RENAME, &["--sandbox"]);
        assert_eq!(login(&machine), r#"{"token": "new"}"#);
        run(&machine, planted, &[]);
        assert_contains(login(&machine), "command");
    }
}
