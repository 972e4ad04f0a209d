use clap::Args;
use serde_json::json;

use super::{RunName, as_test};
use crate::catalog::Catalog;
use crate::cli::{Exit, terminal};
use crate::provider::{Decoded, Reply};
use crate::run::{Ending, ErrorCode, Failure, Status};
use crate::store::{Store, Transcript};

/// Decode a run's output again with today's manifest, offline
#[derive(Args)]
#[command(after_help = "Examples:
  relay runs replay last
  relay runs replay last --as-test >> ~/.config/relay/providers.d/mine.toml")]
pub struct Replay {
    #[command(flatten)]
    run: RunName,
    /// Print the run as a test to add to its manifest
    #[arg(long, conflicts_with = "json")]
    as_test: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Replay {
    pub fn execute(self, store: &Store, catalog: &Catalog) -> anyhow::Result<Exit> {
        let run = self.run.find(store)?;
        let Some(attempt) = Transcript::read(&run.files.log())? else {
            let message = format!("run {} never started a backend", run.summary.id);
            let failure = Failure::new(ErrorCode::InvalidArgs, message);
            return Err(failure.with_hint("`relay runs show` says why").into());
        };
        let provider = catalog.provider(&attempt.provider)?;
        catalog.warnings_for(&provider.id).iter().for_each(|warning| terminal::warn(warning));
        let reply = Reply {
            status: attempt.http_status,
            stdout: &attempt.stdout,
            stderr: &attempt.stderr,
            ending: attempt.ending.clone().unwrap_or(Ending::Broken("its log has no end".into())),
            files_changed: provider.writes_with(run.tools) && !run.outcome.files_changed.is_empty(),
        };
        let limits = &catalog.settings.limits;
        let mut decoded = provider.decode(&reply, limits.frame_bytes);
        // A key that came in pieces, or with escapes, is whole only now.
        let message = decoded.failure.iter_mut().map(|failure| &mut failure.message);
        let texts = message
            .chain(&mut decoded.warnings)
            .chain(&mut decoded.session)
            .chain([&mut decoded.output]);
        let mut holds_key = false;
        for text in texts {
            holds_key |= catalog.secrets.are_in(text);
            catalog.secrets.hide(text);
        }
        if self.as_test {
            if holds_key {
                let failure = Failure::new(ErrorCode::InvalidArgs, "the reply spells out a key");
                return Err(failure.with_hint("make the test from another run").into());
            }
            as_test::print(&run.summary, &attempt, &decoded, provider, limits)?;
            return Ok(Exit::Success);
        }

        let Decoded { output, failure, warnings, usage, session, .. } = decoded;
        let (status, recorded) =
            (failure.as_ref().map_or(Status::Success, Failure::status), run.summary.status);
        if self.json {
            terminal::print_json(&json!({
                "run_id": run.summary.id,
                "status": status,
                "recorded_status": recorded,
                "output": output,
                "error": failure,
                "warnings": warnings,
                "usage": usage,
                "session": session,
            }))?;
        } else {
            if !output.is_empty() {
                terminal::print(&output)?;
            }
            warnings.iter().for_each(|warning| terminal::warn(warning));
            failure.iter().for_each(terminal::report_failure);
            terminal::note(format_args!("recorded as {recorded}; now {status}"));
        }
        Ok(Exit::success_if(status == Status::Success))
    }
}
