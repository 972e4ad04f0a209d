//! Reasoning that a model writes at the start of a message, between tags such as `<think>`.

use std::mem::take;

/// A message that starts with more white space than this is taken to have no reasoning.
const LONGEST_INDENT: usize = 256;

/// Parts one message into reasoning and answer, however it is cut up on the way.
#[derive(Default)]
pub struct Splitter {
    names: Vec<String>,
    state: State,
    /// What may yet turn out to be a part of a tag.
    held: String,
}

#[derive(Default)]
enum State {
    #[default]
    Start,
    Reasoning {
        closing_tag: String,
    },
    AfterReasoning,
    Answer,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Split {
    pub reasoning: String,
    pub answer: String,
}

impl Splitter {
    pub fn new(tag_names: &[String]) -> Self {
        Self { names: tag_names.to_vec(), ..Self::default() }
    }

    pub fn push(&mut self, text: &str) -> Split {
        let text = take(&mut self.held) + text;
        let (mut rest, mut split) = (text.as_str(), Split::default());
        while let Some(state) = self.step(&mut rest, &mut split) {
            self.state = state;
        }
        self.held = rest.to_owned();
        split
    }

    /// Ends the message, and gives what was held back. Reasoning that is never closed stays so.
    pub fn finish(&mut self) -> Split {
        let held = take(&mut self.held);
        match take(&mut self.state) {
            State::Reasoning { .. } => Split { reasoning: held, ..Split::default() },
            _ => Split { answer: held, ..Split::default() },
        }
    }

    /// Splits a message that is whole, apart from any that is under way.
    pub fn whole(&self, message: &str) -> Split {
        let mut splitter = Self::new(&self.names);
        let (first, last) = (splitter.push(message), splitter.finish());
        Split { reasoning: first.reasoning + &last.reasoning, answer: first.answer + &last.answer }
    }

    /// Reads what it can of `rest`. Gives the next state, or none if it needs more text.
    fn step(&self, rest: &mut &str, split: &mut Split) -> Option<State> {
        match &self.state {
            State::Start => self.open(rest),
            State::AfterReasoning => {
                *rest = rest.trim_start();
                self.open(rest)
            }
            State::Reasoning { closing_tag } => {
                if let Some((reasoning, after)) = rest.split_once(closing_tag) {
                    split.reasoning += reasoning;
                    *rest = after;
                    return Some(State::AfterReasoning);
                }
                let tag_start = rest.rfind('<').filter(|at| closing_tag.starts_with(&rest[*at..]));
                let (reasoning, held) = rest.split_at(tag_start.unwrap_or(rest.len()));
                split.reasoning += reasoning;
                *rest = held;
                None
            }
            State::Answer => {
                split.answer += take(rest);
                None
            }
        }
    }

    fn open(&self, rest: &mut &str) -> Option<State> {
        let text = rest.trim_start();
        if rest.len() - text.len() > LONGEST_INDENT {
            return Some(State::Answer);
        }
        let mut may_open = false;
        for name in &self.names {
            let tag = format!("<{name}>");
            if let Some(after) = text.strip_prefix(&tag) {
                *rest = after;
                return Some(State::Reasoning { closing_tag: format!("</{name}>") });
            }
            may_open |= tag.starts_with(text);
        }
        (!may_open).then_some(State::Answer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    fn splitter() -> Splitter {
        Splitter::new(&["think".into(), "thought".into()])
    }

    #[test]
    fn only_tags_at_the_start_hold_reasoning() {
        for (message, reasoning, answer) in [
            ("<think>a < b</think>Yes", "a < b", "Yes"),
            ("\n<thought>a</think></thought>\n\n<think>b</think> Yes", "a</think>b", "Yes"),
            ("<think>never closed</thi", "never closed</thi", ""),
            ("<think>a</think>", "a", ""),
            (" Write <think>a</think>", "", " Write <think>a</think>"),
            ("<thinking>a</thinking>", "", "<thinking>a</thinking>"),
            (" <thi", "", " <thi"),
        ] {
            let expected = Split { reasoning: reasoning.into(), answer: answer.into() };
            assert_eq!(splitter().whole(message), expected, "{message}");
        }
        assert_eq!(Splitter::new(&[]).whole("<think>a</think>").answer, "<think>a</think>");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_message_splits_alike_however_it_is_cut_up(
            message in "( |<think>|<think>|</think>|<thought>|</thought>|</?(th)?|é| {200}){0,8}",
            size in 1..9usize,
        ) {
            let (mut splitter, characters) = (splitter(), Vec::from_iter(message.chars()));
            let mut splits: Vec<_> =
                characters.chunks(size).map(|it| splitter.push(&String::from_iter(it))).collect();
            splits.push(splitter.finish());
            let streamed = Split {
                reasoning: splits.iter().map(|split| &*split.reasoning).collect(),
                answer: splits.iter().map(|split| &*split.answer).collect(),
            };
            prop_assert_eq!(streamed, splitter.whole(&message));
        }
    }
}
