use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::diagnostic::Diagnostic;
use crate::manifest::testing::{seeded, toml};

fn compile(text: &str, want: Want, policy: Policy) -> (Shape, Reads, Vec<Diagnostic>) {
    let image =
        Variable::record([("url", Variable::SCALAR), ("path", Variable::SCALAR.optional())]);
    let variables = [
        ("task", Variable::SCALAR.tainted(Taint::Request)),
        ("model", Variable::SCALAR.optional()),
        ("key", Variable::SCALAR.tainted(Taint::Secret)),
        ("mode", Variable::of(Kind::Choice(vec!["on".into(), "off".into()]))),
        ("names", Variable::list(Variable::SCALAR)),
        ("images", Variable::list(image)),
        ("event", Variable::FOREIGN),
    ];
    let mut problems = Vec::new();
    let mut compiler = Compiler::new(variables, &mut problems);
    let shape = compiler.optional(toml(&format!("it = {text}")).get("it").unwrap(), want, policy);
    (shape, compiler.into_reads(), problems)
}

fn valid(text: &str, want: Want) -> Shape {
    let (shape, _, problems) = compile(text, want, Policy::Ordinary);
    assert_eq!(problems, [], "{text}");
    shape
}

fn values() -> [(&'static str, Value); 5] {
    let event = json!({
        "n": 401, "zero": 0, "none": null, "text": "Not Found", "list": [{"a": 1}], "version": "1.10.0",
        "wide": (0..40).map(|n| (format!("k{n}"), n)).collect::<Value>(),
    });
    [
        ("task", json!("-a {{b}} <&>")),
        ("mode", json!("on")),
        ("names", json!(["x", "y"])),
        ("images", json!([{"url": "u1", "path": "p1"}, {"url": "u2"}])),
        ("event", event),
    ]
}

#[test]
fn shapes_evaluate() {
    for (shape, expected) in [
        (r#""{{names}}""#, json!(["x", "y"])),
        (r#""{{event.wide.k39}}""#, json!(39)),
        (r#"" {{task}}\n""#, json!(" -a {{b}} <&>\n")),
        (r#"{ a = "{{model}}", b = "{{event.n}}", c = "{{event.none}}" }"#, json!({"b": 401})),
        (r#""{{event.list.[0].a}}/{{event.missing}}""#, json!("1/")),
        (
            r#""{{json (join names ',')}} {{url task}}""#,
            json!(r#""x,y" -a%20%7B%7Bb%7D%7D%20%3C%26%3E"#),
        ),
        (r#""{{trim_end event.version '.0'}}""#, json!("1.10")),
        (r#""{{match event.text 'Is (.)|Not (.)'}} {{match event.n '[0-9]'}}""#, json!("F 4")),
        (r#""{{match event.text '[0-9]'}}""#, json!("")),
        (r#"'{{match event.version "\\.(\\d+)"}}'"#, json!("10")),
        (
            r#"[1, { when = "task", then = [2, [3]] }, { when = "model", then = 4 }]"#,
            json!([1, 2, [3]]),
        ),
        (r#"[{ when = "task", then = "{{names}}" }]"#, json!([["x", "y"]])),
        (r#"{ when = "model", then = 1, else = [2] }"#, json!([2])),
        (r#"{ each = "names", as = "n", then = ["-n", "{{n}}"] }"#, json!(["-n", "x", "-n", "y"])),
        (r#"{ each = "images", as = "i", when = "i.path", then = "{{i.path}}" }"#, json!(["p1"])),
        (
            r#"{ each = "names", as = "n", key = "k{{n}}", then = [1] }"#,
            json!({"kx": [1], "ky": [1]}),
        ),
        (r#"{ to_json = { a = "{{names}}", b = "{{model}}" } }"#, json!(r#"{"a":["x","y"]}"#)),
        (r#"{ a = { raw_json = "null" } }"#, json!({"a": null})),
    ] {
        assert_eq!(
            valid(shape, Want::Anything).evaluate(&Scope::Fields(&values())),
            Some(expected),
            "{shape}"
        );
    }
}

#[test]
fn conditions_hold_or_not() {
    for (condition, holds) in [
        (r#""event.zero""#, true),
        (r#""event.none""#, false),
        (r#"{ model = false, task = true }"#, true),
        (r#"{ event.n = [403, 401] }"#, true),
        (r#"{ "event.n" = "401", mode = "off" }"#, false),
        (r#"[{ mode = "off" }, "task"]"#, true),
        (r#"{ event.text.contains = ["gone", "not found"] }"#, true),
        (r#"{ names.contains = "X" }"#, false),
        (r#"{ event.version.below = "1.9" }"#, false),
        (r#"{ event.version.below = "1.10" }"#, false),
        (r#"{ event.version.below = "1.10.1" }"#, true),
        (r#"{ event.missing.not = "x" }"#, true),
        (r#"{ "event.list.0.a" = 1 }"#, true),
    ] {
        let shape =
            valid(&format!("{{ when = {condition}, then = true, else = false }}"), Want::Anything);
        assert_eq!(shape.evaluate(&Scope::Fields(&values())), Some(json!(holds)), "{condition}");
    }
}

#[test]
fn mistakes_are_found_in_every_branch() {
    use Policy::*;
    for (shape, policy, codes) in [
        (
            r#"[{ when = false, then = "{{tsak}}" }, "{{upper task}}"]"#,
            Ordinary,
            &["unknown-variable", "unknown-helper"][..],
        ),
        (r#"["{{model}}"]"#, Ordinary, &["unguarded"]),
        (r#"[{ when = "model", then = "a", else = "{{model}}" }]"#, Ordinary, &["unguarded"]),
        (r#"[{ when = ["model", "task"], then = "{{model}}" }]"#, Ordinary, &["unguarded"]),
        (r#"[{ when.model = false, then = "a", else = "{{model}}" }]"#, Ordinary, &[]),
        (r#"[{ each = "images", as = "i", then = "{{i.path}}" }]"#, Ordinary, &["unguarded"]),
        (r#"["{{names}}", "-{{images}}", ["a"]]"#, Ordinary, &["wrong-type"; 3]),
        (r#""a b""#, Ordinary, &["wrong-type"]),
        (r#"["{{key}}"]"#, Ordinary, &["misplaced-secret"]),
        (r#"["{{key}}"]"#, MayHoldSecrets, &[]),
        (r#"["{{url task}}"]"#, NoRequestData, &["misplaced-request-data"]),
        (r#"["{{task}}", "{{url task}}"]"#, Url, &["misplaced-request-data"]),
        (r#"[{ when.mode = "of", then = "a" }]"#, Ordinary, &["unknown-value"]),
        (r#"[{ when = "task", than = "a" }]"#, Ordinary, &["unknown-key"]),
        (r#"[{ each = "names", then = "a" }]"#, Ordinary, &["bad-directive"]),
        (r#"["{{#if task}}a{{/if}}", "{{task"]"#, Ordinary, &["bad-template"; 2]),
        (r#"["{{match task '('}}", "{{match task task}}"]"#, Ordinary, &["bad-template"; 2]),
        (r#"["{{match key '.'}}"]"#, Ordinary, &["misplaced-secret"]),
        (r"['C:\{{task}}']", Ordinary, &["escaped-placeholder"]),
    ] {
        let found: Vec<_> =
            compile(shape, Want::Texts, policy).2.iter().map(|problem| problem.code).collect();
        assert_eq!(found, codes, "{shape}");
    }
}

#[test]
fn reads_follow_an_item_to_its_list() {
    let shape = r#"[{ each = "images", as = "i", when = "model", then = "{{i.url}}" }]"#;
    let (_, reads, _) = compile(shape, Want::Texts, Policy::Ordinary);
    assert!(reads.uses("images") && reads.uses("images.url") && !reads.uses("images.path"));
    assert!(reads.mentions("model") && !reads.uses("model") && !reads.mentions("mode"));
}

#[test]
fn a_word_knows_whether_the_request_starts_it() {
    let shape =
        valid(r#"["{{task}}", "--a={{task}}", "{{event.missing}}{{task}}", 1.10]"#, Want::Texts);
    let words = shape.words(&Scope::Fields(&values()));
    let led: Vec<_> = words.iter().map(|word| word.starts_with_request_data).collect();
    assert_eq!((led, words[3].text.as_str()), (vec![true, false, true, false], "1.10"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn data_is_never_split_or_rendered_again(task in "[ -~\n]{0,30}") {
        let shape = valid(r#"["{{task}}", "<{{task}}>"]"#, Want::Texts);
        prop_assert_eq!(shape.texts(&Scope::only("task", &json!(task))), [task.clone(), format!("<{task}>")]);
    }

    #[test]
    fn any_template_is_refused_or_evaluates(inside in "(task|names|json|join|this|\\.\\.|[ .()\\[\\]'\"@#/~0{}]){0,8}") {
        let (shape, _, problems) = compile(&json!(format!("a{{{{{inside}}}}}")).to_string(), Want::Text, Policy::Ordinary);
        prop_assert!(!problems.is_empty() || shape.text(&Scope::Fields(&values())).is_some());
    }
}
