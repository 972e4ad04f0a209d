//! Stops a run's processes so that none of them goes on to its next command.
//!
//! A parent takes the end of its child as the cue for its next step, so the whole family is frozen
//! first, and then ended from the top down. A process that handles SIGTERM gets it, and is woken
//! for a grace period. Any other is killed as it stands. The commands of a woken process stay
//! frozen until it has exited or has signalled them itself. Its helpers, and what it starts while
//! it cleans up, run for as long as it does.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};

use super::family::Family;
use super::nesting::is_any_supervisor;
use super::platform::{self, Identity, Process};

/// How much longer the supervisor of a nested run is spared, to remove its scratch folder.
const NESTED_GRACE: Duration = Duration::from_secs(1);

/// What survives SIGKILL this long is stuck in the kernel or belongs to another user.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A process of another user cannot be frozen, and could start new ones for ever.
const MOST_FREEZE_ROUNDS: usize = 50;

/// A shell runs a trap once its command has ended, and then goes on unless the trap exits.
const SHELLS: &[&str] = &["sh", "ash", "bash", "dash", "fish", "ksh", "mksh", "zsh"];

/// Stops every member, and returns whether all are gone. `any_left` waits for at most the given
/// time and says whether any is left.
pub fn stop(
    family: &mut Family,
    grace: Duration,
    any_left: impl Fn(&mut Family, Duration) -> bool,
) -> bool {
    // The children of a process that used up its grace period still get half of one.
    let cutoff = Instant::now() + grace * 3 / 2;
    let mut shutdown = Shutdown { grace, cutoff, frozen: HashSet::new(), woken: HashMap::new() };
    while Instant::now() < cutoff + NESTED_GRACE + KILL_TIMEOUT {
        let now = Instant::now();
        shutdown.freeze(family, now);
        shutdown.release(family.members(), now);
        if !any_left(family, POLL_INTERVAL) {
            return true;
        }
    }
    false
}

struct Shutdown {
    grace: Duration,
    /// No grace period lasts beyond this.
    cutoff: Instant,
    frozen: HashSet<Identity>,
    /// When the grace period of each ends.
    woken: HashMap<Identity, Instant>,
}

/// What is next for a frozen process.
enum Turn {
    /// Its end could let its parent go on.
    Wait,
    /// Its parent may need it to clean up: it is a server, or the program behind a launcher.
    Help,
    End,
}

impl Shutdown {
    /// Freezes all that is not cleaning up, until a survey finds nothing new.
    fn freeze(&mut self, family: &mut Family, now: Instant) {
        for _ in 0..MOST_FREEZE_ROUNDS {
            family.survey();
            let already_frozen = self.frozen.len();
            let mut cleaning_up = HashSet::new();
            for member in family.members() {
                let is_helping = now < self.cutoff
                    && cleaning_up.contains(&member.parent)
                    && !self.frozen.contains(&member.id)
                    && !self.woken.contains_key(&member.id);
                if is_helping || self.is_awake(member, now) {
                    cleaning_up.insert(member.id.pid);
                } else if self.frozen.insert(member.id) {
                    send(member.id, Signal::SIGSTOP);
                }
            }
            if self.frozen.len() == already_frozen {
                break;
            }
        }
    }

    /// Wakes or kills each frozen process whose turn has come.
    fn release(&mut self, members: &[Process], now: Instant) {
        let mut staying = HashMap::new();
        for member in members {
            if self.frozen.contains(&member.id) {
                match self.turn(member, staying.get(&member.parent).copied(), now) {
                    Turn::Wait => {}
                    Turn::Help | Turn::End if self.wake(member, now) => {}
                    Turn::Help if !self.woken.contains_key(&member.id) => self.thaw(member),
                    Turn::Help | Turn::End => {
                        send(member.id, Signal::SIGKILL);
                        continue;
                    }
                }
            }
            staying.insert(member.id.pid, member);
        }
    }

    fn turn(&self, member: &Process, parent: Option<&Process>, now: Instant) -> Turn {
        let Some(parent) = parent.filter(|_| now < self.cutoff) else { return Turn::End };
        let pid = member.id.pid;
        if !self.is_awake(parent, now) {
            Turn::Wait
        } else if platform::has_pending_sigterm(pid) || is_any_supervisor(pid) {
            Turn::End
        // An agent runs each command in a shell, or in a session of its own.
        } else if is_shell(parent) || is_shell(member) || member.session != parent.session {
            Turn::Wait
        } else {
            Turn::Help
        }
    }

    /// Starts the process's grace period, unless it has no use for one or has had it.
    fn wake(&mut self, member: &Process, now: Instant) -> bool {
        if !member.handles_sigterm || self.woken.contains_key(&member.id) {
            return false;
        }
        let until = if is_any_supervisor(member.id.pid) {
            self.cutoff + NESTED_GRACE
        } else {
            self.cutoff.min(now + self.grace)
        };
        if until <= now {
            return false;
        }
        self.woken.insert(member.id, until);
        send(member.id, Signal::SIGTERM);
        self.thaw(member);
        true
    }

    fn thaw(&mut self, member: &Process) {
        self.frozen.remove(&member.id);
        send(member.id, Signal::SIGCONT);
    }

    fn is_awake(&self, member: &Process, now: Instant) -> bool {
        self.woken.get(&member.id).is_some_and(|until| now < *until)
    }
}

fn is_shell(process: &Process) -> bool {
    SHELLS.contains(&platform::program_name(process.id.pid).as_str())
}

fn send(target: Identity, signal: Signal) {
    // Its pid may have gone to another process since the survey.
    if platform::process(target.pid).is_some_and(|process| process.id == target) {
        // Whether it worked shows in the next survey.
        let _ = kill(target.pid, signal);
    }
}
