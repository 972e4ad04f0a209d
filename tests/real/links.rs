//! The CLIs that read `AGENTS.md` by themselves follow any link, unless relay tells them not to read it.

use std::os::unix::fs::symlink;

use crate::rig::Rig;

fn keeps_a_linked_file_from_the_model(provider: &str) {
    for (target, is_sent) in [("../home/notes.md", false), ("notes.md", true)] {
        let rig = Rig::new();
        rig.write(target, "LINKED-TEXT");
        symlink(target, rig.path("AGENTS.md")).unwrap();
        rig.write("ART_DIRECTION.md", "ART-TEXT");
        rig.relay(["run", "--provider", provider, "MOCK:SAY hi"]).success();
        let sent = |text| rig.requests().iter().any(|request| request.to_string().contains(text));
        assert_eq!((sent("LINKED-TEXT"), sent("ART-TEXT")), (is_sent, true), "{target}");
    }
}

#[test]
fn codex() {
    keeps_a_linked_file_from_the_model("codex");
}

#[test]
fn claude() {
    keeps_a_linked_file_from_the_model("claude");
}

mod full {
    #[test]
    fn pi() {
        super::keeps_a_linked_file_from_the_model("pi");
    }

    #[test]
    fn opencode() {
        super::keeps_a_linked_file_from_the_model("opencode");
    }
}
