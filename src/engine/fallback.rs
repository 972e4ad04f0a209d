//! Tries a job's targets in turn, for as long as that is safe.

use std::time::Duration;

use super::Engine;
use super::attempt::{Finished, Prepared};
use super::job::Job;
use super::run::Run;
use crate::route::Target;
use crate::run::{Attempt, ErrorCode, Failure, Status};

const LONGEST_COOLDOWN: Duration = Duration::from_secs(24 * 60 * 60);

/// A job's targets, and why each of those so far was left.
pub struct Itinerary<'j> {
    ahead: std::vec::IntoIter<&'j Target>,
    /// Still worth a try when no other target is left.
    cooling: std::vec::IntoIter<&'j Target>,
    pub attempts: Vec<Attempt>,
    /// Of the most preferred target that could not start.
    refusal: Option<Failure>,
}

impl<'j> Itinerary<'j> {
    pub fn new(engine: &Engine, job: &'j Job) -> Self {
        let (mut ahead, mut cooling, mut attempts) = (Vec::new(), Vec::new(), Vec::new());
        for target in &job.targets.list {
            match job
                .targets
                .may_fall_back
                .then(|| engine.store.cooldown(&cooldown_key(target)))
                .flatten()
            {
                Some(left) => {
                    let left = humantime::format_duration(Duration::from_secs(left.as_secs() + 1));
                    let message =
                        format!("{target} failed a while ago, and is cooling down for {left}");
                    attempts.push(skipped(target, Failure::new(ErrorCode::Unavailable, message)));
                    cooling.push(target);
                }
                None => ahead.push(target),
            }
        }
        Self { ahead: ahead.into_iter(), cooling: cooling.into_iter(), attempts, refusal: None }
    }

    pub fn next(&mut self) -> Option<&'j Target> {
        if let Some(target) = self.ahead.next() {
            return Some(target);
        }
        let target = self.cooling.next()?;
        // It is no longer passed over. The entries of those that are cooling come first.
        self.attempts.remove(0);
        Some(target)
    }

    pub fn ahead(&self) -> impl Iterator<Item = &'j Target> {
        self.ahead.clone().chain(self.cooling.clone())
    }

    pub fn skip(&mut self, target: &Target, why: Failure) {
        self.refusal.get_or_insert_with(|| why.clone());
        self.attempts.push(skipped(target, why));
    }

    /// Why nothing could be started.
    pub fn refusal(&self) -> Failure {
        self.refusal
            .clone()
            .unwrap_or_else(|| Failure::new(ErrorCode::ConfigError, "the route has no target"))
    }
}

fn skipped(target: &Target, why: Failure) -> Attempt {
    Attempt {
        provider: target.provider.clone(),
        model: target.model.clone(),
        status: Status::Skipped,
        error: Some(why),
    }
}

fn cooldown_key(target: &Target) -> String {
    Target { thinking: None, ..target.clone() }.to_string()
}

impl Run<'_> {
    /// The last attempt that started, and the list of all.
    pub async fn try_targets(&mut self) -> (Result<(Prepared, Finished), Failure>, Vec<Attempt>) {
        let mut itinerary = Itinerary::new(self.engine, self.job);
        let mut last = None;
        while let Some(target) = itinerary.next() {
            let tried = async {
                let prepared =
                    self.engine.prepare(self.job, target, &self.ticket.id, |vars, _| vars).await?;
                self.attempt(&prepared).await.map(|finished| (prepared, finished))
            };
            match tried.await {
                Err(failure)
                    if matches!(failure.code, ErrorCode::Cancelled | ErrorCode::Timeout) =>
                {
                    return (Err(failure), itinerary.attempts);
                }
                Err(failure) => itinerary.skip(target, failure),
                Ok((prepared, mut finished)) => {
                    let error = finished.decoded.failure.clone();
                    itinerary.attempts.push(Attempt {
                        provider: target.provider.clone(),
                        model: prepared.planned.model.clone(),
                        status: error.as_ref().map_or(Status::Success, Failure::status),
                        error,
                    });
                    finished.decoded.warnings.extend(losses(self.job, &prepared));
                    let goes_on = self.may_go_on(target, &mut finished);
                    last = Some((prepared, finished));
                    if !goes_on {
                        break;
                    }
                }
            }
        }
        (last.ok_or_else(|| itinerary.refusal()), itinerary.attempts)
    }

    fn may_go_on(&self, target: &Target, finished: &mut Finished) -> bool {
        let failure = finished.decoded.failure.as_ref();
        let targets_fault = failure.filter(|failure| failure.code.blames_target());
        let Some(failure) = targets_fault.filter(|_| self.job.targets.may_fall_back) else {
            return false;
        };
        let usual = Duration::from_millis(self.job.catalog.settings.cooldown_ms);
        let cooldown = failure.retry_after().unwrap_or(usual);
        self.engine.store.cool_down(&cooldown_key(target), cooldown.min(LONGEST_COOLDOWN));

        let is_safe = finished.left_no_trace();
        if !is_safe {
            let warning = format!(
                "no other target was tried, since {target} may already have changed something"
            );
            finished.decoded.warnings.push(warning);
        }
        is_safe
    }
}

/// What the job has lost by running on this target, and not on its first.
pub fn losses(job: &Job, prepared: &Prepared) -> Option<String> {
    let first = job.catalog.provider(&job.targets.list.first()?.provider).ok()?;
    let used = &prepared.provider;
    let read_only = job.tools.is_read_only();
    let is_sandboxed = |provider| {
        job.catalog.vars(provider).is_ok_and(|vars| provider.is_sandboxed(&vars, read_only))
    };
    let lost = if first.id == used.id {
        return None;
    } else if first.capabilities().edits_files && !used.capabilities().edits_files && !read_only {
        "cannot edit files"
    } else if used.capabilities().edits_files && is_sandboxed(first) && !is_sandboxed(used) {
        "runs its tools without a sandbox"
    } else {
        return None;
    };
    Some(format!("fell back from {} to {}, which {lost}", first.id, used.id))
}
