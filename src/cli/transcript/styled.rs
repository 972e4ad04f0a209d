//! Text whose colours are left to whoever shows it.

use crate::cli::terminal::Tone;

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
