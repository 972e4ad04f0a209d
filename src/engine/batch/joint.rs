//! Lands the tasks of a batch that ran side by side, once they have been checked together.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::driver::BatchDriver;
use crate::engine::checks::{distinct, pass_when_merged};
use crate::engine::landing::{JointCheck, Proposal};
use crate::engine::live::LiveRun;
use crate::engine::stack::{add_to, interim_patch};
use crate::run::{BatchItem, ErrorCode, Failure};

/// The proposals for one tree, each with the id of its run.
type Proposals<'p> = Vec<(&'p str, &'p Proposal)>;

impl BatchDriver<'_> {
    /// Lets each held task apply its changes, which so land in the order of the tasks.
    pub(super) async fn release_held_tasks(&self) {
        let under_way = self.board.under_way();
        let mut joint = self.check_together(&under_way).await;
        for (item, run) in under_way {
            // A cancel of the batch from another process may not have been noticed yet.
            self.site.run.is_cancelled().await;
            let _ = run.released.set(joint.remove(&run.id));
            self.show(BatchItem { outcome: run.ended().await, ..item }, None);
        }
    }

    /// Checks each tree that several tasks are about to change, with all their changes in it.
    async fn check_together(
        &self,
        tasks: &[(BatchItem, Arc<LiveRun>)],
    ) -> HashMap<String, JointCheck> {
        let mut by_tree = BTreeMap::<_, Proposals>::new();
        for (_, run) in tasks {
            if let Some(proposal) = run.held.get().filter(|_| !run.has_ended()) {
                by_tree.entry(&proposal.tree).or_default().push((&run.id, proposal));
            }
        }
        by_tree.retain(|_, all| all.len() > 1 && all.iter().any(|(_, it)| !it.checks.is_empty()));
        let mut verdicts = HashMap::new();
        for proposals in by_tree.into_values() {
            let known = self.site.run.checks().len();
            // A failure also covers a task that was left out for a clash, which could otherwise land.
            let (covered, result) = match self.check_merged(&proposals).await {
                Ok(merged) => (merged, Ok(())),
                Err(failure) => (proposals, Err(failure)),
            };
            let joint = JointCheck { checks: self.site.run.checks().split_off(known), result };
            verdicts.extend(covered.into_iter().map(|(id, _)| (id.to_owned(), joint.clone())));
        }
        verdicts
    }

    /// Leaves out those that clash with an earlier one, and gives the rest if they pass.
    async fn check_merged<'p>(&self, all: &Proposals<'p>) -> Result<Proposals<'p>, Failure> {
        let store = self.site.engine.history();
        let (file, mut steps, mut merged) = (interim_patch(store)?, self.git_steps(), Vec::new());
        for &(id, proposal) in all {
            match add_to(store, file.to_path_buf(), id, &proposal.patch, &mut steps).await {
                Ok(()) => merged.push((id, proposal)),
                Err(failure) if failure.code == ErrorCode::Conflict && !merged.is_empty() => {}
                Err(failure) => return Err(failure),
            }
        }
        let checks = distinct(merged.iter().flat_map(|(_, proposal)| &proposal.checks));
        pass_when_merged(self.site, &file, &checks, None, &mut self.git_steps_for(&checks)).await?;
        Ok(merged)
    }
}
