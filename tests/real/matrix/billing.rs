//! A key that happens to be in relay's environment pays for a run only when the operator says so.

use super::Cli;
use super::clis::{CLAUDE, CODEX};
use crate::rig::Rig;

#[test]
fn claude_keeps_its_subscription_inside_another_claude() {
    let mut rig = Rig::new();
    rig.set_env("CLAUDECODE", "1");
    rig.set_env("ANTHROPIC_API_KEY", "stray-key");
    assert_eq!(credential_of_a_run(&CLAUDE, &rig), "Bearer dummy");

    rig.set_env("RELAY_CLAUDE_BILLING", "api");
    assert_eq!(credential_of_a_run(&CLAUDE, &rig), "stray-key");
}

fn credential_of_a_run(cli: &Cli, rig: &Rig) -> String {
    cli.succeed(rig, &[], "Hello");
    let turn = rig.requests().into_iter().rfind(|request| request["offers_tools"] == true).unwrap();
    let headers = &turn["headers"];
    headers["x-api-key"].as_str().or(headers["authorization"].as_str()).unwrap().to_owned()
}

mod full {
    use super::*;

    #[test]
    fn codex_keeps_its_login() {
        let mut rig = Rig::new();
        rig.write_home(
            ".codex/config.toml",
            format!("openai_base_url = \"{}/v1\"", rig.model_url()),
        );
        rig.write_home(".codex/auth.json", r#"{"OPENAI_API_KEY": "from-login"}"#);
        rig.set_env("OPENAI_API_KEY", "another-key");
        rig.set_env("CODEX_API_KEY", "stray-key");
        assert_eq!(credential_of_a_run(&CODEX, &rig), "Bearer from-login");

        rig.set_env("RELAY_CODEX_BILLING", "api");
        assert_eq!(credential_of_a_run(&CODEX, &rig), "Bearer stray-key");
    }
}
