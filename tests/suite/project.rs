//! Holds the code to its architecture page, and the manual to the product.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::Value;

use crate::support::{McpClient, RELAY, Run, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let paths = walkdir::WalkDir::new(Path::new(ROOT).join(folder))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

/// Each file of a module, without its tests and comments.
fn code_of(module: &str) -> Vec<(PathBuf, String)> {
    let tests = Regex::new(r"(?s)#\[cfg\(test\)\]\nmod \w+ \{.*").unwrap();
    let comments = Regex::new(r"(?m)^\s*//.*$").unwrap();
    let mut paths = files(&format!("src/{module}"), "rs");
    paths.retain(|path| !path.ends_with("tests.rs"));
    let code =
        |path: &PathBuf| comments.replace_all(&tests.replace(&read(path), ""), "").into_owned();
    paths.iter().map(|path| (path.clone(), code(path))).collect()
}

/// The modules of each row of the table, and whether they may do I/O.
fn rows() -> Vec<(Vec<String>, bool)> {
    let page = read("docs/architecture.md");
    let row = |line: &str| {
        let names = line.split('|').nth(1).unwrap().split('`').skip(1).step_by(2);
        (names.map(String::from).collect(), line.ends_with("| yes |"))
    };
    page.lines().filter(|line| line.starts_with("| `")).map(row).collect()
}

#[test]
fn a_module_imports_only_from_the_rows_above_it() {
    let import = Regex::new(r"crate::(\{[^;]*\}|\w+)").unwrap();
    let mut above: Vec<String> = Vec::new();
    for (row, _) in rows() {
        for module in &row {
            for (path, code) in code_of(module) {
                let lists = import
                    .captures_iter(&code)
                    .map(|found| found[1].to_owned())
                    .collect::<Vec<_>>();
                for name in lists
                    .iter()
                    .flat_map(|list| list.trim_matches(['{', '}']).split(','))
                    .map(str::trim)
                {
                    assert!(
                        name == module || above.iter().any(|it| it == name),
                        "{path:?} imports {name}"
                    );
                }
            }
        }
        above.extend(row);
    }
    let folders = fs::read_dir(Path::new(ROOT).join("src"))
        .unwrap()
        .flatten()
        .filter(|it| it.path().is_dir());
    let mut modules: Vec<_> = folders.map(|it| it.file_name().into_string().unwrap()).collect();
    modules.sort();
    above.sort();
    assert_eq!(above, modules);
}

#[test]
fn the_pure_modules_do_no_io() {
    let io =
        Regex::new(r"\b(tokio|reqwest|rusqlite)::|std::(fs|env|net|process)\b|\bfs::").unwrap();
    for module in rows().into_iter().filter(|(_, does_io)| !does_io).flat_map(|(row, _)| row) {
        for (path, code) in code_of(&module) {
            assert!(!io.is_match(&code), "{path:?} uses {:?}", io.find(&code));
        }
    }
}

#[test]
fn only_sys_names_the_platform() {
    let platform = Regex::new(
        r"(?x) \b(os::(fd|unix|linux|macos|windows|\{) | (nix|libc|unix|windows|windows_sys)::
            | signal_hook | Unix(Stream|Listener) | target_(os|family)
            | cfg(!|_attr)?\([^)]*\b(unix|windows)\b)",
    )
    .unwrap();
    let re_export = Regex::new(r"pub use (std|nix|libc|tokio|signal_hook)\b").unwrap();
    for (path, code) in code_of("") {
        let path = path.strip_prefix(ROOT).unwrap();
        let forbidden = if path.starts_with("src/sys") { &re_export } else { &platform };
        assert!(!forbidden.is_match(&code), "{path:?} names {:?}", forbidden.find(&code));
        // A provider's plan is the same on every system, and cannot import `sys::SHELL`.
        let may_name_shell = path.starts_with("src/sys") || path.starts_with("src/provider");
        assert!(may_name_shell || !code.contains("/bin/sh"), "{path:?} names /bin/sh");
    }
}

#[test]
fn the_engine_names_no_backend() {
    let manifests =
        [files("providers.d", "toml"), files("providers.d", "yaml"), files("launchers.d", "toml")]
            .concat();
    let ids: Vec<_> =
        manifests.iter().map(|path| path.file_stem().unwrap().to_str().unwrap()).collect();
    let named = Regex::new(&format!(r"(?i)\b({})\b", ids.join("|"))).unwrap();
    for module in [
        "run",
        "manifest",
        "shape",
        "provider",
        "launcher",
        "route",
        "sys",
        "transport",
        "catalog",
        "engine",
    ] {
        for (path, code) in code_of(module) {
            assert!(!named.is_match(&code), "{path:?} names {:?}", named.find(&code));
        }
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere_and_the_index_lists_every_page() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    let (index, docs) = (read("docs/README.md"), Path::new(ROOT).join("docs"));
    for page in files("docs", "md").into_iter().chain([Path::new(ROOT).join("README.md")]) {
        assert!(
            page.ends_with("README.md")
                || index.contains(&format!("]({})", page.strip_prefix(&docs).unwrap().display())),
            "docs/README.md does not list {page:?}"
        );
        for found in link.captures_iter(&read(&page)) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            assert!(target.exists(), "{page:?} links to {}", &found[0]);
            let slug = |heading: &str| {
                heading
                    .trim_start_matches('#')
                    .trim()
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(['.', '`', ','], "")
            };
            let has = |anchor: &str| {
                read(&target).lines().any(|line| line.starts_with('#') && slug(line) == anchor)
            };
            assert!(
                found.get(2).is_none_or(|anchor| has(anchor.as_str())),
                "{page:?} links to {}",
                &found[0]
            );
        }
    }
}

