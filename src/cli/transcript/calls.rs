//! Shows tool calls and their outcomes.
//!
//! An outcome goes on its call's line if nothing came between them, and else on a line of its own.

use std::mem::take;

use indexmap::IndexMap;

use super::writer::{Block, Writer};
use crate::cli::terminal::{Tone, one_line};
use crate::run::ToolStatus;

/// Older calls are only counted, so that memory stays bounded.
const MOST_PENDING: usize = 1000;

/// Some backends report no result at all, and their calls are not listed a second time.
const MOST_LISTED: usize = 5;

/// How much of a call's detail its outcome repeats.
const REPEATED_COLUMNS: usize = 48;

#[derive(Default)]
pub struct Calls {
    /// The calls that have no result yet, by id.
    pending: IndexMap<String, Call>,
    forgotten: usize,
    /// The id of the call whose line is still open.
    on_last_line: Option<String>,
}

struct Call {
    name: String,
    detail: Option<String>,
}

impl Calls {
    pub fn begin(&mut self, out: &mut Writer, id: &str, name: &str, detail: Option<&str>) {
        self.leave_line(out);
        write_call(out, "▸ ", name, detail);
        let shorten = |it| console::truncate_str(&one_line(it), REPEATED_COLUMNS, "…").into_owned();
        self.pending.insert(id.into(), Call { name: name.into(), detail: detail.map(shorten) });
        if self.pending.len() > MOST_PENDING {
            self.pending.shift_remove_index(0);
            self.forgotten += 1;
        }
        self.on_last_line = Some(id.into());
    }

    pub fn end(&mut self, out: &mut Writer, id: &str, status: ToolStatus, detail: Option<&str>) {
        let (tone, reason) = match status {
            ToolStatus::Ok => (Tone::Good, None),
            ToolStatus::Failed => (Tone::Bad, detail),
            ToolStatus::Denied => (Tone::Warning, detail),
        };
        self.write_outcome(out, id, tone, &status.to_string());
        for line in reason.unwrap_or_default().lines().filter(|line| !line.trim().is_empty()) {
            out.line(Block::Steps, Tone::Gutter, "    ");
            out.add(tone, line);
        }
        out.end_line();
    }

    /// For the end of an attempt, after which no result can come.
    pub fn abandon(&mut self, out: &mut Writer) {
        let count = self.pending.len() + take(&mut self.forgotten);
        if count > MOST_LISTED {
            self.leave_line(out);
            out.line(Block::Steps, Tone::Dim, &format!("◂ {count} tool calls → no result"));
            self.pending.clear();
        }
        while let Some(id) = self.on_last_line.as_ref().or(self.pending.keys().next()).cloned() {
            self.write_outcome(out, &id, Tone::Dim, "no result");
        }
    }

    /// Says that the outcome of the call on the last line comes later.
    pub fn leave_line(&mut self, out: &mut Writer) {
        if self.on_last_line.take().is_some() {
            out.add(Tone::Dim, " …");
        }
    }

    fn write_outcome(&mut self, out: &mut Writer, id: &str, tone: Tone, word: &str) {
        let call = self.pending.shift_remove(id);
        if self.on_last_line.take_if(|last| last == id).is_none() {
            self.leave_line(out);
            match call {
                Some(Call { name, detail }) => write_call(out, "◂ ", &name, detail.as_deref()),
                None => {
                    self.forgotten = self.forgotten.saturating_sub(1);
                    write_call(out, "◂ ", "call", Some(id));
                }
            }
        }
        out.add(Tone::Dim, " → ");
        out.add(tone, word);
    }
}

fn write_call(out: &mut Writer, mark: &str, name: &str, detail: Option<&str>) {
    out.line(Block::Steps, Tone::Active, mark);
    out.add(Tone::Active, name);
    if let Some(detail) = detail.filter(|detail| !detail.is_empty()) {
        out.add(Tone::Plain, &format!(" {detail}"));
    }
}
