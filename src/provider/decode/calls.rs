//! Tool calls, each reported once and paired with its result.

use indexmap::IndexMap;

use crate::run::{Event, ToolStatus};

/// Older calls are forgotten, so that memory stays bounded.
const MOST_REMEMBERED: usize = 1000;

#[derive(Default)]
pub struct Calls {
    count: usize,
    /// By the backend's id. The latest call that had none is under the empty one.
    known: IndexMap<String, Call>,
}

struct Call {
    /// The id in events, which no other call of the attempt has.
    id: String,
    name: String,
    detail: Option<String>,
    has_ended: bool,
}

impl Calls {
    /// Gives no event for a call that the backend only repeats.
    pub fn begin(&mut self, key: String, name: String, detail: Option<String>) -> Option<Event> {
        let earlier = self.known.get(&key);
        if !key.is_empty() && earlier.is_some_and(|it| it.is_repeated_by(&name, &detail)) {
            return None;
        }
        self.count += 1;
        let is_taken = self.known.shift_remove(&key).is_some();
        let id =
            if key.is_empty() || is_taken { format!("{key}#{}", self.count) } else { key.clone() };
        if self.known.len() == MOST_REMEMBERED {
            self.known.shift_remove_index(0);
        }
        let event = Event::ToolCall { id: id.clone(), name: name.clone(), detail: detail.clone() };
        self.known.insert(key, Call { id, name, detail, has_ended: false });
        Some(event)
    }

    /// Gives an event only for the first result of a call that was reported.
    pub fn end(&mut self, key: &str, status: ToolStatus, detail: Option<String>) -> Option<Event> {
        let call = self.known.get_mut(key).filter(|call| !call.has_ended)?;
        call.has_ended = true;
        Some(Event::ToolResult { id: call.id.clone(), status, detail })
    }
}

impl Call {
    /// Some model servers number their calls anew in each message, so the id alone does not tell.
    fn is_repeated_by(&self, name: &str, detail: &Option<String>) -> bool {
        self.name == name && (!self.has_ended || detail.is_none() || *detail == self.detail)
    }
}
