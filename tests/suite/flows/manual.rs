//! The flow in the manual is real, and so is its drawing.

use crate::project::examples;
use crate::support::agent;
use crate::support::fixtures::checks::project;

#[test]
fn the_flow_in_the_manual_is_drawn_as_shown_and_runs() {
    let sandbox = project();
    sandbox.write_config("flows/untested.yaml", &examples("docs/reference/flows.md", "yaml")[0]);
    sandbox.write_config("relay.toml", "default_providers = ['agent']");
    let drawn = sandbox.relay(["flow", "untested", "--dry-run"]).success().stdout;
    assert_eq!(drawn.replace("agent", "codex"), examples("docs/reference/flows.md", "text")[1]);

    sandbox.fake_cli("make", "ls test-*");
    let script = r#"case "$(cat)" in
        *"+++ b/test-parse"*) say Reviewed;;
        *"riskiest functions in src"*) say '{"functions": ["parse"]}';;
        *"Write tests for parse"*) write test-parse; say Written;;
        esac"#;
    agent::set_script(&sandbox, script);
    assert_eq!(sandbox.relay(["flow", "untested"]).success().stdout, "Reviewed\n");
    assert!(sandbox.exists("test-parse"));
}
