//! The content of a message, which model APIs write as text, as a part or as a list of parts.

use std::borrow::Cow;

use serde_json::Value;

use super::as_text;

const TEXT_TYPES: [&str; 3] = ["text", "text_delta", "output_text"];

/// The words of `content`, and never its JSON. A part that is a thought or an image has none.
pub fn content_text(content: &Value) -> Cow<'_, str> {
    match content {
        Value::Null => "".into(),
        Value::Array(parts) => parts.iter().map(content_text).collect::<String>().into(),
        Value::Object(_) => {
            let is_text = content["type"].as_str().is_none_or(|kind| TEXT_TYPES.contains(&kind));
            if is_text && content["thought"] != true {
                content_text(&content["text"])
            } else {
                "".into()
            }
        }
        scalar => as_text(scalar),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn content_in_any_shape_gives_only_its_words() {
        for (content, words) in [
            (json!("{}"), "{}"),
            (json!(4), "4"),
            (json!({ "type": "text", "text": "a" }), "a"),
            (json!(["a", null, { "text": "b" }, { "type": "output_text", "text": "c" }]), "abc"),
            (json!([{ "type": "reasoning", "text": "a" }, { "thought": true, "text": "b" }]), ""),
            (json!({ "image_url": { "url": "a" } }), ""),
        ] {
            assert_eq!(content_text(&content), words, "{content}");
        }
    }
}
