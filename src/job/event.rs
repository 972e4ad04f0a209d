use serde::Serialize;

use super::Secrets;

/// Something that a caller can show while a run is under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// An attempt on one target has begun.
    Started {
        provider: String,
        model: Option<String>,
    },
    /// More of what the model says. The final answer is in the outcome, and may be only its end.
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    Tool {
        name: String,
        detail: Option<String>,
    },
    Warning {
        message: String,
    },
}

impl Event {
    pub fn hide(&mut self, secrets: &Secrets) {
        match self {
            Self::Started { provider: text, model: more }
            | Self::Tool { name: text, detail: more } => {
                secrets.hide_all(more.iter_mut().chain([text]));
            }
            Self::Text { text } | Self::Reasoning { text } | Self::Warning { message: text } => {
                secrets.hide(text);
            }
        }
    }
}
