//! Fills serde types from a tree. Unlike an ordinary deserializer it goes on after a mistake, with
//! an empty value in its place, so that one pass finds them all.

use std::borrow::{Borrow, Cow};
use std::cell::{Cell, RefCell};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use super::{Data, Entry, Node};
use crate::diagnostic::{Diagnostic, Origin};

/// Reads a `T`, adding to `problems` each unknown key and each value of the wrong kind. The result
/// is fit only for finding more problems if any was added.
///
/// Text is taken for a list that was typed with commas, and a choice in any letter case.
pub fn read<T: DeserializeOwned>(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<T> {
    read_beside(node, &[], problems)
}

/// As [`read`], from a table that may also have `others`, keys which the caller reads itself.
pub fn read_beside<T: DeserializeOwned>(
    node: &Node,
    others: &[&str],
    problems: &mut Vec<Diagnostic>,
) -> Option<T> {
    let found = RefCell::default();
    let result = T::deserialize(Reader { node: Cow::Borrowed(node), others, problems: &found });
    problems.append(&mut found.borrow_mut());
    result
        .map_err(|Refusal { message, origin }| {
            problems.push(Diagnostic::error(
                "invalid-value",
                origin.as_ref().unwrap_or(&node.origin),
                message,
            ));
        })
        .ok()
}

/// A value that keeps its place in the file. Only [`read`] can fill it.
#[derive(Clone, Debug)]
pub struct Located<T> {
    pub value: T,
    pub origin: Origin,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for Located<T> {}

impl<T: Hash> Hash for Located<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.value.hash(state);
    }
}

impl Borrow<str> for Located<String> {
    fn borrow(&self) -> &str {
        &self.value
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        T::inline_schema()
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn schema_id() -> Cow<'static, str> {
        T::schema_id()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

// Serde has no way to pass a foreign value from a deserializer to a type. So a type asks by one of
// these names, and the reader leaves the value in `HANDOVER` just before it calls the visitor.
const ASKS_FOR_ORIGIN: &str = "$relay::Located";
const ASKS_FOR_NODE: &str = "$relay::Node";

thread_local! {
    static HANDOVER: Cell<Option<Node>> = const { Cell::new(None) };
}

struct Receive<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Receive<T> {
    type Value = (Node, T);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value of a manifest")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Result<Self::Value, D::Error> {
        let node = HANDOVER.take().ok_or_else(|| de::Error::custom("not read from a manifest"))?;
        Ok((node, T::deserialize(inner)?))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (node, value) =
            deserializer.deserialize_newtype_struct(ASKS_FOR_ORIGIN, Receive(PhantomData))?;
        Ok(Self { value, origin: node.origin })
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (node, de::IgnoredAny) =
            deserializer.deserialize_newtype_struct(ASKS_FOR_NODE, Receive(PhantomData))?;
        Ok(node)
    }
}

/// A type's own objection to a value, after which reading cannot go on.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Refusal {
    message: String,
    origin: Option<Origin>,
}

impl de::Error for Refusal {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), origin: None }
    }
}

struct Reader<'a> {
    node: Cow<'a, Node>,
    others: &'a [&'a str],
    problems: &'a RefCell<Vec<Diagnostic>>,
}

impl Reader<'_> {
    fn child<'b>(&'b self, node: &'b Node) -> Reader<'b> {
        Reader { node: Cow::Borrowed(node), others: &[], problems: self.problems }
    }

    fn text_at(&self, text: &str, origin: Origin) -> Reader<'_> {
        let node = Node { data: Data::Text(text.to_owned()), origin };
        Reader { node: Cow::Owned(node), others: &[], problems: self.problems }
    }

    fn report(&self, problem: Diagnostic) {
        self.problems.borrow_mut().push(problem);
    }

    fn stand_in<T: Default>(&self, expected: &str, example: &str) -> T {
        let message = format!("expected {expected}, found {}", self.node.kind());
        let problem = Diagnostic::error("wrong-type", &self.node.origin, message);
        self.report(problem.with_hint(format!("write it like {example}")));
        T::default()
    }

    fn locate<T>(&self, result: Result<T, Refusal>) -> Result<T, Refusal> {
        result.map_err(|mut refusal| {
            refusal.origin.get_or_insert_with(|| self.node.origin.clone());
            refusal
        })
    }

    fn visit_table<'de, V: Visitor<'de>>(
        &self,
        visitor: V,
        keep: impl Fn(&str, &Entry) -> bool,
    ) -> Result<V::Value, Refusal> {
        let table = match &self.node.data {
            Data::Table(table) => Some(&**table),
            Data::Null => None,
            _ => self.stand_in("a table", "{ key = value }"),
        };
        let entries = table.into_iter().flatten().filter(|(key, entry)| keep(key, entry));
        let readers = entries
            .map(|(key, entry)| (self.text_at(key, entry.key.clone()), self.child(&entry.value)));
        self.locate(visitor.visit_map(MapDeserializer::new(readers)))
    }
}

