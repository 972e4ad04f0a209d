//! Decides where each task of a batch works, and which must wait for which.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::Engine;
use crate::run::{Batch, Isolation, Request};
use crate::workspace::Git;

/// How one task keeps out of the others' way.
#[derive(Debug, Default, PartialEq)]
pub struct Slot {
    /// Holds unless the task or its role has one.
    pub isolation: Option<Isolation>,
    /// The earlier tasks that must have ended.
    pub after: Vec<usize>,
}

/// A task that can write.
struct Writer {
    tree: PathBuf,
    /// By the task or its role.
    chosen: Option<Isolation>,
    /// Whether it may be given a copy: not outside git, nor in a session that began in place.
    can_move: bool,
}

impl Engine {
    /// Reads files, and may run git.
    pub(super) fn schedule(&self, git: &Git, batch: &Batch) -> Vec<Slot> {
        let isolation = batch.options.isolation;
        if isolation.is_some() || batch.options.concurrency() == 1 {
            return batch.tasks.iter().map(|_| Slot { isolation, after: Vec::new() }).collect();
        }
        let requests = batch.tasks.iter().map(|task| task.request.as_ref().ok());
        arrange(&requests.map(|request| self.writer(git, request?)).collect::<Vec<_>>())
    }

    fn writer(&self, git: &Git, request: &Request) -> Option<Writer> {
        let job = self.accept(self.catalog.current(), request.clone(), Instant::now()).ok()?;
        job.can_write().then(|| {
            let root = job.workdir.tracking_root(git);
            let tree = root.unwrap_or(job.workdir.path()).to_owned();
            let can_move = root.is_some() && job.resumed.is_none();
            Writer { tree, chosen: job.request.isolation, can_move }
        })
    }
}

fn arrange(writers: &[Option<Writer>]) -> Vec<Slot> {
    let overlap = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
    let mut slots: Vec<Slot> = Vec::new();
    for (index, writer) in writers.iter().enumerate() {
        let rivals = |tree| {
            let others = writers.iter().enumerate().filter(move |(other, _)| *other != index);
            others.filter_map(move |(other, it)| overlap(tree, &it.as_ref()?.tree).then_some(other))
        };
        let is_in_place = |earlier: &usize| {
            slots
                .get(*earlier)
                .is_some_and(|it| matches!(it.isolation, None | Some(Isolation::None)))
        };
        let mut slot = Slot::default();
        match writer {
            Some(Writer { chosen: chosen @ Some(_), .. }) => slot.isolation = *chosen,
            Some(Writer { tree, can_move: true, .. }) => {
                slot.isolation = rivals(tree).next().map(|_| Isolation::Worktree);
            }
            Some(Writer { tree, .. }) => slot.after = rivals(tree).filter(is_in_place).collect(),
            None => {}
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
        let writer =
            |tree: &str, can_move| Some(Writer { tree: tree.into(), chosen: None, can_move });
        let chosen = |tree: &str, isolation| {
            let writer = Writer { tree: tree.into(), chosen: Some(isolation), can_move: true };
            (Some(writer), Slot { isolation: Some(isolation), after: vec![] })
        };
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
            chosen("/other", Isolation::None),
            chosen("/other", Isolation::Worktree),
            (writer("/other", true), copy()),
            (writer("/other", false), after(&[8])),
        ]
        .into_iter()
        .unzip();
        assert_eq!(arrange(&writers), slots);
    }
}
