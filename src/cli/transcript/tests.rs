use proptest::prelude::*;

use super::render::Renderer;
use crate::manifest::testing::seeded;
use crate::run::{Event, Status, ToolStatus};

fn rendered(events: impl IntoIterator<Item = Event>) -> String {
    let mut renderer = Renderer::default();
    events.into_iter().for_each(|event| renderer.event(&event));
    let shown: String = renderer.take().spans().map(|(_, text)| text).collect();
    assert!(!shown.contains(|c: char| c.is_control() && !"\n\t".contains(c)), "{shown:?}");
    shown
}

fn text(text: &str) -> Event {
    Event::Text { text: text.into() }
}

fn call(id: &str) -> Event {
    Event::ToolCall { id: id.into(), name: "read".into(), detail: Some(format!("{id}.rs")) }
}

fn result(id: &str, status: ToolStatus, detail: &str) -> Event {
    Event::ToolResult { id: id.into(), status, detail: Some(detail.into()) }
}

fn started(provider: &str) -> Event {
    Event::Started { provider: provider.into(), model: None }
}

const END: Event = Event::Finished { status: Status::Success, error: None, output: None };

#[test]
fn messages_and_reasoning_are_set_apart() {
    let thought = Event::Reasoning { text: "Hm.\n\nWell.\n".into() };
    let events = [thought, Event::Message, text("\nOne\n"), text("two\n\n"), Event::Message];
    assert_eq!(
        rendered(events.into_iter().chain([text("Status   error"), END])),
        "┊ Hm.\n┊\n┊ Well.\n\n● One\n  two\n\n● Status   error\n\nStatus   success\n"
    );
}

#[test]
fn each_call_gets_its_outcome_however_they_overlap() {
    let events = [
        call("a"),
        result("a", ToolStatus::Ok, "its text"),
        call("b"),
        call("c"),
        call("d"),
        result("b", ToolStatus::Failed, "no such file\n\nat all"),
        result("d", ToolStatus::Denied, ""),
        call("e"),
        END,
    ];
    let expected = "\
▸ read a.rs → ok
▸ read b.rs …
▸ read c.rs …
▸ read d.rs …
◂ read b.rs → failed
    no such file
    at all
◂ read d.rs → denied
▸ read e.rs → no result
◂ read c.rs → no result

Status   success
";
    assert_eq!(rendered(events), expected);
}

#[test]
fn the_calls_of_a_backend_that_reports_no_results_are_counted() {
    let calls = (0..1500).map(|id| call(&id.to_string()));
    let shown = rendered(calls.chain([result("0", ToolStatus::Ok, ""), END]));
    assert!(shown.ends_with("◂ call 0 → ok\n◂ 1499 tool calls → no result\n\nStatus   success\n"));
}

#[test]
fn a_new_attempt_ends_the_calls_of_the_last() {
    assert_eq!(
        rendered([started("a"), started("a"), call("1"), started("b")]),
        "· a started\n· a started again\n▸ read 1.rs → no result\n! fell back from a to b\n"
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_message_reads_the_same_however_it_is_cut(
        pieces in prop::collection::vec("[a \r\n\t\x1b\u{9b}]{0,4}", 0..8),
    ) {
        let message = |pieces: &[String]| {
            let texts = pieces.iter().map(|piece| text(piece));
            rendered([started("a"), Event::Message].into_iter().chain(texts).chain([END]))
        };
        prop_assert_eq!(message(&pieces), message(&[pieces.concat()]));
    }
}
