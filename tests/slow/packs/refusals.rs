//! The costly cases of `packs::refusals` in `tests/suite`.

use crate::support::fixtures::packs::refusals::{AS_ROLES, refuses};

#[test]
fn a_path_in_a_file_that_leaves_the_pack_is_refused_at_its_line() {
    let role = |line| format!(r"printf -- '---\n{line}\n---\nA role.' > roles/r.md");
    let step = |key| format!(r"printf 'tasks:\n  - {{ task: a, {key} }}' > flows/f.yaml");
    let manifest = |keys| format!(r#"printf 'extends = "x"\n{keys}' > providers.d/y.toml"#);
    refuses(&[
        (&role("files: [~/.ssh/id_rsa]"), "kit/roles/r.md:2:9"),
        (&role("files: README.md, ../other/.env"), "`../other/.env` leads outside"),
        (&role("skills: [../../../skills/mine]"), "unknown-skill"),
        (&role("extends: ../../roles/mine"), "unknown-parent"),
        (&role(r#"output_schema: { $ref: "file:///schema.json" }"#), "invalid-schema"),
        (&step("files: /etc/hostname"), "kit/flows/f.yaml:2:"),
        (&step(r#"images: ["file:///a.png"]"#), "outside-pack"),
        (&step("workdir: .."), "outside-pack"),
        (&manifest(r#"cli.program = "../../../run""#), "kit/providers.d/y.toml:2:"),
        (&manifest(r#"cli.program = "./absent""#), "outside-pack"),
        (
            &manifest(r#"cli.args = ["--with={{manifest_dir}}/../../../../../keys.env"]"#),
            "outside-pack",
        ),
        (
            &manifest(r#"vars.up.default = "../.."\ncli.env.A = "{{ manifest_dir }}/{{vars.up}}""#),
            "outside-pack",
        ),
        (&manifest(r#"cli.files.a.copy = "{{manifest_dir}}/../scripts/a""#), "outside-pack"),
    ]);
}

#[test]
fn a_mistake_a_failing_test_or_a_broken_bundled_manifest_is_refused() {
    refuses(&[
        ("echo 'clii = 1' > providers.d/y.toml", "kit/providers.d/y.toml:1:1"),
        (
            "printf '[tests.t]\ngiven.task = \"a\"\nexpect.args = [\"second\"]' >> providers.d/x.toml",
            "test-failed",
        ),
        (
            "echo 'description = \"Nothing\"' > providers.d/_openai-chat.toml",
            "<bundled>/providers.d/",
        ),
        ("git rm -qr providers.d roles flows; echo a > README", "it has none of providers.d"),
    ]);
}

#[test]
fn a_pack_past_a_limit_is_refused() {
    let bomb = r"tree=$(git rev-parse HEAD:roles); for level in 1 2 3 4 5 6 7 8 9 10 11 12; do
        tree=$(for name in a b c d e f g h; do printf '040000 tree %s\t%s\n' $tree $name; done | git mktree)
        done";
    refuses(&[
        ("mkdir skills; head -c 33554432 /dev/zero > skills/large", "more than 32 MiB"),
        (&format!("{bomb}\n{AS_ROLES}"), "more than 5000 files"),
    ]);
}
