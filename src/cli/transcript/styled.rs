//! Text whose colours are left to whoever shows it.

use console::{Style, StyledObject};

use crate::run::Status;

/// What a piece of text is, from which its colour follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Dim,
    Active,
    Good,
    Warning,
    Bad,
    /// The mark before each line of a block, which a wrapped line repeats.
    Gutter,
}

impl Tone {
    pub fn of(status: Status) -> Self {
        match status {
            Status::Success => Self::Good,
            Status::Running => Self::Active,
            Status::Error | Status::Timeout => Self::Bad,
            Status::Cancelled | Status::Interrupted => Self::Warning,
            Status::Skipped => Self::Dim,
        }
    }

    /// Colours text for stdout, if that takes colours.
    pub fn paint(self, text: &str) -> StyledObject<&str> {
        let style = match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Dim | Self::Gutter => Style::new().dim(),
            Self::Active => Style::new().cyan(),
            Self::Good => Style::new().green(),
            Self::Warning => Style::new().yellow(),
            Self::Bad => Style::new().red(),
        };
        style.apply_to(text)
    }
}

/// Its only control characters are line breaks and tabs.
#[derive(Default)]
pub struct Styled {
    text: String,
    /// The tone and the length of each span.
    spans: Vec<(Tone, usize)>,
}

impl Styled {
    pub fn push(&mut self, tone: Tone, text: &str) {
        self.text.push_str(text);
        match self.spans.last_mut() {
            Some((last, length)) if *last == tone => *length += text.len(),
            _ => self.spans.push((tone, text.len())),
        }
    }

    pub fn spans(&self) -> impl Iterator<Item = (Tone, &str)> {
        let mut rest = self.text.as_str();
        self.spans.iter().map(move |&(tone, length)| {
            let span;
            (span, rest) = rest.split_at(length);
            (tone, span)
        })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}