impl<'de> IntoDeserializer<'de, Refusal> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! forward_to {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Refusal;

    forward_to!(deserialize_u64: deserialize_u8 deserialize_u16 deserialize_u32);
    forward_to!(deserialize_str: deserialize_string deserialize_identifier);
    forward_to_deserialize_any!(i8 i16 i32 i64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct);

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let result = match &self.node.data {
            Data::Null => visitor.visit_unit(),
            Data::Bool(flag) => visitor.visit_bool(*flag),
            Data::Number(number) => {
                number.clone().deserialize_any(visitor).map_err(de::Error::custom)
            }
            Data::Text(text) => visitor.visit_str(text),
            Data::List(_) => return self.deserialize_seq(visitor),
            Data::Table(_) => return self.deserialize_map(visitor),
        };
        self.locate(result)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        visitor.visit_bool(match self.node.data {
            Data::Bool(flag) => flag,
            _ => self.stand_in("a boolean", "true or false, without quotes"),
        })
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let whole = match &self.node.data {
            Data::Number(number) => number.as_u64(),
            _ => None,
        };
        let whole = whole
            .unwrap_or_else(|| self.stand_in("a whole number from 0 up", "4000, without quotes"));
        self.locate(visitor.visit_u64(whole))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let text =
            self.node.as_text().unwrap_or_else(|| self.stand_in("text", "\"this\", in quotes"));
        self.locate(visitor.visit_str(text))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        match self.node.data {
            Data::Null => visitor.visit_none(),
            _ => {
                let result = visitor.visit_some(self.child(&self.node));
                self.locate(result)
            }
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        match name {
            ASKS_FOR_NODE => HANDOVER.set(Some(Node::clone(&self.node))),
            ASKS_FOR_ORIGIN => {
                HANDOVER.set(Some(Node { data: Data::Null, origin: self.node.origin.clone() }))
            }
            _ => {}
        }
        self.locate(visitor.visit_newtype_struct(self.child(&self.node)))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        let items: Vec<_> = match &self.node.data {
            Data::List(items) => items.iter().map(|item| self.child(item)).collect(),
            Data::Text(list) => {
                let items = list.split(',').map(str::trim).filter(|item| !item.is_empty());
                items.map(|item| self.text_at(item, self.node.origin.narrowed_to(item))).collect()
            }
            Data::Null => Vec::new(),
            _ => self.stand_in("a list", "[\"a\", \"b\"]"),
        };
        self.locate(visitor.visit_seq(SeqDeserializer::new(items.into_iter())))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Refusal> {
        self.visit_table(visitor, |_, _| true)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        self.visit_table(visitor, |key, entry| {
            let known = fields.contains(&key);
            if !known && !self.others.contains(&key) {
                let keys = fields.iter().chain(self.others);
                self.report(Diagnostic::unknown("unknown-key", &entry.key, "key", key, keys));
            }
            known
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        choices: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Refusal> {
        let written = self.node.as_text().unwrap_or(self.node.kind());
        let choice = choices
            .iter()
            .find(|choice| choice.eq_ignore_ascii_case(written.trim()))
            .or_else(|| {
                let what = name.to_lowercase();
                self.report(Diagnostic::unknown(
                    "unknown-value",
                    &self.node.origin,
                    &what,
                    written,
                    choices,
                ));
                choices.first()
            });
        self.locate(visitor.visit_enum(choice.copied().unwrap_or_default().into_deserializer()))
    }
}
