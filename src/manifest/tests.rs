use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use super::testing::{seeded, toml, yaml};
use super::*;
use crate::run::{Thinking, Tools};

fn rejected(syntax: Syntax, text: &str) -> Diagnostic {
    parse(&Source::new("file", text), syntax, 64).unwrap_err()
}

#[test]
fn yaml_is_1_2() {
    let tree = yaml("off: no\nzip: 010\nflag: true\nversion: 1.10\n401: ~");
    assert_eq!(
        tree.to_json(),
        json!({"off": "no", "zip": "010", "flag": true, "version": 1.1, "401": null})
    );
    assert_eq!(tree.get("version").unwrap().as_text(), Some("1.10"));
}

#[test]
fn an_empty_file_is_an_empty_table() {
    for tree in [toml(""), yaml(""), yaml("# nothing\n"), yaml("---\n")] {
        assert_eq!(tree.to_json(), json!({}));
    }
}

#[test]
fn values_know_their_place_after_a_bom_crlf_and_wide_characters() {
    for tree in
        [toml("\u{feff}a = 'é'\r\nb = ['é', 7]\r\n"), yaml("\u{feff}a: é\r\nb:  ['é', 7]\r\n")]
    {
        let Data::List(items) = &tree.get("b").unwrap().data else { panic!("not a list") };
        assert_eq!(items[1].origin.line_and_column(), (2, 11));
    }
}

#[test]
fn a_syntax_error_has_its_line() {
    for (syntax, text) in [
        (Syntax::Toml, "a = 1\nb = oops\n"),
        (Syntax::Toml, "a = 1\na = 2\n"),
        (Syntax::Yaml, "a: 1\nb: c: d\n"),
        (Syntax::Yaml, "a: 1\na: 2\n"),
    ] {
        let problem = rejected(syntax, text);
        assert_eq!((problem.code, problem.origin.line_and_column().0), ("syntax", 2), "{problem}");
    }
}

#[test]
fn what_was_pasted_along_is_named() {
    for (syntax, text, cause, place) in [
        (Syntax::Yaml, "```yaml\na: 1\n```\n", "code fence", (1, 1)),
        (Syntax::Yaml, "a: 1\n```\n", "code fence", (2, 1)),
        (Syntax::Toml, "```toml\na = 1\n```\n", "code fence", (1, 1)),
        (Syntax::Yaml, "a:\u{a0}1\nb:\u{a0}2\n", "no-break space", (1, 3)),
        (Syntax::Yaml, "a:\u{a0}1\nb: 2\n", "no-break space", (1, 3)),
        (Syntax::Yaml, "a: 1\nb:\u{a0}2\nc: 3\n", "no-break space", (2, 3)),
        (Syntax::Yaml, "a:\n  b:\n  \u{a0}\u{a0}c: 1\n", "no-break space", (3, 3)),
        (Syntax::Toml, "a = 1\nb\u{a0}= 2\n", "no-break space", (2, 2)),
    ] {
        let problem = rejected(syntax, text);
        assert!(problem.message.contains(cause), "{text}: {problem}");
        assert_eq!(problem.origin.line_and_column(), place, "{text}");
    }
    let text = yaml("a: |\n  ```\n  \u{a0}b:\u{a0}c\n");
    assert_eq!(text.to_json(), json!({"a": "```\n\u{a0}b:\u{a0}c\n"}));
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    let deep = format!("{}{}", "[".repeat(70), "]".repeat(70));
    assert_eq!(rejected(Syntax::Toml, &format!("a = {deep}")).code, "too-deep");
    assert_eq!(rejected(Syntax::Yaml, &format!("a: {deep}")).code, "too-deep");

    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    let bomb = format!("a0: &a0 x\n{}", levels.collect::<String>());
    assert_eq!(rejected(Syntax::Yaml, &bomb).code, "too-large");
}

