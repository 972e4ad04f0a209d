use proptest::prelude::*;
use serde_json::{Map, json};

use super::*;
use crate::manifest::testing::{seeded, toml};
use crate::run::{Ending, ErrorCode, Event, FileAction, Plan, ProcessPlan, Thinking, Turn};

const TEXT: &str = "cli = { program = 'llm', stdin = '{{prompt}}' }";

const RULES: &str = r#"
    cli = { program = "agent", stdin = "{{prompt}}" }
    tools = { read = "Read", bash = "Bash" }
    errors.AUTH_FAILURE = { when.message.contains = "401", hint = "sign in" }
    errors.PROVIDER_ERROR.rename = "AGENT_ERROR"
    [rules]
    parts = { delta = "{{event.delta}}", text = "{{event.text}}", tool = "{{event.tool}}" }
    usage = { when = "event.used", usage_add.input_tokens = ["{{event.used}}", "{{event.cached}}"] }
    fail = { when = "event.failed", fail = "{{event.message}}" }
    cut = { when = "event.cut", cut = "too long" }
    retry = { when = "event.retry", recovered = true }
    done = { when = "event.done", done = true }
"#;

pub(super) fn provider(manifest: &str) -> Provider {
    let mut problems = Vec::new();
    let provider = Provider::compile("it", &toml(manifest), &mut problems);
    assert_eq!(problems, []);
    provider.unwrap()
}

fn framed(framing: &str) -> Provider {
    provider(&format!("output = '{framing}'\n{RULES}"))
}

