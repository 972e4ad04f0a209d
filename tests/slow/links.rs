//! The costly cases of `links` in `tests/suite`.

use crate::support::assert_contains;
use crate::support::fixtures::links::{PRIVATE, STRAY, clone_with_link, printed};

#[test]
fn a_context_file_that_leaves_the_repository_is_skipped_with_a_warning() {
    for command in [
        &["run", "-p", "echo-all", "hi"][..],
        &["run", "-p", "echo-all", "--isolation", "patch", "hi"],
        &["run", "-p", "echo-all", "--dry-run", "hi"],
        &["roles", "reviewer"],
    ] {
        for target in STRAY {
            let text = printed(&clone_with_link("AGENTS.md", target), command);
            assert!(!text.contains(PRIVATE), "{text}");
            assert_contains(text, "AGENTS.md is skipped, as it links");
        }
        assert_contains(printed(&clone_with_link("AGENTS.md", "docs/guide.md"), command), PRIVATE);
    }
}

#[test]
fn lint_and_trust_quote_no_file_that_a_project_links_to() {
    for link in [".relay/relay.toml", ".relay/providers.d/x.toml", ".relay/roles/r.toml"] {
        let sandbox = clone_with_link(link, "../home/keys");
        sandbox.write("../home/keys", format!("{PRIVATE} and more\n"));
        for command in [&["lint"][..], &["lint", ".relay"], &["trust", "--yes"]] {
            let text = printed(&sandbox, command);
            assert!(!text.contains(PRIVATE), "{text}");
        }
        assert_contains(printed(&sandbox, &["lint"]), PRIVATE);
    }
}
