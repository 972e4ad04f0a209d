//! `relay install` and `relay uninstall`, on files as the hosts and their users write them.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use jsonc_parser::cst::CstRootNode;
use serde_json::{Value, json};

use crate::support::{RELAY, Run, Sandbox, assert_contains};

const HOSTS: &[&str] = &[
    "claude",
    "claude-desktop",
    "codex",
    "copilot",
    "cursor",
    "gemini",
    "grok",
    "omp",
    "opencode",
    "pi",
    "vscode",
];
const KEY: &str = "sk-do-not-show-this";

fn read_json(sandbox: &Sandbox, path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&sandbox.read(path)).unwrap()
}

/// Every path under HOME and the project, apart from relay's own state.
fn paths(sandbox: &Sandbox) -> Vec<String> {
    let found = sandbox.command("find", [sandbox.home(), sandbox.work()]).run().success().stdout;
    let mut paths: Vec<_> =
        found.lines().filter(|path| !path.contains("/.local")).map(String::from).collect();
    paths.sort();
    paths
}

#[test]
fn every_host_installs_once_and_uninstalls_without_a_trace() {
    let sandbox = Sandbox::new();
    let before = paths(&sandbox);
    let for_user = HOSTS.iter().map(|host| vec![*host, "--json"]);
    let with_projects = HOSTS.iter().filter(|host| **host != "claude-desktop");
    for args in for_user.chain(with_projects.map(|host| vec![*host, "--json", "--project"])) {
        let run = |command| sandbox.relay([&[command], &args[..]].concat()).success().json();

        let added = run("install");
        assert_eq!(added["action"], "added", "{args:?}");
        let file = Path::new(added["file"].as_str().unwrap());
        assert_eq!(file.starts_with(sandbox.work()), args.contains(&"--project"));
        assert_contains(sandbox.read(file), &json!(RELAY).to_string());

        assert_eq!(run("install")["action"], "unchanged");
        assert_eq!(run("uninstall")["action"], "removed");
        assert_eq!(run("uninstall")["action"], "unchanged");
        assert_eq!(paths(&sandbox), before, "{args:?}");
    }
}

