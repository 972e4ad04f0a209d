//! `relay parallel`.

use serde_json::json;

use crate::support::fixtures::parallel::{repository, run, write_batch};
use crate::support::{Run, agent, assert_contains, column, wait_until};

#[test]
fn writers_run_at_once_each_in_a_copy_of_the_dirty_tree() {
    let sandbox = repository();
    sandbox.write("untracked", "mine\n");
    let refs = sandbox.git(["for-each-ref"]);
    let reply = run(
        &sandbox,
        json!({}),
        &[
            "cp untracked first; signal first; await second; test ! -e second",
            "echo x > second; git add second; git commit -qm x; signal second; await first",
        ],
    );
    let reply = reply.success().json();
    assert_eq!(reply["status"], "success");
    assert_eq!(column(&reply, "/task_id"), json!([0, 1]));
    assert_eq!(column(&reply, "/files_changed"), json!([["first"], ["second"]]));
    assert_eq!(column(&reply, "/meta/warnings"), json!([[], []]));
    assert_eq!(column(&reply, "/meta/patch_file"), json!([null, null]));
    assert_eq!(sandbox.git(["status", "--short"]), "?? first\n?? second\n?? untracked\n");
    assert_eq!(sandbox.git(["for-each-ref"]), refs);
    assert_eq!(sandbox.git(["worktree", "list"]).lines().count(), 1);
    assert_eq!(sandbox.leftover_copies(), 0);
}

#[test]
fn results_are_applied_in_request_order_and_a_clash_fails_the_later_task() {
    let sandbox = repository();
    let reply = run(
        &sandbox,
        json!({}),
        &[
            "await last; sed s/1/first/ notes > t; mv t notes",
            "sed s/1/second/ notes > t; mv t notes; write extra",
            "sed s/5/third/ notes > t; mv t notes; signal last",
        ],
    );
    let reply = reply.exits_with(1).json();
    assert_eq!(column(&reply, "/status"), json!(["success", "error", "success"]));
    assert_eq!(sandbox.read("notes"), "first\n2\n3\n4\nthird\n");
    assert!(!sandbox.exists("extra"));

    let item = &reply["items"][1];
    assert_eq!(item["error"]["code"], "CONFLICT");
    assert_contains(sandbox.read(item["meta"]["patch_file"].as_str().unwrap()), "+second");
    let stored = sandbox.relay(["runs", "show", "--json", item["run_id"].as_str().unwrap()]);
    assert_contains(stored.stdout, "CONFLICT");
}

#[test]
fn a_task_that_starts_late_sees_no_result_of_an_earlier_one() {
    let sandbox = repository();
    let scripts = ["write a", "await late", "test ! -e a; signal late"];
    run(&sandbox, json!({ "max_concurrency": 2 }), &scripts).success();
    assert!(sandbox.exists("a"));
}

#[test]
fn a_failed_task_fails_only_itself_and_its_work_is_kept() {
    let sandbox = repository();
    let batch = json!({ "tasks": [
        { "task": "write half; exit 3", "provider": "agent", "task_label": "broken" },
        { "task": "say x", "provider": "agent", "workdir": "missing" },
        { "task": "hang", "provider": "agent", "timeout_ms": 200 },
        { "task": "write whole; say x", "provider": "agent" },
    ] });
    sandbox.write("../batch.json", batch.to_string());
    let reply = sandbox.relay(["parallel", "--json", "../batch.json"]).exits_with(1).json();
    assert_eq!(column(&reply, "/status"), json!(["error", "error", "timeout", "success"]));
    assert_eq!(reply["items"][0]["task_label"], "broken");
    assert_eq!(reply["items"][0]["task_excerpt"], "write half; exit 3");
    assert_eq!(reply["items"][1]["error"]["code"], "WORKDIR_NOT_FOUND");
    let counts = ["success", "error", "timeout", "skipped"];
    assert_eq!(counts.map(|it| reply["summary"][format!("{it}_count")].clone()), [1, 2, 1, 0]);
    assert!(sandbox.exists("whole") && !sandbox.exists("half"));

    sandbox.relay(["runs", "apply", reply["items"][0]["run_id"].as_str().unwrap()]).success();
    assert!(sandbox.exists("half"));
}

#[test]
fn isolated_tasks_in_turn_see_each_others_results() {
    let options = json!({ "max_concurrency": 1, "isolation": "worktree" });
    let sandbox = repository();
    run(&sandbox, options, &["echo x > a", "cp a b"]).success();
    assert_eq!(sandbox.read("b"), "x\n");
}

#[test]
fn outside_git_writers_take_turns_only_where_they_share_a_folder() {
    let sandbox = agent::sandbox();
    sandbox.write("shared/inner/file", "");
    sandbox.write("apart/file", "");
    let task = |workdir, task| json!({ "workdir": workdir, "task": task, "provider": "agent" });
    let batch = json!({ "tasks": [
        task("shared", "await apart; echo x > inner/a; say done"),
        task("shared/inner", "cp a b; say done"),
        task("apart", "signal apart; say done"),
    ] });
    sandbox.write("../batch.json", batch.to_string());
    let reply = sandbox.relay(["parallel", "--json", "../batch.json"]).success().json();
    assert_eq!(column(&reply, "/files_changed"), json!([["inner/a"], ["b"], []]));
}

#[test]
fn the_caller_can_keep_every_task_in_place_or_every_result_as_a_patch() {
    let sandbox = repository();
    let scripts = ["write a; signal a", "await a; test -e a"];
    run(&sandbox, json!({ "isolation": "none" }), &scripts).success();

    let reply = run(&sandbox, json!({ "isolation": "patch" }), &["write b", "true"]);
    let patches = column(&reply.success().json(), "/meta/patch_file");
    assert!(patches[0].is_string() && patches[1].is_null() && !sandbox.exists("b"), "{patches}");
}

