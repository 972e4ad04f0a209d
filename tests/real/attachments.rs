//! What is attached reaches the model through a real CLI: whole, once and as text.

use serde_json::Value;

use crate::rig::Rig;

const CODE: &str = "@decorator\ndef é():\n    \"\"\"```{{task}} $(id) \\n\"\"\"";

/// A branch with one commit, an edit and an untracked file.
fn on_a_branch() -> Rig {
    let rig = Rig::new();
    rig.sh("echo old-line > edited; echo '*.py' > .gitignore; git add .; git commit -qm base
            git checkout -qb topic; echo committed-line > committed; git add .; git commit -qm topic
            echo edited-line > edited; echo untracked-line > untracked");
    rig.write("src/code.py", CODE);
    rig
}

#[track_caller]
fn assert_sent_once(turn: &Value, parts: &[&str]) {
    for part in parts {
        let escaped = Value::from(*part).to_string();
        let count = turn.to_string().matches(&escaped[1..escaped.len() - 1]).count();
        assert_eq!(count, 1, "{part:?} in {turn:#}");
    }
}

fn reviews_a_branch(target: &str) {
    let rig = on_a_branch();
    let before = (rig.git_state(), rig.tree());
    let review = ["run", "-m", target, "--role", "reviewer", "--diff=main", "--file=src/code.py"];
    assert_eq!(rig.relay(review).success().stdout, "Hello from the mock.\n");

    let file = format!("Attached file \"src/code.py\":\n````\n{CODE}\n````\n");
    let sent = [
        &file,
        "@@ -0,0 +1 @@\n+committed-line\n",
        "@@ -1 +1 @@\n-old-line\n+edited-line\n",
        "+untracked-line\n```\n\nDo your work as reviewer on the changes since main",
    ];
    let turn = &rig.turns_with("edited-line")[0];
    assert_sent_once(turn, &sent);
    assert_sent_once(turn, &["If a diff is attached"]);
    assert_eq!(rig.git_state(), before.0);
    rig.tree().assert_is(&before.1);

    rig.write("edited", "later-line\n");
    rig.relay(["run", "--continue", "MOCK:SAY Because."]).success();
    assert_sent_once(&rig.turns_with("MOCK:SAY Because.")[0], &sent);
}

#[test]
fn codex_reviews_a_branch() {
    reviews_a_branch("codex");
}

#[test]
fn claude_reviews_a_branch() {
    reviews_a_branch("claude");
}

mod full {
    use super::reviews_a_branch;

    #[test]
    fn gemini_reviews_a_branch() {
        reviews_a_branch("gemini/gemini-3.8-flash");
    }

    #[test]
    fn grok_reviews_a_branch() {
        reviews_a_branch("grok/grok-4.5");
    }

    #[test]
    fn opencode_reviews_a_branch() {
        reviews_a_branch("opencode/mock/mock-model");
    }

    #[test]
    fn pi_reviews_a_branch() {
        reviews_a_branch("pi/mock/mock-model");
    }
}
