//! The costly cases of `acp` in `tests/suite`.

use serde_json::json;

use crate::support::assert_contains;
use crate::support::fixtures::acp::{READ_ONLY, machine, run};

#[test]
#[cfg(target_os = "linux")]
fn without_a_sandbox_a_read_only_run_needs_a_mechanism_that_holds() {
    for launcher in [None, Some("echo 'no user namespaces' >&2; exit 1")] {
        let [unproven, proven] = ["", "holds_read_only = true"].map(|it| machine(it, json!({})));
        for machine in [&unproven, &proven] {
            launcher.map(|script| machine.fake_cli("bwrap", script));
        }

        let error = &run(&unproven, "touch a; say Done", &[READ_ONLY])["error"];
        assert_eq!(error["code"], "SANDBOX_UNAVAILABLE");
        assert_contains(error.to_string(), "read-only only in a sandbox");
        assert!(!unproven.exists("a"));

        let result = run(&proven, "ask other a; say Done", &[READ_ONLY]);
        assert_eq!(result["status"], "success", "{result:#}");
        assert_contains(result["meta"]["warnings"].to_string(), "only its own settings");
        assert!(!proven.exists("a"));
        assert!(run(&proven, "hi", &[READ_ONLY, "--dry-run"])["plan"].is_object());
        let asked_for = run(&proven, "say Done", &[READ_ONLY, "--sandbox"]);
        assert_eq!(asked_for["error"]["code"], "SANDBOX_UNAVAILABLE");
    }
}
