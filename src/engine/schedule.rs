//! Decides where each task of a batch works, and which must wait for which.

use std::path::{Path, PathBuf};

use super::Engine;
use crate::job::{Batch, Isolation, Request};

/// How one task keeps out of the others' way.
#[derive(Debug, Default, PartialEq)]
pub struct Slot {
    /// Holds unless the task or its role has one.
    pub isolation: Option<Isolation>,
    /// The earlier tasks that must have ended.
    pub after: Vec<usize>,
}

/// A task that can write, and for which nobody has said where.
struct Writer {
    tree: PathBuf,
    /// Not so outside git, nor for a session that began in place.
    can_move: bool,
}

impl Engine {
    /// Reads files, and may run git.
    pub(super) fn schedule(&self, batch: &Batch) -> Vec<Slot> {
        let isolation = batch.options.isolation;
        if isolation.is_some() || batch.options.concurrency() == 1 {
            return batch.tasks.iter().map(|_| Slot { isolation, after: Vec::new() }).collect();
        }
        let requests = batch.tasks.iter().map(|task| task.request.as_ref().ok());
        arrange(&requests.map(|request| self.writer(request?)).collect::<Vec<_>>())
    }

    fn writer(&self, request: &Request) -> Option<Writer> {
        let job = self.accept(self.catalog.current(), request.clone()).ok()?;
        (job.request.isolation.is_none() && job.can_write()).then(|| {
            let root = job.workdir.tracking_root();
            let tree = root.unwrap_or(job.workdir.path()).to_owned();
            Writer { tree, can_move: root.is_some() && request.resume.is_none() }
        })
    }
}

fn arrange(writers: &[Option<Writer>]) -> Vec<Slot> {
    let overlap = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
    let mut slots: Vec<Slot> = Vec::new();
    for (index, writer) in writers.iter().enumerate() {
        let mut slot = Slot::default();
        if let Some(Writer { tree, can_move }) = writer {
            let mut rivals = writers.iter().enumerate().filter_map(|(other, rival)| {
                (other != index && overlap(tree, &rival.as_ref()?.tree)).then_some(other)
            });
            if *can_move {
                slot.isolation = rivals.next().map(|_| Isolation::Worktree);
            } else {
                let is_in_place =
                    |it: &usize| slots.get(*it).is_some_and(|it| it.isolation.is_none());
                slot.after = rivals.filter(is_in_place).collect();
            }
        }
        slots.push(slot);
    }
    slots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_that_share_a_tree_get_copies_or_take_turns() {
        let writer = |tree: &str, can_move| Some(Writer { tree: tree.into(), can_move });
        let copy = || Slot { isolation: Some(Isolation::Worktree), after: vec![] };
        let after = |after: &[usize]| Slot { isolation: None, after: after.to_vec() };
        let (writers, slots): (Vec<_>, Vec<_>) = [
            (writer("/repo", true), copy()),
            (None, after(&[])),
            (writer("/alone", true), after(&[])),
            (writer("/plain/a", false), after(&[])),
            (writer("/plain/ab", false), after(&[])),
            (writer("/plain", false), after(&[3, 4])),
            (writer("/repo", false), after(&[])),
            (writer("/repo", true), copy()),
        ]
        .into_iter()
        .unzip();
        assert_eq!(arrange(&writers), slots);
    }
}
