//! Where two sessions went different ways.

use serde::Serialize;
use serde_json::Value;

use super::compare::{self, Block, Change, side_by_side};
use super::session::{self, Peers};
use super::{Call, Ignore, Json, Session};

/// Params that only hand back what the server made up in this run.
const HANDLES: &[&str] = &["cursor", "requestState", "taskId"];

#[derive(Clone, Copy)]
pub enum Pairing {
    /// Pairs the Nth call of one session with the Nth of the other.
    ByPosition,
    /// Aligns the calls, so that an inserted or missing call is one difference.
    Realigned,
}

pub struct SessionDiff {
    pub a: SessionFacts,
    pub b: SessionFacts,
    pub differences: Vec<Difference>,
}

#[derive(Serialize)]
pub struct SessionFacts {
    pub id: String,
    pub name: Option<String>,
    #[serde(flatten)]
    pub peers: Peers,
    pub calls: usize,
}

#[derive(Serialize)]
pub struct Difference {
    /// Calls are counted from 1, in A if the call is there.
    pub call: usize,
    pub kind: Kind,
    pub details: Vec<Change>,
    pub a: Option<Side>,
    pub b: Option<Side>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    DifferentCall,
    DifferentArguments,
    DifferentResult,
    OnlyInA,
    OnlyInB,
}

#[derive(Clone, Serialize)]
pub struct Side {
    /// Calls are counted from 1, each in its own session.
    pub call: usize,
    pub label: String,
    pub params: Json,
    pub status: String,
    pub answer: Option<Json>,
    #[serde(skip)]
    tool: Option<String>,
}

pub fn diff(a: &Session, b: &Session, ignore: &Ignore, pairing: Pairing) -> SessionDiff {
    let ((run_a, a), (run_b, b)) = (steps(a), steps(b));
    let blocks = match pairing {
        Pairing::ByPosition => vec![(0..a.len(), 0..b.len())],
        Pairing::Realigned => realign(&a, &b),
    };
    let differences = blocks.into_iter().flat_map(side_by_side).filter_map(|(in_a, in_b)| {
        let (a, b) = (in_a.and_then(|at| a.get(at)), in_b.and_then(|at| b.get(at)));
        let (kind, details) = difference(a, b, ignore)?;
        Some(Difference { call: a.or(b)?.call, kind, details, a: a.cloned(), b: b.cloned() })
    });
    SessionDiff { a: run_a, b: run_b, differences: differences.collect() }
}

fn steps(session: &Session) -> (SessionFacts, Vec<Side>) {
    let calls = session.calls();
    let side = |(number, (call, tool)): (usize, (&Call, _))| Side {
        call: number,
        label: call.request.label(),
        params: call.request.arguments(),
        status: call.status(),
        answer: call.outcome(),
        tool,
    };
    let sides: Vec<_> = (1..).zip(session::steps(&calls)).map(side).collect();
    let (id, name) = (session.recording.id.clone(), session.recording.name.clone());
    (SessionFacts { id, name, peers: Peers::of(&calls), calls: sides.len() }, sides)
}

/// Lines up identical requests first, and between those, requests for the same thing.
fn realign(a: &[Side], b: &[Side]) -> Vec<Block> {
    let [requests_a, requests_b] = [a, b].map(|sides| {
        sides.iter().map(|side| (side.label.as_str(), side.arguments())).collect::<Vec<_>>()
    });
    let shift = |by: usize, range: std::ops::Range<usize>| by + range.start..by + range.end;
    let blocks = compare::align(&requests_a, &requests_b).flat_map(|(_, (in_a, in_b))| {
        let [labels_a, labels_b] = [&a[in_a.clone()], &b[in_b.clone()]]
            .map(|sides| sides.iter().map(|side| side.label.as_str()).collect::<Vec<_>>());
        compare::align(&labels_a, &labels_b)
            .map(move |(_, (x, y))| (shift(in_a.start, x), shift(in_b.start, y)))
    });
    blocks.collect()
}

fn difference(a: Option<&Side>, b: Option<&Side>, ignore: &Ignore) -> Option<(Kind, Vec<Change>)> {
    let Some(a) = a else { return Some((Kind::OnlyInB, Vec::new())) };
    let Some(b) = b else { return Some((Kind::OnlyInA, Vec::new())) };
    if !compare::same_text(&a.label, &b.label) {
        return Some((Kind::DifferentCall, Vec::new()));
    }
    let changed = |kind, a: Value, b: Value| {
        Some((kind, compare::changes(&a, &b))).filter(|(_, details)| !details.is_empty())
    };
    let answer = |side: &Side| {
        ignore.view(side.answer.as_ref().unwrap_or(&Json::object([])), side.tool.as_deref())
    };
    changed(Kind::DifferentArguments, a.arguments(), b.arguments())
        .or_else(|| changed(Kind::DifferentResult, answer(a), answer(b)))
}

impl Side {
    fn arguments(&self) -> Value {
        let mut params = self.params.value();
        if let Some(members) = params.as_object_mut() {
            members.retain(|key, _| !HANDLES.contains(&key.as_str()));
        }
        params
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Kind::*;
    use super::*;
    use crate::recorder::session::tests::session;

    /// Each word is a call of three letters: the tool, its argument and its answer.
    fn run(calls: &str) -> Session {
        let lines = calls.split_whitespace().enumerate().map(|(id, word)| {
            let params = json!({ "name": word[..1], "arguments": word[1..2], "_meta": id });
            let request = json!({ "id": id, "method": "tools/call", "params": params });
            format!("> {request}\n< {}\n", json!({ "id": id, "result": word[2..] }))
        });
        session(&lines.collect::<String>())
    }

    fn kinds(a: &str, b: &str, pairing: Pairing) -> Vec<(usize, Kind)> {
        let report = diff(&run(a), &run(b), &Ignore::default(), pairing);
        report.differences.iter().map(|found| (found.call, found.kind)).collect()
    }

    #[test]
    fn by_position_each_kind_is_told() {
        assert_eq!(
            kinds("a11 b11 c11 d11 e11", "a11 x11 c21 d12", Pairing::ByPosition),
            [(2, DifferentCall), (3, DifferentArguments), (4, DifferentResult), (5, OnlyInA)]
        );
    }

    #[test]
    fn realigned_an_extra_call_is_one_difference() {
        for (a, b, expected) in [
            ("a11 b11 c11", "a11 b11 c11", vec![]),
            ("a11 b11 c11", "a11 x11 b11 c12", vec![(2, OnlyInB), (3, DifferentResult)]),
            ("a11 a21 a31", "a11 a31", vec![(2, OnlyInA)]),
            ("a11 b11", "x11 a21 b11", vec![(1, OnlyInB), (1, DifferentArguments)]),
            ("a11 b11", "x11 b11", vec![(1, DifferentCall)]),
        ] {
            assert_eq!(kinds(a, b, Pairing::Realigned), expected, "{a} against {b}");
        }
    }
}
