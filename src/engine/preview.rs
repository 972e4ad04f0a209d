use std::time::Instant;

use serde::Serialize;

use super::fallback::{Itinerary, losses};
use super::{Engine, isolation};
use crate::run::{Attempt, Failure, Plan, Request};

/// What a run would do. It holds no value of a secret variable.
#[derive(Serialize)]
pub struct Preview {
    pub provider: String,
    pub model: Option<String>,
    /// Why this provider.
    pub reason: String,
    /// The targets that were passed over.
    pub skipped: Vec<Attempt>,
    /// The targets that would be tried if this one failed.
    pub fallbacks: Vec<String>,
    pub warnings: Vec<String>,
    pub plan: Plan,
}

impl Engine {
    /// Plans a request exactly as [`Engine::run`] would, and starts no run.
    pub async fn preview(&self, request: Request) -> Result<Preview, Failure> {
        let job = self.accept(self.catalog.current(), request, Instant::now())?;
        let mut itinerary = Itinerary::new(self, &job);
        let run_id = self.ticket().id;
        while let Some(target) = itinerary.next() {
            let prepared = match self
                .prepare(&job, target, &run_id, |vars, provider| vars.masked(&provider.vars))
                .await
            {
                Ok(prepared) => prepared,
                Err(failure) => {
                    itinerary.skip(target, failure);
                    continue;
                }
            };
            let lost = losses(&job, &prepared);
            return Ok(Preview {
                provider: target.provider.clone(),
                model: prepared.planned.model,
                reason: job.targets.reason.clone(),
                fallbacks: itinerary
                    .ahead()
                    .filter(|_| job.targets.may_fall_back)
                    .map(ToString::to_string)
                    .collect(),
                skipped: itinerary.attempts,
                warnings: job
                    .warnings
                    .iter()
                    .cloned()
                    .chain(prepared.planned.warnings)
                    .chain(lost)
                    .chain(isolation::preview_note(&job))
                    .collect(),
                plan: prepared.planned.plan,
            });
        }
        Err(itinerary.refusal())
    }
}
