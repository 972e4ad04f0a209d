//! What a run's events say of it so far.

use super::{Event, Meta, Usage};

/// A line of activity keeps this many bytes of a message or of a tool call's detail.
const LONGEST_LINE: usize = 200;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Progress {
    pub provider: Option<String>,
    pub asked_model: Option<String>,
    pub reported_model: Option<String>,
    /// This adds up all attempts.
    pub usage: Usage,
    earlier_usage: Usage,
    has_begun: bool,
    is_launched: bool,
    line: String,
    doing: Doing,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Doing {
    #[default]
    Other,
    Speaking,
    Calling {
        id: String,
    },
}

impl Progress {
    pub fn note(&mut self, event: &Event) {
        match event {
            Event::Started { provider, model } => {
                *self = Self {
                    provider: Some(provider.clone()),
                    asked_model: model.clone(),
                    line: format!("{provider} started"),
                    usage: self.usage,
                    earlier_usage: self.usage,
                    has_begun: true,
                    ..Self::default()
                };
            }
            Event::Model { model } => self.reported_model = Some(model.clone()),
            Event::Usage { usage } => {
                self.usage = self.earlier_usage;
                self.usage += *usage;
            }
            Event::Message => self.doing = Doing::Other,
            Event::Text { text } => {
                if !self.is_speaking() {
                    self.show(String::new(), Doing::Speaking);
                }
                self.line.push_str(&text[start_of_tail(text)..]);
                self.line.drain(..start_of_tail(&self.line));
            }
            Event::Reasoning { .. } => self.show("thinking".into(), Doing::Other),
            Event::ToolCall { id, name, detail } => {
                let detail = detail.as_deref().unwrap_or_default();
                let line = format!("{name} {detail:.LONGEST_LINE$}");
                self.show(line, Doing::Calling { id: id.clone() });
            }
            Event::ToolResult { id, status, .. } => {
                if matches!(&self.doing, Doing::Calling { id: called } if called == id) {
                    self.show(format!("{} ({status})", self.line.trim_end()), Doing::Other);
                }
            }
            Event::Warning { message } => {
                self.show(format!("warning: {message:.LONGEST_LINE$}"), Doing::Other);
            }
            Event::Sent { text, .. } => {
                self.show(format!("message: {text:.LONGEST_LINE$}"), Doing::Other);
            }
            Event::Queued { provider } => {
                self.show(format!("waiting for {provider}"), Doing::Other)
            }
            Event::Launching { launcher } => {
                self.is_launched = true;
                self.show(format!("queued on {launcher}"), Doing::Other);
            }
            Event::Launched { launcher, .. } => {
                self.show(format!("starting on {launcher}"), Doing::Other);
            }
            Event::Checking { command, merged } => {
                let tree = if *merged { " the merged tree" } else { "" };
                self.show(format!("checking{tree}: {command:.LONGEST_LINE$}"), Doing::Other);
            }
            Event::Checked { check } => {
                self.show(format!("the check {}", check.verdict()), Doing::Other);
            }
            Event::Retry { round, .. } => self.show(format!("round {round}"), Doing::Other),
            Event::Waiting { until } => {
                self.show(format!("waiting until {until:.0} for a limit to reset"), Doing::Other);
            }
            Event::Part { name, status, .. } => {
                self.has_begun = true;
                self.show(format!("{name:.LONGEST_LINE$}: {status}"), Doing::Other);
            }
            Event::Won { name, .. } => {
                self.show(format!("{name:.LONGEST_LINE$} won"), Doing::Other)
            }
            Event::Held => self.show("done; waiting to apply".into(), Doing::Other),
            Event::ClientCall { .. } | Event::Finished { .. } => {}
        }
    }

    /// What the run is doing, in one line.
    pub fn activity(&self) -> String {
        if self.has_begun || self.is_launched {
            self.line.trim().replace(['\n', '\r', '\t'], " ")
        } else {
            "waiting to start".to_owned()
        }
    }

    /// Takes in the parts of a race. Each has a name for as long as it is under way.
    pub fn include<'p>(&mut self, parts: impl IntoIterator<Item = (Option<&'p str>, Self)>) {
        let mut lines = Vec::new();
        for (name, part) in parts {
            self.usage += part.usage;
            lines.extend(name.map(|name| format!("{name:.40}: {:.80}", part.activity())));
        }
        if !lines.is_empty() {
            self.show(lines.join(" · "), Doing::Other);
        }
    }

    /// Whether the activity is the end of a message.
    pub fn is_speaking(&self) -> bool {
        self.doing == Doing::Speaking
    }

    pub fn model(&self) -> Option<&str> {
        self.reported_model.as_deref().or(self.asked_model.as_deref())
    }

    /// As much of an outcome's `meta` as the events tell.
    pub fn meta(&self) -> Meta {
        Meta {
            provider: self.provider.clone(),
            model: self.model().map(String::from),
            started: self.has_begun,
            usage: self.usage,
            token_estimate: self.usage.tokens().unwrap_or(0),
            ..Meta::default()
        }
    }

    fn show(&mut self, line: String, doing: Doing) {
        (self.line, self.doing) = (line, doing);
    }
}

fn start_of_tail(text: &str) -> usize {
    text.ceil_char_boundary(text.len().saturating_sub(LONGEST_LINE))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::ToolStatus;

    #[test]
    fn the_activity_follows_the_latest_event() {
        let text = |text: &str| Event::Text { text: text.into() };
        let result = |id: &str| Event::ToolResult {
            id: id.into(),
            status: ToolStatus::Failed,
            detail: None,
        };
        let call =
            Event::ToolCall { id: "1".into(), name: "sh".into(), detail: Some("a\nb".into()) };
        let mut progress = Progress::default();
        assert_eq!(progress.activity(), "waiting to start");
        for (event, activity) in [
            (Event::Started { provider: "p".into(), model: None }, "p started"),
            (text("Let me"), "Let me"),
            (text(" look"), "Let me look"),
            (call, "sh a b"),
            (result("other"), "sh a b"),
            (result("1"), "sh a b (failed)"),
            (text(&"é".repeat(500)), &"é".repeat(100)),
            (Event::Message, &"é".repeat(100)),
            (text("Done"), "Done"),
        ] {
            progress.note(&event);
            assert_eq!(progress.activity(), activity);
        }
    }
}
