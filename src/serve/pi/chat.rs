//! The host's messages as a chat, and the ids that tie its answers to runs.

use super::handover::is_own_call;
use super::wire::{Author, Block, Content, Message};
use crate::run::Call;
use crate::run::chat::{self, Turns};
use crate::run::text::sha256_hex;

pub struct Chat {
    pub content: chat::Chat,
    /// The text of each turn, as a backend with tools of its own gets it.
    texts: Vec<String>,
    /// When the host has only answered a result that relay handed over: whether it took it.
    pub receipt: Option<Result<(), String>>,
    last_response_id: Option<String>,
    /// Whatever else a backend's session depends on.
    setting: String,
}

impl Chat {
    pub fn read(messages: &[Message], setting: String) -> Self {
        let last_answer = messages.iter().rposition(|message| message.role == Author::Assistant);
        let (earlier, new) = messages.split_at(last_answer.map_or(0, |index| index + 1));
        let content = chat::Chat::read(messages.iter().filter_map(spoken), Turns::Alternating);
        let is_receipt = content.task.is_none() && new.iter().any(answers_own_call);
        let refusal = new.iter().find(|message| message.failed).map(text);
        Self {
            texts: content.texts(),
            content,
            receipt: is_receipt.then(|| refusal.map_or(Ok(()), Err)),
            last_response_id: earlier.last().and_then(|answer| answer.response_id.clone()),
            setting,
        }
    }

    /// What to stamp on an answer, so that the next call can tell whether it follows on from it.
    pub fn response_id(&self, run_id: &str, answer: &str) -> String {
        format!("{run_id}:{}", self.digest(self.texts.iter().map(String::as_str).chain([answer])))
    }

    /// The run that gave the last answer, unless the chat has been edited or compacted since.
    pub fn last_run(&self) -> Option<&str> {
        let (run_id, digest) = self.last_response_id.as_deref()?.rsplit_once(':')?;
        let history = self.texts.split_last()?.1.iter().map(String::as_str);
        (digest == self.digest(history)).then_some(run_id)
    }

    pub fn bytes(&self) -> usize {
        self.texts.iter().map(String::len).sum()
    }

    /// Hosts store it in their sessions, so what goes into it must not change.
    fn digest<'a>(&'a self, texts: impl Iterator<Item = &'a str>) -> String {
        let mut framed = Vec::new();
        for text in std::iter::once(self.setting.as_str()).chain(texts).map(str::trim) {
            framed.extend(text.len().to_le_bytes());
            framed.extend(text.as_bytes());
        }
        format!("{:.16}", sha256_hex(&framed))
    }
}

/// The system prompt comes apart from the messages, and a receipt is not meant for the model.
fn spoken(message: &Message) -> Option<chat::Message> {
    let blocks = match &message.content {
        Some(Content::Blocks(blocks)) => &blocks[..],
        _ => &[],
    };
    let author = match (message.role, message.call_id.clone()) {
        (Author::System, _) => return None,
        _ if answers_own_call(message) => return None,
        (Author::Assistant, _) => {
            chat::Author::Assistant { calls: blocks.iter().filter_map(models_call).collect() }
        }
        (Author::Other, Some(call_id)) => chat::Author::Tool { call_id, failed: message.failed },
        (Author::Other, None) => chat::Author::User,
    };
    let images = blocks.iter().filter_map(data_url).collect();
    Some(chat::Message { author, text: text(message), images })
}

fn models_call(block: &Block) -> Option<Call> {
    let Block::ToolCall { id, name, arguments, thought_signature, .. } = block else { return None };
    let (id, name, arguments) = (id.clone(), name.clone(), arguments.to_string());
    let call = Call { id, name, arguments, ..Call::default() };
    (!is_own_call(&call.id))
        .then(|| call.with_signature(thought_signature.as_deref().unwrap_or_default()))
}

fn answers_own_call(message: &Message) -> bool {
    message.call_id.as_deref().is_some_and(is_own_call)
}

fn text(message: &Message) -> String {
    let word = |block: &Block| match block {
        Block::Text { text } => Some(text.clone()),
        Block::Image { .. } => Some("[image]".to_owned()),
        Block::ToolCall { .. } | Block::Thinking { .. } | Block::Unknown => None,
    };
    match &message.content {
        Some(Content::Blocks(blocks)) => {
            blocks.iter().filter_map(word).collect::<Vec<_>>().join("\n")
        }
        Some(Content::Text(text)) => text.clone(),
        None => String::new(),
    }
}

fn data_url(block: &Block) -> Option<String> {
    let Block::Image { data, mime_type } = block else { return None };
    Some(format!("data:{mime_type};base64,{data}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(messages: Value, setting: &str) -> Chat {
        Chat::read(&serde_json::from_value::<Vec<_>>(messages).unwrap(), setting.to_owned())
    }

    #[test]
    fn both_sides_are_kept_and_only_the_newest_turn_is_the_task() {
        let chat = read(
            json!([
                {"role": "system", "content": "rules"},
                {"role": "user", "content": "look"},
                {"role": "assistant", "content": [
                    {"type": "thinking", "thinking": "hm"},
                    {"type": "toolCall", "id": "1", "name": "read", "arguments": {"path": "a"}},
                ]},
                {"role": "toolResult", "call_id": "1", "content": [{"type": "text", "text": "A"}]},
                {"role": "assistant", "content": [{"type": "redactedThinking"}]},
                {"role": "developer", "content": "a skill"},
                {"role": "user", "content": [
                    {"type": "text", "text": "and this?"},
                    {"type": "image", "data": "AAAA", "mimeType": "image/png"},
                ]},
            ]),
            "",
        )
        .content;
        assert_eq!(
            chat.texts()[..4],
            ["look", r#"[called read with {"path":"a"}]"#, "[tool result]\nA", "[no answer]"]
        );
        assert_eq!(chat.task.unwrap(), "a skill\n\nand this?\n[image]");
        assert_eq!(chat.images, ["data:image/png;base64,AAAA"]);
    }

    #[test]
    fn an_id_is_the_one_that_earlier_releases_gave() {
        let messages = json!([
            {"role": "user", "content": "look"},
            {"role": "user", "content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]},
            {"role": "assistant"},
            {"role": "user", "content": "one"},
        ]);
        assert_eq!(read(messages, "s").response_id("run", "two\n"), "run:6ea2fe104a4cfc53");
    }

    #[test]
    fn a_run_is_continued_only_by_the_very_chat_that_it_answered() {
        let id = read(json!([{"role": "user", "content": "one"}]), "s").response_id("run", "two");
        for (question, answer, setting, expected) in [
            ("one", "two", "s", Some("run")),
            ("a summary", "two", "s", None),
            ("one", "edited", "s", None),
            ("one", "two", "another model", None),
        ] {
            let messages = json!([
                {"role": "user", "content": question},
                {"role": "assistant", "content": answer, "response_id": id},
                {"role": "user", "content": "three"},
            ]);
            assert_eq!(read(messages, setting).last_run(), expected);
        }
    }
}