fn process(provider: &Provider, input: Input) -> Result<(ProcessPlan, Vec<String>), Failure> {
    let base = |path: &std::path::Path| {
        Ok((path.to_str() == Some("/h/a.json")).then(|| r#"{"deny":["x"],"b":1}"#.into()))
    };
    match provider.plan(input, &base)? {
        Planned { plan: Plan::Cli(plan), warnings, .. } => Ok((plan, warnings)),
        other => panic!("not a process: {other:?}"),
    }
}

fn task(text: &str) -> Input {
    Input { prompt: text.into(), ..Input::default() }
}

fn decode(provider: &Provider, pieces: &[&[u8]], ending: &Ending) -> Decoded {
    let mut decoder = provider.decoder(None, 200);
    for piece in pieces {
        decoder.stdout(piece);
    }
    decoder.finish(ending, false)
}

#[test]
fn a_rule_that_does_not_do_what_it_seems_to_loads_with_a_warning() {
    for (rule, warning) in [
        ("{ when = 'event.x', fail = { when = 'event.y', then = 'bad' } }", "the run fails even"),
        ("{ usage = { when = 'event.u', then.input_token = 1 } }", "unknown key `input_token`"),
        ("{ when = 'event.error', fail = '{{stderr}}' }", "this rule is tried on `stderr`"),
    ] {
        let (tree, mut problems) =
            (toml(&format!("output = 'jsonl'\n{RULES}\nodd = {rule}")), Vec::new());
        assert!(Provider::compile("it", &tree, &mut problems).is_some(), "{problems:?}");
        assert!(matches!(&problems[..], [it] if it.message.starts_with(warning)), "{problems:?}");
    }
}

#[test]
fn a_warning_of_a_misspelt_key_does_not_hide_that_the_task_is_never_sent() {
    let rules = "rules.end = { done = true, usage = { when = 'event.u', then.input_token = 1 } }";
    let (tree, mut problems) =
        (toml(&format!("output = 'jsonl'\ncli.program = 'a'\n{rules}")), Vec::new());
    assert!(Provider::compile("it", &tree, &mut problems).is_none());
    assert_eq!(Vec::from_iter(problems.iter().map(|it| it.code)), ["unknown-key", "prompt-unread"]);
}

#[test]
fn each_item_of_a_secret_list_is_a_secret() {
    let provider =
        provider(&format!("{TEXT}\nvars.keys = {{ env = 'KEYS', secret = true, default = [] }}"));
    let settings = Map::from_iter([("keys".to_owned(), json!(["set-1", "set-2"]))]);
    let secrets = provider.vars.secrets(|_| Some("env-1 env-2".into()), &settings);
    for key in ["set-1", "set-2", "env-1", "env-2"] {
        assert!(secrets.contains(&key.to_owned()), "{secrets:?}");
    }
}

#[test]
fn a_default_is_matched_with_its_choices_as_it_is_spelled() {
    let provider = provider(&format!(
        "{TEXT}\nvars.api = {{ default = 1.10, one_of = ['1.1', '1.10'] }}\nvars.heat.default = +0.50\nvars.mix.default = [1, 0.5]"
    ));
    let vars = provider.vars.resolve("it", |_| None, &Map::new()).unwrap();
    assert_eq!(vars.to_json(), json!({ "api": "1.10", "heat": 0.5, "mix": [1, 0.5] }));
}

#[test]
fn a_plan_that_would_leave_out_the_task_is_refused() {
    for launch in [
        "cli = { program = 'llm', stdin = { when = 'system', then = '{{system}} {{prompt}}' } }",
        "cli = { program = 'llm', files.task = { when = 'system', json = ['{{system}}', '{{prompt}}'] } }",
        "http.url = 'http://localhost'\nhttp.body.input = { when = { prompt = true, system = true }, then = '{{system}} {{prompt}}' }",
    ] {
        let provider = provider(launch);
        let plan = |input| provider.plan(input, &|_| Ok(None));
        assert_eq!(plan(task("Go")).unwrap_err().code, ErrorCode::ConfigError, "{launch}");
        let planned = plan(Input { system: Some("Be brief.".into()), ..task("Go") }).unwrap();
        assert!(format!("{:?}", planned.plan).contains("Go"), "{launch}");
    }
}

#[test]
fn what_a_manifest_does_not_read_goes_before_the_task_or_is_named() {
    let input = Input {
        system: Some("Be brief.".into()),
        history: vec![Turn::assistant("Earlier")],
        output_schema: Some(json!({"type": "object"})),
        images: vec![Image::Remote("http://localhost/a.png".into())],
        mcps: vec!["http://localhost/mcp".into()],
        model: Some("m".into()),
        thinking: Some(Thinking::High),
        ..task("Go")
    };
    let (plan, warnings) = process(&provider(TEXT), input).unwrap();
    let stdin = plan.stdin.unwrap();
    assert!(
        stdin.starts_with("Be brief.\n\n") && stdin.ends_with("{\"type\":\"object\"}\n\nGo"),
        "{stdin}"
    );
    assert!(stdin.contains("<assistant>\nEarlier\n</assistant>"));
    assert_eq!(warnings.len(), 4, "{warnings:?}");
}

#[test]
fn read_only_needs_a_manifest_that_can_enforce_it() {
    let read_only = || Input { tools: "read".parse().ok(), ..task("Go") };
    assert_eq!(process(&provider(TEXT), read_only()).unwrap_err().code, ErrorCode::Unsupported);
    assert!(process(&provider(&TEXT.replace("}'", "}', writes = false")), read_only()).is_ok());
}

#[test]
fn a_list_of_tools_is_read_only_if_it_can_leave_out_every_writer() {
    let cli = "cli = { program = 'p', stdin = '{{prompt}}', args = '{{tools.deny}}' }";
    for (tools, is_enforced) in [
        ("{ read = 'R', bash = 'B' }", true),
        ("{ read = 'R', bash = [] }", false),
        ("{ read = 'shell', bash = 'shell' }", false),
        ("{}", false),
    ] {
        let provider = provider(&format!("tools = {tools}\n{cli}"));
        let planned = process(&provider, Input { tools: "read".parse().ok(), ..task("Go") });
        assert_eq!(planned.is_ok(), is_enforced, "{tools}");
    }
}

#[test]
fn a_model_that_has_no_bearing_on_the_plan_is_named() {
    let cli = "cli = { program = 'p', stdin = '{{prompt}}', env.T = '{{thinking}}' }";
    for (levels, warnings) in [("thinking.high = 'H'", 1), ("models.m.thinking.high = 'm-H'", 0)] {
        let input = Input { model: Some("m".into()), ..task("Go") };
        let planned = process(&provider(&format!("{levels}\n{cli}")), input).unwrap();
        assert_eq!(planned.1.len(), warnings, "{levels}");
    }
}

#[test]
fn request_text_cannot_become_a_flag() {
    let with_args = |args: &str| provider(&format!("cli = {{ program = 'p', args = {args} }}"));
    for (args, text, code) in [
        ("['{{prompt}}']", "--help".to_owned(), Some(ErrorCode::InvalidArgs)),
        ("['{{prompt}}', '{{prompt}}']", "--".to_owned(), Some(ErrorCode::InvalidArgs)),
        ("['--', '{{prompt}}']", "--help".to_owned(), None),
        ("['--task={{prompt}}']", "--help".to_owned(), None),
        ("['{{prompt}}']", "a\0b".to_owned(), Some(ErrorCode::InvalidArgs)),
        ("['{{prompt}}']", "a".repeat(200_000), Some(ErrorCode::InputTooLarge)),
    ] {
        assert_eq!(
            process(&with_args(args), task(&text)).err().map(|failure| failure.code),
            code,
            "{args}"
        );
    }
}

#[test]
fn models_and_levels_follow_the_manifest() {
    let provider = provider(
        r#"
        thinking = { off = false, high = "H" }
        models = { "m-*" = {}, m-1 = { thinking.low = "L" } }
        cli = { program = "p", stdin = "{{prompt}}", args = [{ when = "thinking", then = "{{thinking}}" }] }
        "#,
    );
    let plan = |model: &str, level| {
        process(&provider, Input { model: Some(model.into()), thinking: Some(level), ..task("Go") })
    };
    for (model, level, args, warnings) in [
        ("m-2", Thinking::Off, vec![], 0),
        ("m-2", Thinking::Low, vec!["H"], 1),
        ("m-1", Thinking::Max, vec!["L"], 1),
    ] {
        let planned = plan(model, level).unwrap();
        assert_eq!(
            (planned.0.args, planned.1.len()),
            (args.into_iter().map(String::from).collect(), warnings)
        );
    }
    assert_eq!(plan("m1", Thinking::Low).unwrap_err().hint.unwrap(), "did you mean `m-1`?");
}

#[test]
fn a_merge_starts_from_the_copied_file() {
    for copy in ["cfg.copy = '/h'", "'cfg/./a.json'.copy = '/h/a.json'"] {
        let provider = provider(&format!(
            r#"
            cli.program = "p"
            cli.stdin = "{{{{prompt}}}}"
            cli.files.{copy}
            cli.files."cfg/a.json".merge.deny = [{{ each = "base.deny", as = "rule", then = "{{{{rule}}}}" }}, "y"]
            "#
        ));
        let files = process(&provider, task("Go")).unwrap().0.files;
        assert_eq!(files[1].action, FileAction::Text(r#"{"deny":["x","y"],"b":1}"#.into()));
    }
}

#[test]
fn the_environment_wins_over_the_settings_and_keeps_the_type() {
    let vars = "vars = { a = { env = 'A', default = [] }, b = { default = false }, key = { env = 'KEY' } }";
    let provider = provider(&format!("{TEXT}\n{vars}"));
    let settings: Map<_, _> =
        serde_json::from_value(json!({"a": ["no"], "b": "1", "key": "k"})).unwrap();
    let environment = |name: &str| (name == "A").then(|| "-x 'y z'".to_owned());
    let resolved = provider.vars.resolve("it", environment, &settings).unwrap();
    assert_eq!(json!(resolved.0), json!({"a": ["-x", "y z"], "b": true, "key": "k"}));
    let missing = provider.vars.resolve("it", environment, &Map::new()).err().unwrap();
    assert_eq!(missing.code, ErrorCode::ProviderNotConfigured);
}

#[test]
fn success_needs_evidence() {
    let good = r#"{"text":"A","done":true}"#;
    let wall = Ending::WallLimit(std::time::Duration::from_secs(1));
    let long = format!(r#"{{"text":"{}","done":true}}"#, "a".repeat(300));
    for (reply, ending, output, code) in [
        (good, Ending::Exited(0), "A", ""),
        (good, Ending::Lingered, "A", ""),
        (good, Ending::Exited(3), "A", "AGENT_ERROR"),
        ("{}", Ending::Exited(0), "", "INCOMPLETE"),
        (r#"{"done":true}"#, Ending::Exited(0), "", "INCOMPLETE"),
        (r#"{"delta":"A"}"#, wall, "A", "TIMEOUT"),
        (r#"{"delta":"A","cut":true,"done":true}"#, Ending::Exited(0), "A", "INCOMPLETE"),
        (r#"{"text":"A","failed":true,"done":true}"#, Ending::Exited(0), "A", "AGENT_ERROR"),
        (
            "{\"failed\":true}\n{\"retry\":true,\"text\":\"A\",\"done\":true}",
            Ending::Exited(0),
            "A",
            "",
        ),
        ("{\n \"failed\": true,\n \"message\": \"401\"\n}", Ending::Exited(0), "", "AUTH_FAILURE"),
        ("I did it", Ending::Exited(0), "I did it", "INVALID_OUTPUT"),
        (&long, Ending::Exited(0), "", "INVALID_OUTPUT"),
    ] {
        let decoded = decode(&framed("jsonl"), &[reply.as_bytes()], &ending);
        let found = decoded.failure.map(|failure| failure.code.to_string()).unwrap_or_default();
        assert_eq!((decoded.output.as_str(), found.as_str()), (output, code), "{reply}");
    }
}

#[test]
fn a_failure_is_classed_by_type_then_condition_then_status_then_wording() {
    let provider = provider(
        r#"
        output = "jsonl"
        cli = { program = "agent", stdin = "{{prompt}}" }
        rules.cause.cause = { status = "{{event.status}}", type = "{{event.type}}" }
        rules.retry = { when = "event.retry", recovered = true }
        rules.fail = { when = "event.says", fail = "{{event.says}}", done = true }
        errors.AUTH_FAILURE.wording = "Sign In"
        errors.UNSUPPORTED.when = { status = 500, message.contains = "image" }
        errors.QUOTA_EXCEEDED.types = "spent"
        "#,
    );
    for (frames, code) in [
        (
            json!([{"says": "image; sign in", "status": 500, "type": ["x", "spent"]}]),
            "QUOTA_EXCEEDED",
        ),
        (json!([{"says": "image; sign in", "status": "500", "type": "x"}]), "UNSUPPORTED"),
        (json!([{"says": "sign in", "status": 500}]), "UNAVAILABLE"),
        (json!([{"says": "sign in", "status": 400}]), "AUTH_FAILURE"),
        (json!([{"says": "no", "status": 70_000}]), "PROVIDER_ERROR"),
        (json!([{"status": 429}, {"says": "no"}]), "RATE_LIMITED"),
        (json!([{"status": 429}, {"retry": true}, {"says": "no"}]), "PROVIDER_ERROR"),
    ] {
        let reply: String = frames.as_array().unwrap().iter().map(|it| format!("{it}\n")).collect();
        let decoded = decode(&provider, &[reply.as_bytes()], &Ending::Exited(1));
        assert_eq!(decoded.failure.unwrap().code.to_string(), code, "{frames}");
    }
}

#[test]
fn an_answer_from_before_the_last_tool_call_is_pointed_out() {
    for (frames, warnings) in [
        ("{\"text\":\"I will look.\"}\n{\"tool\":\"Read\"}", 1),
        ("{\"tool\":\"Read\"}\n{\"text\":\"I looked.\"}", 0),
    ] {
        let reply = [frames.as_bytes(), b"\n{\"done\":true}"];
        let decoded = decode(&framed("jsonl"), &reply, &Ending::Exited(0));
        assert_eq!((decoded.failure, decoded.warnings.len()), (None, warnings), "{frames}");
    }
}

#[test]
fn streamed_text_is_shown_once_with_its_messages_apart() {
    let frames = [
        json!({"delta": "Lo"}),
        json!({"delta": "ok"}),
        json!({"tool": "Read", "used": 1, "cached": 2}),
        json!({"text": "Look"}),
        json!({"text": "Done", "used": 4}),
        json!({"text": "Done", "done": true}),
    ];
    let reply: String = frames.iter().map(|frame| frame.to_string() + "\n").collect();
    let decoded = decode(&framed("jsonl"), &[reply.as_bytes()], &Ending::Exited(0));
    let shown: String = decoded
        .events
        .iter()
        .map(|event| match event {
            Event::Text { text } => text,
            Event::Message => "\n\n",
            _ => "",
        })
        .collect();
    assert_eq!((shown.trim_start(), decoded.output.as_str()), ("Look\n\nDone", "Done"));
    assert_eq!((decoded.usage.input_tokens, decoded.ran_writing_tool), (Some(7), false));
    assert!(
        decode(&framed("jsonl"), &[br#"{"tool":"Other"}"#], &Ending::Exited(0)).ran_writing_tool
    );
}

#[test]
fn a_part_of_a_broken_document_is_no_answer() {
    let start = "{\n \"steps\": [\n  {\"text\": \"inner\", \"done\": true}\n ],\n";
    for end in [" \"text\": \"the fin", " oops\n}"] {
        let decoded =
            decode(&framed("json"), &[start.as_bytes(), end.as_bytes()], &Ending::Exited(0));
        assert_eq!(decoded.failure.unwrap().code, ErrorCode::InvalidOutput, "{end}");
    }
}

#[test]
fn a_programs_damaged_frame_is_reported() {
    let reply = b"{\"delta\":\"not\n{\"delta\":\"go\",\"done\":true}";
    let decoded = decode(&framed("jsonl"), &[reply], &Ending::Exited(0));
    assert_eq!((decoded.failure, decoded.warnings.len()), (None, 1));
}

#[test]
fn half_an_emoji_does_not_cost_its_frame() {
    let frame = r#"{"delta":"a\ud83d \ude00 \ud83d\ud83d\ude00 \\ud83d","done":true}"#;
    for (framing, prefix) in [("json", ""), ("jsonl", ""), ("sse", "data: ")] {
        let reply = [prefix.as_bytes(), frame.as_bytes()];
        let decoded = decode(&framed(framing), &reply, &Ending::Exited(0));
        assert_eq!(decoded.output, "a\u{fffd} \u{fffd} \u{fffd}😀 \\ud83d", "{framing}");
        assert_eq!(decoded.failure, None);
    }
}

#[test]
fn a_frame_too_long_to_read_may_have_been_a_write() {
    for (length, may_have_written) in [(100, false), (300, true)] {
        let frame = json!({"tool": "Read", "input": "a".repeat(length)}).to_string();
        let decoded = decode(&framed("jsonl"), &[frame.as_bytes()], &Ending::Exited(1));
        assert_eq!(decoded.ran_writing_tool, may_have_written);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_answer_does_not_depend_on_how_the_bytes_arrive(answer in "[a-zé🙂\n\"]{0,12}x", size in 1..20usize) {
        let frame = json!({"delta": answer, "done": true});
        for (provider, reply) in [
            (provider(TEXT), answer.clone()),
            (framed("json"), format!("[warn] noise\n{frame:#}\nbye")),
            (framed("jsonl"), format!("{}\r\n{{not json\n{frame}", "noise ".repeat(50))),
            (framed("sse"), format!(": ping\r\n\r\nevent: x\ndata: {}\n\ndata: [DONE]\n\n", format!("{frame:#}").replace('\n', "\ndata:"))),
        ] {
            let decoded = decode(&provider, &reply.as_bytes().chunks(size).collect::<Vec<_>>(), &Ending::Exited(0));
            prop_assert_eq!((&decoded.output, decoded.failure, decoded.warnings.len()), (&answer, None, 0));
        }
    }

    #[test]
    fn a_rule_reads_stderr_by_the_line_however_it_arrives(padding in 0..5000usize, size in 1..5000usize) {
        let rule = "stderr = { when.stderr.contains = 'refused', tool_error = '{{stderr}}' }";
        let provider = provider(&format!("output = 'jsonl'\n{RULES}\n{rule}"));
        let said = format!("refused {}\r\nfine\n\x1b[31mrefused é\x1b[0m", "a".repeat(padding));
        let mut decoder = provider.decoder(None, 200);
        for piece in said.as_bytes().chunks(size) {
            decoder.stderr(piece);
        }
        decoder.stdout(br#"{"stderr":"refused","text":"A","done":true}"#);
        let warnings = decoder.finish(&Ending::Exited(0), false).warnings;
        prop_assert_eq!(warnings, ["2 tool calls failed; the last: refused é"]);
    }

    #[test]
    fn random_bytes_are_never_success(bytes in prop::collection::vec(any::<u8>(), 0..300)) {
        for framing in ["json", "jsonl", "sse"] {
            prop_assert!(decode(&framed(framing), &[&bytes], &Ending::Exited(0)).failure.is_some());
        }
    }
}
