//! Finds the processes of a run, and stops them.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::nesting::is_supervisor;
use super::platform::{self, Identity, Process};

/// How long the supervisor of a nested run is spared, so that it can remove its scratch folder.
const NESTED_GRACE: Duration = Duration::from_secs(1);

/// What survives SIGKILL this long is stuck in the kernel or belongs to another user.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

const PAUSE: Duration = Duration::from_millis(20);

/// A supervisor's descendants.
///
/// Where it cannot adopt orphans, parent links break. A process then still counts if an earlier
/// survey saw it, or if it shares a session with one that counts. An inherited variable would find
/// more, but proves nothing: the system hands an environment on to the applications that it opens.
pub struct Family {
    /// Leads a session and has not been reaped, so its pid cannot be a stranger's.
    supervisor: Pid,
    members: HashSet<Identity>,
}

impl Family {
    pub fn new(supervisor: Pid) -> Self {
        Self { supervisor, members: HashSet::new() }
    }

    /// Reads the process table, and says whether any member is alive.
    pub fn survey(&mut self) -> bool {
        self.members = self.trace(&platform::processes());
        !self.members.is_empty()
    }

    /// Asks every member to stop, and after `grace` kills those that have not. `any_left` waits
    /// for at most the given time and says whether any is left. Returns whether all are gone.
    pub fn stop(
        &mut self,
        grace: Duration,
        any_left: impl Fn(&mut Self, Duration) -> bool,
    ) -> bool {
        self.survey();
        for member in &self.members {
            send(*member, Signal::SIGTERM);
            // One that is suspended could not act on it.
            send(*member, Signal::SIGCONT);
        }
        let asked = Instant::now();
        while any_left(self, PAUSE) {
            let Some(overdue) = asked.elapsed().checked_sub(grace) else { continue };
            if overdue > KILL_PATIENCE {
                return false;
            }
            self.survey();
            for member in &self.members {
                if overdue > NESTED_GRACE || !is_supervisor(member.pid) {
                    send(*member, Signal::SIGKILL);
                }
            }
        }
        true
    }

    fn trace(&self, table: &[Process]) -> HashSet<Identity> {
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        let mut sessions: HashMap<_, Vec<_>> = HashMap::new();
        for process in table {
            children.entry(process.parent).or_default().push(process);
            sessions.entry(process.session).or_default().push(process);
        }
        let mut pending = sessions.remove(&self.supervisor).unwrap_or_default();
        pending.extend(children.remove(&self.supervisor).into_iter().flatten());
        pending.extend(table.iter().filter(|process| self.members.contains(&process.id)));

        let mut members = HashSet::new();
        while let Some(process) = pending.pop() {
            if process.alive && process.id.pid != self.supervisor {
                members.insert(process.id);
            }
            // The table is not read in one instant: an older "child" had an earlier owner of this pid.
            let offspring = children.remove(&process.id.pid).into_iter().flatten();
            pending.extend(offspring.filter(|child| child.id.started >= process.id.started));
            pending.extend(sessions.remove(&process.session).into_iter().flatten());
        }
        members
    }
}

fn send(target: Identity, signal: Signal) {
    // Its pid may have gone to another process since the survey.
    if platform::process(target.pid).is_some_and(|process| process.id == target) {
        // Whether it worked shows in the next survey.
        let _ = kill(target.pid, signal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUPERVISOR: i32 = 10;

    fn process(pid: i32, parent: i32, session: i32, started: u64) -> Process {
        let [pid, parent, session] = [pid, parent, session].map(Pid::from_raw);
        Process { id: Identity { pid, started }, parent, session, alive: true }
    }

    /// The members after one survey for each table, to which relay and its supervisor are added.
    fn members(tables: &[&[Process]]) -> Vec<i32> {
        let mut family = Family::new(Pid::from_raw(SUPERVISOR));
        for table in tables {
            let table =
                [&[process(5, 1, 5, 50), process(SUPERVISOR, 5, SUPERVISOR, 60)], *table].concat();
            family.members = family.trace(&table);
        }
        let mut pids: Vec<_> = family.members.iter().map(|member| member.pid.as_raw()).collect();
        pids.sort_unstable();
        pids
    }

    #[test]
    fn follows_parents_and_sessions() {
        let table = [
            process(11, SUPERVISOR, SUPERVISOR, 100),
            process(12, 11, 12, 101),
            process(13, 1, 12, 102),
            process(14, 1, SUPERVISOR, 103),
            Process { alive: false, ..process(15, 11, SUPERVISOR, 104) },
            process(20, 5, 5, 105),
            process(21, 1, 21, 106),
        ];
        assert_eq!(members(&[&table]), [11, 12, 13, 14]);
    }

    #[test]
    fn remembers_an_orphan_but_not_its_pid() {
        let before = [process(11, SUPERVISOR, SUPERVISOR, 100), process(12, 11, 12, 101)];
        assert_eq!(members(&[&before, &[process(12, 1, 12, 101)]]), [12]);
        assert_eq!(members(&[&before, &[process(12, 1, 12, 900)]]), [0; 0]);
    }

    #[test]
    fn a_child_is_never_older_than_its_parent() {
        let table = [process(11, SUPERVISOR, SUPERVISOR, 200), process(7, 11, 7, 150)];
        assert_eq!(members(&[&table]), [11]);
    }
}
