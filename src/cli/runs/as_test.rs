//! Writes a run as a test for its provider's manifest.

use serde_json::{Value, json};

use crate::cli::terminal;
use crate::config::Limits;
use crate::manifest::Syntax;
use crate::provider::{Decoded, Provider, Reply};
use crate::run::{Ending, ErrorCode, Failure, SessionPlan, Tools};
use crate::store::{LoggedAttempt, StoredRun};

/// What a shell adds to a signal's number to make an exit code.
const SIGNALLED: i32 = 128;

pub fn print(
    StoredRun { summary: run, tools, .. }: &StoredRun,
    attempt: &LoggedAttempt,
    replayed: &Decoded,
    provider: &Provider,
    limits: &Limits,
) -> anyhow::Result<()> {
    // A test holds text, and ends with an exit code or a status. It expects what lint will see.
    let stdout = String::from_utf8_lossy(&attempt.stdout);
    let stderr = String::from_utf8_lossy(&attempt.stderr);
    let ending = nearest_ending(attempt, provider)?;
    let exit = ending.exit_code();
    let asked = SessionPlan { tools: *tools, ..SessionPlan::default() };
    let reply = Reply {
        asked: Some(&asked),
        had_functions: !replayed.calls.is_empty(),
        status: attempt.http_status,
        stdout: stdout.as_bytes(),
        stderr: stderr.as_bytes(),
        ending,
        needs_no_answer: false,
    };
    let decoded = provider.decode(&reply, limits.frame_bytes);
    let mut given = json!({ "task": run.excerpt, "model": attempt.model });
    // An ACP agent's requests are answered from the tools.
    if provider.capabilities().may_write_unasked && *tools != Tools::standard() {
        given["tools"] = json!(tools);
        given["confined"] = tools.is_read_only().then_some(true).into();
    }
    let mut test = json!({
        "given": given,
        "reply": stdout,
        "stderr": Some(&stderr).filter(|text| !text.is_empty()),
        "exit": exit,
        "status": attempt.http_status,
        "expect": {
            "error": code(&decoded),
            "output": decoded.output,
            "session": decoded.session,
            "model": decoded.model,
            "usage": decoded.usage,
        },
    });
    if !decoded.calls.is_empty() {
        let calls = || decoded.calls.iter();
        test["given"]["functions"] = calls().map(|it| json!({ "name": it.name })).collect();
        test["expect"]["calls"] =
            calls().map(|it| json!({ "name": it.name, "arguments": it.arguments })).collect();
    }
    drop_absent(&mut test);
    let text = Destination::of(provider).render(&format!("run-{:.8}", run.id), &test)?;
    let file = provider.origin.path();
    // Only a missing newline is added, as in YAML an empty line can join the text above it.
    if std::fs::read(file).is_ok_and(|manifest| !manifest.ends_with(b"\n")) {
        terminal::print("")?;
    }
    terminal::print(&text)?;

    if code(&decoded) != code(replayed) {
        terminal::warn(
            "the test's verdict is not the run's: a test has no time limits, signals or changed files",
        );
    }
    if text.len() as u64 > limits.file_bytes {
        terminal::warn("the test is larger than `limits.file_bytes`; cut its `reply` down");
    }
    let file = file.to_string_lossy();
    terminal::note(format_args!("add it to the tests in {}", terminal::printable(&file)));
    Ok(())
}

fn code(decoded: &Decoded) -> Option<&ErrorCode> {
    decoded.failure.as_ref().map(|failure| &failure.code)
}

fn nearest_ending(attempt: &LoggedAttempt, provider: &Provider) -> Result<Ending, Failure> {
    Ok(match (&attempt.ending, attempt.http_status) {
        (_, Some(status)) => Ending::Responded { status, retry_after: None },
        _ if !provider.capabilities().starts_program => {
            let message = format!("{} never answered, so there is nothing to test", provider.id);
            return Err(Failure::new(ErrorCode::InvalidArgs, message));
        }
        (Some(Ending::Exited(code)), _) => Ending::Exited(*code),
        (Some(Ending::Signalled(signal)), _) => Ending::Exited(SIGNALLED + signal),
        _ => Ending::Exited(0),
    })
}

fn drop_absent(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| {
            drop_absent(field);
            !field.is_null() && *field != json!({})
        });
    }
}

/// What a test is appended to.
#[derive(Clone, Copy)]
enum Destination {
    Toml,
    Yaml,
    /// YAML allows `tests` only once, so a test joins those there, whose names are indented so far.
    YamlTests(usize),
}

impl Destination {
    fn of(provider: &Provider) -> Self {
        let file = provider.origin.path();
        let sibling = provider.tests.keys().find(|name| name.origin.path() == file);
        match (Syntax::of(file), sibling) {
            (Some(Syntax::Yaml), Some(name)) => {
                Self::YamlTests(name.origin.line_and_column().1.saturating_sub(1))
            }
            (Some(Syntax::Yaml), None) => Self::Yaml,
            _ => Self::Toml,
        }
    }

    fn render(self, name: &str, test: &Value) -> anyhow::Result<String> {
        let tests = json!({ "tests": { name: test } });
        Ok(match self {
            Self::Toml => format!("\n{}", toml::to_string(&tests)?),
            Self::Yaml => serde_saphyr::to_string(&tests)?,
            Self::YamlTests(indent) => {
                let (yaml, indent) =
                    (serde_saphyr::to_string(&tests["tests"])?, " ".repeat(indent));
                yaml.split_inclusive('\n').flat_map(|line| [&indent, line]).collect()
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::{seeded, toml, yaml};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_reads_back_once_appended(
            text in r#"(\n|\r|\t| |'|"|\\|#|: |- |---|\x00|\x1b|\x7f|\u{85}|\u{2028}|\u{feff}|é|1|null|a{90}){0,8}"#,
        ) {
            let test = json!({ "reply": text, "expect": { "output": text } });
            let appended = |to: &str, destination: Destination| {
                let once = to.to_owned() + &destination.render("new", &test).unwrap();
                let again = if let Destination::Yaml = destination { Destination::YamlTests(2) } else { destination };
                once + &again.render("next", &test).unwrap()
            };
            for manifest in [
                toml(&appended("a = 1\n", Destination::Toml)),
                yaml(&appended("a: 1\n", Destination::Yaml)),
                yaml(&appended("tests:\n    old: {}\n", Destination::YamlTests(4))),
            ] {
                let tests = &manifest.to_json()["tests"];
                prop_assert_eq!([&tests["new"], &tests["next"]], [&test, &test]);
            }
        }
    }
}
