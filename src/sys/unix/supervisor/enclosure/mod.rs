//! Looks after a program that a launcher wraps.
//!
//! The [`gate`] tells a launcher's failure from its program's. [`placeholder`]s and [`guard`]s protect
//! the paths that do not exist, and [`login`] files are carried out of the sandbox. The supervisor
//! does all this, so that it is also done after relay's SIGKILL.

mod gate;
mod guard;
mod login;
mod placeholder;

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use indexmap::IndexSet;
use nix::unistd::{Pid, getpid};

use self::gate::Gate;
pub use self::gate::through_gate;
use self::guard::Guard;
use self::login::KeptLogin;
use self::placeholder::Placeholder;
use super::family::Family;
use crate::run::{Enclosure, Ending, ErrorCode, Failure};
use crate::sys::create_private_folders;
use crate::sys::supervisor::ExitReport;
use crate::sys::unix::process_table;

/// How often guards and logins are looked at.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Enclosed<'a> {
    spec: &'a Enclosure,
    gate: Gate,
    placeholders: Vec<Placeholder>,
    guards: Vec<Guard<'a>>,
    logins: Vec<KeptLogin<'a>>,
    warnings: IndexSet<String>,
}

impl<'a> Enclosed<'a> {
    pub fn prepare(spec: &'a Enclosure) -> Result<Self, Failure> {
        let cannot_create = |path: &Path, error: io::Error| {
            let message = format!("the sandbox needs the folder {}: {error}", path.display());
            Failure::new(ErrorCode::SandboxUnavailable, message).with_hint(
                "create that folder; inside another sandbox, do so before that one starts",
            )
        };
        for folder in &spec.folders {
            create_private_folders(folder).map_err(|error| cannot_create(folder, error))?;
        }
        let mut placeholders = Vec::new();
        for folder in &spec.placeholders {
            let held =
                Placeholder::hold(folder).map_err(|error| cannot_create(&folder.path, error))?;
            placeholders.extend(held);
        }
        Ok(Self {
            spec,
            gate: Gate::new().map_err(|error| spec.refusal(error))?,
            placeholders,
            guards: spec.guarded.iter().map(|path| Guard::new(path)).collect(),
            logins: spec.logins.iter().filter_map(KeptLogin::new).collect(),
            warnings: IndexSet::new(),
        })
    }

    /// Leads the launcher's stderr to the gate. `stderr` is for the wrapped program.
    pub fn connect(&mut self, launcher: &mut Command, stderr: OwnedFd) {
        self.gate.connect(launcher, stderr);
    }

    /// This is readable when [`Self::attend`] has something to do at once.
    pub fn socket(&self) -> Option<&UnixStream> {
        self.gate.socket()
    }

    pub fn attend(&mut self, family: &mut Family) {
        if let Some(arrival) = self.gate.arrival() {
            if let Some(program) = arrival.process {
                self.look_inside(program, family);
            }
            self.gate.open();
        }
        self.check(false);
    }

    /// Until the gate opens, each process between the program and the supervisor is the launcher's.
    fn look_inside(&mut self, program: Pid, family: &mut Family) {
        let above: Vec<_> = process_table::ancestors(program).collect();
        let Some(count) = above.iter().position(|pid| *pid == getpid()) else { return };
        let launcher = above[..count].iter().filter_map(|pid| process_table::process(*pid));
        family.set_launcher(launcher.map(|process| process.id).collect());
        for login in &mut self.logins {
            self.warnings.extend(login.follow(program).err());
        }
    }

    fn check(&mut self, is_last: bool) {
        self.warnings.extend(self.placeholders.iter().filter_map(Placeholder::enforce));
        for guard in &mut self.guards {
            self.warnings.extend(guard.enforce(is_last));
        }
        for login in &mut self.logins {
            self.warnings.extend(login.synchronise().err());
        }
    }

    /// Comes once all of the processes are gone.
    pub fn close(mut self, mut report: ExitReport) -> ExitReport {
        self.check(true);
        let how = match report.ending {
            Ok(Ending::Exited(code)) => Some(format!("it exited with {code}")),
            Ok(Ending::Signalled(signal)) => Some(format!("it was killed by signal {signal}")),
            _ => None,
        };
        if let Some(how) = how.filter(|_| !self.gate.is_open()) {
            report.ending = Err(self.spec.refusal(self.gate.printed().unwrap_or(how)));
        }
        ExitReport { warnings: self.warnings.into_iter().collect(), ..report }
    }
}