#[test]
fn front_matter_is_split_from_its_body() {
    let source = Source::new("role.md", "\n--- \r\nmodel: m\r\n---\r\nBody\n---\nMore");
    let split = FrontMatter::split(&source).unwrap();
    let header = split.parse_header(64).unwrap();
    assert_eq!(split.body, "Body\n---\nMore");
    assert_eq!(header.get("model").unwrap().origin.line_and_column(), (3, 8));
    assert!(FrontMatter::split(&Source::new("role.md", "---\nmodel: m\n")).is_err());
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Sample {
    name: Option<Located<String>>,
    count: u64,
    thinking: Option<Thinking>,
    tools: Option<Tools>,
    anything: Option<Node>,
}

#[test]
fn reading_takes_commas_and_any_letter_case() {
    let mut problems = Vec::new();
    let tree = yaml("name: 4.10\nthinking: High\ntools: Read, grep\nanything: [1]");
    let sample: Sample = read(&tree, &mut problems).unwrap();
    assert_eq!(problems, []);
    assert_eq!(sample.name.unwrap().value, "4.10");
    assert_eq!(sample.thinking, Some(Thinking::High));
    assert_eq!(sample.tools, "read grep".parse().ok());
    assert_eq!(sample.anything.unwrap().to_json(), json!([1]));
}

#[test]
fn reading_reports_every_mistake_in_one_pass() {
    let mut problems = Vec::new();
    let sample: Sample =
        read(&yaml("nmae: x\ncount: -1\ntools: read, grpe\nname: []"), &mut problems).unwrap();
    let found: Vec<_> = problems.iter().map(ToString::to_string).collect();
    assert_eq!(
        found,
        [
            "test.yaml:1:1: unknown key `nmae` (did you mean `name`?)",
            "test.yaml:2:8: expected a whole number from 0 up, found a number (write it like 4000, without quotes)",
            "test.yaml:3:14: unknown tool `grpe` (did you mean `grep`?)",
            "test.yaml:4:7: expected text, found a list (write it like \"this\", in quotes)",
        ]
    );
    assert_eq!(sample.count, 0);
}

#[test]
fn tables_merge_and_everything_else_is_replaced() {
    let parent = toml(
        r#"
        list = [1, 2]
        branch = { when = "a", then = 1, else = 2 }
        rule = { when = { a = 1 }, text = "kept" }
        models = { "m-1.5" = {}, other = {} }
        "#,
    );
    let child = yaml(
        "{unset: [models.m-1.5], list: [3], branch: {when: b, then: 3}, rule: {when: {b: 2}}}",
    );
    let mut problems = Vec::new();
    let merged = extend(parent, child, &mut problems);
    assert_eq!(problems, []);
    assert_eq!(
        merged.to_json(),
        json!({
            "list": [3],
            "branch": {"when": "b", "then": 3},
            "rule": {"when": {"b": 2}, "text": "kept"},
            "models": {"other": {}},
            "unset": ["models.m-1.5"],
        })
    );
    let inherited = merged.get("rule").and_then(|rule| rule.get("text")).unwrap();
    assert_eq!(inherited.origin.to_string(), "test.toml:4:43");
}

#[test]
fn a_key_that_the_parent_has_reworked_away_can_still_be_unset() {
    for (path, is_known) in [("a.b", true), ("a.b.gone", true), ("a.bb", false), ("c", false)] {
        let (parent, mut problems) = (toml("reworked = ['a.b']"), Vec::new());
        extend(parent, toml(&format!("unset = ['{path}']")), &mut problems);
        assert_eq!(problems.is_empty(), is_known, "{path}");
    }
}

fn any_table() -> impl Strategy<Value = Value> {
    let table = |values: BoxedStrategy<Value>| {
        prop::collection::btree_map("[a-c]", values, 0..4).prop_map(Value::from_iter).boxed()
    };
    let scalar = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        "[ -~é\n]{0,12}".prop_map(Value::from),
    ];
    let nested = scalar.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), table(inner)]
    });
    table(nested.boxed())
}

fn merged(parent: &Value, child: &Value) -> Value {
    extend(yaml(&parent.to_string()), yaml(&child.to_string()), &mut Vec::new()).to_json()
}

fn assert_overlays(result: &Value, parent: Option<&Value>, child: &Value) {
    let (Some(Value::Object(below)), Value::Object(above)) = (parent, child) else {
        return assert_eq!(result, child);
    };
    for (key, value) in above {
        assert_overlays(&result[key], below.get(key), value);
    }
    for (key, value) in below.iter().filter(|(key, _)| !above.contains_key(*key)) {
        assert_eq!(&result[key], value);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn toml_and_yaml_give_the_same_tree(value in any_table()) {
        prop_assert_eq!(&toml(&::toml::to_string(&value).unwrap()).to_json(), &value);
        prop_assert_eq!(&yaml(&serde_saphyr::to_string(&value).unwrap()).to_json(), &value);
    }

    #[test]
    fn any_text_gives_a_tree_or_a_diagnostic_that_renders(text in "[-a-c0-9é:=&*!|>#'\"\\[\\]{},. \t\n]{0,40}") {
        for syntax in [Syntax::Toml, Syntax::Yaml] {
            if let Err(problem) = parse(&Source::new("file", &text), syntax, 64) {
                prop_assert!(problem.render(false).starts_with("error["));
            }
        }
    }

    #[test]
    fn the_child_wins_and_the_rest_is_inherited(parent in any_table(), child in any_table()) {
        let result = merged(&parent, &child);
        assert_overlays(&result, Some(&parent), &child);
        prop_assert_eq!(merged(&result, &child), result);
    }
}
