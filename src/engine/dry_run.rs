use std::sync::Arc;

use serde::Serialize;

use super::Engine;
use super::fallback::{Fallback, losses};
use super::live::new_id;
use super::planner::Planner;
use crate::run::{Attempt, Failure, Plan, Request};

/// What a run would do. It holds no value of a secret variable.
#[derive(Serialize)]
pub struct DryRun {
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
    /// Takes a request as far as its first plan, and starts nothing.
    pub async fn dry_run(&self, request: Request) -> Result<DryRun, Failure> {
        let catalog = self.catalog().await;
        let spec = Arc::new(self.resolved(&catalog, request, None, &self.0.stopping).await?);
        let planner = Planner { is_dry: true, ..Planner::new(self, catalog, spec, new_id()) };
        let mut fallback = Fallback::new(&planner).await;
        let first = fallback.next(&planner).await.ok_or_else(|| fallback.refusal())?;

        let spec = &planner.spec;
        let ahead = fallback.ahead().filter(|_| spec.targets.may_fall_back);
        let fallbacks = ahead.map(ToString::to_string).collect();
        let mut warnings = [&spec.warnings[..], &first.planned.warnings].concat();
        warnings.extend(losses(&planner, &first));
        if spec.copy.is_some() {
            warnings.push("the run is isolated, and would be in a copy of this workdir".into());
        }
        Ok(DryRun {
            provider: first.target.provider,
            model: first.planned.model,
            reason: spec.targets.reason.clone(),
            skipped: fallback.attempts,
            fallbacks,
            warnings,
            plan: first.planned.plan,
        })
    }
}
