//! What Codex plants from inside its sandbox, relay's git does not run outside it.

use crate::rig::Rig;
use crate::support::assert_contains;

#[test]
fn a_filter_that_sandboxed_codex_plants_is_not_run() {
    let rig = Rig::new();
    let mark = rig.home().join("ran");
    let touch = format!("touch {}", mark.display());
    // Its own try shows that the sandbox is in force.
    let task = format!(
        "MOCK:SHELL {touch}; git init -q n && cd n && echo 1 > f && git add f && \
         echo '* filter=x' > .gitattributes && git config filter.x.clean '{touch}; cat' && \
         touch -t 200001010000 f"
    );
    let outcome = rig.relay(["run", "--json", "--provider", "codex", &task]).success().json();
    assert_contains(outcome["files_changed"].to_string(), "n/f");
    assert_contains(outcome["meta"]["warnings"].to_string(), "filter.x.clean");
    rig.relay(["run", "--provider", "codex", "MOCK:SAY again"]).success();
    assert!(!mark.exists());

    rig.git(["-C", "n", "status"]);
    assert!(mark.exists());
}
