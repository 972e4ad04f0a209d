//! The supervisor process: one thread, which runs one program at a time.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::iter::once;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::{Pid, getpid, setsid};
use signal_hook::consts::{SIGCHLD, SIGTERM};

use super::enclosure::{CHECK_INTERVAL, Enclosed};
use super::family::Family;
use super::lifeline;
use super::scratch::Scratch;
use super::shutdown;
use crate::run::{Ending, ErrorCode, Failure};
use crate::sys::supervisor::{ExitReport, Lease, ProgramSpec};
use crate::sys::unix::pipe::Streams;
use crate::sys::unix::process_table::{self, Reaped};
use crate::sys::unix::signals;

/// How long a program has between being asked to stop and being killed.
pub const GRACE: Duration = Duration::from_secs(2);

/// What a program leaves behind gets a shorter grace period, since the answer waits for it.
const LEFTOVER_GRACE: Duration = Duration::from_millis(300);

/// How long leftovers go undisturbed: one may be a filter that is passing on the last output.
const SETTLE: Duration = Duration::from_millis(100);

/// How often the family is traced where orphans cannot be adopted.
const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

const MAX_NAMES: usize = 10;

/// Makes Linux take the path that macOS takes, so that it can be tested there.
const NO_SUBREAPER: &str = "RELAY_NO_SUBREAPER";

/// Runs the programs whose specs arrive on stdin, which is the lifeline, until that closes.
pub fn supervise() -> io::Result<()> {
    let supervisor = Supervisor::new()?;
    while supervisor.await_spec() {
        let report = match lifeline::receive_spec(&supervisor.lifeline) {
            Ok(Some((spec, streams))) => {
                let report = supervisor.run(&spec, streams).unwrap_or_else(ExitReport::from);
                if let Some(stop) = spec.stop_after(&report) {
                    supervisor.run_stop(stop);
                }
                report
            }
            Ok(None) => break,
            Err(error) => {
                let failure = Failure::new(ErrorCode::Unavailable, error.to_string());
                failure.with_hint("restart relay").into()
            }
        };
        lifeline::send_report(&supervisor.lifeline, &report)?;
        if !report.reusable {
            break;
        }
    }
    Ok(())
}

struct Supervisor {
    id: Pid,
    lifeline: UnixStream,
    /// Gets a byte for each signal, so that one `poll` waits for everything.
    signals: UnixStream,
    told_to_quit: Arc<AtomicBool>,
    /// Whether orphaned descendants become this process's children, so that none can slip away.
    adopts_orphans: bool,
}

