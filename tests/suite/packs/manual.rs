//! The pack in the manual is real, and so is its review.

use crate::project::examples;
use crate::support::fixtures::packs::Repository;
use crate::support::{RELAY, Sandbox};

#[test]
fn the_pack_in_the_manual_is_shown_as_there_and_its_commands_run() {
    let sandbox = Sandbox::new();
    let example =
        |language, index: usize| examples("docs/reference/packs.md", language)[index].clone();
    let (manifest, role) = (example("toml", 0), example("markdown", 0));
    let files = [("providers.d/groq.toml", &*manifest), ("roles/reviewer.md", &role)];
    let pack = Repository::new(&sandbox, "relay-pack", &files);
    let commit = pack.sh("git tag v1; git tag v2; git rev-parse HEAD");
    let url = "https://example.com/team/relay-pack";
    sandbox.git(["config", "--global", &format!("url.{}.insteadOf", pack.url()), url]);
    sandbox.link_program(RELAY);
    sandbox.git_init();

    let as_in_manual = |text: String| {
        let documented = "3f2a9c1e5b7d40868a1c2e3f4a5b6c7d8e9f0a1b";
        text.replace(&commit, documented).replace(&commit[..12], &documented[..12])
    };
    let shown = as_in_manual(sandbox.relay(["add", &format!("{url}@v1")]).stdout);
    assert_eq!(shown.trim(), example("text", 0).trim());
    sandbox.sh(&example("sh", 0));
    sandbox.sh(&example("sh", 1));
    assert_eq!(as_in_manual(sandbox.read(".relay/packs.lock")), example("toml", 1));
}
