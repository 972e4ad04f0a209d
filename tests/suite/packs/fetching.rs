//! URLs, refs and logins, and what git must not run.

use crate::support::fixtures::packs::{MANIFEST, Repository, footprint};
use crate::support::{Run, Sandbox, assert_contains};

#[test]
fn no_url_or_ref_becomes_an_option_or_a_command() {
    let sandbox = Sandbox::new();
    let pack = Repository::saying(&sandbox, "kit", "first");
    let mark = sandbox.fake_cli("mark", "touch ~/ran").display().to_string();
    sandbox.git(["config", "--global", "protocol.ext.allow", "always"]);
    let before = footprint(&sandbox);
    let (option, command) = (format!("--upload-pack={mark}"), format!("ext::{mark}"));
    for url in [&option, &command, &format!("{}@{option}", pack.url())] {
        let refused = sandbox.relay(["add", "--yes", "--", url]).exits_with(2);
        assert_contains(refused.stderr, "INVALID_ARGS");
    }
    assert_eq!(footprint(&sandbox), before);
    sandbox.command("git", ["ls-remote", &command]).run();
    assert!(sandbox.signalled("ran"));
}

#[test]
fn no_program_filter_or_hook_runs_while_a_pack_is_added() {
    let sandbox = Sandbox::new();
    let manifest = "cli = { program = 'mark', stdin = '{{prompt}}', version_args = ['-v'] }
        tests.plain = { given.task = 'hi', reply = 'Hello', expect.output = 'Hello' }";
    let pack = Repository::new(
        &sandbox,
        "kit",
        &[
            (MANIFEST, manifest),
            ("roles/r.md", "---\ncheck: mark\n---\nA role."),
            (".gitattributes", "* filter=mark"),
        ],
    );
    sandbox.fake_cli("mark", "touch ~/ran; cat");
    sandbox.sh("mkdir ~/hooks; cp ../bin/mark ~/hooks/reference-transaction
        git config --global filter.mark.smudge mark; git config --global core.hooksPath ~/hooks");
    let short = format!("{}@{}", pack.url(), &pack.sh("git rev-parse HEAD")[..8]);
    assert_contains(sandbox.relay(["add", "--yes", &short]).success().stdout, "lint and 1 test.");
    assert!(!sandbox.signalled("ran"));
    sandbox.git(["clone", "--quiet", &pack.url()]);
    assert!(sandbox.signalled("ran"));
}
