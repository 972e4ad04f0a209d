//! What changed between two values.

use std::fmt;
use std::hash::Hash;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use similar::DiffTag;

use super::json::spell;
use super::redact::placeholder;
use crate::run::text_diff;

/// How many characters of a value are shown.
const WIDTH: usize = 80;

/// After this long, an alignment settles for a coarser result.
const ALIGNMENT_TIMEOUT: Duration = Duration::from_secs(2);

/// One difference. Values are JSON text, and a side that lacks the value has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    path: String,
    old: Option<String>,
    new: Option<String>,
}

/// Lists the differences. A placeholder for a secret is the same as any secret.
pub fn changes(old: &Value, new: &Value) -> Vec<Change> {
    let mut found = Changes(Vec::new());
    found.between("", Some(old), Some(new));
    found.0
}

struct Changes(Vec<Change>);

impl Changes {
    fn between(&mut self, path: &str, old: Option<&Value>, new: Option<&Value>) {
        match (old, new) {
            _ if old == new => {}
            (Some(Value::Object(old)), Some(Value::Object(new))) => self.in_members(path, old, new),
            (Some(Value::Array(old)), Some(Value::Array(new))) => self.in_items(path, old, new),
            (Some(Value::String(old)), Some(Value::String(new))) if same_text(old, new) => {}
            (Some(Value::String(old)), Some(Value::String(new)))
                if is_long_text(old) || is_long_text(new) =>
            {
                self.in_lines(path, old, new);
            }
            _ => {
                self.0.push(Change { path: path.into(), old: old.map(spell), new: new.map(spell) })
            }
        }
    }

    fn in_members(&mut self, path: &str, old: &Map<String, Value>, new: &Map<String, Value>) {
        let mut added: Vec<_> = new.keys().filter(|key| !old.contains_key(*key)).collect();
        for (key, value) in old {
            let revealed = || {
                let key = Some(key).filter(|key| placeholder::is_in(key))?;
                new.get(added.remove(added.iter().position(|other| same_text(key, other))?))
            };
            self.between(&member_path(path, key), Some(value), new.get(key).or_else(revealed));
        }
        for key in added {
            self.between(&member_path(path, key), None, new.get(key));
        }
    }

    fn in_items(&mut self, path: &str, old: &[Value], new: &[Value]) {
        let blocks = if old.len() == new.len() {
            vec![(0..old.len(), 0..new.len())]
        } else {
            unequal_blocks(old, new)
        };
        for (a, b) in blocks.into_iter().flat_map(side_by_side) {
            let path = format!("{path}[{}]", a.or(b).unwrap_or_default());
            self.between(&path, a.and_then(|a| old.get(a)), b.and_then(|b| new.get(b)));
        }
    }

    fn in_lines(&mut self, path: &str, old: &str, new: &str) {
        let [old, new] = [old, new].map(|text| text.split('\n').collect::<Vec<_>>());
        for (a, b) in unequal_blocks(&old, &new).into_iter().flat_map(side_by_side) {
            let line = |lines: &[&str], at: Option<usize>| Some(Value::from(*lines.get(at?)?));
            let path = format!("{path} line {}", a.or(b).unwrap_or_default() + 1);
            self.between(&path, line(&old, a).as_ref(), line(&new, b).as_ref());
        }
    }
}

pub fn same_text(a: &str, b: &str) -> bool {
    a == b || placeholder::reveal(a, b).is_some() || placeholder::reveal(b, a).is_some()
}

fn is_long_text(text: &str) -> bool {
    text.len() > WIDTH && text.contains('\n')
}

/// The path is spelled as JSONPath, so that it can be given to `--ignore-path`.
fn member_path(parent: &str, key: &str) -> String {
    let is_plain = key.starts_with(|c: char| !c.is_numeric())
        && key.chars().all(|c| c.is_alphanumeric() || c == '_');
    match (is_plain, parent) {
        (true, "") => key.to_owned(),
        (true, _) => format!("{parent}.{key}"),
        (false, _) => format!("{parent}[{}]", Value::from(key)),
    }
}

