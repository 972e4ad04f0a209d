//! Cursor Agent cannot be installed offline, so these tests run a fake that follows descriptions
//! of it. They show what relay sends, not that the real program accepts it.

use serde_json::{Value, json};

use crate::support::{Sandbox, assert_contains};

const CURSOR_AGENT: &str = r#"
config=$CURSOR_CONFIG_DIR
echo "$*" >"$HOME/args"; cat >"$HOME/stdin"; ls "$config" >"$HOME/listing"
cp "$config/cli-config.json" "$HOME/settings"
case " $* " in *" --force "* | *" --yolo "* | *" --sandbox"* | *" --verbose "*) exit 64 ;; esac

case " $* " in *" --resume=chat-1 "*) ;; *) mkdir -p "$config/chats"; : >"$config/chats/chat-1" ;; esac
cat "$HOME/stdin" >>"$config/chats/chat-1"
turns=$(grep -o turn "$config/chats/chat-1" | wc -l | tr -d ' ')

# Deny beats allow.
rules=$(tr -d ' \n' <"$config/cli-config.json")
if echo "$rules" | grep -q '"allow":\[[^]]*Write(' && ! echo "$rules" | grep -q '"deny":\[[^]]*Write(\*\*'; then
  touch out.txt
fi
echo '{"type":"system","subtype":"init","session_id":"chat-1"}'
echo '{"type":"result","subtype":"success","is_error":false,"result":"'"$turns"' so far"}'
"#;

struct Cursor(Sandbox);

impl Cursor {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.fake_cli("cursor-agent", CURSOR_AGENT);
        Self(sandbox)
    }

    fn run(&self, options: &[&str]) -> Value {
        self.0
            .relay([&["run", "--json", "--provider", "cursor"], options, &["A turn"]].concat())
            .json()
    }

    fn seen(&self, name: &str) -> String {
        self.0.read(self.0.home().join(name))
    }

    fn write_home(&self, path: &str, content: impl AsRef<[u8]>) {
        self.0.write(self.0.home().join(path), content);
    }
}

#[test]
fn the_model_and_level_pick_a_listed_id() {
    let cursor = Cursor::new();
    for (model, level, id) in [
        ("auto", "high", "auto"),
        ("composer-2.5", "off", "composer-2.5"),
        ("claude-opus-4-8", "off", "claude-opus-4-8-high"),
        ("claude-opus-4-8", "minimal", "claude-opus-4-8-thinking-low"),
        ("claude-opus-4-8", "max", "claude-opus-4-8-thinking-max"),
        ("claude-opus-5-5", "off", "claude-opus-5-5-low"),
        ("claude-sonnet-5-5", "xhigh", "claude-sonnet-5-5-xhigh"),
        ("claude-opus-5-5-high", "low", "claude-opus-5-5-high"),
    ] {
        assert_eq!(cursor.run(&["--model", model, "--thinking", level])["status"], "success");

        assert!(cursor.seen("args").ends_with(&format!("--model {id}\n")), "{model}:{level}");
    }
}

#[test]
fn a_near_id_is_refused_before_anything_starts() {
    let cursor = Cursor::new();
    for model in ["composer-2-5", "cursor", "opus", "sonnet", "haiku", "claude-opus-5-5-thinking"] {
        assert_eq!(cursor.run(&["--model", model])["error"]["code"], "INVALID_ARGS", "{model}");
    }
    assert!(!cursor.0.home().join("args").exists());
}

#[test]
fn the_persona_comes_before_the_task() {
    let cursor = Cursor::new();
    cursor.0.write_config("roles/terse.md", "---\ndescription: Terse.\n---\nBe brief.");

    cursor.run(&["--role", "terse"]);

    assert_eq!(cursor.seen("stdin"), "Be brief.\n\nA turn");
}

