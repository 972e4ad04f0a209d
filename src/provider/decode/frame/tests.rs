use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::manifest::testing::seeded;

/// The frames of `output` when it arrives `size` bytes at a time. Damage shows as text.
fn frames(framing: Framing, output: &str, size: usize) -> Vec<Value> {
    let (mut framer, mut found) = (Framer::new(framing, 300, true), Vec::new());
    let mut emit = |piece: Piece<'_>| match piece {
        Piece::Frame(frame) => found.push(frame),
        Piece::Damaged(_) => found.push("damaged".into()),
        Piece::TooLong(_) => found.push("too long".into()),
        Piece::Text(_) | Piece::Noise(_) => {}
    };
    for chunk in output.as_bytes().chunks(size) {
        framer.push(chunk, &mut emit);
    }
    framer.finish(&mut emit);
    found
}

#[track_caller]
fn assert_frames(framing: Framing, output: &str, expected: Value) {
    for size in [1, 2, 7, usize::MAX] {
        assert_eq!(json!(frames(framing, output, size)), expected, "{output:?} in {size}s");
    }
}

#[test]
fn terminal_escapes_round_a_frame_do_not_hide_it() {
    for escape in [
        "\x1b]0;demo\x07",
        "\x1b]0;{\"n\":9} é\x1b\\",
        "\x1b[?25l\x1b[1;32m",
        "\x1bP+q544e\x1b\\",
        "\x1b(B\x1b[m\x0f",
        "\x1b7\x1b=",
        "\x07",
        "\rworking\r\x1b[2K",
    ] {
        for (framing, field) in
            [(Framing::Json, ""), (Framing::Jsonl, ""), (Framing::Sse, "data: ")]
        {
            let output = format!("{field}{{\"n\":1}}\n{escape}{field}{{\"n\":2}}{escape}\n");
            assert_frames(framing, &output, json!([{ "n": 1 }, { "n": 2 }]));
        }
    }
}

#[test]
fn an_escape_that_json_spells_out_is_kept() {
    let frame = json!({ "text": "\x1b[31m\x7f" });
    assert_frames(Framing::Jsonl, &format!("\x1b[0m{frame}"), json!([frame]));
}

#[test]
fn an_event_may_have_any_line_end_and_its_fields_in_any_order() {
    let stream = "data: {\"n\":\ndata: 1}\n\ndata: {\"n\":2}\nevent: error\n\ndata: {\"n\":3}\n\n";
    let expected = json!([{ "n": 1 }, { "n": 2 }, { "error": { "n": 2 } }, { "n": 3 }]);
    for end in ["\n", "\r", "\r\n"] {
        assert_frames(Framing::Sse, &stream.replace('\n', end), expected.clone());
    }
    let unspaced = "data: {\"n\":1}\nevent: error\ndata: {\"n\":2}\n";
    assert_frames(Framing::Sse, unspaced, json!([{ "n": 1 }, { "error": { "n": 2 } }]));
}

#[test]
fn what_only_starts_like_an_array_hides_no_frame() {
    for noise in ["[warn] x", "[", "[]", "[{worker}] up", "[{ a: 'it\"s' }]", "[{ cut", "[\n 1\n]"]
    {
        assert_frames(Framing::Jsonl, &format!("{noise}\n{{\"n\":1}}\n"), json!([{ "n": 1 }]));
    }
}

#[test]
fn a_broken_array_gives_its_whole_items_and_no_part_of_another() {
    let start = "[\n {\"n\": 1},\n {\n  \"inner\": [\n   {\"n\": 2}\n";
    assert_frames(Framing::Jsonl, start, json!([{ "n": 1 }, "damaged"]));
    let mended = format!("{start}  ] oops\n }},\n {{\"n\": 3}}\n]");
    assert_frames(Framing::Jsonl, &mended, json!([{ "n": 1 }, "damaged", { "n": 3 }]));
}

#[test]
fn the_limit_is_on_each_item_of_an_array_that_spans_lines() {
    let small = json!(vec![json!({ "n": 1 }); 100]);
    assert_frames(Framing::Jsonl, &format!("{small:#}"), small);
    let large = json!([{ "n": vec![1; 100] }]);
    assert_frames(Framing::Jsonl, &format!("{large:#}"), json!(["too long"]));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_item_of_an_array_is_a_frame(
        texts in prop::collection::vec(r#"[a{}\[\],"\\é\n]{0,8}"#, 1..4),
        size in 1..30usize,
    ) {
        let items: Vec<_> = texts.iter().map(|text| json!({ "parts": [{ "text": text }] })).collect();
        let pretty: Vec<_> = items.iter().map(|item| format!("{item:#}")).collect();
        let array = json!(items);
        for output in [format!("{array}"), format!("hi\n{array:#}\nbye"), format!("[{}\n]", pretty.join("\n,\r\n"))] {
            for framing in [Framing::Jsonl, Framing::Sse] {
                prop_assert_eq!(&frames(framing, &output, size), &items, "{}", output);
            }
        }
    }
}
