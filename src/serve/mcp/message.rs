//! Reads what a client sends, and words the JSON-RPC error for what cannot be served.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::bytes::Regex;
use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, ProtocolVersion, RequestId};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::run::text;

/// The answers to a batch are held until the last has come.
const LARGEST_BATCH: usize = 1024;

/// A message to serve, or `None` for one that gets no answer.
pub type Reading = Result<Option<ClientJsonRpcMessage>, Refusal>;

/// What one line, or the body of one request, holds.
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub enum Incoming {
    One(Reading),
    Batch(Vec<Reading>),
}

/// The error for something that never reaches a handler.
pub struct Refusal {
    id: Option<RequestId>,
    error: Box<ErrorData>,
}

impl Incoming {
    pub fn read(bytes: &[u8], revision: &ProtocolVersion) -> Self {
        let text = text::mend_json(bytes);
        let text = text.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            Self::One(Ok(None))
        } else if text.starts_with('[') {
            read_batch(text, revision).map_or_else(|refusal| Self::One(Err(refusal)), Self::Batch)
        } else {
            Self::One(read_one(text))
        }
    }
}

fn read_one(text: &str) -> Reading {
    match serde_json::from_str(text) {
        // relay asks its client nothing, so a response concerns nobody.
        Ok(ClientJsonRpcMessage::Response(_) | ClientJsonRpcMessage::Error(_)) => Ok(None),
        Ok(message) => Ok(Some(message)),
        Err(_) => {
            let value: Value = serde_json::from_str(text).map_err(Refusal::not_json)?;
            let has = |field| value.get(field).is_some();
            let is_notification = value["method"].is_string() && !has("id");
            let is_response = !has("method") && (has("result") || has("error"));
            if is_notification || is_response {
                return Ok(None);
            }
            Err(Refusal::invalid(
                RequestId::deserialize(&value["id"]).ok(),
                "a request has `jsonrpc: \"2.0\"`, a string or integer `id`, a `method`, and \
                 perhaps an object of `params`",
            ))
        }
    }
}

fn read_batch(text: &str, revision: &ProtocolVersion) -> Result<Vec<Reading>, Refusal> {
    let items: Vec<&RawValue> = serde_json::from_str(text).map_err(Refusal::not_json)?;
    if *revision != ProtocolVersion::V_2025_03_26 {
        return Err(Refusal::invalid(None, "only revision 2025-03-26 has batches"));
    }
    if !(1..=LARGEST_BATCH).contains(&items.len()) {
        return Err(Refusal::invalid(None, &format!("a batch has 1 to {LARGEST_BATCH} messages")));
    }
    let mut ids = HashSet::new();
    let read_item = |item: &RawValue| {
        let message = read_one(item.get())?;
        if let Some(ClientJsonRpcMessage::Request(request)) = &message {
            let refuse = |why| Err(Refusal::invalid(Some(request.id.clone()), why));
            if matches!(request.request, ClientRequest::InitializeRequest(_)) {
                return refuse("`initialize` cannot be part of a batch");
            }
            if !ids.insert(request.id.clone()) {
                return refuse("this id is used twice in the batch");
            }
        }
        Ok(message)
    };
    Ok(items.into_iter().map(read_item).collect())
}

impl Refusal {
    /// For a message of which only the two ends were kept. Some clients write the id before the
    /// params, and others after.
    pub fn too_long(start: &[u8], end: &[u8], limit: usize) -> Self {
        static PLACES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let id = r#""id"\s*:\s*(-?\d+|"[^"\\]*")\s*"#;
            let other = r#""(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*"#;
            [
                format!(r"^\s*\{{\s*(?:{other},\s*)*{id},"),
                format!(r",\s*{id}(?:,\s*{other})*\}}\s*$"),
            ]
            .map(|pattern| Regex::new(&pattern).expect("a valid pattern"))
        });
        let found = PLACES[0].captures(start).or_else(|| PLACES[1].captures(end));
        let id = found.and_then(|found| serde_json::from_slice(&found[1]).ok());
        Self::invalid(id, &format!("a message has at most {limit} bytes"))
    }

    fn not_json(error: serde_json::Error) -> Self {
        Self {
            id: None,
            error: ErrorData::parse_error(format!("Parse error: {error}"), None).into(),
        }
    }

    fn invalid(id: Option<RequestId>, why: &str) -> Self {
        Self {
            id,
            error: ErrorData::invalid_request(format!("Invalid request: {why}"), None).into(),
        }
    }

    /// An id that could not be read is null, as in JSON-RPC, until 2025-11-25 leaves it out.
    pub fn response(&self, revision: &ProtocolVersion) -> Value {
        if self.id.is_none() && revision.as_str() >= ProtocolVersion::V_2025_11_25.as_str() {
            json!({ "jsonrpc": "2.0", "error": self.error })
        } else {
            json!({ "jsonrpc": "2.0", "id": self.id, "error": self.error })
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    #[test]
    fn the_id_of_an_overlong_message_is_taken_only_from_its_top_level() {
        for (start, end, id) in [
            (r#"{"jsonrpc":"2.0","id":7,"method":"m","params":{"#, "a\"}}\n", json!(7)),
            (r#"{"method":"m","params":{"id":1,"#, r#"a"},"jsonrpc":"2.0","id":"x"}"#, json!("x")),
            (r#"{"method":"m","params":{"#, r#"a"}, "id": 8, "jsonrpc": "2.0"}"#, json!(8)),
            (r#"{"method":"m","params":{"id":1,"#, r#"a","id":2}}"#, Value::Null),
        ] {
            let refusal = Refusal::too_long(start.as_bytes(), end.as_bytes(), 1);
            assert_eq!(json!(refusal.id), id, "{start} … {end}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_damaged_request_is_served_or_refused_but_never_dropped(
            place in 6..50_usize,
            damage in prop::collection::vec(any::<u8>(), 0..4),
        ) {
            let mut line = br#"{"id":7,"jsonrpc":"2.0","method":"ping","params":{}}"#.to_vec();
            // The key `id` is spared: without it the line would be a notification.
            line.splice(place..=place, damage);
            let incoming = Incoming::read(&line, &ProtocolVersion::V_2025_03_26);
            prop_assert!(matches!(incoming, Incoming::One(Ok(Some(_)) | Err(_))));
        }
    }
}
