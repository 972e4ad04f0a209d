use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;

use crate::run::Event;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// Some clients give up on a call that shows no progress for a minute.
const HEARTBEAT: Duration = Duration::from_secs(10);
const LONGEST_MESSAGE: usize = 200;

/// The latest of what a job is doing, in one line.
#[derive(Default)]
pub struct Activity(Mutex<Line>);

#[derive(Default)]
struct Line {
    text: String,
    is_speech: bool,
}

impl Activity {
    pub fn note(&self, event: &Event) {
        let mut line = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut text = match event {
            Event::Started { provider, .. } => format!("{provider} started"),
            Event::Reasoning { .. } => "thinking".to_owned(),
            Event::ToolCall { name, detail, .. } => {
                format!("{name} {:.LONGEST_MESSAGE$}", detail.as_deref().unwrap_or_default())
            }
            Event::Warning { message } => format!("warning: {message:.LONGEST_MESSAGE$}"),
            Event::Text { text } if line.is_speech => [&line.text, ending(text)].concat(),
            Event::Text { text } => ending(text).to_owned(),
            _ => return,
        };
        let is_speech = matches!(event, Event::Text { .. });
        if is_speech {
            text = ending(&text).to_owned();
        }
        *line = Line { text, is_speech };
    }

    fn now(&self) -> String {
        let line = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if line.text.is_empty() {
            "waiting to start".to_owned()
        } else {
            line.text.trim().replace('\n', " ")
        }
    }

    /// Tells the client of each change, if it asked to be told. Never ends.
    pub async fn report_to<T>(&self, context: &RequestContext<RoleServer>) -> T {
        let Some(token) = context.meta.get_progress_token() else {
            return std::future::pending().await;
        };
        let (mut count, mut told, mut told_at) = (0.0, String::new(), Instant::now());
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let message = self.now();
            if message != told || told_at.elapsed() >= HEARTBEAT {
                count += 1.0;
                let progress =
                    ProgressNotificationParam::new(token.clone(), count).with_message(&message);
                let _ = context.peer.notify_progress(progress).await;
                (told, told_at) = (message, Instant::now());
            }
        }
    }
}

fn ending(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_MESSAGE))..]
}