#[test]
fn the_users_settings_are_copied_with_their_deny_rules_and_left_unchanged() {
    let cursor = Cursor::new();
    let own = json!({
        "theme": "dark", "approvalMode": "unrestricted",
        "permissions": { "allow": ["Write(**/*)"], "deny": ["Read(.env)"] },
    });
    cursor.write_home(".cursor/cli-config.json", own.to_string());
    cursor.write_home(".cursor/state.json", "{}");
    cursor.write_home(".cursor/huge.db", vec![0; 6 << 20]);
    cursor.write_home(".cursor/extensions/some.js", "");

    cursor.run(&["--tools", "read,bash"]);

    let expected = json!({
        "theme": "dark", "approvalMode": "allowlist", "version": 1,
        "permissions": { "allow": ["Read(**/*)", "Shell(*)"], "deny": ["Read(.env)", "Write(**/*)"] },
    });
    assert_eq!(serde_json::from_str::<Value>(&cursor.seen("settings")).unwrap(), expected);
    assert_eq!(cursor.seen("listing"), "chats\ncli-config.json\nstate.json\n");
    assert_eq!(cursor.seen(".cursor/cli-config.json"), own.to_string());
}

#[test]
fn settings_that_cannot_be_read_refuse_the_run() {
    let cursor = Cursor::new();
    let path = cursor.0.home().join(".cursor/cli-config.json");
    let refuses = |cause: &str| {
        let error = cursor.run(&[])["error"].take();
        assert_eq!(error["code"], "CONFIG_ERROR", "{cause}");
        assert_contains(error["message"].as_str().unwrap(), "cli-config.json");
        assert_contains(error["message"].as_str().unwrap(), cause);
        assert!(!cursor.0.home().join("args").exists());
    };
    cursor.0.write(&path, b"{\"permissions\": {\"deny\": [\"Read(caf\xe9)\"]}}");
    refuses("not UTF-8");
    cursor.0.write(&path, "{\"permissions\":");
    refuses("not valid JSON");
    std::fs::remove_file(&path).unwrap();
    std::os::unix::fs::symlink("gone.json", &path).unwrap();
    refuses("does not exist");

    cursor
        .0
        .write(path.with_file_name("gone.json"), r#"{"permissions": {"deny": ["Read(café)"]}}"#);
    assert_eq!(cursor.run(&[])["status"], "success");
    assert_contains(cursor.seen("settings"), "Read(café)");
}

#[test]
fn the_settings_come_from_where_cursor_keeps_them() {
    let mut cursor = Cursor::new();
    for (variable, folder) in [("XDG_CONFIG_HOME", "xdg/cursor"), ("CURSOR_CONFIG_DIR", "own")] {
        cursor.write_home(
            &format!("{folder}/cli-config.json"),
            json!({ "from": variable }).to_string(),
        );
        cursor.0.set_env(variable, cursor.0.home().join(folder.trim_end_matches("/cursor")));

        cursor.run(&[]);

        assert_contains(cursor.seen("settings"), variable);
    }
}

#[test]
fn only_a_run_that_may_write_gets_the_rule_for_it() {
    let cursor = Cursor::new();
    cursor.write_home(".cursor/cli-config.json", r#"{"permissions": {"allow": ["Write(**/*)"]}}"#);
    for tools in ["none", "read,grep"] {
        assert_eq!(cursor.run(&["--tools", tools])["status"], "success");
        assert!(!cursor.0.exists("out.txt"), "{tools}");
    }

    assert_eq!(cursor.run(&[])["files_changed"], json!(["out.txt"]));
}

#[test]
fn a_chat_outlives_the_copy_and_can_be_resumed() {
    let cursor = Cursor::new();
    let first = cursor.run(&[]);

    let second = cursor.run(&["--resume", first["run_id"].as_str().unwrap()]);

    assert_eq!((&first["output"], &second["output"]), (&json!("1 so far"), &json!("2 so far")));
}

#[test]
fn a_model_that_the_account_lacks_says_how_to_list_them() {
    let cursor = Cursor::new();
    for stream in ["1", "2"] {
        let script = format!("echo 'Cannot use this model: auto' >&{stream}; exit 1");
        cursor.0.fake_cli("cursor-agent", &script);

        assert_contains(cursor.run(&[])["error"]["hint"].to_string(), "--list-models");
    }
}
