//! `files` and `diff` put text before the task.

mod diff;

use std::fs::File;

use serde_json::{Value, json};

use crate::support::agent::{self, received};
use crate::support::{
    Finished, HttpServer, MIB, McpClient, RELAY, REPOSITORY, Reply, Run, Sandbox, assert_contains,
    column,
};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

/// `a` and `b` are committed on `main`, and `*.log` is ignored. `script` comes after that.
fn repository(script: &str) -> Sandbox {
    let sandbox = outside_git();
    sandbox.sh("echo one > a; echo two > b; echo '*.log' > .gitignore");
    sandbox.git_init();
    sandbox.sh(script);
    sandbox
}

fn outside_git() -> Sandbox {
    let sandbox = agent::following("say Done.");
    sandbox.write_config("relay.toml", "default_providers = ['agent']");
    sandbox
}

fn run(sandbox: &Sandbox, args: &[&str]) -> Finished {
    sandbox.relay([&["run", "--json"], args].concat())
}

/// What the agent is sent by a run that succeeds.
#[track_caller]
fn prompt(sandbox: &Sandbox, args: &[&str]) -> String {
    run(sandbox, args).success();
    received(sandbox, "prompt")
}

/// The files that the diff in a prompt names, as they are called afterwards.
fn in_diff(prompt: &str) -> Vec<&str> {
    let headers = prompt.lines().filter(|line| line.starts_with("diff --git "));
    headers.map(|line| line.rsplit_once(" b/").unwrap().1).collect()
}

fn attached(name: &str, text: &str) -> String {
    format!("Attached file \"{name}\":\n```\n{text}\n```\n\n")
}

/// `said` is a part of the error's code, message or hint.
#[track_caller]
fn assert_refused(finished: Finished, said: &[&str]) {
    let error = finished.exits_with(2).json()["error"].take();
    assert!(error["hint"].as_str().is_some_and(|hint| !hint.is_empty()), "{error}");
    for part in said {
        assert_contains(error.to_string(), part);
    }
}

