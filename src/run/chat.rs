//! A chat's messages as a task and what comes with it.

use std::collections::HashMap;

use super::{Call, Calling, Conversation, Request, Speaker, Turn};

const RESULT_LABEL: &str = "[tool result]\n";

/// One message, whatever format it came in.
#[derive(Clone, Debug)]
pub struct Message {
    pub author: Author,
    pub text: String,
    /// URLs or files.
    pub images: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Author {
    System,
    User,
    Assistant { calls: Vec<Call> },
    Tool { call_id: String, failed: bool },
}

/// How messages become turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turns {
    /// For a client that wrote the chat for a model. Each message is a turn, and since a turn has
    /// no images, all images go with the task.
    AsSent,
    /// For the transcript of a session. Many models demand that the sides alternate and that no
    /// answer is empty, so neighbours from one side are merged. Only the last turn keeps its images.
    Alternating,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chat {
    pub system: Option<String>,
    pub history: Vec<Turn>,
    /// The user's last turn, if the model has yet to finish its answer to that.
    pub task: Option<String>,
    /// The model's turns since the task.
    pub steps: Vec<Turn>,
    pub images: Vec<String>,
    /// The ids of the results that answer no call, and so count as the user's words.
    pub stray_results: Vec<String>,
}

impl Chat {
    pub fn read(messages: impl IntoIterator<Item = Message>, turns: Turns) -> Self {
        let mut chat = Self::default();
        let mut open_calls = HashMap::new();
        for Message { author, text, images } in messages {
            chat.images.extend(images);
            match author {
                Author::System => match &mut chat.system {
                    Some(system) => append(system, &text),
                    None => chat.system = Some(text),
                },
                Author::User => chat.add(Turn::user(text), turns),
                Author::Assistant { calls } if calls.is_empty() => chat.add_answer(text, turns),
                Author::Assistant { calls } => {
                    let ids: Vec<_> = calls.iter().map(|call| call.id.clone()).collect();
                    // Some APIs refuse a text that is only white space.
                    let text = if text.trim().is_empty() { String::new() } else { text };
                    chat.add(Turn { calls, ..Turn::assistant(text) }, turns);
                    let turn = chat.history.len() - 1;
                    open_calls.extend(ids.into_iter().zip((0..).map(|call| (turn, call))));
                }
                Author::Tool { call_id, failed } => match open_calls.remove(&call_id) {
                    Some((turn, call)) => {
                        let call: &mut Call = &mut chat.history[turn].calls[call];
                        (call.result, call.failed) = (Some(text), failed);
                    }
                    None => {
                        chat.add(Turn::user(RESULT_LABEL.to_owned() + &text), turns);
                        chat.stray_results.push(call_id);
                    }
                },
            }
        }
        chat.take_task();
        chat
    }

    fn add_answer(&mut self, mut text: String, turns: Turns) {
        if turns == Turns::Alternating {
            self.images.clear();
        }
        let follows_calls = self.history.last().is_some_and(|last| !last.calls.is_empty());
        if text.is_empty() && (turns == Turns::Alternating || follows_calls) {
            text.push_str("[no answer]");
        }
        self.add(Turn::assistant(text), turns);
    }

    fn add(&mut self, turn: Turn, turns: Turns) {
        let is_neighbour = |last: &&mut Turn| last.role == turn.role && last.calls.is_empty();
        match self.history.last_mut().filter(is_neighbour) {
            Some(last) if turns == Turns::Alternating => {
                append(&mut last.text, &turn.text);
                last.calls = turn.calls;
            }
            _ => self.history.push(turn),
        }
    }

    fn take_task(&mut self) {
        let awaits_model = self.history.last().is_some_and(|last| {
            last.role == Speaker::User || last.calls.iter().any(|call| call.result.is_some())
        });
        let task = self.history.iter().rposition(|turn| turn.role == Speaker::User);
        if let Some(task) = task.filter(|_| awaits_model) {
            self.steps = self.history.split_off(task + 1);
            self.task = self.history.pop().map(|turn| turn.text);
        }
        if !self.images.is_empty() && self.task.as_ref().is_some_and(|it| it.trim().is_empty()) {
            self.task = Some("Look at the image.".to_owned());
        }
    }

    /// The text of each turn, with calls and results in words.
    pub fn texts(&self) -> Vec<String> {
        let task = self.task.clone().map(Turn::user);
        let turns = self.history.iter().chain(&task).chain(&self.steps).cloned();
        in_words(turns).into_iter().map(|turn| turn.text).collect()
    }

