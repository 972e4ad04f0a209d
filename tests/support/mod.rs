//! What the three test binaries share. Each declares it `pub`, so none has to use all of it.

pub mod agent;
mod chat;
pub mod fixtures;
mod http;
pub mod kills;
mod mcp;
mod moments;
pub mod pair;
mod process;
mod release;
mod sandbox;
pub mod sends;
mod served;
mod tree;

use std::time::{Duration, Instant};

use serde_json::Value;

pub use http::{ClosedPort, HttpRequest, HttpServer, Reply};
pub use mcp::McpClient;
pub use moments::Moments;
pub use process::{Finished, Run, Running, is_alive};
pub use release::{HOST_FILES, RELEASES};
pub use sandbox::{RELAY, Sandbox};
pub use served::{Answer, Served};
pub use tree::Tree;

/// The root of this repository.
pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub const MIB: usize = 1 << 20;

/// How long a test waits for anything. It ends a hang and measures nothing.
pub const PATIENCE: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, holds: impl FnMut() -> bool) {
    wait_until_within(PATIENCE, what, holds);
}

/// For a deadline that relay promises.
#[track_caller]
pub fn wait_until_within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    let mut asked = started;
    while !holds() {
        assert!(started.elapsed() < limit, "waited {limit:?} in vain until {what}");
        // A check that starts a program must leave the processor to what it waits for.
        let pause = asked.elapsed().clamp(Duration::from_millis(10), Duration::from_millis(100));
        std::thread::sleep(pause);
        asked = Instant::now();
    }
}

/// Asserts that `text` holds `part`, and shows both if it does not.
#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// One field of each of a batch's items.
#[track_caller]
pub fn column(batch: &Value, pointer: &str) -> Value {
    let items = batch["items"].as_array().unwrap_or_else(|| panic!("no items in {batch:#}"));
    items.iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}