impl Supervisor {
    fn new() -> io::Result<Self> {
        // A new session is out of reach of the terminal, and of whoever kills relay's process group.
        setsid()?;
        let (signals, waker) = UnixStream::pair()?;
        signals.set_nonblocking(true)?;
        let told_to_quit = Arc::default();
        // SIGTERM always counts, since the supervisor of an outer run sends it.
        for signal in signals::stop_signals().chain([SIGTERM]) {
            signal_hook::flag::register(signal, Arc::clone(&told_to_quit))?;
        }
        // With a handler for each, the program does not inherit one as ignored.
        for signal in signals::ALL.into_iter().chain([SIGCHLD]) {
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        Ok(Self {
            id: getpid(),
            lifeline: io::stdin().as_fd().try_clone_to_owned()?.into(),
            signals,
            told_to_quit,
            adopts_orphans: std::env::var_os(NO_SUBREAPER).is_none()
                && process_table::adopt_orphans(),
        })
    }

    fn await_spec(&self) -> bool {
        while !self.must_quit() {
            if self.wait(Some(&self.lifeline), None) {
                return true;
            }
        }
        false
    }

    fn run(&self, spec: &ProgramSpec, streams: Streams) -> Result<ExitReport, Failure> {
        let started = Instant::now();
        let folder = spec.scratch.as_ref();
        let _scratch =
            folder.map(|folder| Scratch::create(folder.as_ref(), &spec.files)).transpose()?;
        let _lease = spec.lease.as_ref().and_then(|path| Lease::take(path.as_ref()));
        let mut enclosed = spec.enclosure.as_deref().map(Enclosed::prepare).transpose()?;
        let program = spawn(spec, streams, enclosed.as_mut())?;
        let mut family = Family::new(self.id);
        let ending =
            self.await_exit(program, &mut family, started, spec.time_left, enclosed.as_mut());
        let report = self.clean_up(program, family, ending);
        Ok(match enclosed {
            Some(enclosed) => enclosed.close(report),
            None => report,
        })
    }

    /// Stops whatever is left of the program.
    fn clean_up(&self, program: Pid, mut family: Family, ending: Ending) -> ExitReport {
        let any_left = |family: &mut Family, pause| self.any_left(family, pause);
        if !matches!(ending, Ending::Exited(_) | Ending::Signalled(_)) {
            let anchor = if self.adopts_orphans { None } else { Anchor::join(program) };
            if let Some(anchor) = &anchor {
                family.leave_out(anchor.pid);
            }
            shutdown::stop(&mut family, GRACE, any_left);
            return ExitReport::new(Ok(ending));
        }
        let has_settled = self.settles(&mut family);
        let leftovers = if has_settled { Vec::new() } else { names(&mut family) };
        let clean = has_settled || shutdown::stop(&mut family, LEFTOVER_GRACE, any_left);
        ExitReport {
            reusable: clean && !self.must_quit(),
            leftovers,
            ..ExitReport::new(Ok(ending))
        }
    }

    /// Nothing but its time limit cuts it short, since it matters most when relay is gone.
    fn run_stop(&self, spec: &ProgramSpec) {
        let Ok(Ok(program)) = Streams::null().map(|streams| spawn(spec, streams, None)) else {
            return;
        };
        let deadline = Instant::now() + spec.time_left.unwrap_or(GRACE);
        while Instant::now() < deadline {
            match process_table::reap() {
                Reaped::Child(pid, _) if pid != program => {}
                Reaped::NoneEnded => _ = self.wait(None, Some(REFRESH_INTERVAL)),
                _ => break,
            }
        }
        let any_left = |family: &mut Family, pause| self.any_left(family, pause);
        shutdown::stop(&mut Family::new(self.id), LEFTOVER_GRACE, any_left);
    }

    /// How the program ended, or why it is to be stopped first.
    fn await_exit(
        &self,
        program: Pid,
        family: &mut Family,
        started: Instant,
        limit: Option<Duration>,
        mut enclosed: Option<&mut Enclosed>,
    ) -> Ending {
        let interval = (!self.adopts_orphans).then_some(REFRESH_INTERVAL);
        let interval = interval.or(enclosed.as_ref().map(|_| CHECK_INTERVAL));
        loop {
            let time_left = limit.map(|limit| limit.saturating_sub(started.elapsed()));
            // While a program runs relay sends nothing, so what can be read is the end.
            let sockets = once(&self.lifeline).chain(enclosed.as_ref().and_then(|it| it.socket()));
            let cut = self.wait(sockets, interval.into_iter().chain(time_left).min());
            // Whoever signalled the supervisor may have signalled the program, which then exits 0.
            if self.must_quit() {
                return Ending::Cancelled;
            }
            while let Reaped::Child(pid, status) = process_table::reap() {
                if pid == program {
                    return ending(status);
                }
            }
            if cut {
                return Ending::Cancelled;
            }
            if let Some(limit) = limit.filter(|limit| started.elapsed() >= *limit) {
                return Ending::WallLimit(limit);
            }
            if !self.adopts_orphans {
                family.refresh();
            }
            if let Some(enclosed) = &mut enclosed {
                enclosed.attend(family);
            }
        }
    }

    /// Whether everything that the program started is gone, or goes by itself in a moment.
    fn settles(&self, family: &mut Family) -> bool {
        let deadline = Instant::now() + SETTLE;
        let mut pause = Duration::ZERO;
        while self.any_left(family, pause) {
            if Instant::now() >= deadline {
                return false;
            }
            pause = SETTLE / 10;
        }
        true
    }

    /// Whether any of the run's processes is left after at most `pause`.
    fn any_left(&self, family: &mut Family, pause: Duration) -> bool {
        self.wait(None, Some(pause));
        let has_children = loop {
            match process_table::reap() {
                Reaped::Child(..) => {}
                Reaped::NoneEnded => break true,
                Reaped::NoChildren => break false,
            }
        };
        // With adoption no children means no descendants, and the process table need not be read.
        if self.adopts_orphans { has_children } else { family.refresh() }
    }

    /// Sleeps until a signal comes, the time is up or a socket is readable; says if the first is.
    fn wait<'s>(
        &'s self,
        sockets: impl IntoIterator<Item = &'s UnixStream>,
        timeout: Option<Duration>,
    ) -> bool {
        let sockets = once(&self.signals).chain(sockets);
        let mut polled: Vec<_> =
            sockets.map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN)).collect();
        let timeout = timeout.map(|it| PollTimeout::try_from(it).unwrap_or(PollTimeout::MAX));
        // Being interrupted is one more way to wake, and callers look for themselves at what woke them.
        let _ = poll(&mut polled, timeout.unwrap_or(PollTimeout::NONE));
        let _ = (&self.signals).read(&mut [0; 256]);
        polled.get(1).and_then(PollFd::any).unwrap_or(false)
    }

    fn must_quit(&self) -> bool {
        self.told_to_quit.load(Ordering::SeqCst)
    }
}

