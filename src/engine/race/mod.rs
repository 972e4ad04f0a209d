//! Gives one task to several models: for their opinions, or to apply the best of their changes.

mod judge;
mod verdict;

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::oneshot;

pub use self::judge::request as judge_request;
use self::verdict::Verdict;
use super::Site;
use super::conclusion::{Answer, Conclusion};
use super::isolation::Delivered;
use super::landing::{Destination, Pending};
use super::spec::RunSpec;
use super::stack::Stack;
use super::submit::Membership;
use crate::run::{Candidate, ErrorCode, Event, Failure, Isolation, Meta, Outcome, Tally};

pub struct Race<'r> {
    site: &'r Site<'r>,
    spec: &'r RunSpec,
    candidates: Vec<Candidate>,
    /// The patch of each candidate that succeeded and changed anything.
    offers: Vec<Option<Pending>>,
    answer: Answer,
    tally: Tally,
}

impl<'r> Race<'r> {
    pub async fn run(site: &'r Site<'r>, spec: &'r RunSpec, to: Destination) -> Conclusion {
        let _ = site.run.accepted.set(());
        let entries = spec.entrants.iter().map(|entrant| async {
            let (offer, offered) = oneshot::channel();
            let own = spec.of_entrant(entrant);
            let outcome = run_part(site, &entrant.name, own, Destination::Race(offer)).await;
            let reason = outcome.error.as_ref().map(ToString::to_string);
            (
                Candidate { name: entrant.name.clone(), won: false, reason, outcome },
                offered.await.ok(),
            )
        });
        let (candidates, offers) = join_all(entries).await.into_iter().unzip();
        let mut race = Self {
            site,
            spec,
            candidates,
            offers,
            answer: Answer::default(),
            tally: Tally::default(),
        };
        race.tally.extend(race.candidates.iter().map(|candidate| &candidate.outcome));
        let delivered = match race.decide().await {
            Ok(Some(winner)) => race.adopt_winner(winner, to).await,
            Ok(None) => Ok(Delivered::default()),
            Err(failure) => Err(failure),
        };
        let Self { candidates, answer, tally, .. } = race;
        let delivered = delivered
            .unwrap_or_else(|failure| Delivered { failure: Some(failure), ..Delivered::default() });
        let started = candidates.iter().any(|candidate| candidate.outcome.meta.started);
        let meta =
            Meta { started, usage: tally.usage(), token_estimate: tally.tokens, ..answer.meta };
        let answer = Answer { candidates, meta, ..answer };
        Conclusion { answer, attempts: Vec::new(), delivered, warnings: Vec::new() }
    }

    /// Gives the winner, if there is one.
    async fn decide(&mut self) -> Result<Option<usize>, Failure> {
        self.answer.output = verdict::opinions(&self.candidates);
        if self.site.run.control.is_cancelled() {
            let failure = Failure::new(ErrorCode::Cancelled, "the race was cancelled");
            return Err(failure.with_hint(verdict::ALL_KEPT));
        }
        match Verdict::on(&mut self.candidates, &self.spec.request)? {
            Verdict::Opinions => self.weigh_opinions().await.map(|()| None),
            Verdict::Winner(winner) => Ok(Some(winner)),
            Verdict::Judge(finalists) => self.ask_judge_to_pick(finalists).await.map(Some),
            Verdict::Undecided => {
                let warning = "with neither `check` nor `judge`, nobody wins";
                self.answer.meta.warnings.push(format!("{warning}; {}", verdict::ALL_KEPT));
                Ok(None)
            }
        }
    }

    async fn weigh_opinions(&mut self) -> Result<(), Failure> {
        let (answered, silent): (Vec<_>, Vec<_>) =
            self.candidates.iter().partition(|it| verdict::has_answered(it));
        let warning =
            |it: &&Candidate| Some(format!("{} gave no answer: {}", it.name, it.reason.as_ref()?));
        self.answer.meta.warnings.extend(silent.iter().filter_map(warning));
        if self.spec.request.judge.is_some() {
            let opinions = verdict::opinions(&self.candidates);
            return self.ask_judge_to_merge(&opinions).await;
        }
        // An answer that meets `expect` must not outvote one that does not.
        let miss = answered.into_iter().find_map(verdict::failure_of);
        self.answer.meta.is_unexpected = miss.is_some();
        miss.map_or(Ok(()), Err)
    }

    /// Takes the winner's answer and changes for the race's own.
    async fn adopt_winner(&mut self, winner: usize, to: Destination) -> Result<Delivered, Failure> {
        let (site, spec) = (self.site, self.spec);
        self.candidates[winner].won = true;
        let Candidate { name, reason, outcome, .. } = self.candidates[winner].clone();
        site.run.emit(Event::Won { name, reason: reason.unwrap_or_default() });
        site.run.adopt_checks(outcome.checks);
        (self.answer.output, self.answer.structured) = (outcome.output, outcome.structured_output);
        let meta = &mut self.answer.meta;
        (meta.provider, meta.model) = (outcome.meta.provider, outcome.meta.model);
        meta.exit_code = outcome.meta.exit_code;
        meta.warnings.extend(outcome.meta.warnings);

        let Some(offer) = self.offers[winner].take() else { return Ok(Delivered::default()) };
        let (stack, checks) =
            (Stack::new(site.engine.history(), &site.run.id), offer.checks.clone());
        let mut steps = site.steps(spec.limits, Some(spec.tools()));
        stack.push(&outcome.run_id, offer, 0, &mut steps).await?;
        let lands = spec.request.isolation != Some(Isolation::Patch);
        let delivered =
            stack.deliver(site, checks, Vec::new(), lands.then_some(to), &mut steps).await?;
        if delivered.patch.is_none() {
            self.candidates[winner].outcome.meta.patch_file = None;
        }
        Ok(delivered)
    }
}

async fn run_part(site: &Site<'_>, name: &str, spec: RunSpec, destination: Destination) -> Outcome {
    let membership = Membership::Part { of: site.run, destination };
    let part = site.engine.launch(site.catalog, spec, membership);
    site.run.add_part(name, &part);
    let outcome = part.ended().await;
    site.run.emit(Event::part(name, &outcome, None));
    Arc::unwrap_or_clone(outcome)
}
