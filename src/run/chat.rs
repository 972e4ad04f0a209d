//! A chat's messages as a task and what comes with it.

use super::{Conversation, Request, Speaker, Turn};

/// One message, whatever format it came in.
#[derive(Clone, Debug)]
pub struct Message {
    /// A message with no speaker is part of the system prompt.
    pub speaker: Option<Speaker>,
    pub text: String,
    /// URLs or files.
    pub images: Vec<String>,
}

/// How messages become turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turns {
    /// For a client that wrote the chat for a model. Each message is a turn, and since a turn is
    /// only text, all images go with the task.
    AsSent,
    /// For the transcript of a session. Many models demand that the sides alternate and that no
    /// answer is empty, so neighbours from one side are merged. Only the last turn keeps its images.
    Alternating,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chat {
    pub system: Option<String>,
    pub history: Vec<Turn>,
    /// The last turn, if it is the user's.
    pub task: Option<String>,
    pub images: Vec<String>,
}

impl Chat {
    pub fn read(messages: impl IntoIterator<Item = Message>, turns: Turns) -> Self {
        let alternates = turns == Turns::Alternating;
        let mut chat = Self::default();
        for Message { speaker, mut text, images } in messages {
            chat.images.extend(images);
            let Some(role) = speaker else {
                match &mut chat.system {
                    Some(system) => append(system, &text),
                    None => chat.system = Some(text),
                }
                continue;
            };
            if alternates && role == Speaker::Assistant {
                chat.images.clear();
                if text.is_empty() {
                    text.push_str("[no answer]");
                }
            }
            match chat.history.last_mut() {
                Some(last) if alternates && last.role == role => append(&mut last.text, &text),
                _ => chat.history.push(Turn { role, text }),
            }
        }
        chat.task = chat.history.pop_if(|turn| turn.role == Speaker::User).map(|turn| turn.text);
        if !chat.images.is_empty() && chat.task.as_ref().is_some_and(|it| it.trim().is_empty()) {
            chat.task = Some("Look at the image.".to_owned());
        }
        chat
    }

    /// The text of each turn, with the task last.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.history.iter().map(|turn| turn.text.as_str()).chain(self.task.as_deref())
    }

    /// A request that holds the chat and says nothing else.
    pub fn into_request(self) -> Request {
        let Self { system, history, task, images } = self;
        let conversation = Conversation { system, history, ..Conversation::default() };
        Request { task: task.unwrap_or_default(), images, conversation, ..Request::default() }
    }
}

fn append(text: &mut String, paragraph: &str) {
    text.extend(["\n\n", paragraph]);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Speaker::{Assistant, User};
    use super::*;
    use crate::manifest::testing::seeded;

    fn message(speaker: Option<Speaker>, text: &str, images: &[&str]) -> Message {
        let images = images.iter().map(ToString::to_string).collect();
        Message { speaker, text: text.to_owned(), images }
    }

    #[test]
    fn messages_are_turns_as_sent_or_are_merged_to_alternate() {
        let messages = [
            message(None, "rules", &[]),
            message(Some(User), "one", &["old.png"]),
            message(Some(Assistant), "", &[]),
            message(Some(User), "two", &["new.png"]),
            message(None, "more rules", &[]),
            message(Some(User), "three", &[]),
        ];
        for (turns, texts, images) in [
            (Turns::AsSent, &["one", "", "two", "three"][..], &["old.png", "new.png"][..]),
            (Turns::Alternating, &["one", "[no answer]", "two\n\nthree"], &["new.png"]),
        ] {
            let chat = Chat::read(messages.clone(), turns);
            assert_eq!(chat.system.as_deref(), Some("rules\n\nmore rules"));
            assert_eq!(chat.texts().collect::<Vec<_>>(), texts);
            assert_eq!(chat.task.as_deref(), texts.last().copied());
            assert_eq!(chat.images, images);
        }
    }

    #[test]
    fn an_image_alone_is_a_task_and_an_answer_is_not() {
        let task = |last| Chat::read([last], Turns::AsSent).task;
        assert_eq!(task(message(Some(User), " ", &["a.png"])).unwrap(), "Look at the image.");
        assert_eq!(task(message(Some(Assistant), "done", &["a.png"])), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn merging_keeps_every_word_in_order_and_the_sides_alternate(
            said in prop::collection::vec((prop::sample::select(&[User, Assistant][..]), "[a-z]{1,3}"), 0..8),
        ) {
            let messages = said.iter().map(|(speaker, text)| message(Some(*speaker), text, &[]));
            let chat = Chat::read(messages, Turns::Alternating);
            let words = chat.texts().flat_map(str::split_whitespace);
            prop_assert!(words.eq(said.iter().map(|(_, text)| text.as_str())));
            let roles = chat.history.iter().map(|turn| turn.role);
            let roles: Vec<_> = roles.chain(chat.task.is_some().then_some(User)).collect();
            prop_assert!(roles.array_windows().all(|[one, next]| one != next));
        }
    }
}
