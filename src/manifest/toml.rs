use std::sync::Arc;

use serde_json::Number;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Data, Entry, Node, Table, pasted, too_deep};
use crate::diagnostic::{Diagnostic, Origin, Source};

/// The parser's own limit, which only its message tells from other errors.
const MAX_DEPTH: usize = 80;

pub fn parse(source: &Arc<Source>, max_depth: usize) -> Result<Node, Diagnostic> {
    let root = DeTable::parse(&source.text).map_err(|error| {
        let origin = Origin::new(source, error.span().unwrap_or(0..0));
        if error.message().contains("recursion") {
            return too_deep(&origin, max_depth.min(MAX_DEPTH));
        }
        if let Some(cause) = pasted::behind_error(source, origin.offset()) {
            return cause;
        }
        Diagnostic::error("syntax", &origin, format!("not valid TOML: {}", error.message()))
            .with_hint("each line is `key = value`, with text in straight quotes and no key twice")
    })?;
    let data = Data::Table(table(source, root.into_inner())?.into());
    Ok(Node { data, origin: Origin::start_of(source) })
}

fn table(source: &Arc<Source>, parsed: DeTable<'_>) -> Result<Table, Diagnostic> {
    let mut entries: Vec<_> = parsed.into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
        .into_iter()
        .map(|(key, value)| {
            let entry = Entry { key: Origin::new(source, key.span()), value: node(source, value)? };
            Ok((key.into_inner().into_owned(), entry))
        })
        .collect()
}

fn node(source: &Arc<Source>, parsed: Spanned<DeValue<'_>>) -> Result<Node, Diagnostic> {
    let origin = Origin::new(source, parsed.span());
    let number = |number: Option<Number>| {
        number.map(Data::Number).ok_or_else(|| {
            Diagnostic::error("syntax", &origin, "this number is out of range")
                .with_hint("put it in quotes if it is text")
        })
    };
    let data = match parsed.into_inner() {
        DeValue::String(text) => Data::Text(text.into_owned()),
        DeValue::Boolean(flag) => Data::Bool(flag),
        DeValue::Datetime(_) => Data::Text(origin.text().to_owned()),
        DeValue::Integer(digits) => {
            number(i64::from_str_radix(digits.as_str(), digits.radix()).ok().map(Number::from))?
        }
        DeValue::Float(digits) => number(digits.as_str().parse().ok().and_then(Number::from_f64))?,
        DeValue::Array(items) => {
            Data::List(items.into_iter().map(|item| node(source, item)).collect::<Result<_, _>>()?)
        }
        DeValue::Table(entries) => Data::Table(table(source, entries)?.into()),
    };
    Ok(Node { data, origin })
}