/// A stretch of one sequence, and the stretch of the other that stands in its place.
pub type Block = (Range<usize>, Range<usize>);

/// Lines up two sequences, and says of each block whether its sides are equal.
pub fn align<T: Hash + Eq>(old: &[T], new: &[T]) -> impl Iterator<Item = (bool, Block)> + use<T> {
    let deadline = Some(Instant::now() + ALIGNMENT_TIMEOUT);
    let steps = text_diff::align(old, new, deadline);
    steps.into_iter().map(|op| (op.tag() == DiffTag::Equal, (op.old_range(), op.new_range())))
}

fn unequal_blocks<T: Hash + Eq>(old: &[T], new: &[T]) -> Vec<Block> {
    align(old, new).filter_map(|(equal, block)| (!equal).then_some(block)).collect()
}

/// Pairs the places of a block in order, until both sides are used up.
pub fn side_by_side((mut a, mut b): Block) -> impl Iterator<Item = (Option<usize>, Option<usize>)> {
    std::iter::from_fn(move || Some((a.next(), b.next())).filter(|pair| *pair != (None, None)))
}

/// Returns the start of a text, as much as fits on a line.
pub fn shorten(text: &str) -> String {
    excerpt(text, 0)
}

fn excerpt(text: &str, skipped: usize) -> String {
    let mut rest = text.chars().skip(skipped);
    let shown: String = rest.by_ref().take(WIDTH).collect();
    let ellipsis = |needed: bool| if needed { "…" } else { "" };
    format!("{}{shown}{}", ellipsis(skipped > 0), ellipsis(rest.next().is_some()))
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => {
                let shared = old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count();
                // Otherwise two long values could look the same.
                let skipped = if shared > WIDTH * 3 / 4 { shared - WIDTH / 4 } else { 0 };
                write!(f, "~ {path}: {} -> {}", excerpt(old, skipped), excerpt(new, skipped))
            }
            (Some(old), None) => write!(f, "- {path}: {}", shorten(old)),
            (None, new) => write!(f, "+ {path}: {}", shorten(new.as_deref().unwrap_or_default())),
        }
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::recorder::json::tests::{any_value, seeded};

    #[test]
    fn changes_name_their_place() {
        let page = |middle: &str| format!("{}\n{middle}end", "x".repeat(WIDTH));
        let cases = [
            (json!({ "a": 1, "b": 2 }), json!({ "b": 2, "a": 1 }), vec![]),
            (json!({ "a": 1, "b": 2 }), json!({ "a": "1", "c-d": [] }), {
                vec![r#"~ r.a: 1 -> "1""#, "- r.b: 2", r#"+ r["c-d"]: []"#]
            }),
            (json!([1, 2, 3]), json!([0, 1, 2, 3]), vec!["+ r[0]: 0"]),
            (json!([{ "n": 1 }]), json!([{ "n": 2 }]), vec!["~ r[0].n: 1 -> 2"]),
            (json!("a\nb"), json!("a"), vec![r#"~ r: "a\nb" -> "a""#]),
            (json!(page("a\nb\n")), json!(page("b\n")), vec![r#"- r line 2: "a""#]),
            (json!(page("a\n")), json!(page("b\n")), vec![r#"~ r line 2: "a" -> "b""#]),
            (json!({ "<redacted:1>": "k=<redacted:2>" }), json!({ "abc": "k=def" }), vec![]),
        ];
        for (old, new, expected) in cases {
            let found = changes(&json!({ "r": old }), &json!({ "r": new }));
            assert_eq!(found.iter().map(Change::to_string).collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_long_value_is_shown_where_it_differs() {
        let text = |word| json!(format!("{0}{word}{0}", "é".repeat(500)));
        let line = changes(&text("old"), &text("new"))[0].to_string();
        assert!(line.contains("éoldé") && line.contains("énewé"), "{line}");
        assert!(line.chars().count() < 3 * WIDTH, "{line}");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_equal_values_have_no_changes(old in any_value(), new in any_value()) {
            prop_assert_eq!(changes(&old, &new).is_empty(), old == new);
        }
    }
}