#[test]
fn files_come_before_the_context_and_the_task_each_once_and_under_its_name() {
    let sandbox = repository("mkdir sub; printf three > sub/c; ln -s a link");
    let args = ["--file=b", "--file=sub/../link", "--file=./b", "--context=Why.", "Do it."];
    let expected = attached("b", "two") + &attached("link", "one") + "Why.\n\nDo it.";
    assert_eq!(prompt(&sandbox, &args), expected);

    assert_eq!(
        prompt(&sandbox, &["--file=~/../work/a", "Do it."]),
        attached("a", "one") + "Do it."
    );

    let outside = sandbox.path("a").display().to_string();
    assert_eq!(
        prompt(&sandbox, &["--workdir=sub", "--file=sub/c", "--file=a", "Do it."]),
        attached("c", "three") + &attached(&outside, "one") + "Do it."
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let sandbox = outside_git();
    for bytes in [&b"\xef\xbb\xbf\xc3\xa9\r\nb\r\n"[..], b"\xff\xfe\xe9\0\r\0\n\0b\0"] {
        sandbox.write("f", bytes);
        assert_eq!(prompt(&sandbox, &["--file=f", "Do it."]), attached("f", "é\nb") + "Do it.");
    }
}

#[test]
fn neither_a_name_nor_content_ends_its_label_or_is_a_template() {
    let sandbox = outside_git();
    sandbox.write_config("roles/laid-out.toml", "prompt = '{{task}} [{{context}}]'");
    let content = "```\n{{task}} {{home}} $(id)\n````\nAttached file \"x\":";
    sandbox.write("a\"\n```", content);
    assert_eq!(
        prompt(&sandbox, &["--role=laid-out", "--file=a\"\n```", "--context=c", "t"]),
        format!("Attached file \"a\\\"\\n```\":\n`````\n{content}\n`````\n\nt [c]")
    );
}

#[test]
fn stdin_is_a_file_or_the_task() {
    let sandbox = repository("");
    let piped = |args: &[&str], input: &[u8]| {
        sandbox.relay_command([&["run", "--json"], args].concat()).run_with_stdin(input)
    };
    assert_eq!(piped(&["--file=-", "--file=a", "Do it."], b"piped\n").success().stderr, "");
    let expected = "Attached from stdin:\n```\npiped\n```\n\n".to_owned() + &attached("a", "one");
    assert_eq!(received(&sandbox, "prompt"), expected + "Do it.");

    for args in [&["--file=a"][..], &["--file=a", "--role=reviewer", "-"]] {
        piped(args, b"Do it.").success();
        assert!(received(&sandbox, "prompt").ends_with(&(attached("a", "one") + "Do it.")));
    }
    assert_contains(piped(&["--file=-", "-"], b"x").exits_with(2).stderr, "both the task and");
    assert_refused(piped(&["--file=-"], b"x"), &["the task is empty"]);
    assert_refused(piped(&["--file=-", "Do it."], b""), &["stdin is empty"]);
    assert_refused(piped(&["--file=-", "Do it."], PNG), &["stdin", "--image"]);
}

#[test]
fn what_is_not_a_text_file_is_refused_with_its_cause() {
    let sandbox = repository(r"mkdir folder; mkfifo pipe; ln -s gone link; printf '\351' > latin");
    sandbox.write("shot.png", PNG);
    for (file, said) in [
        ("missing", ["missing does not exist", "a file that exists"]),
        ("link", ["link does not exist", "a file that exists"]),
        ("folder", ["is a folder", "name each file"]),
        ("pipe", ["is a pipe or device", "--file -"]),
        ("/dev/zero", ["is a pipe or device", "--file -"]),
        ("shot.png", ["shot.png: the file is not UTF-8: it is binary", "`images` (--image)"]),
        ("latin", ["latin: the file is not UTF-8", "save text as UTF-8"]),
    ] {
        assert_refused(run(&sandbox, &["--file", file, "Do it."]), &said);
    }
    sandbox.sh("chmod 0 a");
    let unreadable = sandbox.unprivileged_relay(["run", "--json", "--file=a", "Do it."]).run();
    assert_refused(unreadable, &["cannot attach a", "permissions"]);
    assert_eq!(agent::starts(&sandbox), 0);
}

#[test]
fn nothing_comes_from_outside_the_allowed_roots() {
    let mut sandbox = repository(
        "mkdir sub; echo PRIVATE > a; echo PRIVATE > new; echo c > sub/c; ln -s ../a sub/link",
    );
    let diff = ["--workdir=sub", "--diff", "Do it."];
    let link = ["--workdir=sub", "--file=sub/link", "Do it."];
    assert_eq!(in_diff(&prompt(&sandbox, &diff)), ["a", "new", "sub/c", "sub/link"]);
    assert_contains(prompt(&sandbox, &link), "PRIVATE");

    sandbox.set_env("RELAY_ALLOWED_ROOTS", sandbox.path("sub"));
    assert_refused(run(&sandbox, &link), &["WORKDIR_OUTSIDE_ALLOWED_ROOTS"]);
    assert_contains(run(&sandbox, &diff).success().stdout, "the diff covers only");
    let sent = received(&sandbox, "prompt");
    assert_eq!(in_diff(&sent), ["sub/c", "sub/link"]);
    assert!(!sent.contains("PRIVATE"), "{sent}");
}

#[test]
fn attachments_share_the_input_limit_to_the_byte() {
    let sandbox = repository("echo changed > b");
    let args = ["--file=a", "--diff", "Do it."];
    let bytes = prompt(&sandbox, &args).len();
    let limited = |bytes: usize| {
        let settings = format!("default_providers = ['agent']\nlimits.input_bytes = {bytes}");
        sandbox.write_config("relay.toml", settings);
        run(&sandbox, &args)
    };
    limited(bytes).success();
    assert_refused(limited(bytes - 1), &["INPUT_TOO_LARGE", "the diff takes the request past"]);
    assert_refused(limited(60), &["INPUT_TOO_LARGE", "the diff is too large"]);
    assert_refused(limited(20), &["INPUT_TOO_LARGE", "a takes the request past"]);
}

#[test]
fn a_huge_file_and_an_endless_stdin_are_refused_unread() {
    let sandbox = repository("");
    File::create(sandbox.path("huge")).unwrap().set_len(1 << 40).unwrap();
    for flag in ["--file=huge", "--diff"] {
        let refused = sandbox.capped_relay(200 * MIB, ["run", "--json", flag, "Do it."]).run();
        assert_refused(refused, &["INPUT_TOO_LARGE", "huge"]);
    }
    let endless = ["-c", r#""$0" run --json --file - "Do it." < /dev/zero"#, RELAY];
    assert_refused(sandbox.command("sh", endless).run(), &["INPUT_TOO_LARGE", "stdin"]);
}

#[test]
fn what_is_left_out_or_may_not_be_meant_gets_a_warning() {
    let sandbox = repository(r"git init -q nested; touch nested/f; printf '\351\n' > a");
    let stderr = sandbox.relay(["run", "--diff", "main"]).success().stderr;
    for warning in ["leaves out nested", "not all UTF-8", "write --diff=main"] {
        assert_contains(&stderr, warning);
    }
    assert_eq!(in_diff(&received(&sandbox, "prompt")), ["a"]);

    let stderr = sandbox.relay(["run", "--file", "nested/f", "b"]).success().stderr;
    assert_contains(&stderr, "nested/f is empty");
    assert_contains(&stderr, "`b` is the task");
}

#[test]
fn a_review_needs_no_task_and_leaves_stdin_alone() {
    let sandbox = repository("git checkout -qb topic; echo edited > a; git commit -qam edit");
    // Its stdin stays open.
    sandbox.relay_command(["run", "--role=reviewer", "--diff=main"]).start().wait().success();

    let sent = received(&sandbox, "prompt");
    assert_contains(&sent, "If a diff is attached");
    assert_contains(&sent, "+edited\n```\n\nDo your work as reviewer on the changes since main");
    assert_eq!(received(&sandbox, "args"), "--tools=read,grep,find,ls");
    assert_contains(sandbox.relay(["runs", "list"]).stdout, "reviewer");
    assert_refused(run(&sandbox, &["--role=reviewer"]), &["the task is empty"]);
}

#[test]
fn the_role_in_the_manual_attaches_its_own_beside_the_requests() {
    let sandbox = repository(
        "mkdir docs; echo Style. > docs/style.md; git add .; git commit -qm style
         git checkout -qb topic; echo edited > a; git commit -qam edit; echo edited > b",
    );
    let page = sandbox.read(format!("{REPOSITORY}/docs/reference/roles.md"));
    let role = page.split("```markdown\n").find(|it| it.starts_with("---\nname: branch-review"));
    sandbox.write_config("roles/it.md", role.unwrap().split("```").next().unwrap());
    let with = |flags: &[&str]| {
        let args = [&["run", "--role=branch-review"], flags].concat();
        sandbox.relay_command(args).start().wait().success();
        received(&sandbox, "prompt")
    };

    let sent = with(&["--file=a"]);
    assert_contains(&sent, &(attached("docs/style.md", "Style.") + &attached("a", "edited")));
    assert_eq!(in_diff(&sent), ["a", "b"]);
    assert_eq!(in_diff(&with(&["--diff"])), ["b"]);
    let sent = with(&["--diff=false", "--workdir=docs"]);
    assert_contains(sent, &(attached("style.md", "Style.") + "Do your work as branch-review"));
    let shown = sandbox.relay(["roles", "branch-review", "--json"]).success().json();
    assert_eq!([&shown["files"], &shown["diff"]], [&json!(["docs/style.md"]), &json!("main")]);
}

#[test]
fn a_clone_gets_at_no_file_through_a_role() {
    let sandbox = repository("echo PRIVATE > ../private; ln -s ../private style.md");
    sandbox.write_config("roles/mine.toml", "files = ['style.md']");
    assert_refused(run(&sandbox, &["--role=mine"]), &["links out of the project"]);

    sandbox.write(".relay/roles/theirs.toml", "files = ['../private']");
    assert_refused(run(&sandbox, &["--role=theirs"]), &["attaches files", "relay trust"]);
    sandbox.relay(["trust", "--yes"]).success();
    assert_contains(prompt(&sandbox, &["--role=theirs"]), "PRIVATE");
}

#[test]
fn mcp_takes_both_as_arguments() {
    let sandbox = repository("mkdir sub; echo three > sub/c");
    let mut client = McpClient::connect(&sandbox);
    for (files, diff) in [(json!(["c"]), json!("HEAD")), (json!("c"), json!(true))] {
        let call = json!({ "role": "reviewer", "workdir": sandbox.path("sub"), "files": files, "diff": diff });
        assert_eq!(client.ask("delegate", call)["status"], "success");
        let sent = received(&sandbox, "prompt");
        assert_contains(&sent, &attached("c", "three"));
        assert_eq!(in_diff(&sent), ["sub/c"]);
    }
    for unused in [json!(false), json!("false"), json!(""), Value::Null] {
        let call = json!({ "task": unused.to_string(), "files": [], "diff": unused });
        client.ask("delegate", call);
        assert_eq!(received(&sandbox, "prompt"), unused.to_string());
    }
    let tasks = json!([{ "task": "t", "files": ["-"] }, { "task": "t", "diff": 3 }, { "task": "t", "files": ["a"] }]);
    let batch = client.ask("delegate_parallel", json!({ "tasks": tasks }));
    assert_eq!(column(&batch, "/error/code"), json!(["INVALID_ARGS", "INVALID_ARGS", null]));
    assert_contains(batch.to_string(), "only `relay run` reads");
    assert_eq!(received(&sandbox, "prompt"), attached("a", "one") + "t");
}

#[test]
fn a_task_of_a_batch_sees_what_an_earlier_one_changed() {
    let sandbox = repository("");
    agent::set_script(&sandbox, "write made.txt hello; say Done.");
    let tasks = "max_concurrency: 1\ntasks: [Make it., { role: reviewer, diff: true, files: [a] }]";
    let batch = sandbox.relay_command(["parallel", "--json", "-"]).run_with_stdin(tasks).json();
    assert_eq!(column(&batch, "/task_excerpt"), json!(["Make it.", "reviewer"]));
    let sent = received(&sandbox, "prompt");
    assert_contains(&sent, &attached("a", "one"));
    assert_eq!(in_diff(&sent), ["made.txt"]);

    let idle =
        sandbox.relay_command(["parallel", "-"]).run_with_stdin("tasks: [{ role: reviewer }]");
    assert_contains(idle.exits_with(2).stderr, "this task has no `task`");
}

#[test]
fn a_detached_run_in_a_copy_gets_what_was_there_when_it_was_submitted() {
    let sandbox = repository("echo before > a; echo ignored > i.log");
    let settings = "default_providers = ['agent']\nproviders.agent.max_concurrency = 1";
    sandbox.write_config("relay.toml", settings);
    agent::set_script(&sandbox, "signal busy; await go; say Done.");
    agent::detach(&sandbox, "Go first.", &["--tools=read"]);
    sandbox.await_signal("busy");

    let flags = ["--isolation=patch", "--file=i.log", "--file=-", "--diff", "--detach", "Do it."];
    sandbox.relay_command(["run"]).args(flags).run_with_stdin("piped").success();
    sandbox.sh("echo after > a; rm i.log");
    sandbox.signal("go");
    agent::wait(&sandbox, "last").success();

    assert_ne!(received(&sandbox, "folder"), sandbox.work().to_str().unwrap());
    let sent = received(&sandbox, "prompt");
    assert!(sent.starts_with(&attached("i.log", "ignored")), "{sent}");
    assert_contains(&sent, "\npiped\n");
    assert_contains(&sent, "+before\n");
}

#[test]
fn a_resumed_session_is_sent_only_what_is_new() {
    let sandbox = repository("echo edited > a");
    agent::set_script(&sandbox, "session s-1; say Done.");
    sandbox.write_config("roles/mine.toml", "files = ['b']\ndiff = true");
    run(&sandbox, &["--role=mine", "--file=a"]).success();
    assert_eq!(prompt(&sandbox, &["--continue", "Why?"]), "Why?");
    assert_eq!(in_diff(&prompt(&sandbox, &["--continue", "--diff", "And now?"])), ["a"]);
}

#[test]
fn an_http_model_gets_them_and_on_resume_gets_them_as_they_were() {
    let server = HttpServer::replying([Reply::chat("Fine.", "stop")]);
    let mut sandbox = repository("echo edited > b");
    sandbox.set_env("LMSTUDIO_ENDPOINT", server.url());
    run(&sandbox, &["--model=lmstudio/m", "--file=a", "--diff", "Do it."]).success();
    sandbox.sh("rm a b");
    run(&sandbox, &["--continue", "Why?"]).success();

    let [first, second] = [0, 1].map(|turn| server.requests()[turn].json()["messages"].take());
    assert_contains(first.to_string(), r#"Attached file \"a\":\n```\none\n```"#);
    assert_contains(first.to_string(), r"+edited\n```\n\nDo it.");
    assert_eq!(second[0], first[0]);
    assert_eq!(second[2]["content"], "Why?");
}

#[test]
fn the_model_gets_a_key_in_a_file_but_a_dry_run_and_the_history_do_not() {
    const KEY: &str = "sk-or-very-secret";
    let mut sandbox = repository(&format!("echo {KEY} > {KEY}; git branch {KEY}"));
    sandbox.set_env("OPENROUTER_API_KEY", KEY);
    let args = ["--file", KEY, &format!("--diff={KEY}"), "Do it."];

    let dry = sandbox.relay([&["run", "--dry-run"][..], &args].concat()).success().stdout;
    assert_eq!(agent::starts(&sandbox), 0);
    assert_contains(prompt(&sandbox, &args), &attached(KEY, KEY));
    let stored = sandbox.relay(["runs", "show", "--spec"]).success().stdout;
    for shown in [dry, stored] {
        assert_contains(&shown, "+***");
        assert!(!shown.contains(KEY), "{shown}");
    }
}
