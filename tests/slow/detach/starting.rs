//! The costly cases of `detach::starting` in `tests/suite`.

use crate::support::{Run, agent, wait_until};

#[test]
fn the_receipt_says_running_however_soon_the_run_ends() {
    let sandbox = agent::sandbox();
    for (script, code) in [("say done", 0), ("exit 3", 1)].repeat(5) {
        let receipt = agent::command(&sandbox, script).arg("--detach").run().success().json();
        assert_eq!([&receipt["status"], &receipt["output"]], ["running", ""]);
        assert!(sandbox.exists(receipt["meta"]["log_file"].as_str().unwrap()));
        agent::wait(&sandbox, receipt["run_id"].as_str().unwrap()).exits_with(code);
    }
}

#[test]
fn what_run_refuses_is_refused_at_once_in_the_same_way() {
    let sandbox = agent::sandbox();
    let full = "providers.agent.max_concurrency = 1\nlimits.queued_runs = 1";
    sandbox.write_config("relay.toml", full);
    sandbox.fake_provider("unbounded", "cat");
    for _ in 0..2 {
        agent::detach(&sandbox, "hang", &[]);
    }
    for (flags, code) in [
        ("--role=nobody", "INVALID_ARGS"),
        ("-p agent --workdir=nowhere", "WORKDIR_NOT_FOUND"),
        ("--resume=ffffffff", "RUN_NOT_FOUND"),
        ("-p codex", "BINARY_NOT_FOUND"),
        ("-m openrouter/some/model", "PROVIDER_NOT_CONFIGURED"),
        ("-p unbounded --tools=read", "UNSUPPORTED"),
        ("-p agent", "BUSY"),
    ] {
        let run = |more: &[&str]| {
            sandbox.relay_command(["run", "hang"]).args(flags.split(' ')).args(more).run()
        };
        let (attached, detached) = (run(&[]), run(&["--detach"]));
        assert_ne!(attached.code, Some(0));
        assert_eq!(format!("{detached:?}"), format!("{attached:?}"));
        let refused = run(&["--detach", "--json"]).json();
        assert_eq!([&refused["status"], &refused["error"]["code"]], ["error", code]);
    }
    wait_until("the refused runs' workers have gone", || sandbox.workers().len() == 2);
}
