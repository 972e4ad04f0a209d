use std::path::Path;
use std::time::Duration;

use serde_json::Map;

use super::*;
use crate::manifest::testing::toml;
use crate::provider::Vars;
use crate::run::{Access, ErrorCode, PathRule, ProcessPlan};

const COMMAND: &str = "{ each = 'command', as = 'word', then = '{{word}}' }";

fn compile(text: &str) -> (Kind, Vars) {
    let mut problems = Vec::new();
    let launcher = Launcher::compile("test", &toml(text), &mut problems);
    assert_eq!(problems, []);
    let Launcher { kind, vars, .. } = launcher.unwrap();
    (kind, vars.resolve("test", |_| None, &Map::new()).unwrap())
}

#[test]
fn a_wrap_goes_in_front_of_the_command_and_keeps_the_rest_of_the_plan() {
    let (Kind::Wrap(wrap), vars) = compile(&format!(
        "[wrap]\nprogram = 'jail'\nenv.B = '{{{{home}}}}'\nargs = ['{{{{workdir}}}}', \
         {{ each = 'paths', as = 'it', then = '{{{{it.access}}}}={{{{it.path}}}}' }}, {COMMAND}]"
    )) else {
        panic!("not a wrap")
    };
    let inner = ProcessPlan {
        program: "agent".into(),
        args: vec!["--flag".into(), String::new(), "{{home}}".into()],
        stdin: Some("task".into()),
        env: [("A".into(), "1".into())].into(),
        workdir: "/work".into(),
        ..ProcessPlan::default()
    };
    let paths = [PathRule { path: "/a b".into(), access: Access::Discard, is_folder: true }];
    let input = || WrapInput { vars: &vars, paths: &paths, is_root: false, home: Path::new("/me") };

    let expected = ProcessPlan {
        program: "jail".into(),
        args: ["/work", "discard=/a b", "agent", "--flag", "", "{{home}}"].map(String::from).into(),
        env: [("A".into(), "1".into()), ("B".into(), "/me".into())].into(),
        ..inner.clone()
    };
    assert_eq!(wrap.plan(input(), inner.clone()), Ok(expected));
    let with_nul = ProcessPlan { args: vec!["\0".into()], ..inner };
    assert_eq!(wrap.plan(input(), with_nul).unwrap_err().code, ErrorCode::InvalidArgs);
}

#[test]
fn a_workers_time_limit_is_rounded_up() {
    let (Kind::Worker(worker), vars) = compile(
        "worker = { program = 'far', args = ['{{timeout_seconds}}', '{{timeout_minutes}}'] }",
    ) else {
        panic!("not a worker")
    };
    for (millis, args) in [(0, ["1", "1"]), (60_000, ["60", "1"]), (60_001, ["61", "2"])] {
        let time_limit = Duration::from_millis(millis);
        let input = WorkerInput { vars: &vars, job: "relay-1", time_limit, home: Path::new("/me") };
        let plan = worker.plan(input).unwrap();
        assert_eq!(plan.start.args, args);
        assert_eq!(plan.start_timeout, Duration::from_mins(10));
    }
}

#[test]
fn each_mistake_is_one_error() {
    let key = "vars.key.secret = true\n";
    for (text, code) in [
        (String::new(), "missing-key"),
        ("worker.args = []".into(), "missing-key"),
        ("worker = { program = 'a', stop.args = [] }".into(), "missing-key"),
        ("worker.program = 'a'\nwrap.program = 'a'".into(), "two-kinds"),
        ("worker = { program = 'a', start_timeout_ms = 0 }".into(), "out-of-range"),
        ("worker = { program = 'a', args = ['{{workdir}}'] }".into(), "unknown-variable"),
        (
            format!("{key}worker = {{ program = 'a', args = ['{{{{vars.key}}}}'] }}"),
            "misplaced-secret",
        ),
        ("wrap.program = 'a'".into(), "command-unread"),
        (
            "wrap = { program = 'a', args = [{ when = 'command', then = 'x' }] }".into(),
            "command-unread",
        ),
        ("wrap = { program = 'a', args = '{{comand}}' }".into(), "unknown-variable"),
        (
            "wrap = { program = '{{workdir}}', args = '{{command}}' }".into(),
            "misplaced-request-data",
        ),
    ] {
        let mut problems = Vec::new();
        assert!(Launcher::compile("test", &toml(&text), &mut problems).is_none(), "{text}");
        assert_eq!(Vec::from_iter(problems.iter().map(|it| it.code)), [code], "{text}");
    }
}
