use std::time::{Duration, Instant};

use rmcp::RoleServer;
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::service::{Peer, RequestContext};

pub const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Some clients give up on a call that shows no progress for a minute.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// Tells a client what the run behind its call is doing.
pub struct Notifier {
    peer: Peer<RoleServer>,
    token: ProgressToken,
    count: f64,
    told: Option<(String, Instant)>,
}

impl Notifier {
    pub fn if_asked(context: &RequestContext<RoleServer>) -> Option<Self> {
        let token = context.meta.get_progress_token()?;
        Some(Self { peer: context.peer.clone(), token, count: 0.0, told: None })
    }

    /// Says nothing if it has said the same a short while ago.
    pub async fn tell(&mut self, activity: Option<String>) {
        let message = activity.unwrap_or_else(|| "waiting to start".to_owned());
        if self.told.as_ref().is_none_or(|(told, at)| *told != message || at.elapsed() >= HEARTBEAT)
        {
            self.count += 1.0;
            let progress = ProgressNotificationParam::new(self.token.clone(), self.count);
            let _ = self.peer.notify_progress(progress.with_message(&message)).await;
            self.told = Some((message, Instant::now()));
        }
    }
}
