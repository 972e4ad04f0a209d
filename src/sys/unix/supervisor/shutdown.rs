//! Stops a run's processes so that none of them goes on to its next command.
//!
//! A parent takes the end of its child as the cue for its next step, so the whole family is frozen
//! first, and then ended from the top down. A process that handles SIGTERM gets it, and is woken
//! for a grace period. Any other is killed as it stands. The children of a woken process stay
//! frozen until it has exited or has signalled them itself, unless they are part of it: the
//! program of a launcher, or a helper. What it starts while it cleans up runs as long as it does.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};

use super::family::Family;
use super::is_supervisor;
use crate::sys::unix::process_table::{self, Identity, Process, command_line};

/// How much longer the supervisor of a nested run is spared, to remove its scratch folder.
const NESTED_GRACE: Duration = Duration::from_secs(1);

/// What survives SIGKILL this long is stuck in the kernel or belongs to another user.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A process of another user cannot be frozen, and could start new ones for ever.
const MAX_FREEZE_ROUNDS: usize = 50;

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
        if now >= cutoff + NESTED_GRACE {
            family.set_launcher(Vec::new());
        }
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

impl Shutdown {
    /// Freezes all that is not cleaning up, until a refresh finds nothing new.
    fn freeze(&mut self, family: &mut Family, now: Instant) {
        for _ in 0..MAX_FREEZE_ROUNDS {
            family.refresh();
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
            let parent = staying.get(&member.parent).copied();
            let is_due = self.frozen.contains(&member.id) && self.may_end(member, parent, now);
            if is_due && !self.wake(member, now) {
                send(member.id, Signal::SIGKILL);
                continue;
            }
            staying.insert(member.id.pid, member);
        }
    }

    /// Whether no parent is left that would take the process's end as the cue for its next step.
    fn may_end(&self, member: &Process, parent: Option<&Process>, now: Instant) -> bool {
        let Some(parent) = parent.filter(|_| now < self.cutoff) else { return true };
        let pid = member.id.pid;
        let is_part = || {
            launches(&command_line(parent.id.pid), &command_line(pid)) || is_helper(member, parent)
        };
        self.is_awake(parent, now)
            && (process_table::has_pending_sigterm(pid) || is_supervisor(pid) || is_part())
    }

    /// Starts the process's grace period, unless it has no use for one or has had it.
    fn wake(&mut self, member: &Process, now: Instant) -> bool {
        if !member.handles_sigterm || self.woken.contains_key(&member.id) {
            return false;
        }
        let until = if is_supervisor(member.id.pid) {
            self.cutoff + NESTED_GRACE
        } else {
            self.cutoff.min(now + self.grace)
        };
        if until <= now {
            return false;
        }
        self.woken.insert(member.id, until);
        send(member.id, Signal::SIGTERM);
        self.frozen.remove(&member.id);
        send(member.id, Signal::SIGCONT);
        true
    }

    fn is_awake(&self, member: &Process, now: Instant) -> bool {
        self.woken.get(&member.id).is_some_and(|until| now < *until)
    }
}

/// Whether `parent` is a script that passed all its arguments on to `child`, and waits for that.
fn launches(parent: &[String], child: &[String]) -> bool {
    let [_interpreter, script, arguments @ ..] = parent else { return false };
    // A fork has its parent's command line.
    !script.starts_with('-')
        && !arguments.is_empty()
        && child != parent
        && child.ends_with(arguments)
}

/// A program names its helpers after itself, as git does, and waits for them as it shuts down.
fn is_helper(child: &Process, parent: &Process) -> bool {
    let name = |process: &Process| process_table::program_name(process.id.pid);
    name(child).starts_with(&format!("{}-", name(parent)))
}

fn send(target: Identity, signal: Signal) {
    // Its pid may have gone to another process since the refresh.
    if process_table::process(target.pid).is_some_and(|process| process.id == target) {
        // Whether it worked shows in the next refresh.
        let _ = kill(target.pid, signal);
    }
}