    /// A request that holds the chat and says nothing else.
    pub fn into_request(self) -> Request {
        let Self { system, history, task, steps, images, stray_results: _ } = self;
        let calling = Calling { steps, ..Calling::default() };
        let conversation = Conversation { system, history, calling, ..Conversation::default() };
        Request { task: task.unwrap_or_default(), images, conversation, ..Request::default() }
    }
}

/// The same turns for a backend that is given no functions: each call is told in the model's turn,
/// and its result in the user's next.
pub fn in_words(turns: impl IntoIterator<Item = Turn>) -> Vec<Turn> {
    let (mut told, mut follows_results) = (Vec::<Turn>::new(), false);
    for Turn { role, text, calls } in turns {
        let called = calls.iter().map(|it| format!("[called {} with {}]", it.name, it.arguments));
        let lines: Vec<_> = [text].into_iter().filter(|it| !it.is_empty()).chain(called).collect();
        let text = lines.join("\n");
        match told.last_mut() {
            Some(last) if follows_results && role == Speaker::User => append(&mut last.text, &text),
            _ => told.push(Turn { role, text, calls: Vec::new() }),
        }
        let results = calls.into_iter().filter_map(|call| call.result);
        let results: Vec<_> = results.map(|result| RESULT_LABEL.to_owned() + &result).collect();
        follows_results = !results.is_empty();
        if follows_results {
            told.push(Turn::user(results.join("\n\n")));
        }
    }
    told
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
        let author = match speaker {
            None => Author::System,
            Some(User) => Author::User,
            Some(Assistant) => Author::Assistant { calls: Vec::new() },
        };
        let images = images.iter().map(ToString::to_string).collect();
        Message { author, text: text.to_owned(), images }
    }

    fn calls(text: &str, ids: &[&str]) -> Message {
        let call = |id: &&str| Call {
            id: (*id).to_owned(),
            name: format!("f{id}"),
            arguments: "{}".into(),
            ..Call::default()
        };
        let author = Author::Assistant { calls: ids.iter().map(call).collect() };
        Message { author, ..message(None, text, &[]) }
    }

    fn result(id: &str, text: &str) -> Message {
        let author = Author::Tool { call_id: id.to_owned(), failed: false };
        Message { author, ..message(None, text, &[]) }
    }

    #[test]
    fn results_go_to_their_calls_and_the_task_stays_the_users_last_word() {
        let messages = [
            message(Some(User), "one", &[]),
            calls("Looking.", &["1"]),
            result("1", "old"),
            message(Some(User), "two", &["a.png"]),
            calls("\n", &["1", "2"]),
            result("2", "B"),
            result("1", "A"),
        ];
        for turns in [Turns::AsSent, Turns::Alternating] {
            let chat = Chat::read(messages.clone(), turns);
            assert_eq!((chat.task.as_deref(), chat.steps.len()), (Some("two"), 1));
            assert_eq!(chat.images, ["a.png"]);
            assert_eq!(
                chat.texts(),
                [
                    "one",
                    "Looking.\n[called f1 with {}]",
                    "[tool result]\nold\n\ntwo",
                    "[called f1 with {}]\n[called f2 with {}]",
                    "[tool result]\nA\n\n[tool result]\nB",
                ]
            );
        }
    }

    #[test]
    fn calls_without_a_result_leave_no_task_and_a_result_without_a_call_is_stray() {
        let read = |last: &[Message]| {
            let start = [message(Some(User), "go", &[]), calls("", &["1"])];
            Chat::read([&start, last].concat(), Turns::AsSent)
        };
        assert_eq!(read(&[]).task, None);
        let chat = read(&[result("1", "A"), result("1", "again")]);
        assert_eq!(chat.stray_results, ["1"]);
        assert_eq!(chat.task.as_deref(), Some("[tool result]\nagain"));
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
            assert_eq!(chat.texts(), texts);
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
            let texts = chat.texts();
            let words = texts.iter().flat_map(|text| text.split_whitespace());
            prop_assert!(words.eq(said.iter().map(|(_, text)| text.as_str())));
            let roles = chat.history.iter().map(|turn| turn.role);
            let roles: Vec<_> = roles.chain(chat.task.is_some().then_some(User)).collect();
            prop_assert!(roles.array_windows().all(|[one, next]| one != next));
        }
    }
}
