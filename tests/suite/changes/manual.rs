//! The examples in the manual.

use serde_json::Value;

use crate::support::fixtures::changes::{plain_folder, run, runs};
use crate::support::{RELAY, assert_contains};

fn example(page: &'static str, language: &str) -> &'static str {
    page.split_once(&format!("```{language}\n")).unwrap().1.split_once("```").unwrap().0
}

#[test]
fn the_commands_run_and_the_list_is_real() {
    const PAGE: &str = include_str!("../../../docs/reference/changes.md");
    let sandbox = plain_folder();
    sandbox.link_program(RELAY);
    sandbox.write("src/cli.rs", "old\n");
    sandbox.write("src/args.rs", "moved\n");
    sandbox.git_init();
    let edits = r"printf '%s\n' 1 2 3 4 5 6 7 8 9 10 11 12 > src/cli.rs; mv src/args.rs src/flags.rs; printf '\0' > logo.png";
    sandbox.fake_provider("editor", &format!("{edits}; echo Done."));
    sandbox.write_config("relay.toml", "default_providers = ['editor']");

    assert_contains(sandbox.sh(example(PAGE, "sh")), "+12\n");
    let shown: Value = example(PAGE, "json").parse().unwrap();
    let real = runs(&sandbox, "show --json").json();
    assert_eq!((&real["changes"], &real["patch_state"]), (&shown, &"applied".into()));
}

#[test]
fn the_settings_for_a_copy_link_and_set_up() {
    let sandbox = plain_folder();
    sandbox.write(".gitignore", "node_modules\n.env*\n");
    sandbox.git_init();
    for file in ["node_modules/dep", ".env", ".env.example"] {
        sandbox.write(file, format!("{file}\n"));
    }
    sandbox.write_config(
        "relay.toml",
        example(include_str!("../../../docs/reference/parallel.md"), "toml"),
    );
    run(&sandbox, "worktree", "cat node_modules/dep .env .env.test > seen");
    assert_eq!(sandbox.read("seen"), "node_modules/dep\n.env\n.env.example\n");
}
