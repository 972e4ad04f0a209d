use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Number;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Budget, Error, Location, Options, Spanned, UserMessageFormatter};

use super::{Data, Entry, Node, pasted, too_deep};
use crate::diagnostic::{Diagnostic, Origin, Source};

/// Parses the part of `source` that `range` covers.
pub fn parse(
    source: &Arc<Source>,
    range: Range<usize>,
    max_depth: usize,
) -> Result<Node, Diagnostic> {
    let document = Document { source, range };
    let text = &source.text[document.range.clone()];
    let parsed = serde_saphyr::from_str_with_options::<Option<Spanned<Yaml>>>(
        text,
        options(text.len(), max_depth),
    );
    let origin = Origin::new(source, document.range.start..document.range.start);
    match parsed {
        Ok(Some(root)) => {
            let root = document.node(root);
            let problem = match root.data {
                // With no ordinary space after any colon, the whole file is one piece of text.
                Data::Text(_) => pasted::behind_error(source, root.origin.offset()),
                _ => pasted::in_keys(&root),
            };
            problem.map_or(Ok(Node { origin, ..root }), Err)
        }
        Ok(None) => Ok(Node { origin, data: Data::Table(Arc::default()) }),
        Err(error) => {
            let origin = error.location().map_or(origin, |at| document.origin_of_error(at));
            let reason = error.render_with_formatter(&UserMessageFormatter);
            Err(match error.original_error() {
                Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
                    too_deep(&origin, max_depth)
                }
                Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
                    Diagnostic::error("too-large", &origin, "aliases expand too far")
                        .with_hint("write the values out, or share them with `extends`")
                }
                // The scanner reads ahead through brackets, and meets its own limit first.
                _ if reason.starts_with("recursion limit") => too_deep(&origin, max_depth),
                _ => pasted::behind_error(source, origin.offset()).unwrap_or_else(|| {
                    let reason = reason.rsplit_once(" at line ").map_or(&*reason, |(what, _)| what);
                    Diagnostic::error("syntax", &origin, format!("not valid YAML: {reason}"))
                        .with_hint(
                            "indent with spaces; quote text that holds `: ` or starts with `{`",
                        )
                }),
            })
        }
    }
}

/// YAML 1.2, where `no` and `010` are text. Aliases may multiply a file only a few times.
fn options(length: usize, max_depth: usize) -> Options {
    const EXPANSION: usize = 4;
    const ALLOWANCE: usize = 10_000;

    let mut budget = Budget::default();
    budget.max_depth = max_depth;
    budget.max_nodes = length + ALLOWANCE;
    budget.max_events = 2 * budget.max_nodes;
    budget.max_total_scalar_bytes = EXPANSION * length + 100 * ALLOWANCE;
    let mut options = Options::default();
    options.budget = Some(budget);
    // Whatever the length, or comments would buy a bomb its room.
    options.alias_limits.max_total_replayed_events = 10 * ALLOWANCE;
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.with_snippet = false;
    options
}

struct Document<'a> {
    source: &'a Arc<Source>,
    range: Range<usize>,
}

impl Document<'_> {
    fn origin(&self, location: Location) -> Origin {
        let bytes = |count: Option<u64>| count.and_then(|n| usize::try_from(n).ok()).unwrap_or(0);
        let start = self.range.start + bytes(location.span().byte_offset());
        Origin::new(self.source, start..start + bytes(location.span().byte_len()))
    }

    /// The scanner's errors carry a line and a column, but no offset in bytes.
    fn origin_of_error(&self, location: Location) -> Origin {
        let before = |count: u64| usize::try_from(count).unwrap_or(0).saturating_sub(1);
        let text = &self.source.text[self.range.clone()];
        let line: usize =
            text.split_inclusive('\n').take(before(location.line())).map(str::len).sum();
        let column: usize =
            text[line..].chars().take(before(location.column())).map(char::len_utf8).sum();
        let start = self.range.start + line + column;
        Origin::new(self.source, start..start)
    }

    fn node(&self, parsed: Spanned<Yaml>) -> Node {
        let data = match parsed.value {
            Yaml::Scalar(data) => data,
            Yaml::List(items) => {
                Data::List(items.into_iter().map(|item| self.node(item)).collect())
            }
            Yaml::Table(entries) => {
                let entry = |(key, value): (Spanned<String>, _)| {
                    (key.value, Entry { key: self.origin(key.defined), value: self.node(value) })
                };
                Data::Table(Arc::new(entries.into_iter().map(entry).collect()))
            }
        };
        Node { data, origin: self.origin(parsed.defined) }
    }
}

enum Yaml {
    Scalar(Data),
    List(Vec<Spanned<Yaml>>),
    Table(Vec<(Spanned<String>, Spanned<Yaml>)>),
}

impl<'de> Deserialize<'de> for Yaml {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Each level of nesting costs the parser tens of kilobytes, more than a thread has for 64.
        stacker::maybe_grow(256 << 10, 2 << 20, || deserializer.deserialize_any(AnyYaml))
    }
}

struct AnyYaml;

impl<'de> Visitor<'de> for AnyYaml {
    type Value = Yaml;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a boolean, a list or a table")
    }

    fn visit_unit<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Data::Null))
    }

    fn visit_none<E>(self) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Data::Null))
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Data::Bool(flag)))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Data::Number(number.into())))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Data::Number(number.into())))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Yaml, E> {
        let number =
            Number::from_f64(number).ok_or_else(|| E::custom("a number must be finite"))?;
        Ok(Yaml::Scalar(Data::Number(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Yaml, E> {
        Ok(Yaml::Scalar(Data::Text(text.to_owned())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Yaml::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Yaml, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Yaml::Table)
    }
}