/// Keeps the program's process group from being orphaned when the program exits. The system would
/// then send it SIGHUP and SIGCONT, and so wake what is frozen.
struct Anchor {
    pid: Pid,
    /// The process exits when this closes.
    _input: Option<ChildStdin>,
}

impl Anchor {
    fn join(group: Pid) -> Option<Self> {
        let mut command = Command::new("/bin/cat");
        let child = command.stdin(Stdio::piped()).process_group(group.as_raw()).spawn().ok()?;
        Some(Self { pid: Pid::from_raw(child.id().cast_signed()), _input: child.stdin })
    }
}

/// Lists the members' programs, without the arguments, which may hold secrets.
fn names(family: &mut Family) -> Vec<String> {
    family.refresh();
    let own = family.members().iter().filter(|member| !family.is_launcher(member));
    let names = own.map(|member| process_table::program_name(member.id.pid));
    names
        .filter(|name| !name.is_empty())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .take(MAX_NAMES)
        .collect()
}

fn spawn(
    spec: &ProgramSpec,
    Streams([stdin, stdout, stderr]): Streams,
    enclosed: Option<&mut Enclosed>,
) -> Result<Pid, Failure> {
    let mut command = Command::new(&spec.program);
    match enclosed {
        Some(enclosed) => enclosed.connect(&mut command, stderr),
        None => _ = command.stderr(stderr),
    }
    for name in spec.unset_env.iter() {
        command.env_remove(name);
    }
    command
        .args(&spec.args)
        .envs(spec.env.iter().map(|(name, value)| (name, value)))
        .current_dir(&spec.workdir)
        .stdin(stdin)
        .stdout(stdout)
        // A program that signals its own group must not hit the supervisor.
        .process_group(0)
        .spawn()
        .map(|child| Pid::from_raw(child.id().cast_signed()))
        .map_err(|error| match &spec.enclosure {
            Some(enclosure) if error.kind() != ErrorKind::ArgumentListTooLong => {
                enclosure.refusal(error)
            }
            _ => cannot_start(spec.program.as_ref(), &error),
        })
}

fn cannot_start(program: &Path, error: &io::Error) -> Failure {
    let message = format!("could not start {}: {error}", program.display());
    match error.kind() {
        ErrorKind::ArgumentListTooLong => Failure::new(ErrorCode::InputTooLarge, message),
        ErrorKind::InvalidInput => Failure::new(ErrorCode::InvalidArgs, message),
        ErrorKind::WouldBlock | ErrorKind::OutOfMemory | ErrorKind::ExecutableFileBusy => {
            Failure::new(ErrorCode::Unavailable, message)
        }
        _ => Failure::new(ErrorCode::BinaryNotFound, message).with_hint(
            "check that it runs from a shell; a script needs a #! line that names an installed interpreter",
        ),
    }
}

fn ending(status: ExitStatus) -> Ending {
    match status.signal() {
        Some(signal) => Ending::Signalled(signal),
        None => Ending::Exited(status.code().unwrap_or(-1)),
    }
}
