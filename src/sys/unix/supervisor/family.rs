//! Finds the processes of a run.

use std::collections::{HashMap, HashSet};
use std::iter;

use nix::unistd::Pid;

use crate::sys::unix::process_table::{self, Identity, Process};

/// A supervisor's descendants.
///
/// Where it cannot adopt orphans, parent links break. A process then still counts if an earlier
/// refresh saw it, or if it shares a session with one that counts. An inherited variable would find
/// more, but proves nothing: the system hands an environment on to the applications that it opens.
pub struct Family {
    /// It leads a session and has not been reaped, so its pid cannot be a stranger's.
    supervisor: Pid,
    members: Vec<Process>,
    left_out: Option<Pid>,
    launcher: Vec<Identity>,
}

impl Family {
    pub fn new(supervisor: Pid) -> Self {
        Self { supervisor, members: Vec::new(), left_out: None, launcher: Vec::new() }
    }

    /// Names a child of the supervisor that is not the run's.
    pub fn leave_out(&mut self, pid: Pid) {
        self.left_out = Some(pid);
    }

    /// Names the processes of a launcher that wraps the program. Their end may kill all inside at
    /// once, so they count as members only when no other is left.
    pub fn set_launcher(&mut self, processes: Vec<Identity>) {
        self.launcher = processes;
    }

    pub fn is_launcher(&self, process: &Process) -> bool {
        self.launcher.contains(&process.id)
    }

    /// Reads the process table, and says whether any member is alive.
    pub fn refresh(&mut self) -> bool {
        let all = self.trace(&process_table::processes());
        let (launcher, others): (Vec<_>, _) = all.into_iter().partition(|it| self.is_launcher(it));
        self.members = if others.is_empty() { launcher } else { others };
        !self.members.is_empty()
    }

    /// The members that the last refresh found alive, each parent before its children.
    pub fn members(&self) -> &[Process] {
        &self.members
    }

    fn trace(&self, table: &[Process]) -> Vec<Process> {
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        let mut sessions: HashMap<_, Vec<_>> = HashMap::new();
        for process in table {
            children.entry(process.parent).or_default().push(process);
            sessions.entry(process.session).or_default().push(process);
        }
        let mut pending = sessions.remove(&self.supervisor).unwrap_or_default();
        pending.extend(children.remove(&self.supervisor).into_iter().flatten());
        let known: HashSet<_> = self.members.iter().map(|member| member.id).collect();
        pending.extend(table.iter().filter(|process| known.contains(&process.id)));

        let (mut members, mut seen) = (Vec::new(), HashSet::new());
        while let Some(process) = pending.pop() {
            let is_own = process.id.pid == self.supervisor || Some(process.id.pid) == self.left_out;
            if process.alive && !is_own && seen.insert(process.id) {
                members.push(*process);
            }
            // The table is not read in one instant: an older "child" had an earlier owner of this pid.
            let offspring = children.remove(&process.id.pid).into_iter().flatten();
            pending.extend(offspring.filter(|child| child.id.started >= process.id.started));
            pending.extend(sessions.remove(&process.session).into_iter().flatten());
        }
        parents_first(members)
    }
}

fn parents_first(mut members: Vec<Process>) -> Vec<Process> {
    let parents: HashMap<_, _> = members.iter().map(|it| (it.id.pid, it.parent)).collect();
    members.sort_by_cached_key(|member| {
        let ancestors = iter::successors(Some(&member.parent), |pid| parents.get(pid));
        // Reused pids could form a circle.
        ancestors.take(parents.len()).count()
    });
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUPERVISOR: i32 = 10;

    fn process(pid: i32, parent: i32, session: i32, started: u64) -> Process {
        let [pid, parent, session] = [pid, parent, session].map(Pid::from_raw);
        let id = Identity { pid, started };
        Process { id, parent, session, alive: true, handles_sigterm: false }
    }

    /// The members after one refresh for each table, to which relay and its supervisor are added.
    fn members(tables: &[&[Process]]) -> Vec<i32> {
        let mut family = Family::new(Pid::from_raw(SUPERVISOR));
        for table in tables {
            let table =
                [&[process(5, 1, 5, 50), process(SUPERVISOR, 5, SUPERVISOR, 60)], *table].concat();
            family.members = family.trace(&table);
        }
        family.members.iter().map(|member| member.id.pid.as_raw()).collect()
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
        let mut found = members(&[&table]);
        found.sort_unstable();
        assert_eq!(found, [11, 12, 13, 14]);
    }

    #[test]
    fn a_parent_comes_before_its_children_whatever_their_pids() {
        let table = [(30, 20), (40, SUPERVISOR), (20, 40), (15, 30)]
            .map(|(pid, parent)| process(pid, parent, SUPERVISOR, 100));
        assert_eq!(members(&[&table]), [40, 20, 30, 15]);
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
