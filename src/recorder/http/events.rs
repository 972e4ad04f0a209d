//! Reads server-sent events, with a limit on their size.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use bytes::Bytes;
use encoding_rs::UTF_8;
use futures::{Stream, StreamExt};
use sse_stream::{Error, Sse, SseByteStream};

/// Ends with an error once more than `max_bytes` have come that complete no event.
pub fn events(
    chunks: impl Stream<Item = Result<Bytes, String>>,
    max_bytes: usize,
) -> impl Stream<Item = Result<Sse, String>> {
    let too_large = move || format!("an event is over {} MiB", max_bytes >> 20);
    let unfinished = Rc::new(Cell::new(0));
    let (counted, mut decoder) = (Rc::clone(&unfinished), UTF_8.new_decoder_without_bom_handling());
    let checked = chunks.map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        counted.set(counted.get() + chunk.len());
        if counted.get() > max_bytes {
            return Err(io::Error::other(too_large()));
        }
        // The standard replaces what is not UTF-8, where the parser would end the stream.
        let room = decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default();
        let mut text = String::with_capacity(room);
        let _ = decoder.decode_to_string(&chunk, &mut text, false);
        Ok(Bytes::from(text))
    });
    SseByteStream::new(checked).map(move |event| match event {
        // An event's start goes uncounted if it shares a chunk with the end of the one before.
        Ok(Sse { data: Some(data), .. }) if data.len() > max_bytes => Err(too_large()),
        Ok(event) => {
            unfinished.set(0);
            Ok(event)
        }
        Err(Error::Body(cause)) => Err(cause.to_string()),
        Err(error) => Err(error.to_string()),
    })
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use proptest::prelude::*;

    use super::*;
    use crate::recorder::json::tests::seeded;

    fn read(stream: &[u8], chunk_bytes: usize, max_bytes: usize) -> Vec<Result<Sse, String>> {
        let chunks = stream.chunks(chunk_bytes).map(|chunk| Ok(Bytes::copy_from_slice(chunk)));
        events(futures::stream::iter(chunks), max_bytes).collect().now_or_never().unwrap()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn odd_fields_and_line_ends_do_not_matter(end in "\n|\r|\r\n", size in 1..30usize) {
            let stream = "\u{feff}id: 1\nfoo: bar\nid: 2\nretry: 1.5\ndata: é\ndata:b\n\n: ping\n\ndata: cut";
            let events = read(stream.replace('\n', &end).as_bytes(), size, 100);
            prop_assert_eq!(events, [Ok(Sse::default().id("2").data("é\nb"))]);
        }

        #[test]
        fn the_limit_is_on_each_event_and_not_on_the_stream(size in 1..30usize, end in "(\n\n)?") {
            let stream = format!("{}data: {}{end}", "data: a\n\n".repeat(20), "b".repeat(80));
            let mut events = read(stream.as_bytes(), size, 40);
            prop_assert!(events.pop().unwrap().unwrap_err().starts_with("an event is over"));
            prop_assert_eq!(events, vec![Ok(Sse::default().data("a")); 20]);
        }
    }

    #[test]
    fn a_byte_that_is_not_utf8_does_not_end_the_stream() {
        let expected = ["\u{fffd}", "a"].map(|data| Ok(Sse::default().data(data)));
        assert_eq!(read(b"data: \xff\n\ndata: a\n\n", 4, 100), expected);
    }
}
