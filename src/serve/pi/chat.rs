//! The host's messages as a task and the turns before it.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use super::handover::is_own_call;
use super::wire::{Author, Block, Content, Message};
use crate::run::{Speaker, Turn};

pub struct Chat {
    pub history: Vec<Turn>,
    /// All that came after the last answer.
    pub task: String,
    /// The task's images, as `data:` URLs.
    pub images: Vec<String>,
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
        let is_receipt = new.iter().any(answers_own_call) && spoken(new).next().is_none();
        let refusal = new.iter().find(|message| message.failed).map(text);
        let images = spoken(new).flat_map(|message| blocks(message).into_owned());
        Self {
            history: turns(earlier),
            task: turns(new).pop().map(|turn| turn.text).unwrap_or_default(),
            images: images.filter_map(data_url).collect(),
            receipt: is_receipt.then(|| refusal.map_or(Ok(()), Err)),
            last_response_id: earlier.last().and_then(|answer| answer.response_id.clone()),
            setting,
        }
    }

    /// What to stamp on an answer, so that the next call can tell whether it follows on from it.
    pub fn response_id(&self, run_id: &str, answer: &str) -> String {
        let history = self.history.iter().map(|turn| turn.text.as_str());
        format!("{run_id}:{}", self.digest(history.chain([self.task.as_str(), answer])))
    }

    /// The run that gave the last answer, unless the chat has been edited or compacted since.
    pub fn last_run(&self) -> Option<&str> {
        let (run_id, digest) = self.last_response_id.as_deref()?.rsplit_once(':')?;
        (digest == self.digest(self.history.iter().map(|turn| turn.text.as_str())))
            .then_some(run_id)
    }

    pub fn bytes(&self) -> usize {
        self.task.len() + self.history.iter().map(|turn| turn.text.len()).sum::<usize>()
    }

    fn digest<'a>(&'a self, texts: impl Iterator<Item = &'a str>) -> String {
        let mut hasher = Sha256::new();
        for text in std::iter::once(self.setting.as_str()).chain(texts).map(str::trim) {
            hasher.update(text.len().to_le_bytes());
            hasher.update(text);
        }
        hasher.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
    }
}

/// Neighbours from one side become one turn, since many models demand that the sides alternate.
fn turns(messages: &[Message]) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
    for message in spoken(messages) {
        let role =
            if message.role == Author::Assistant { Speaker::Assistant } else { Speaker::User };
        let text = match (text(message), role) {
            (text, _) if message.call_id.is_some() => format!("[tool result]\n{text}"),
            (text, Speaker::Assistant) if text.is_empty() => "[no answer]".to_owned(),
            (text, _) => text,
        };
        match turns.last_mut().filter(|last| last.role == role) {
            Some(last) => last.text.extend(["\n\n", &text]),
            None => turns.push(Turn { role, text }),
        }
    }
    turns
}

fn spoken(messages: &[Message]) -> impl Iterator<Item = &Message> {
    messages.iter().filter(|message| message.role != Author::System && !answers_own_call(message))
}

fn answers_own_call(message: &Message) -> bool {
    message.call_id.as_deref().is_some_and(is_own_call)
}

fn blocks(message: &Message) -> Cow<'_, [Block]> {
    match &message.content {
        Some(Content::Blocks(blocks)) => Cow::Borrowed(blocks),
        Some(Content::Text(text)) => Cow::Owned(vec![Block::Text { text: text.clone() }]),
        None => Cow::Borrowed(&[]),
    }
}

fn text(message: &Message) -> String {
    let word = |block: &Block| match block {
        Block::Text { text } => Some(text.clone()),
        Block::Image { .. } => Some("[image]".to_owned()),
        Block::ToolCall { id, name, arguments } if !is_own_call(id) => {
            Some(format!("[called {name} with {arguments}]"))
        }
        Block::ToolCall { .. } | Block::Thinking { .. } | Block::Unknown => None,
    };
    blocks(message).iter().filter_map(word).collect::<Vec<_>>().join("\n")
}

fn data_url(block: Block) -> Option<String> {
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
        );
        let history: Vec<_> =
            chat.history.iter().map(|turn| format!("{}: {}", turn.role, turn.text)).collect();
        assert_eq!(
            history,
            [
                "user: look",
                r#"assistant: [called read with {"path":"a"}]"#,
                "user: [tool result]\nA",
                "assistant: [no answer]",
            ]
        );
        assert_eq!(chat.task, "a skill\n\nand this?\n[image]");
        assert_eq!(chat.images, ["data:image/png;base64,AAAA"]);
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
