//! A model name means the same to pi and to `/v1`.

use crate::support::fixtures::model_names::{
    OWN_ROLES, UNTRUSTED_ROLES, ask_pi, ask_v1, with_route, write_role,
};
use crate::support::{Sandbox, Served, assert_contains};

#[test]
fn providers_and_glob_routes_take_a_roles_name_only_where_they_are_offered() {
    let sandbox = with_route("big-*");
    write_role(&sandbox, OWN_ROLES, "by-route");
    write_role(&sandbox, UNTRUSTED_ROLES, "big-1");
    let served = Served::start(&sandbox);
    for name in ["by-route", "big-1"] {
        assert_eq!([ask_pi(&sandbox, name), ask_v1(&served, name)], ["by-role", "by-route"]);
    }
    assert_contains(ask_pi(&sandbox, "big-2"), "there is no role or route `big-2`");
}

#[test]
fn a_name_that_a_bundled_agent_shares_with_models_stays_with_a_route_or_an_api() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("qwen", "exit 1");
    for (settings, model, provider) in [
        ("", "qwen/qwen3-coder", "qwen"),
        ("routes.'qwen/*' = ['lmstudio']", "qwen/qwen3-coder", "lmstudio"),
        ("default_providers = ['lmstudio']", "qwen/qwen3-coder", "lmstudio"),
        ("default_providers = ['ollama']", "qwen:7b", "ollama"),
        ("default_providers = ['ollama']\nshared_ids = []", "qwen", "qwen"),
    ] {
        sandbox.write_config("relay.toml", settings);
        let plan =
            sandbox.relay(["run", "--dry-run", "--json", "-m", model, "hi"]).success().json();
        assert_eq!(plan["provider"], provider, "{model} with {settings}");
    }
}

#[test]
fn a_roles_model_on_a_shared_name_is_used_when_the_request_names_that_agent() {
    let sandbox = Sandbox::new();
    sandbox.fake_cli("qwen", "exit 1");
    sandbox.write_config("roles/coder.md", "---\nname: coder\nmodel: qwen/big\n---\nBe kind.");
    let args = ["run", "--dry-run", "--json", "--role", "coder", "--provider", "qwen", "hi"];
    let plan = sandbox.relay(args).success().json();
    assert_eq!([&plan["provider"], &plan["model"]], ["qwen", "big"]);
}
