//! Reads the rows from the history, when that has changed.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::mem::take;

use super::row::Row;
use crate::run::{BatchItem, ErrorCode, Failure, Status};
use crate::store::{Filter, Revision, RunSummary, Store};

/// How many of the latest runs and batches are listed, besides all that are under way.
const LATEST: u32 = 300;

#[derive(Default)]
pub struct Listing {
    revision: Option<Revision>,
    /// Runs that are shown though they are not among the latest. Each is costly to read.
    older: HashMap<String, RunSummary>,
}

impl Listing {
    /// What is under way comes first, and otherwise the newest. The run `kept` is listed however
    /// old it is. Gives nothing if nothing has changed since the last call.
    pub fn reload(
        &mut self,
        store: &Store,
        kept: Option<&str>,
    ) -> Result<Option<Vec<Row>>, Failure> {
        let revision = Some(store.revision()?);
        if revision == self.revision {
            return Ok(None);
        }
        let all = Filter { with_batches: true, ..Filter::default() };
        let under_way = Filter { statuses: vec![Status::Running], ..all.clone() };
        let listed = store.list(&under_way, u32::MAX)?.into_iter().chain(store.list(&all, LATEST)?);
        let mut runs = Runs {
            store,
            listed: listed.map(|run| (run.id.clone(), run)).collect(),
            were_older: take(&mut self.older),
            older: &mut self.older,
        };
        let mut rows = Vec::new();
        for head in runs.heads(kept)? {
            if head.is_batch {
                rows.extend(Row::of_batch(&head, &runs.tasks_of(&head.id)?));
            } else {
                rows.push(Row::of_run(&head));
            }
        }
        self.revision = revision;
        Ok(Some(rows))
    }
}

struct Runs<'a> {
    store: &'a Store,
    listed: HashMap<String, RunSummary>,
    were_older: HashMap<String, RunSummary>,
    older: &'a mut HashMap<String, RunSummary>,
}

impl Runs<'_> {
    /// The batches, and the runs that are in none, in the order of the list.
    fn heads(&mut self, kept: Option<&str>) -> Result<Vec<RunSummary>, Failure> {
        let mut runs: Vec<_> = self.listed.values().cloned().collect();
        if let Some(id) = kept {
            runs.extend(self.get(id)?);
        }
        let mut heads = Vec::new();
        for run in runs {
            let batch = run.batch.as_deref().map(|id| self.get(id)).transpose()?;
            heads.push(batch.flatten().unwrap_or(run));
        }
        let place = |run: &RunSummary| (run.status != Status::Running, Reverse(run.started));
        heads.sort_by(|a, b| (place(a), &a.id).cmp(&(place(b), &b.id)));
        heads.dedup_by(|a, b| a.id == b.id);
        Ok(heads)
    }

    fn tasks_of(&mut self, batch: &str) -> Result<Vec<(BatchItem, Option<RunSummary>)>, Failure> {
        let items = self.store.noted_tasks(batch)?;
        let with_run = |item: BatchItem| self.get(&item.outcome.run_id).map(|run| (item, run));
        items.into_iter().map(with_run).collect()
    }

    fn get(&mut self, id: &str) -> Result<Option<RunSummary>, Failure> {
        if let Some(run) = self.listed.get(id).or(self.older.get(id)) {
            return Ok(Some(run.clone()));
        }
        let run = match self.were_older.remove(id).filter(|run| run.status != Status::Running) {
            Some(run) => run,
            None => match self.store.find_run_or_batch(id) {
                Ok(run) => run.summary,
                Err(failure) if failure.code == ErrorCode::RunNotFound => return Ok(None),
                Err(failure) => return Err(failure),
            },
        };
        self.older.insert(run.id.clone(), run.clone());
        Ok(Some(run))
    }
}
