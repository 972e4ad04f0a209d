//! Each default limit, from both sides, in a process whose memory is capped.

use serde_json::{Value, json};

use crate::support::{Finished, MIB, RELAY, Run, Sandbox, agent, assert_contains, wait_until};

const CAP: usize = 256 * MIB;
const MANIFEST: &str = "cli: { program: count, stdin: '{{prompt}}' }\n";

/// Has the provider `count`, which answers with the size of its prompt.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fake_provider("count", "wc -c | tr -d ' '");
    sandbox
}

fn relay(sandbox: &Sandbox, line: &str) -> Finished {
    sandbox.capped_relay(CAP, line.split(' ')).run()
}

#[track_caller]
fn assert_refused(finished: &Finished, code: &str, limit: &str) {
    let error = &finished.json()["error"];
    assert_eq!(error["code"], code, "{error}");
    assert_contains(error.to_string(), limit);
}

#[test]
fn input() {
    let sandbox = sandbox();
    let run = || sandbox.capped_relay(CAP, ["run", "--json", "-p", "count"]);
    let within = run().run_with_stdin("a".repeat(16 * MIB)).success();
    assert_eq!(within.json()["output"].as_str().unwrap().trim(), (16 * MIB).to_string());
    let over = run().run_with_stdin("a".repeat(16 * MIB + 1));
    assert_refused(&over, "INPUT_TOO_LARGE", "limits.input_bytes");
}

#[test]
fn image() {
    let sandbox = sandbox();
    let manifest = "cli.program = 'count'\ncli.stdin = '{{prompt}}'\n\
                    cli.args = [{ each = 'images', as = 'image', when = 'image.path', then = '--image={{image.path}}' }]";
    sandbox.write_config("providers.d/count.toml", manifest);
    let show = |bytes: usize| {
        let file = std::fs::File::options().write(true).open(sandbox.write("a.gif", "GIF89a"));
        file.unwrap().set_len(bytes as u64).unwrap();
        relay(&sandbox, "run --json -p count --image a.gif look")
    };
    assert_eq!(show(20 * MIB).success().json()["meta"]["warnings"], json!([]));
    for bytes in [20 * MIB + 1, 4 * CAP] {
        assert_refused(&show(bytes), "INPUT_TOO_LARGE", "limits.image_bytes");
    }
}

#[test]
fn frame() {
    let sandbox = agent::sandbox();
    sandbox.fake_cli("fake-agent", "cat frame");
    let send = |bytes: usize| {
        let (start, end) = (r#"{"answer":"whole","padding":""#, "\"}\n");
        sandbox.write("frame", [start, &"a".repeat(bytes - start.len() - end.len()), end].concat());
        relay(&sandbox, "run --json -p agent hi")
    };
    assert_eq!(send(16 * MIB).success().json()["output"], "whole");
    assert_refused(&send(16 * MIB + 1), "INVALID_OUTPUT", "limits.frame_bytes");
}

#[test]
fn file_size() {
    for (path, start) in [
        ("providers.d/big.yaml", MANIFEST),
        ("roles/big.md", "Be brief.\n"),
        ("skills/big/SKILL.md", "Be brief.\n"),
    ] {
        let sandbox = sandbox();
        sandbox.write_config("skills/big/SKILL.md", "Be brief.");
        sandbox.write_config("roles/skilled.md", "---\nskills: big\n---\nBe brief.");
        let lint = |bytes: usize| {
            sandbox.write_config(path, start.to_owned() + &"#".repeat(bytes - start.len()));
            relay(&sandbox, "lint")
        };
        lint(MIB).success();
        assert_contains(lint(MIB + 1).exits_with(1).stdout, "limits.file_bytes");
    }
}

#[test]
fn batch_file_size() {
    let sandbox = sandbox();
    let run = |bytes: usize| {
        let tasks = "tasks = [{ task = 'hi', provider = 'count' }]\n";
        sandbox.write("batch.toml", tasks.to_owned() + &"#".repeat(bytes - tasks.len()));
        relay(&sandbox, "parallel batch.toml")
    };
    run(16 * MIB).success();
    assert_contains(run(16 * MIB + 1).exits_with(2).stderr, "limits.input_bytes");
}

#[test]
fn nesting() {
    for (path, start) in [
        ("a.yaml", "http:\n url: http://localhost\n body:\n  a: "),
        ("a.toml", "http.url = 'http://localhost'\nhttp.body.a = "),
    ] {
        let sandbox = sandbox();
        let lint = |depth: usize| {
            // The file, `http` and `body` are three levels.
            let (open, close) = ("[".repeat(depth - 3), "]".repeat(depth - 3));
            sandbox.write(path, [start, &open, "'{{prompt}}'", &close].concat());
            relay(&sandbox, &format!("lint {path}"))
        };
        lint(64).success();
        for depth in [65, 100_000] {
            assert_contains(lint(depth).exits_with(1).stdout, "limits.nesting");
        }
    }
}

fn write_batch(sandbox: &Sandbox, provider: &str, count: usize) {
    let tasks = vec![json!({ "task": "hi", "provider": provider, "isolation": "none" }); count];
    sandbox.write("batch.json", json!({ "tasks": tasks, "max_concurrency": count }).to_string());
}

fn successes(batch: &Value) -> usize {
    batch["items"].as_array().unwrap().iter().filter(|item| item["status"] == "success").count()
}

#[test]
fn tasks_in_a_batch() {
    let sandbox = sandbox();
    write_batch(&sandbox, "count", 256);
    assert_eq!(successes(&relay(&sandbox, "parallel --json batch.json").json()), 256);
    write_batch(&sandbox, "count", 257);
    let over = relay(&sandbox, "parallel batch.json").exits_with(2);
    assert_contains(over.stderr, "limits.parallel_tasks");
}

#[test]
fn runs_at_once() {
    let sandbox = Sandbox::new();
    let script = r#"echo + >>log; until test -e go; do sleep 0.1; done; echo - >>log; echo done"#;
    sandbox.fake_provider("held", script);
    sandbox.write("log", "");
    write_batch(&sandbox, "held", 40);
    let batch = sandbox.capped_relay(CAP, ["parallel", "--json", "batch.json"]).start();
    wait_until("sixteen run", || sandbox.read("log").lines().count() >= 16);
    // Time enough for a seventeenth to start, if it could.
    relay(&sandbox, "lint").success();
    sandbox.write("go", "");
    assert_eq!(successes(&batch.wait().json()), 40);

    let log = sandbox.read("log");
    let running = log.lines().scan(0, |running, line| {
        *running += if line == "+" { 1 } else { -1 };
        Some(*running)
    });
    assert_eq!(running.max(), Some(16));
}

#[test]
fn depth() {
    let sandbox = sandbox();
    sandbox.link_program(RELAY);
    sandbox.fake_provider("outer", "relay run -p count hi");
    sandbox.fake_provider("again", "relay run -p again hi 2>&1");
    assert_eq!(relay(&sandbox, "run -p outer hi").success().stdout, "2\n");
    let endless = relay(&sandbox, "run --json -p again hi").exits_with(1).stdout;
    assert_contains(&endless, "DEPTH_EXCEEDED");
    assert_contains(&endless, "limits.depth");
}
