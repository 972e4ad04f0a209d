//! Writes a run as a test for its provider's manifest.

use serde_json::{Value, json};

use crate::cli::terminal;
use crate::config::Limits;
use crate::job::{Ending, ErrorCode, Failure};
use crate::manifest::Syntax;
use crate::provider::{Decoded, Provider, Reply};
use crate::store::{RunSummary, Transcript};

/// What a shell adds to a signal's number to make an exit code.
const SIGNALLED: i32 = 128;

pub fn print(
    run: &RunSummary,
    attempt: &Transcript,
    replayed: &Decoded,
    provider: &Provider,
    limits: &Limits,
) -> anyhow::Result<()> {
    // A test holds text, and ends with an exit code or a status. It expects what lint will see.
    let stdout = String::from_utf8_lossy(&attempt.stdout);
    let stderr = String::from_utf8_lossy(&attempt.stderr);
    let ending = nearest_ending(attempt, provider)?;
    let exit = ending.exit_code();
    let reply = Reply {
        status: attempt.http_status,
        stdout: stdout.as_bytes(),
        stderr: stderr.as_bytes(),
        ending,
        files_changed: false,
    };
    let decoded = provider.decode(&reply, limits.frame_bytes);
    let mut test = json!({
        "given": { "task": run.excerpt, "model": attempt.model },
        "reply": stdout,
        "stderr": Some(&stderr).filter(|text| !text.is_empty()),
        "exit": exit,
        "status": attempt.http_status,
        "expect": {
            "error": code(&decoded),
            "output": decoded.output,
            "session": decoded.session,
            "usage": decoded.usage,
        },
    });
    drop_absent(&mut test);
    let text = render(json!({ format!("run-{:.8}", run.id): test }), provider)?;
    terminal::print(&format!("\n{text}"))?;

    if code(&decoded) != code(replayed) {
        terminal::warn(
            "the test's verdict is not the run's: a test has no time limits, signals or changed files",
        );
    }
    if text.len() as u64 > limits.file_bytes {
        terminal::warn("the test is larger than `limits.file_bytes`; cut its `reply` down");
    }
    let file = provider.origin.path().to_string_lossy();
    terminal::note(format_args!("add it to the tests in {}", terminal::printable(&file)));
    Ok(())
}

fn code(decoded: &Decoded) -> Option<&ErrorCode> {
    decoded.failure.as_ref().map(|failure| &failure.code)
}

fn nearest_ending(attempt: &Transcript, provider: &Provider) -> Result<Ending, Failure> {
    Ok(match (&attempt.ending, attempt.http_status) {
        (_, Some(status)) => Ending::Responded { status, retry_after: None },
        _ if !provider.is_cli() => {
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

/// In the manifest's own syntax, so that it can be appended.
fn render(named: Value, provider: &Provider) -> anyhow::Result<String> {
    let file = provider.origin.path();
    let sibling = provider.tests.keys().find(|name| name.origin.path() == file);
    Ok(match (Syntax::of(file), sibling) {
        // YAML allows `tests` only once.
        (Some(Syntax::Yaml), Some(sibling)) => {
            let indent = " ".repeat(sibling.origin.line_and_column().1.saturating_sub(1));
            let yaml = serde_saphyr::to_string(&named)?;
            yaml.split_inclusive('\n').flat_map(|line| [&indent, line]).collect()
        }
        (Some(Syntax::Yaml), None) => serde_saphyr::to_string(&json!({ "tests": named }))?,
        _ => toml::to_string(&json!({ "tests": named }))?,
    })
}