pub fn examples(page: &str, language: &str) -> Vec<String> {
    let text = read(page);
    let blocks: Vec<_> = text
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect();
    assert!(!blocks.is_empty(), "{page} has no {language} example");
    blocks
}

/// Has a `codex` and a `claude` that list every flag in their help, and answer every task.
fn with_agents() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.link_program(RELAY);
    sandbox.git_init();
    for (id, reply) in [
        (
            "codex",
            "{\"type\":\"item.completed\",\"item\":{\"type\":\"agent_message\",\"text\":\"Done.\"}}\n{\"type\":\"turn.completed\"}",
        ),
        ("claude", r#"{"type":"result","is_error":false,"result":"Done."}"#),
    ] {
        let manifest =
            sandbox.write_config(format!("{id}.txt"), read(format!("providers.d/{id}.toml")));
        sandbox.fake_cli(id, &format!("case \"$*\" in *--help*) cat '{}';; *--version*) echo 1.0;; *) echo $$ > made; echo '{reply}';; esac", manifest.display()));
    }
    sandbox
}

#[test]
fn the_commands_in_the_manual_run() {
    let sandbox = with_agents();
    sandbox.write_config("relay.toml", &examples("docs/reference/routes.md", "toml")[0]);
    sandbox.write("docs/api.md", "A change to review.");
    sandbox.fake_cli("make", "test \"$1\" = test");
    if cfg!(target_os = "linux") {
        sandbox.link_bubblewrap();
    }
    for page in [
        "docs/reference/sandbox.md",
        "docs/reference/running.md",
        "docs/reference/detached.md",
        "docs/reference/costs.md",
        "docs/reference/routes.md",
        "docs/reference/checks.md",
        "docs/reference/troubleshooting.md",
    ] {
        for script in examples(page, "sh") {
            sandbox.command("sh", ["-exc", &script]).run().success();
        }
    }
}

#[test]
fn the_manifest_the_call_and_the_result_in_the_manual_are_real() {
    let sandbox = with_agents();
    sandbox.fake_cli("llm", "echo \"$* $(cat)\"");
    for page in ["README.md", "docs/reference/manifests.md"] {
        sandbox.write_config("providers.d/llm.toml", &examples(page, "toml")[0]);
        assert_eq!(
            sandbox.relay(["run", "-p", "llm", "hi"]).success().stdout,
            "prompt --no-stream hi\n"
        );
    }

    let example = |page| serde_json::from_str::<Value>(&examples(page, "json")[0]).unwrap();
    let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"]));
    client.discover();
    let (real, shown) = (
        client.call("delegate", example("docs/reference/mcp.md"))["structuredContent"].take(),
        example("docs/reference/running.md"),
    );
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!((keys(&real), keys(&real["meta"])), (keys(&shown), keys(&shown["meta"])));
}

#[test]
fn the_price_in_the_manual_replaces_the_bundled_one() {
    let sandbox = with_agents();
    let test = r#"
        [tests.priced]
        given = { task = "hi", model = "gpt-6.2-sol" }
        reply = """
        {"type":"item.completed","item":{"type":"agent_message","text":"Done."}}
        {"type":"turn.completed","usage":{"input_tokens":1000000,"output_tokens":1000000}}"""
        expect.usage = { cost_usd = 9.5, cost_source = "estimated" }"#;
    sandbox.write_config(
        "providers.d/codex.toml",
        examples("docs/reference/costs.md", "toml")[0].clone() + test,
    );
    sandbox.relay(["lint"]).success();
}

#[test]
fn the_call_and_the_setting_for_detached_runs_are_real() {
    let sandbox = with_agents();
    let call: Value = examples("docs/reference/detached.md", "json")[0].parse().unwrap();
    let receipt = McpClient::connect(&sandbox).ask("delegate", call);
    assert_eq!(receipt["status"], "running");
    assert!(!receipt["meta"]["warnings"].to_string().contains("unknown"), "{receipt}");
    assert_eq!(sandbox.relay(["runs", "wait"]).success().stdout, "Done.\n");

    sandbox.write_config("relay.toml", &examples("docs/reference/detached.md", "toml")[0]);
    let mut client = McpClient::spawn(&mut sandbox.relay_command(["mcp"])).named("claude-code");
    client.discover();
    assert_eq!(client.ask("delegate", serde_json::json!({ "task": "hi" }))["output"], "Done.");
    assert_eq!(sandbox.relay(["runs", "show", "--spec"]).success().json()["detach"], true);
}
