//! A login that the CLI refreshes in the sandbox is kept.

use crate::support::fixtures::sandbox::logins::{BY_RENAME, logged_in, login};
use crate::support::fixtures::sandbox::run;

const IN_PLACE: &str = r#"echo '{"token": "new"}' > ~/login.json"#;

#[test]
fn a_refresh_is_kept_however_it_is_written() {
    let link = "mv ~/.agent/login.json ~/real; ln -s ../real ~/.agent/login.json";
    for (prepare, refresh) in
        [(":", IN_PLACE), (":", BY_RENAME), (link, IN_PLACE), (link, BY_RENAME)]
    {
        let machine = logged_in();
        machine.sh(prepare);
        let outcome = run(&machine, refresh, &["--sandbox"]);
        assert_eq!(login(&machine), r#"{"token": "new"}"#, "{prepare}; {refresh}");
        assert_eq!(outcome["meta"]["warnings"].to_string(), "[]");
    }
}