#[test]
fn as_many_tasks_run_at_once_as_asked_and_no_more() {
    let sandbox = repository();
    let scripts = [0, 1, 2, 3, 4, 5].map(|n| format!("signal began-{n}; await end-{n}"));
    let options = json!({ "max_concurrency": 2, "isolation": "none" });
    let file = write_batch(&sandbox, options, &scripts.each_ref().map(String::as_str));
    let relay = sandbox.relay_command(["parallel", &file]).start();

    // A task ends only when it is told to, so each one that ends makes room for exactly one more.
    for oldest in 0..5 {
        let began = |n| sandbox.signalled(&format!("began-{n}"));
        wait_until("two tasks run", || began(oldest) && began(oldest + 1));
        assert_eq!(agent::starts(&sandbox), oldest + 2);
        sandbox.signal(&format!("end-{oldest}"));
    }
    sandbox.signal("end-5");
    relay.wait().success();
}

#[test]
fn an_interrupt_cancels_what_runs_skips_the_rest_and_loses_no_work() {
    let sandbox = repository();
    let hang = |name| format!("write {name}; signal {name}; hang");
    let scripts = ["write a", &hang("b"), &hang("c"), "write d"];
    let file = write_batch(&sandbox, json!({ "max_concurrency": 2 }), &scripts);
    let relay = sandbox.relay_command(["parallel", "--json", &file]).start();
    wait_until("both tasks hang", || sandbox.signalled("b") && sandbox.signalled("c"));
    relay.signal(nix::sys::signal::Signal::SIGINT);

    let reply = relay.wait().exits_with(1).json();
    assert_eq!(column(&reply, "/status"), json!(["success", "cancelled", "cancelled", "skipped"]));
    assert_eq!(sandbox.git(["status", "--short"]), "?? a\n");
    assert!(reply["items"][1]["meta"]["patch_file"].is_string());
    assert_eq!(sandbox.leftover_copies(), 0);
}

#[test]
fn the_example_in_the_manual_runs() {
    let manual = include_str!("../../docs/reference/parallel.md");
    let (_, rest) = manual.split_once("```yaml\n").unwrap();
    let (example, _) = rest.split_once("```").unwrap();
    let sandbox = repository();
    sandbox.fake_provider("codex", "echo > \"made-$$\"; echo Built.");
    sandbox.write("tasks.YML", format!("\u{feff}{}", example.replace('\n', "\r\n")));

    let finished = sandbox.relay(["parallel", "tasks.YML"]).success();
    assert_contains(&finished.stdout, "login-form");
    assert_eq!(finished.stdout.matches("Built.").count(), 2, "{finished:?}");
    assert_eq!(finished.stderr.lines().filter(|line| line.contains("navbar")).count(), 1);
}

#[test]
fn a_bad_file_starts_nothing_and_its_error_has_a_line() {
    let sandbox = repository();
    let good = "  - { task: write ran, provider: agent }\n";
    sandbox.write_config("relay.toml", "[limits]\nparallel_tasks = 2\n");
    for (text, said) in [
        (format!("tasks:\n{good}  - taks: x\n"), ["bad.yaml:3", "did you mean `task`?"]),
        (format!("tasks:\n{good}  - task_lable: x\n"), ["bad.yaml:3", "mean `task_label`?"]),
        (format!("tasks:\n{good}  - model: x\n"), ["bad.yaml:3", "has no `task`"]),
        (format!("tasks:\n{good}isolation: pach\n"), ["bad.yaml:3", "did you mean `patch`?"]),
        (format!("tasks:\n{good}max_concurrency: 0\n"), ["bad.yaml:3", "0"]),
        (format!("tasks:\n{good}  - [\n"), ["bad.yaml:", "error"]),
        (format!("tasks:\n{good}{good}{good}"), ["INPUT_TOO_LARGE", "limits.parallel_tasks"]),
        (String::new(), ["INVALID_ARGS", "no tasks"]),
    ] {
        sandbox.write("bad.yaml", text);
        let stderr = sandbox.relay(["parallel", "bad.yaml"]).exits_with(2).stderr;
        said.iter().for_each(|part| assert_contains(&stderr, part));
        assert!(!sandbox.exists("ran"));
    }
}

#[test]
fn tasks_may_be_plain_texts_on_stdin() {
    let sandbox = repository();
    sandbox.write_config("relay.toml", "default_providers = ['agent']");
    let mut command = sandbox.relay_command(["parallel", "--json", "-"]);
    let reply = command.run_with_stdin("tasks: [say one, say two]").success().json();
    assert_eq!(column(&reply, "/output"), json!(["one", "two"]));
}

#[test]
fn last_is_never_a_task_of_the_same_batch() {
    let sandbox = repository();
    let first = sandbox.relay(["run", "--json", "--provider=agent", "say one"]).success().json();
    let tasks =
        json!([{"task": "say a", "provider": "agent"}, {"task": "say b", "resume": "last"}]);
    sandbox.write("../batch.json", json!({"tasks": tasks, "max_concurrency": 1}).to_string());
    sandbox.relay(["parallel", "../batch.json"]);
    assert_eq!(
        sandbox.relay(["runs", "show", "last", "--json"]).json()["resumes"],
        first["run_id"]
    );
}

#[test]
fn a_task_whose_copy_is_removed_fails_and_deletes_nothing() {
    let sandbox = repository();
    let reply = run(&sandbox, json!({}), &[r#"rm -rf "$PWD""#, "write made"]).exits_with(1).json();
    assert_eq!(column(&reply, "/error/code"), json!(["INCOMPLETE", null]));
    assert!(sandbox.exists("notes") && sandbox.exists("made"));
}
