//! Why the two sides could not finish, and how the caller is told.

use std::io::{self, ErrorKind};

use humantime::format_duration;

use super::frame::{LARGEST, VERSION};
use super::link::LONGEST_SILENCE;
use crate::launcher::Launcher;
use crate::run::{Ending, ErrorCode, Failure, Secrets};
use crate::transport::Closed;

const SAME_RELEASE: &str = "install the same release of relay on both sides";

#[derive(Debug)]
pub enum Fault {
    /// A line that is no frame.
    Noise(String),
    Garbled(String),
    TooLarge,
    Version {
        version: u32,
        release: String,
    },
    Ended,
    Silent,
    /// The files that came back were refused.
    Changes(io::Error),
    /// The other side has said why it gave up.
    Refused(Failure),
    Failed(Failure),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        let message = format!("cannot pass the files on: {error}");
        Self::Failed(Failure::new(ErrorCode::Incomplete, message))
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// What is known of a launcher's command once it has ended.
pub struct LauncherExit<'a> {
    pub launcher: &'a Launcher,
    pub closed: Closed,
    pub has_answered: bool,
    pub secrets: &'a Secrets,
}

impl Fault {
    pub fn out_of_turn() -> Self {
        Self::Garbled("it came out of turn".into())
    }

    /// Whether the launcher's command is about to end by itself, and to say why.
    pub fn ends_the_command(&self) -> bool {
        matches!(self, Self::Ended)
    }

    pub fn explain(self, exit: LauncherExit) -> Failure {
        use ErrorCode::{ConfigError, Incomplete, InputTooLarge, InvalidOutput, Unavailable};
        const UNTOUCHED: &str = "your files are as they were; resume the run, which goes on from any edits that are still there";
        let LauncherExit { launcher, closed: Closed { ending, stderr }, has_answered, secrets } =
            exit;
        let on = format!("the worker on `{}`", launcher.id);
        let ending = match ending {
            Ok(ending) => describe_exit(&ending, &stderr),
            Err(failure) => return failure,
        };
        let (code, message, hint) = match self {
            Self::Failed(failure) => return failure,
            Self::Refused(failure) => {
                return Failure { message: said_on(launcher, &failure.message), ..failure };
            }
            Self::Noise(text) => (
                ConfigError,
                format!(
                    "something other than relay wrote to the stdout of {on}: `{:.200}`",
                    secrets.mask(text.trim())
                ),
                "a shell's start-up file, such as ~/.bashrc, may print only when the shell is interactive",
            ),
            Self::Garbled(why) => (
                InvalidOutput,
                format!("cannot read a frame from {on}: {:.200}", secrets.mask(&why)),
                SAME_RELEASE,
            ),
            Self::TooLarge => (
                InputTooLarge,
                format!("a frame to or from {on} has more than {LARGEST} bytes"),
                "attach less, or have git ignore some files",
            ),
            Self::Version { version, release } => (
                ConfigError,
                format!(
                    "{on} is relay {release:.40}, which speaks version {version}, not {VERSION}"
                ),
                SAME_RELEASE,
            ),
            Self::Ended if !has_answered => (
                Unavailable,
                format!("{on} did not start: its command {ending}"),
                launcher
                    .hint
                    .as_deref()
                    .unwrap_or("check that `relay worker` can be started there"),
            ),
            Self::Ended => (Incomplete, format!("{on} was lost: its command {ending}"), UNTOUCHED),
            Self::Silent => {
                let time = format_duration(LONGEST_SILENCE);
                (Incomplete, format!("{on} was lost: it said nothing for {time}"), UNTOUCHED)
            }
            Self::Changes(error) => (
                InvalidOutput,
                format!("the changes from {on} were refused: {error}"),
                match error.kind() {
                    ErrorKind::FileTooLarge => {
                        "raise `limits.returned_bytes` or `limits.walked_files` and resume, or have git ignore what is built and start anew"
                    }
                    _ => "your files are as they were",
                },
            ),
        };
        // An agent that has started may have done things that must not be done twice.
        let retryable = code.is_transient() && !has_answered;
        Failure { retryable, ..Failure::new(code, message).with_hint(hint) }
    }
}

/// The paths and programs that a worker names are not this machine's.
pub fn said_on(launcher: &Launcher, text: &str) -> String {
    format!("on {}: {text}", launcher.id)
}

fn describe_exit(ending: &Ending, stderr: &str) -> String {
    let how = match ending {
        Ending::Exited(code) => format!("ended with exit code {code}"),
        Ending::Signalled(signal) => format!("was killed by signal {signal}"),
        _ => "closed its output".to_owned(),
    };
    match stderr.trim() {
        "" => how,
        said => format!("{how}: {said}"),
    }
}
