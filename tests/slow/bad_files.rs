//! Small files that could cost a great deal, read in a process whose memory is capped.

use serde_json::json;

use crate::support::{Finished, MIB, McpClient, Run, Sandbox, assert_contains};

const CAP: usize = 256 * MIB;
/// About as many as fit in a file.
const MISTAKES: usize = 80_000;

fn relay(sandbox: &Sandbox, line: &str) -> Finished {
    sandbox.capped_relay(CAP, line.split(' ')).run()
}

/// A JSON Schema on one line, which its aliases make nine times larger with each level.
fn aliased_schema(levels: usize) -> String {
    let level = |n: usize| format!(", &l{n} [{}]", vec![format!("*l{}", n - 1); 9].join(", "));
    format!("{{ examples: [&l0 x{}] }}", (1..=levels).map(level).collect::<String>())
}

#[test]
fn aliases_work_until_they_are_a_bomb() {
    for (path, text, command) in [
        (
            "a.yaml",
            "http: { url: 'http://localhost', body: { a: '{{prompt}}', b: SCHEMA } }",
            "lint a.yaml",
        ),
        ("a.md", "---\noutput_schema: SCHEMA\n---\nBe brief.", "lint a.md"),
        (
            "a.yaml",
            "tasks: [{ task: hi, provider: one, output_schema: SCHEMA }]",
            "parallel a.yaml",
        ),
        ("a.yaml", "SCHEMA", "run -p one --output-schema a.yaml hi"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.fake_provider("one", "echo 1");
        sandbox.write(path, text.replace("SCHEMA", &aliased_schema(2)));
        relay(&sandbox, command).success();

        let padding = format!("\n{}", "#".repeat(MIB - 4000));
        sandbox.write(path, text.replace("SCHEMA", &aliased_schema(20)) + &padding);
        let refused = relay(&sandbox, command);
        assert!(matches!(refused.code, Some(1 | 2)), "{refused:?}");
        assert_contains(refused.stdout + &refused.stderr, "aliases expand too far");
    }
}

fn unknown_keys() -> String {
    (0..MISTAKES).map(|n| format!("k{n} = 1\n")).collect()
}

#[test]
fn of_very_many_mistakes_the_first_are_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", unknown_keys());
    let linted = relay(&sandbox, "lint a.toml").exits_with(1).stdout;
    let batch = relay(&sandbox, "parallel a.toml").exits_with(2).stderr;
    for shown in [linted, batch] {
        assert_contains(&shown, "unknown key `k0`");
        assert!(shown.matches("unknown key").count() <= 100);
        assert_contains(&shown, "only the first 100");
    }
}

#[test]
fn a_manifest_with_very_many_mistakes_does_not_hold_up_a_server() {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("one", "echo 1");
    sandbox.write_config("providers.d/bad.toml", unknown_keys());
    let mut client = McpClient::spawn(&mut sandbox.capped_relay(CAP, ["mcp"]));
    client.initialize("2025-11-25");
    let reply = client.call("delegate", json!({ "task": "hi", "provider": "one" }));
    assert_eq!(reply["structuredContent"]["status"], "success");
    assert!(client.finish().stderr.matches("unknown key").count() <= 100);
}

#[test]
fn very_many_misspellings_of_very_many_names_are_reported() {
    let each = |line: fn(usize) -> String| (0..15_000).map(line).collect::<String>();
    let vars = each(|n| format!("vars.name{n}.default = 1\n"));
    let args = each(|n| format!("'{{{{vars.nmae{n}}}}}',\n"));
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", format!("{vars}cli.program = 'a'\ncli.args = [{args}]"));
    assert_contains(relay(&sandbox, "lint a.toml").exits_with(1).stdout, "did you mean `name0`?");
}
