//! Where flows are found, and how they are linted, listed and offered.

use serde_json::{Value, json};

use crate::support::{McpClient, Sandbox, assert_contains, wait_until};

const GREET: &str = "description: Greets.\ninputs:\n  who: { description: Whom }\n  how: { default: warmly }\n\
                     tasks:\n  - prompt: 'Greet {{inputs.who}} {{inputs.how}}'\n";

fn named(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().find(|it| it["name"] == name).cloned().unwrap_or_default()
}

fn listed(sandbox: &Sandbox, name: &str) -> Value {
    named(&sandbox.relay(["flows", "--json"]).success().json(), name)
}

/// The text of a prompt, or the message of its refusal.
fn prompt(client: &mut McpClient, name: &str, arguments: Value) -> String {
    let id = client.start("prompts/get", json!({ "name": name, "arguments": arguments }));
    let response = client.response(id);
    let text = response["result"]["messages"][0]["content"]["text"].as_str();
    text.or(response["error"]["message"].as_str()).unwrap().to_owned()
}

#[test]
fn the_bundled_flows_are_clean_and_listed() {
    let sandbox = Sandbox::new();
    assert_contains(sandbox.relay(["lint", "--deny-warnings"]).success().stdout, ", 2 flows, ");
    let table = sandbox.relay(["flows"]).success().stdout;
    let rows: Vec<_> =
        table.lines().map(|it| it.split_whitespace().take(4).collect::<Vec<_>>()).collect();
    assert_eq!(
        rows[1..],
        [["build", "bundled", "goal", "3"], ["review", "bundled", "[focus]", "4"]]
    );
    let verify =
        json!({ "id": "verify", "label": "verify", "role": "verifier", "needs": ["build"] });
    assert_eq!(listed(&sandbox, "build")["steps"][2], verify);
}

#[test]
fn a_flow_in_toml_or_yaml_replaces_or_patches_a_lower_one_and_breaks_only_itself() {
    let sandbox = Sandbox::new();
    sandbox.write_config("flows/build.toml", "extends = 'build'\ninputs.goal.default = 'Tidy up'");
    sandbox.write_config("flows/Review.yml", GREET);
    sandbox.write_config("flows/_base.yaml", GREET);
    sandbox.write_config("flows/broken.yaml", "tasks: [{ needs: nothing, task: x }]");
    let build = listed(&sandbox, "build");
    assert_eq!(
        build["inputs"]["goal"],
        json!({ "description": "What to build", "default": "Tidy up" })
    );
    assert_eq!((&build["layer"], &build["steps"][0]["id"]), (&json!("user"), &json!("plan")));
    assert_eq!(listed(&sandbox, "review")["description"], "Greets.");
    assert_eq!(listed(&sandbox, "_base"), Value::Null);
    assert_contains(listed(&sandbox, "broken")["error"].to_string(), "broken.yaml:1:18");
    assert_eq!(sandbox.relay(["lint", "--json"]).exits_with(1).json()["errors"], 1);
}

#[test]
fn a_loose_file_of_tasks_is_linted_as_a_flow() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "tasks.yaml",
        "tasks:\n- { task: a, provider: claud }\n- { task: b, role: reviwer }",
    );
    let report = sandbox.relay(["lint", "--json", "tasks.yaml"]).success().json();
    assert_eq!(["flows", "providers", "warnings"].map(|key| &report[key]), [1, 0, 2]);
    for hint in ["did you mean `claude`?", "did you mean `reviewer`?"] {
        assert_contains(report.to_string(), hint);
    }
}

#[test]
fn a_projects_flows_are_ignored_until_it_is_trusted() {
    let sandbox = Sandbox::new();
    sandbox.write(".relay/flows/greet.yaml", GREET);
    assert_eq!(listed(&sandbox, "greet"), Value::Null);
    assert_contains(sandbox.relay(["flows"]).stderr, "flows and settings in");
    assert_contains(
        prompt(&mut McpClient::connect(&sandbox), "flow-greet", json!({})),
        "not trusted",
    );
    assert_contains(sandbox.relay(["trust", "--yes"]).success().stdout, "Greet {{inputs.who}}");
    assert_eq!(listed(&sandbox, "greet")["layer"], "project");
}

#[test]
fn a_server_follows_a_flow_and_keeps_its_last_good_version() {
    let sandbox = Sandbox::new();
    let mut client = McpClient::connect(&sandbox);
    let mut offered = |name| named(&client.request("prompts/list", json!({}))["prompts"], name);
    assert_eq!(offered("flow-greet"), Value::Null);
    let path = sandbox.write_config("flows/greet.yaml", GREET);
    wait_until("it is offered", || offered("flow-greet")["description"] == "Greets.");

    sandbox.write(&path, "");
    sandbox.write_config("flows/later.yaml", GREET);
    wait_until("the edit is loaded", || !offered("flow-later").is_null());
    assert_eq!(offered("flow-greet")["description"], "Greets.");
    std::fs::remove_file(path).unwrap();
    wait_until("it is gone", || offered("flow-greet").is_null());
}

#[test]
fn the_inputs_of_flows_and_roles_are_in_the_catalog_and_are_arguments_of_their_prompts() {
    let sandbox = Sandbox::new();
    sandbox.write_config("flows/greet.yaml", GREET);
    sandbox.write_config("roles/greet.yaml", "inputs: { who: { description: Whom } }");
    sandbox.write_config("roles/flow-build.md", "A role that has the name of a flow's prompt.");
    let mut client = McpClient::connect(&sandbox);
    let catalog = client.ask("catalog", json!({}));
    assert_eq!(named(&catalog["flows"], "greet")["inputs"]["how"], json!({ "default": "warmly" }));
    assert_eq!(
        named(&catalog["roles"], "greet")["inputs"],
        json!({ "who": { "description": "Whom" } })
    );

    let prompts = client.request("prompts/list", json!({}))["prompts"].take();
    let who = json!({ "name": "who", "description": "Whom", "required": true });
    assert_eq!(
        named(&prompts, "flow-greet")["arguments"],
        json!([who, { "name": "how", "required": false }])
    );
    assert_eq!(named(&prompts, "greet")["arguments"][1], who);
    assert_eq!(prompts.to_string().matches("\"flow-build\"").count(), 1);
    for (name, arguments, part) in [
        (
            "flow-greet",
            json!({ "who": "\"Al\"", "how": "" }),
            r#"`flow` set to "greet", `inputs` set to {"who":"\"Al\""} and"#,
        ),
        ("flow-greet", json!({}), "input `who` (Whom) is required"),
        (
            "greet",
            json!({ "task": "Hi", "who": "Al" }),
            r#"`role` set to "greet", `inputs` set to {"who":"Al"} and"#,
        ),
        ("flow-build", json!({ "task": "Hi" }), "`delegate` tool"),
    ] {
        assert_contains(prompt(&mut client, name, arguments), part);
    }
}

#[test]
fn a_new_flow_is_clean_with_and_without_its_commented_keys() {
    let sandbox = Sandbox::new();
    let path = sandbox.relay(["new", "flow", "mine"]).success().stdout.trim().to_owned();
    let written = sandbox.read(&path);
    let keys = ["budget:", "check:", "retries:"];
    let uncommented =
        keys.iter().fold(written.clone(), |text, key| text.replace(&format!("# {key}"), key));
    for text in [written, uncommented] {
        sandbox.write(&path, text);
        assert_contains(
            sandbox.relay(["lint", "--deny-warnings", &path]).success().stdout,
            "1 flow ",
        );
    }
}
