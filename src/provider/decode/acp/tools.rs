//! An agent's tool calls, and the answers to its requests to make them.

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::provider::decode::state::DecodeState;
use crate::provider::plan::Acp;
use crate::provider::spec::ToolKind;
use crate::run::{Tool, ToolStatus, Tools};
use crate::shape::{as_text, content_text};

/// Older calls are forgotten, so that memory stays bounded.
const MOST_REMEMBERED: usize = 256;

pub struct ToolCalls<'p> {
    acp: &'p Acp,
    granted: Tools,
    known: IndexMap<String, Call>,
    pub count: usize,
    pub has_refused: bool,
}

#[derive(Default)]
struct Call {
    /// All that has been said of it, since an update has only what changed.
    fields: Value,
    is_announced: bool,
    has_ended: bool,
    /// It was refused, and the agent has yet to say that it has ended.
    is_refused: bool,
}

impl<'p> ToolCalls<'p> {
    pub fn new(acp: &'p Acp, granted: Tools) -> Self {
        Self { acp, granted, known: IndexMap::new(), count: 0, has_refused: false }
    }

    /// `is_new` is for a call's first word, which may reuse the id of one that has ended.
    pub fn update(&mut self, update: &Value, is_new: bool, state: &mut DecodeState) {
        let acp = self.acp;
        let (id, call) = self.merge(update, |ended| is_new && !ended.is_refused);
        if call.has_ended {
            call.is_refused &= final_status(update).is_none();
            return;
        }
        // A call is often named before its input is known.
        let has_input = call.fields["rawInput"].as_object().is_some_and(|it| !it.is_empty());
        let status = final_status(&call.fields);
        let kind = acp.kind_of(&call.fields);
        state.ran_writing_tool |= could_write(kind);
        if has_input || status.is_some() {
            call.announce(&id, kind, state);
        }
        let Some(status) = status else { return };
        let output = call.output();
        if status == ToolStatus::Failed {
            state.fail_tool(&format!("{}: {output}", call.label(kind).0));
        }
        call.end(&id, status, &output, state);
    }

    /// Gives the outcome. It holds only for this call, as the agent would store a lasting choice.
    pub fn permit(&mut self, request: &Value, state: &mut DecodeState) -> Value {
        let (acp, granted) = (self.acp, self.granted);
        let (id, call) = self.merge(&request["toolCall"], |_| true);
        let kind = acp.kind_of(&call.fields);
        call.announce(&id, kind, state);
        let option = |kind: &str| {
            let mut options = request["options"].as_array().into_iter().flatten();
            let found = options.find(|option| option["kind"] == kind)?;
            Some(json!({ "outcome": "selected", "optionId": found["optionId"] }))
        };
        if let Some(outcome) = option("allow_once").filter(|_| allows(granted, kind)) {
            state.ran_writing_tool |= could_write(kind);
            return outcome;
        }
        let why = if allows(granted, kind) { "it could only be allowed for good" } else { "" };
        let (name, detail) = call.label(kind);
        let words = [&*name, &detail, why].into_iter().filter(|it| !it.is_empty());
        state.deny_tool(&words.collect::<Vec<_>>().join(": "));
        call.end(&id, ToolStatus::Denied, why, state);
        (call.is_refused, self.has_refused) = (true, true);
        option("reject_once").unwrap_or_else(|| json!({ "outcome": "cancelled" }))
    }

    /// Reports the calls of which no more was heard than their names.
    pub fn flush(&mut self, state: &mut DecodeState) {
        for (id, call) in &mut self.known {
            call.announce(id, self.acp.kind_of(&call.fields), state);
        }
    }

    fn merge(&mut self, update: &Value, replaces: impl Fn(&Call) -> bool) -> (String, &mut Call) {
        let id = as_text(&update["toolCallId"]).into_owned();
        if self.known.get(&id).is_none_or(|call| call.has_ended && replaces(call)) {
            self.known.drain(..usize::from(self.known.len() == MOST_REMEMBERED));
            self.known.insert(id.clone(), Call::default());
            self.count += 1;
        }
        let call = &mut self.known[&id];
        for (name, value) in update.as_object().into_iter().flatten() {
            if !value.is_null() && !call.has_ended {
                call.fields[name] = value.clone();
            }
        }
        (id, call)
    }
}

impl Call {
    fn announce(&mut self, id: &str, kind: ToolKind, state: &mut DecodeState) {
        if !std::mem::replace(&mut self.is_announced, true) {
            let (name, detail) = self.label(kind);
            state.call_tool(id, &name, &detail);
        }
    }

    fn end(&mut self, id: &str, status: ToolStatus, output: &str, state: &mut DecodeState) {
        state.end_tool(id, status, output);
        (self.fields, self.has_ended) = (Value::Null, true);
    }

    /// Its name, and what it works on.
    fn label(&self, kind: ToolKind) -> (String, String) {
        let text = |pointer| self.fields.pointer(pointer)?.as_str().map(String::from);
        let target =
            ["/rawInput/command", "/locations/0/path", "/rawInput/path"].into_iter().find_map(text);
        match text("/title") {
            Some(title) if kind == ToolKind::Other => (title, target.unwrap_or_default()),
            title => (kind.to_string(), target.or(title).unwrap_or_default()),
        }
    }

    fn output(&self) -> String {
        let parts = self.fields["content"].as_array().into_iter().flatten();
        let text: String = parts.map(|part| content_text(&part["content"])).collect();
        let raw = &self.fields["rawOutput"];
        let others = [raw, &raw["message"], &raw["error"]].map(|it| content_text(it).into_owned());
        [text].into_iter().chain(others).find(|text| !text.is_empty()).unwrap_or_default()
    }
}

fn final_status(call: &Value) -> Option<ToolStatus> {
    match call["status"].as_str()? {
        "completed" => Some(ToolStatus::Ok),
        "failed" => Some(ToolStatus::Failed),
        _ => None,
    }
}

fn allows(granted: Tools, kind: ToolKind) -> bool {
    match kind {
        ToolKind::Think | ToolKind::Mcp => true,
        ToolKind::Read => granted.contains(Tool::Read),
        ToolKind::Search => {
            [Tool::Grep, Tool::Find, Tool::Ls].iter().any(|it| granted.contains(*it))
        }
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move => granted.are_for_editing(),
        ToolKind::Execute => granted.contains(Tool::Bash),
        ToolKind::Fetch => granted.contains(Tool::Web),
        ToolKind::Other => !granted.is_read_only(),
        // It would leave the mode in which it asks.
        ToolKind::SwitchMode => false,
    }
}

fn could_write(kind: ToolKind) -> bool {
    !matches!(kind, ToolKind::Think | ToolKind::Read | ToolKind::Search | ToolKind::Fetch)
}
