//! The colours of all output.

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
