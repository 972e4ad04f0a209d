//! `doctor`, `models`, `roles` and `flows` as people see them: in a terminal, or in a pipe.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;
use std::sync::Mutex;

use serde_json::json;

use super::saying;
use crate::support::{Sandbox, assert_contains};

const LONG_GLOB: &str = "{one,two,three,four,five,six,seven,eight,nine,ten}-*";

/// Returns what relay writes to a pseudo-terminal, on both streams.
fn in_terminal(sandbox: &Sandbox, line: &str, columns: u16) -> String {
    // Not every C library's `openpty` may be called from two threads.
    static OPENING: Mutex<()> = Mutex::new(());
    let mut size = libc::winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let (mut near, mut far) = (0, 0);
    // SAFETY: each pointer is valid or may be null, and nothing else owns the new descriptors.
    let [near, far] = unsafe {
        let _alone = OPENING.lock().unwrap();
        assert_eq!(libc::openpty(&mut near, &mut far, null_mut(), null_mut(), &raw mut size), 0);
        // A clone is closed on exec, so that other tests' children do not hold it open.
        [near, far].map(|descriptor| File::from_raw_fd(descriptor).try_clone().unwrap())
    };
    let mut command = sandbox.relay_command(line.split(' '));
    let mut relay = command.stdout(far.try_clone().unwrap()).stderr(far).spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // Linux reports the end as an error.
    let _ = (&near).read_to_end(&mut shown);
    relay.wait().unwrap();
    console::strip_ansi_codes(&String::from_utf8(shown).unwrap()).replace('\r', "")
}

/// Has the ready provider `zed`, a route that reaches it, and a role and a flow in wide characters.
fn machine() -> Sandbox {
    let sandbox = Sandbox::new();
    let levels = "thinking = { off = 'o', low = 'l', medium = 'm', high = 'h' }";
    let models = format!("[models]\n'模型' = {{ context = 8000, {levels} }}\n'{LONG_GLOB}' = {{}}");
    sandbox.write_config("providers.d/zed.toml", saying("ran") + &models);
    sandbox.write_config("relay.toml", "routes.cheap = ['codex/gpt-5.5:low', 'zed']");
    let description = "詩を書く。".repeat(50);
    sandbox.write_config(
        "roles/poet.md",
        format!("---\ndescription: {description}\n---\n\t{description}"),
    );
    sandbox.write_config("flows/poet.yaml", format!("description: {description}\ntasks: [Write]"));
    sandbox
}

#[test]
fn every_line_fits_the_terminal() {
    let sandbox = machine();
    for columns in [24, 40, 80] {
        for line in
            ["doctor", "doctor --all", "models", "models --all", "roles", "roles poet", "flows"]
        {
            let shown = in_terminal(&sandbox, line, columns);
            let lists_providers = line.starts_with("doctor") || line.starts_with("models");
            assert_contains(&shown, if lists_providers { "zed" } else { "poet" });
            let widest = shown.lines().map(console::measure_text_width).max().unwrap();
            assert!(widest <= columns.into(), "`{line}` in {columns} columns:\n{shown}");
        }
    }
}

#[test]
fn only_a_terminal_has_anything_cut_or_left_out() {
    let sandbox = machine();
    for (line, whole) in [
        ("models", LONG_GLOB),
        ("models", "no: BINARY_NOT_FOUND"),
        ("roles", &"詩を書く。".repeat(50)),
        ("roles", "<bundled>/roles/judge.md"),
        ("flows", &"詩を書く。".repeat(50)),
        ("doctor codex", "install it with `npm install -g @openai/codex`, or set RELAY_CODEX_PATH"),
    ] {
        assert_contains(sandbox.relay(line.split(' ')).stdout, whole);
        assert!(!in_terminal(&sandbox, line, 80).contains(whole), "{whole}");
    }
    assert_contains(in_terminal(&sandbox, "roles", 80), "(No room for SOURCE; --json has all.)");
}

#[test]
fn models_has_what_is_ready_first_and_then_routes() {
    let sandbox = machine();
    insta::assert_snapshot!(in_terminal(&sandbox, "models zed", 80), @"
    PROVIDER  MODEL                     CONTEXT  OUTPUT  THINKING      LAYER  READY
    zed       模型                      8K       -       off,low…high  user   yes
    zed       {one,two,three,four,fiv…  -        -       -             user   yes

    ROUTE  TARGETS                 SOURCE    READY
    cheap  codex/gpt-5.5:low, zed  settings  yes
    ");
    let piped = sandbox.relay(["models"]).success().stdout;
    for shown in [&piped, &in_terminal(&sandbox, "models --all", 80)] {
        let (models, routes) = shown.split_once("\nROUTE").unwrap();
        assert!(models.lines().nth(1).unwrap().starts_with("zed "), "{shown}");
        assert!(routes.lines().nth(1).unwrap().starts_with("cheap "), "{shown}");
        assert_contains(models, "\nanthropic ");
    }
    let folded = in_terminal(&sandbox, "models", 80);
    assert_contains(&folded, "Not ready: anthropic, claude,");
    assert!(!folded.contains("\nanthropic "), "{folded}");
}

#[test]
fn a_route_is_ready_if_any_target_is() {
    let routes =
        machine().relay(["models", "codex", "--json"]).success().json()[0]["routes"].take();
    let cheap = json!({
        "name": "cheap", "pattern": false, "targets": ["codex/gpt-5.5:low", "zed"],
        "user_written": true, "ready": true,
    });
    let bundled = json!({
        "name": "gpt-*", "pattern": true, "targets": ["codex"], "user_written": false, "ready": false,
    });
    assert_eq!(routes, json!([cheap, bundled]));
}
