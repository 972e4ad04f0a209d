//! The choices that the quickstart makes. tests/real runs it with the real model.

use crate::support::{Finished, HttpServer, RELAY, Reply, Run, Sandbox, assert_contains};

fn machine() -> Sandbox {
    let sandbox = Sandbox::new();
    for tool in ["bash", "mktemp", "tar", "gzip"] {
        sandbox.link_program(which::which(tool).unwrap());
    }
    sandbox
        .fake_cli("cargo", &format!(r#"[ "$1" = build ] && exit; shift 4; exec '{RELAY}' "$@""#));
    sandbox
}

fn example(sandbox: &Sandbox, script: &str, argument: &str) -> Finished {
    sandbox.command(format!("{}/examples/{script}", env!("CARGO_MANIFEST_DIR")), [argument]).run()
}

#[test]
fn the_task_goes_to_the_first_agent_that_answers_and_never_to_a_paid_api() {
    let (mut sandbox, paid) = (machine(), HttpServer::replying([Reply::status(500)]));
    sandbox.set_env("ANTHROPIC_BASE_URL", paid.url());
    sandbox.set_env("ANTHROPIC_API_KEY", "sk-0123456789");
    sandbox.fake_provider("signed-out", "echo 401 >&2; exit 1");
    sandbox.fake_provider("willing", "tr a-z A-Z");
    let finished = example(&sandbox, "quickstart.sh", "--say $(it)").success();
    assert_eq!(finished.stdout, "--SAY $(IT)\n");
    assert_contains(finished.stderr, "signed-out did not answer");
    assert!(paid.requests().is_empty());
}

#[test]
fn with_no_way_to_get_llama_cpp_it_says_what_to_install() {
    let sandbox = machine();
    sandbox.fake_cli("curl", "exit 6");
    let stderr = example(&sandbox, "quickstart.sh", "Hi").exits_with(1).stderr;
    assert_contains(&stderr, "Downloading llama.cpp from https://github.com/ggml-org/");
    assert_contains(&stderr, "Put its llama-server on the PATH");
}

#[test]
fn llama_cpp_comes_from_whatever_the_machine_has() {
    let install = |folder: &str| {
        format!("mkdir -p {folder} && cp \"$(command -v stand-in)\" {folder}/llama-server")
    };
    for (program, script) in [
        ("llama-server", "echo serving".to_owned()),
        ("conda", install("conda/bin")),
        (
            "brew",
            format!("[ $1 = --prefix ] && echo \"$HOME\" || {{ {}; }}", install("\"$HOME\"/bin")),
        ),
        ("curl", format!("{} && tar -czf llama.tar.gz.part llama-b1", install("llama-b1"))),
    ] {
        let sandbox = machine();
        sandbox.fake_cli("stand-in", "echo serving");
        sandbox.fake_cli(program, &script);
        sandbox.write("a cache/model.gguf", "");
        example(&sandbox, "local-model/setup.sh", "a cache").success();
        assert_eq!(
            sandbox.command(sandbox.path("a cache/llama-server"), ["-h"]).run().stdout,
            "serving\n"
        );
    }
}
