//! Finds the processes of a run, and stops them.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::nesting::is_supervisor;
use super::platform::{self, Identity, Process};

/// How long the supervisor of a nested run is spared, so that it can remove its scratch folder.
const NESTED_GRACE: Duration = Duration::from_secs(1);

/// What survives SIGKILL this long is stuck in the kernel or belongs to another user.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

const PAUSE: Duration = Duration::from_millis(20);

/// A variable that a run's processes inherit. Its name is what is unique, so that the processes
/// of a nested run carry the marks of both.
#[derive(Clone, Serialize, Deserialize)]
pub struct Mark(String);

impl Mark {
    pub fn new() -> Self {
        Self(format!("RELAY_RUN_{:X}", Uuid::new_v4().simple()))
    }

    pub fn variable(&self) -> &str {
        &self.0
    }

    fn is_on(&self, pid: Pid) -> bool {
        platform::has_variable(pid, &self.0)
    }
}

/// A supervisor's descendants.
///
/// Where it cannot adopt orphans, parent links break. A process then still counts if an earlier
/// survey saw it, if it shares a session with one that counts, or if it is an orphan with the mark
/// in a session that shows no sign of being another's.
pub struct Family {
    /// Leads a session and has not been reaped, so its pid cannot be a stranger's.
    supervisor: Pid,
    /// No member started before this.
    founded: u64,
    mark: Option<Mark>,
    members: HashSet<Identity>,
}

impl Family {
    pub fn new(supervisor: Pid, founded: u64, mark: Option<Mark>) -> Self {
        Self { supervisor, founded, mark, members: HashSet::new() }
    }

    /// Reads the process table, and says whether any member is alive.
    pub fn survey(&mut self) -> bool {
        let table = platform::processes();
        let is_marked = |pid| self.mark.as_ref().is_some_and(|mark| mark.is_on(pid));
        let orphanage = self.mark.as_ref().map(|_| platform::orphanage());
        self.members = self.trace(&table, orphanage, is_marked);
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

    fn trace(
        &self,
        table: &[Process],
        orphanage: Option<Pid>,
        is_marked: impl Fn(Pid) -> bool,
    ) -> HashSet<Identity> {
        let is_recent = |process: &&Process| process.id.started >= self.founded;
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        let mut sessions: HashMap<_, Vec<_>> = HashMap::new();
        for process in table {
            children.entry(process.parent).or_default().push(process);
            sessions.entry(process.session).or_default().push(process);
        }
        let mut pending = sessions.remove(&self.supervisor).unwrap_or_default();
        pending.extend(children.remove(&self.supervisor).into_iter().flatten());
        // The run can have made no session that is older than it, whoever was handed the mark.
        sessions.retain(|_, session| session.iter().all(is_recent));
        for session in sessions.values() {
            let was_seen = session.iter().any(|it| self.members.contains(&it.id));
            if was_seen || orphanage.is_some_and(|it| is_stray(session, it, &is_marked)) {
                pending.extend(session);
            }
        }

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

/// Whether the run made this session and has lost its link to it.
///
/// The mark alone does not show that, since a job server may be handed it with the rest of an
/// environment. Such a server gives itself away as a living parent, or as a leader with no mark.
fn is_stray(session: &[&Process], orphanage: Pid, is_marked: impl Fn(Pid) -> bool) -> bool {
    let pids: HashSet<_> = session.iter().map(|it| it.id.pid).collect();
    let living = || session.iter().filter(|it| it.alive);
    living().all(|it| it.parent == orphanage || pids.contains(&it.parent))
        && living().filter(|it| it.id.pid == it.session).all(|leader| is_marked(leader.id.pid))
        && living().any(|it| it.parent == orphanage && is_marked(it.id.pid))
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
    const FOUNDED: u64 = 100;

    fn process(pid: i32, parent: i32, session: i32, started: u64) -> Process {
        let [pid, parent, session] = [pid, parent, session].map(Pid::from_raw);
        Process { id: Identity { pid, started }, parent, session, alive: true }
    }

    /// The members after one survey for each table, to which relay and its supervisor are added.
    fn members(tables: &[&[Process]], marked: &[i32]) -> Vec<i32> {
        let mut family = Family::new(Pid::from_raw(SUPERVISOR), FOUNDED, None);
        for table in tables {
            let table =
                [&[process(5, 1, 5, 50), process(SUPERVISOR, 5, SUPERVISOR, 60)], *table].concat();
            family.members =
                family.trace(&table, Some(Pid::from_raw(1)), |pid| marked.contains(&pid.as_raw()));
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
        assert_eq!(members(&[&table], &[]), [11, 12, 13, 14]);
    }

    #[test]
    fn remembers_an_orphan_but_not_its_pid() {
        let before = [process(11, SUPERVISOR, SUPERVISOR, 100), process(12, 11, 12, 101)];
        assert_eq!(members(&[&before, &[process(12, 1, 12, 101)]], &[]), [12]);
        assert_eq!(members(&[&before, &[process(12, 1, 12, 900)]], &[]), [0; 0]);
    }

    #[test]
    fn the_mark_counts_only_in_a_session_that_the_run_could_have_made() {
        let table = [process(30, 1, 29, 101), process(31, 30, 31, 102), process(40, 1, 5, 103)];
        assert_eq!(members(&[&table], &[30, 40]), [30, 31]);
    }

    #[test]
    fn a_marked_orphan_does_not_bring_in_a_session_of_someone_elses() {
        let job = process(31, 1, 30, 102);
        for (other, marked, expected) in [
            (process(30, 1, 30, 101), vec![30, 31], vec![30, 31]),
            (process(32, 1, 30, 101), vec![31], vec![31, 32]),
            // A service, a terminal's shell, and a shell whose login cannot be read.
            (process(30, 1, 30, 101), vec![31], vec![]),
            (process(30, 5, 30, 101), vec![30, 31], vec![]),
            (process(32, 30, 30, 101), vec![31], vec![]),
        ] {
            assert_eq!(members(&[&[job, other]], &marked), expected, "{other:?}");
        }
    }

    #[test]
    fn a_child_is_never_older_than_its_parent() {
        let table = [process(11, SUPERVISOR, SUPERVISOR, 200), process(7, 11, 7, 150)];
        assert_eq!(members(&[&table], &[]), [11]);
    }
}
