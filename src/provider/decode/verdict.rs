//! Success needs evidence.

use humantime::format_duration;

use super::Decoder;
use super::errors::Evidence;
use crate::provider::spec::Framing;
use crate::run::{Ending, ErrorCode, Failure};

const LONGEST_QUOTE: usize = 2000;

impl Decoder<'_> {
    pub(super) fn verdict(&self, ending: &Ending, needs_no_answer: bool) -> Result<(), Failure> {
        let state = &self.reading.state;
        if let Some(limit) = state.overflowed {
            return Err(self.too_long("an answer", limit));
        }
        if *ending == Ending::Cancelled && !self.had_finished(ending) {
            return Err(Failure::cancelled());
        }
        if let Some(message) = &state.fail {
            let how = self
                .error_status()
                .map_or("failed".into(), |status| format!("answered HTTP {status}"));
            return Err(self.classified(ending, &how, message, ErrorCode::ProviderError));
        }
        self.check_ending(ending)?;
        if let Some(message) = &state.cut {
            return Err(self
                .failure(ErrorCode::Incomplete, &format!("was cut short: {message}"))
                .with_hint("ask for less at a time, or raise the model's output limit"));
        }
        if !state.done && self.reading.provider.framing != Framing::Text {
            return Err(self.unfinished(ending));
        }
        if self.reading.has_damaged_frame && !self.reading.provider.capabilities().starts_program {
            let how = "sent a frame that is not JSON, so its answer may have a gap";
            return Err(self.failure(ErrorCode::InvalidOutput, how));
        }
        self.check_calls(ending)?;
        if state.answer.trim().is_empty() && state.client_calls.is_empty() && !needs_no_answer {
            let how = "finished with no answer and changed no file";
            return Err(self.classified(ending, how, &self.said_aside(), ErrorCode::Incomplete));
        }
        Ok(())
    }

    fn check_calls(&self, ending: &Ending) -> Result<(), Failure> {
        let calls = &self.reading.state.client_calls;
        let how = match (calls.is_empty(), calls.are_expected) {
            (true, _) if calls.are_awaited => "stopped for a tool call, but made none",
            // Some servers tell of the tools that they have run themselves, and then answer.
            (false, false) if calls.are_awaited || self.reading.state.answer.trim().is_empty() => {
                "called a tool, though it was given none"
            }
            _ => return Ok(()),
        };
        Err(self.stopped_early(ending, how, ErrorCode::Incomplete))
    }

    fn check_ending(&self, ending: &Ending) -> Result<(), Failure> {
        let failed = |how: String| {
            self.classified(ending, &how, &self.said_aside(), ErrorCode::ProviderError)
        };
        Err(match (ending, self.error_status()) {
            (_, Some(status @ 300..400)) => self
                .failure(
                    ErrorCode::ProviderError,
                    &format!("answered HTTP {status}, and a redirect is never followed"),
                )
                .with_hint("set the provider's address to the one that it redirects to"),
            (_, Some(status)) => failed(format!("answered HTTP {status}")),
            (Ending::Exited(0) | Ending::Responded { .. }, _) => return Ok(()),
            _ if self.had_finished(ending) => return Ok(()),
            // Some programs count their output limit as an error.
            (Ending::Exited(_), _) if self.reading.state.cut.is_some() => return Ok(()),
            (Ending::Exited(code), _) => failed(format!("exited with code {code}")),
            (Ending::Signalled(signal), _) => failed(format!("was killed by signal {signal}")),
            (Ending::StartupLimit(limit), _) => {
                let how = format!("was not ready for its task within {}", format_duration(*limit));
                self.classified(ending, &how, &self.said_aside(), ErrorCode::Unavailable).with_hint(
                    "check that the manifest's `args` start it in ACP mode, or raise `acp.startup_timeout_ms`",
                )
            }
            (Ending::WallLimit(limit), _) => self
                .failure(
                    ErrorCode::Timeout,
                    &format!("did not finish within {}", format_duration(*limit)),
                )
                .with_hint("raise `timeout_ms` (--timeout), or continue the run with `resume`"),
            (Ending::IdleLimit(limit), _) => self
                .failure(
                    ErrorCode::Timeout,
                    &format!("printed nothing for {}", format_duration(*limit)),
                )
                .with_hint(
                    "raise `idle_timeout_ms` (--idle-timeout), or continue the run with `resume`",
                ),
            (Ending::Unreachable(reason), _) => {
                self.failure(ErrorCode::Unavailable, &format!("cannot be reached: {reason}"))
            }
            (Ending::Broken(reason), _) => {
                self.failure(ErrorCode::Incomplete, &format!("broke off: {reason}"))
            }
            (Ending::Lingered | Ending::Aborted | Ending::Cancelled, _) => self.unfinished(ending),
        })
    }

    /// Whether a backend that was stopped had nothing left to do. The last word of an API or of an
    /// ACP agent is final. Another program may still be at work after it, or say it only because it
    /// is being stopped.
    fn had_finished(&self, ending: &Ending) -> bool {
        self.reading.state.done && (*ending == Ending::Lingered || !self.reading.ends_by_exiting())
    }

    fn unfinished(&self, ending: &Ending) -> Failure {
        if let Some(limit) = self.reading.state.skipped_frame {
            return self.too_long("a frame", limit);
        }
        let (how, code) = if self.reading.frames == 0 && !self.reading.unframed.text().is_empty() {
            ("answered in a format that its manifest does not expect", ErrorCode::InvalidOutput)
        } else if self.reading.acp.as_ref().is_some_and(|client| client.is_starting()) {
            ("stopped before it was ready for its task", ErrorCode::Unavailable)
        } else {
            ("stopped without saying that it had finished", ErrorCode::Incomplete)
        };
        self.stopped_early(ending, how, code)
    }

    fn stopped_early(&self, ending: &Ending, how: &str, code: ErrorCode) -> Failure {
        let how = match &self.reading.state.cause.types[..] {
            [] => how.to_owned(),
            reasons => format!("{how} ({})", abridged(&reasons.join(", "))),
        };
        self.classified(ending, &how, &self.said_aside(), code)
    }

    fn too_long(&self, what: &str, limit: usize) -> Failure {
        self.failure(ErrorCode::InvalidOutput, &format!("sent {what} of more than {limit} bytes"))
            .with_hint("raise `limits.frame_bytes` in relay.toml, or ask for the result in a file")
    }

    /// The end of all that the backend printed outside its frames.
    fn said_aside(&self) -> String {
        let parts = [self.reading.unframed.text(), self.stderr.text()];
        parts
            .iter()
            .filter(|part| !part.is_empty())
            .map(|part| abridged(part))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn classified(&self, ending: &Ending, how: &str, said: &str, otherwise: ErrorCode) -> Failure {
        let cause = &self.reading.state.cause;
        let code = self.reading.provider.errors.classify(&Evidence {
            message: said,
            types: &cause.types,
            status: cause.status.or(self.status),
            exit: ending.exit_code(),
        });
        let quote = if said.is_empty() { String::new() } else { format!(": {}", abridged(said)) };
        self.failure(code.unwrap_or(otherwise), &format!("{how}{quote}"))
    }

    fn failure(&self, code: ErrorCode, what: &str) -> Failure {
        Failure::new(code, format!("{} {what}", self.reading.provider.id))
    }
}

/// Both ends of a long text: a usage error starts with its cause, and a log ends with it.
fn abridged(text: &str) -> String {
    if text.len() <= LONGEST_QUOTE {
        return text.to_owned();
    }
    let kept = LONGEST_QUOTE / 2 - 10;
    let (start, end) = (text.floor_char_boundary(kept), text.ceil_char_boundary(text.len() - kept));
    format!("{} … {}", &text[..start], &text[end..])
}
