use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::json;

use super::*;
use crate::manifest::testing::seeded;

/// Adds a server and takes it out again, and returns the text after each step.
fn round_trip(file: &str, original: &str) -> (String, String) {
    let parse = |text: &str| Document::parse(Path::new(file), text).unwrap();
    let entry = json!({"command": "/a \"b\"\\/relay", "args": ["mcp"]});
    let mut document = parse(original);
    let mut expected = document.data.clone();
    let had_table = expected.get("servers").is_some();
    document.update(&["servers"], "relay", None, &entry);
    let added = document.text();

    let mut document = parse(&added);
    expected["servers"]["relay"] = entry;
    assert_eq!(document.data, expected, "{added}");
    document.remove(&["servers"], "relay");
    if !had_table {
        document.remove(&[], "servers");
    }
    (added, document.text())
}

/// Text as editors save it.
fn saved(text: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    (text, select(&["", BOM][..]), select(&["\n", "\r\n"][..]), select(&["", "\n"][..]))
        .prop_map(|(text, bom, newline, end)| format!("{bom}{text}{end}").replace('\n', newline))
}

fn json_file() -> impl Strategy<Value = String> {
    let servers = select(
        &[
            r#""other": 1"#,
            r#""servers": {}"#,
            r#""servers": {"a": {"command": "a"}}"#,
            "\"servers\": {\n\t\t// mine\n\t\t\"a\": {} // too\n\t}",
        ][..],
    );
    let others = subsequence(
        vec![r#""é": "\u00e9\ud83d""#, r#"/* why */ "n": 1.50"#, r#""l": [1,2]"#],
        0..=3,
    );
    let layout = select(
        &[
            ("{", ",", "}"),
            ("{ ", ", ", " }"),
            ("{\n  ", ",\n  ", "\n}"),
            ("// top\n{\n\t", ", // next\n\n\t", ",\n}"),
            ("{\n    ", ",\n    ", " // last\n    // end\n}"),
        ][..],
    );
    (servers, others, layout, any::<bool>()).prop_map(|(servers, mut fields, layout, first)| {
        fields.insert(if first { 0 } else { fields.len() }, servers);
        format!("{}{}{}", layout.0, fields.join(layout.1), layout.2)
    })
}

fn toml_file() -> impl Strategy<Value = String> {
    let parts = vec![
        "# top",
        "model   = 'x' # why",
        "text = \"\"\"\ntwo\nlines\"\"\"",
        "\n[servers.a]\ncommand = \"a\"",
        "[[list]]\nn = 1_000",
        "\n# about\n[other]\n# off = true",
    ];
    subsequence(parts, 1..=6).prop_map(|parts| parts.join("\n"))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, ..seeded() })]

    #[test]
    fn removing_restores_json(original in saved(json_file())) {
        prop_assert_eq!(round_trip("a.json", &original).1, original);
    }

    #[test]
    fn removing_restores_toml(original in saved(toml_file())) {
        let (added, restored) = round_trip("a.toml", &original);
        prop_assert!(added.starts_with(&original), "{added}");
        prop_assert_eq!(restored, original);
    }
}

#[test]
fn each_line_keeps_its_own_ending() {
    let original = "a = 1\r\nb = 2\n";
    let (added, restored) = round_trip("a.toml", original);
    assert!(added.starts_with("a = 1\r\nb = 2\n\r\n[servers.relay]\r\n"), "{added:?}");
    assert_eq!(restored, original);
}

#[test]
fn toml_servers_may_be_inline_or_dotted() {
    for original in ["servers = { a = { command = 'a' } }\n", "servers.a.command = 'a'\n"] {
        let restored = round_trip("a.toml", original).1;
        assert_eq!(restored.replace(' ', ""), original.replace(' ', ""));
    }
}

#[test]
fn comments_above_a_removed_section_stay_in_their_place() {
    let text = "a = 1\n# b = 2\n\n[servers.relay]\nc = 3\n\n[other]\n";
    let mut document = Document::parse(Path::new("a.toml"), text).unwrap();
    document.remove(&["servers"], "relay");
    assert_eq!(document.text(), "a = 1\n# b = 2\n\n[other]\n");
}
