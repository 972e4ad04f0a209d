//! Each kind of problem has a sample that shows it, a snapshot and a row in the docs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::{REPOSITORY, Run, Sandbox};

/// No file alone gives these. The tests of `doctor`, of packs and of trust show them.
const ELSEWHERE: [&str; 4] = ["drift", "missing-pack", "outside-pack", "untrusted"];

fn samples_folder() -> PathBuf {
    Path::new(REPOSITORY).join("tests/suite/lint/samples").canonicalize().unwrap()
}

/// Each file or folder is named after its code.
fn samples() -> Vec<(String, PathBuf)> {
    let names = fs::read_dir(samples_folder()).unwrap().map(|entry| entry.unwrap().file_name());
    let names = names.map(PathBuf::from);
    names.map(|name| (name.file_stem().unwrap().to_str().unwrap().to_owned(), name)).collect()
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn each_sample_gives_its_code_and_reads_as_in_its_snapshot() {
    let sandbox = Sandbox::new();
    for (code, name) in samples() {
        let mut lint = sandbox.relay_command(["lint", "--deny-warnings"]);
        let shown = lint.arg(name).current_dir(samples_folder()).run().exits_with(1).stdout;
        let shown = shown.replace(samples_folder().to_str().unwrap(), ".");
        let codes = captures(r"(?m)^(?:error|warning)\[(.*?)\]", &shown);
        assert_eq!(codes, [code.clone()].into(), "{shown}");
        assert!(shown.contains("= help: "), "no hint in:\n{shown}");
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(code, shown);
        });
    }
}

#[test]
fn no_code_lacks_a_sample_or_a_row_in_the_docs() {
    let files = walkdir::WalkDir::new(Path::new(REPOSITORY).join("src")).into_iter().flatten();
    let files = files.filter(|file| file.path().extension().is_some_and(|it| it == "rs"));
    let source: String = files.map(|file| fs::read_to_string(file.path()).unwrap()).collect();
    let made =
        r#"(?:(?:Diagnostic|Self)::(?:error|warning|unknown)|refusal|diagnose)\(\s*"([a-z-]+)""#;
    let mut in_source = captures(made, &source);
    // These are chosen first, and made into a diagnostic later.
    in_source.extend(captures(r#""((?:misplaced|unknown)-[a-z-]+)""#, &source));

    let docs = fs::read_to_string(Path::new(REPOSITORY).join("docs/reference/lint.md")).unwrap();
    assert_eq!(captures(r"(?m)^\| `([a-z][a-z-]+)` \|", &docs), in_source);
    let sampled = samples().into_iter().map(|(code, _)| code).chain(ELSEWHERE.map(String::from));
    assert_eq!(sampled.collect::<BTreeSet<_>>(), in_source);
}