#[test]
fn the_users_text_is_kept_and_restored_to_the_byte() {
    for (host, file, original) in [
        ("codex", ".codex/config.toml", "\u{feff}# mine\r\nmodel  = 'x'\r\n# effort = 'low'"),
        ("codex", ".codex/config.toml", "[mcp_servers]\n\n[mcp_servers.a] # mine\ncommand = 'a'\n"),
        ("gemini", ".gemini/settings.json", "\u{feff}{\r\n\t// mine\r\n\t\"a\": 1,\r\n}\r\n"),
        ("opencode", ".config/opencode/opencode.jsonc", "{ /* mine */ \"mcp\": {} }"),
        ("claude", ".claude.json", "{\n  \"mcpServers\": {},\n  \"mine\": 1.0\n}"),
        ("grok", ".grok/config.toml", "[model.\"grok-4.6\"] # mine\napi_key = 'x'\n"),
        ("copilot", ".copilot/mcp-config.json", r#"{"mcpServers":{"mine":{"tools":["*"]}}}"#),
        ("cursor", ".cursor/mcp.json", "{}"),
        ("cursor", ".cursor/mcp.json", ""),
    ] {
        let sandbox = Sandbox::new();
        let path = sandbox.write(sandbox.home().join(file), original);

        sandbox.relay(["install", host]).success();
        let installed = sandbox.read(&path);
        assert_contains(&installed, RELAY);
        assert_eq!(installed.contains("mine"), original.contains("mine"));
        if original.contains('\r') {
            assert_eq!(installed.matches('\n').count(), installed.matches("\r\n").count());
        }

        sandbox.relay(["uninstall", host]).success();
        assert_eq!(sandbox.read(&path), original);
    }
}

#[test]
fn vs_code_gets_a_server_beside_the_users_inputs_and_comments() {
    let sandbox = Sandbox::new();
    let original = "{\n\t// mine\n\t\"inputs\": [],\n}\n";
    let path = sandbox.write(".vscode/mcp.json", original);

    sandbox.relay(["install", "vscode", "--project"]).success();

    let installed = sandbox.read(&path);
    assert_contains(&installed, "// mine");
    let read = CstRootNode::parse(&installed, &Default::default()).unwrap().to_serde_value();
    let server = json!({"type": "stdio", "command": RELAY, "args": ["mcp"]});
    assert_eq!(read.unwrap(), json!({"inputs": [], "servers": {"relay": server}}));

    sandbox.relay(["uninstall", "vscode", "--project"]).success();
    assert_eq!(sandbox.read(&path), original);
}

#[test]
fn uninstalling_keeps_what_was_added_since() {
    let sandbox = Sandbox::new();
    sandbox.relay(["install", "claude", "--project"]).success();
    let mut settings = read_json(&sandbox, ".mcp.json");
    settings["mcpServers"]["later"] = json!({"command": "later"});
    sandbox.write(".mcp.json", settings.to_string());

    sandbox.relay(["uninstall", "claude", "--project"]).success();

    assert_eq!(sandbox.read(".mcp.json"), r#"{"mcpServers":{"later":{"command":"later"}}}"#);
}

#[test]
fn installing_again_moves_the_path_and_keeps_the_users_additions() {
    let sandbox = Sandbox::new();
    let mut entry = json!({
        "type": "stdio", "command": "/old/relay", "args": ["--config-dir", "/mine", "mcp"],
        "env": {"A": "b"}, "timeout": 5,
    });
    sandbox.write(".mcp.json", json!({"mcpServers": {"relay": entry}}).to_string());

    assert_contains(sandbox.relay(["install", "claude", "--project"]).success().stdout, "Updated");

    entry["command"] = json!(RELAY);
    assert_eq!(read_json(&sandbox, ".mcp.json")["mcpServers"]["relay"], entry);
}

#[test]
fn relay_is_registered_by_the_link_it_was_called_by_with_its_config_dir() {
    let sandbox = Sandbox::new();
    sandbox.link_program(RELAY);
    sandbox.write("extra/relay.toml", "");

    let install = "relay --config-dir extra install opencode --project";
    sandbox.command("sh", ["-c", install]).run().success();

    let expected =
        json!([sandbox.bin().join("relay"), "--config-dir", sandbox.path("extra"), "mcp"]);
    assert_eq!(read_json(&sandbox, "opencode.json")["mcp"]["relay"]["command"], expected);
}

#[test]
fn variables_are_passed_on_by_name_and_never_by_value() {
    let mut sandbox = Sandbox::new();
    sandbox.write_config(
        "providers.d/acme.toml",
        "vars.key = { env = 'ACME_KEY', secret = true }\n\
         [cli]\nprogram = 'acme'\nstdin = '{{prompt}}'\nenv.KEY = '{{vars.key}}'\n",
    );
    sandbox.set_env("ACME_KEY", KEY);
    for (host, expected) in [
        ("codex", "\n  \"ACME_KEY\",\n"),
        ("gemini", r#""ACME_KEY": "${ACME_KEY}""#),
        ("cursor", r#""ACME_KEY": "${env:ACME_KEY}""#),
    ] {
        let report = sandbox.relay(["install", host, "--json"]).success().json();
        let written = sandbox.read(report["file"].as_str().unwrap());
        assert_contains(&written, expected);
        assert!(!written.contains(KEY));
    }
}

#[test]
fn a_dry_run_shows_the_change_but_no_key_and_writes_nothing() {
    let sandbox = Sandbox::new();
    let entry = json!({"command": "/old/relay", "args": ["mcp"], "env": {"K": KEY}, "token": KEY});
    let original = json!({"apiKey": KEY, "mcpServers": {"relay": entry}}).to_string();
    sandbox.write(".gemini/settings.json", &original);
    let before = paths(&sandbox);

    for command in ["install", "uninstall"] {
        let diff = sandbox.relay([command, "gemini", "--project", "--dry-run"]).success().stdout;
        assert_contains(&diff, "-      \"command\": \"/old/relay\"");
        assert!(!diff.contains(KEY), "{diff}");
    }
    assert_contains(sandbox.relay(["install", "pi", "--dry-run"]).success().stdout, RELAY);

    assert_eq!(sandbox.read(".gemini/settings.json"), original);
    assert_eq!(paths(&sandbox), before);
    assert!(!sandbox.state_dir().exists());
}

#[test]
fn a_symlink_and_the_mode_behind_it_stay() {
    let sandbox = Sandbox::new();
    let target = sandbox.write(sandbox.home().join("dotfiles/claude.json"), "{}\n");
    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    let link = sandbox.home().join(".claude.json");
    symlink("dotfiles/claude.json", &link).unwrap();

    sandbox.relay(["install", "claude"]).success();

    assert!(link.is_symlink());
    assert_contains(sandbox.read(&target), RELAY);
    assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_read_only_file_is_refused() {
    let sandbox = Sandbox::new();
    let path = sandbox.write(".mcp.json", "{}");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();

    let refused = sandbox.relay(["install", "claude", "--project"]).exits_with(2);

    assert_contains(refused.stderr, ".mcp.json: it is read-only");
    assert_eq!(sandbox.read(&path), "{}");
}

#[test]
fn a_file_that_cannot_be_edited_safely_is_refused_and_left_alone() {
    let cases: &[(&str, &str, &[u8], &str)] = &[
        ("claude", ".mcp.json", b"{\n\"a\": \"sk-do-not-show-this\"\n\"b\": 2}", ".mcp.json:2:"),
        ("claude", ".mcp.json", b"\xff\xfe{\0}\0", ".mcp.json:1: this is not UTF-8"),
        ("claude", ".mcp.json", b"[]", "the top level is not a table"),
        ("claude", ".mcp.json", br#"{"mcpServers": []}"#, "`mcpServers` is not a table"),
        ("claude", ".mcp.json", br#"{"mcpServers": {}, "mcpServers": {}}"#, "written twice"),
        ("claude", ".mcp.json", br#"{"mcpServers": {"relay": {"command": "npx"}}}"#, "rename or"),
        ("codex", ".codex/config.toml", b"a = 1\nkey = sk-do-not-show-this\n", "config.toml:2:"),
        ("pi", ".pi/extensions/relay.js", b"// mine", "was not written by relay"),
    ];
    for (host, file, content, expected) in cases {
        let sandbox = Sandbox::new();
        let path = sandbox.write(file, content);

        let refused = sandbox.relay(["install", host, "--project"]).exits_with(2);
        sandbox.relay(["uninstall", host, "--project"]);

        assert_contains(&refused.stderr, expected);
        assert!(!refused.stderr.contains(KEY));
        assert_eq!(fs::read(path).unwrap(), *content);
    }
}

#[test]
fn a_hosts_own_variable_moves_its_file() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("CODEX_HOME", sandbox.path("elsewhere"));

    sandbox.relay(["install", "codex"]).success();

    assert_contains(sandbox.read("elsewhere/config.toml"), "[mcp_servers.relay]");
}

#[test]
fn the_commands_in_the_docs_run() {
    let sandbox = Sandbox::new();
    sandbox.link_program(RELAY);
    let docs = include_str!("../../docs/reference/install.md");
    let (script, _) = docs.split_once("```sh\n").unwrap().1.split_once("```").unwrap();

    let printed = sandbox.command("sh", ["-ec", script]).run().success().stdout;

    for part in ["+++ ", "Added relay to", "Removed relay from"] {
        assert_contains(&printed, part);
    }
}

#[test]
fn bad_usage_says_what_there_is() {
    let sandbox = Sandbox::new();
    assert_contains(sandbox.relay(["install", "codx"]).exits_with(2).stderr, "codex");
    let refused = sandbox.relay(["install", "claude-desktop", "--project"]).exits_with(2);
    assert_contains(refused.stderr, "leave out --project");
}

#[test]
fn comments_inside_what_relay_wrote_are_kept() {
    let sandbox = Sandbox::new();
    sandbox.relay(["install", "cursor", "--project"]).success();
    let file = ".cursor/mcp.json";
    sandbox.write(file, sandbox.read(file).replace("\"relay\":", "// \"pg\": {},\n\n\"relay\":"));
    sandbox.relay(["uninstall", "cursor", "--project"]).success();
    assert_contains(sandbox.read(file), "// \"pg\": {},");

    let file = sandbox.home().join(".codex/config.toml");
    let entry = "[mcp_servers.relay]\ncommand = 'relay'\nargs = ['mcp']";
    sandbox.write(&file, format!("{entry}\nenv_vars = [\n  'A', # mine\n  'B',\n]\n"));
    sandbox.write_config("relay.toml", "mcp_servers.db = { command = 'db', secrets = ['DB_KEY'] }");
    sandbox.relay(["install", "codex"]).success();
    assert_contains(sandbox.read(&file), "'A', # mine\n");
    assert_contains(sandbox.read(&file), "DB_KEY");
    assert_contains(sandbox.read(&file), "OPENROUTER_API_KEY");
}

#[test]
fn an_entry_is_removed_though_a_file_that_the_host_prefers_has_come_since() {
    for (host, first, preferred) in [
        ("copilot", ".github/mcp.json", ".mcp.json"),
        ("opencode", "opencode.jsonc", "opencode.json"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write(first, "{}");
        sandbox.relay(["install", host, "--project"]).success();
        assert_contains(sandbox.read(first), RELAY);

        sandbox.write(preferred, "{}");
        sandbox.relay(["uninstall", host, "--project"]).success();
        assert_eq!([sandbox.read(first), sandbox.read(preferred)], ["{}"; 2], "{host}");
    }
}

#[test]
fn a_portable_entry_holds_no_path_and_replaces_one_that_does() {
    let sandbox = Sandbox::new();
    let folder = sandbox.write_config("relay.toml", "").with_file_name("");
    let folder = folder.to_str().unwrap();
    let install = |host, flags: &[&str]| {
        let args = [&["--config-dir", folder, "install", host, "--project", "--json"], flags];
        let finished = sandbox.relay(args.concat()).success();
        (sandbox.read(finished.json()["file"].as_str().unwrap()), finished.stderr)
    };
    for host in HOSTS.iter().filter(|host| **host != "claude-desktop") {
        assert_contains(install(host, &[]).0, RELAY);
        let (written, warned) = install(host, &["--portable"]);
        assert!(!written.contains(RELAY) && !written.contains(".config/relay/\""), "{written}");
        assert_contains(warned, "relay is not in your PATH");
    }
    let entry = &read_json(&sandbox, ".mcp.json")["mcpServers"]["relay"];
    assert_eq!((&entry["command"], &entry["args"]), (&json!("relay"), &json!(["mcp"])));
    sandbox.link_program(RELAY);
    assert!(!install("claude", &["--portable"]).1.contains("PATH"));
    assert_contains(
        sandbox.relay(["uninstall", "claude", "--project"]).success().stdout,
        "Removed",
    );
    sandbox.relay(["install", "claude", "--portable"]).exits_with(2);
}

/// Puts the binary in a folder of the home, as a package manager would.
fn unpacked_in(sandbox: &Sandbox, folder: &str) -> PathBuf {
    let program = sandbox.home().join(folder).join("relay");
    fs::create_dir_all(program.parent().unwrap()).unwrap();
    // A copy written by this process could be busy, while another test's child holds it open.
    sandbox
        .command("sh", ["-c", r#"ln "$0" "$1" || cp "$0" "$1""#, RELAY])
        .arg(&program)
        .run()
        .success();
    program
}

#[test]
fn a_path_in_a_cache_is_never_registered() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("XDG_CACHE_HOME", sandbox.home().join("xdg"));
    let signature = "Signature: 8a477f597d28d172789f06886806bc55\n";
    for folder in ["uv", "uv/archive/a", "tools/relay"] {
        sandbox.write(sandbox.home().join(folder).join("CACHEDIR.TAG"), signature);
    }
    for folder in ["uv/archive/a", "tools/relay"] {
        sandbox.write(sandbox.home().join(folder).join("pyvenv.cfg"), "");
    }
    let cargos = format!("{signature}# This file is a cache directory tag created by cargo.");
    sandbox.write(sandbox.home().join(".cache/target/CACHEDIR.TAG"), cargos);
    let copy = sandbox.home().join(".local/share/relay/bin/relay");

    for (folder, is_cache) in [
        (".npm/_npx/1f/node_modules/relay-delegate", true),
        ("moved/dlx/1f/2e/node_modules/.pnpm/relay-delegate", true),
        (".local/share/pnpm/store/v11/links/relay-delegate", true),
        (".bun/install/cache/.bunx-501/relay-delegate", true),
        ("tmp/bunx-501-relay-delegate@latest/node_modules", true),
        ("tmp/xfs-1f/dlx-42/.yarn/unplugged", true),
        (".cache/pipx/1f/bin", true),
        ("Library/Caches/pipx/1f/bin", true),
        ("xdg/any", true),
        ("uv/archive/a/bin", true),
        ("tools/relay/bin", false),
        (".cache/target/release", false),
        ("lib/node_modules/relay-delegate", false),
    ] {
        let program = unpacked_in(&sandbox, folder);
        let args = ["install", "claude", "--dry-run", "--json"];
        let report = sandbox.command(&program, args).run().success().json();

        assert_eq!(report["copy"], json!(is_cache.then_some(&copy)), "{folder}");
        let registered = json!(if is_cache { &copy } else { &program });
        assert_contains(report["diff"].as_str().unwrap(), &registered.to_string());
        fs::remove_file(program).unwrap();
    }
    assert!(!copy.exists());
}

#[test]
fn a_cached_relay_registers_a_copy_that_outlasts_the_cache() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("XDG_DATA_HOME", sandbox.home().join("data"));
    let copy = sandbox.write(sandbox.home().join("data/relay/bin/relay"), "an older release");
    let cached = unpacked_in(&sandbox, ".npm/_npx/1f");
    let run = |args: &str| sandbox.command(&cached, args.split(' ')).run().success();

    run("uninstall claude");
    assert_eq!(sandbox.read(&copy), "an older release");
    for host in ["claude --project", "pi"] {
        let report = run(&format!("install {host} --json")).json();
        assert_contains(sandbox.read(report["file"].as_str().unwrap()), &json!(copy).to_string());
    }
    assert_contains(run("install pi").stderr, &format!("copied itself to {}", copy.display()));
    let portable = "PATH=${0%/*}:$PATH relay install codex --project --portable";
    let warned = sandbox.command("sh", ["-c", portable]).arg(&cached).run().success().stderr;
    assert_contains(warned, "relay is not in your PATH");

    fs::remove_dir_all(sandbox.home().join(".npm")).unwrap();
    assert_contains(sandbox.command(&copy, ["install", "pi"]).run().success().stdout, "up to date");
}

#[test]
fn a_link_in_a_cache_is_passed_over_for_its_target() {
    let sandbox = Sandbox::new();
    let link = sandbox.write(sandbox.home().join(".npm/_npx/1f/package.json"), "");
    let link = link.with_file_name("relay");
    symlink(RELAY, &link).unwrap();

    sandbox.command(link, ["install", "claude", "--project"]).run().success();

    assert_eq!(read_json(&sandbox, ".mcp.json")["mcpServers"]["relay"]["command"], RELAY);
}
