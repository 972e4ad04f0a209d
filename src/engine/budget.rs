//! Keeps account of what a run spends, and of what the race or flow around it does.

use std::iter::successors;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::provider::Provider;
use crate::run::{Budget, ErrorCode, Failure, Usage};

#[derive(Default)]
pub struct Account {
    budget: Budget,
    parent: Option<Arc<Account>>,
    spent: Mutex<Spent>,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    tokens: u64,
    cost_usd: f64,
    /// Whether a backend did its work and named no cost, which must not count as nothing.
    lacks_cost: bool,
}

impl Account {
    pub fn new(budget: Option<Budget>, parent: Option<Arc<Self>>) -> Self {
        Self { budget: budget.unwrap_or_default(), parent, spent: Mutex::default() }
    }

    /// Puts a backend's newer figures in the place of those that it gave before.
    pub fn revise(&self, before: Usage, now: Usage) {
        let [before, now] =
            [before, now].map(|it| (it.tokens().unwrap_or(0), it.cost_usd.unwrap_or(0.0)));
        for account in self.upwards() {
            let spent = &mut account.spent.lock();
            spent.tokens = spent.tokens.saturating_sub(before.0).saturating_add(now.0);
            spent.cost_usd += now.1 - before.1;
        }
    }

    pub fn note_missing_cost(&self) {
        self.upwards().for_each(|account| account.spent.lock().lacks_cost = true);
    }

    /// Fails if nothing is left for another round, candidate or step.
    pub fn allows_more(&self) -> Result<(), Failure> {
        let is_blind = |it: &Self| it.budget.limits_cost() && it.spent.lock().lacks_cost;
        if self.upwards().any(is_blind) {
            let message = "a backend gave no cost for its work, so the cost limit cannot be kept";
            return Err(Failure::new(ErrorCode::BudgetExceeded, message)
                .with_hint("give its price in its manifest, or limit the tokens instead"));
        }
        self.limit_where(|spent, limit| spent >= limit).map_or(Ok(()), |it| Err(exceeded(it)))
    }

    /// What the strictest limits around it have left.
    pub fn left(&self) -> Budget {
        let left = self.upwards().map(|account| {
            let Spent { tokens, cost_usd, .. } = *account.spent.lock();
            let Budget { cost_usd: most_cost, tokens: most_tokens } = account.budget;
            (most_cost.map(|it| it - cost_usd), most_tokens.map(|it| it.saturating_sub(tokens)))
        });
        let (costs, counts): (Vec<_>, Vec<_>) = left.unzip();
        Budget {
            cost_usd: costs.into_iter().flatten().reduce(f64::min),
            tokens: counts.into_iter().flatten().min(),
        }
    }

    /// Says so if more than a limit has been spent.
    pub fn overdraft(&self) -> Option<Failure> {
        self.limit_where(|spent, limit| spent > limit).map(exceeded)
    }

    fn limit_where(&self, is_past: fn(f64, f64) -> bool) -> Option<String> {
        self.upwards().find_map(|account| {
            let Spent { tokens, cost_usd, .. } = *account.spent.lock();
            let cost = account.budget.cost_usd.filter(|limit| is_past(cost_usd, *limit));
            let count = account.budget.tokens.filter(|limit| is_past(tokens as f64, *limit as f64));
            let cost =
                cost.map(|limit| format!("the budget of ${limit} is spent: about ${cost_usd:.4}"));
            cost.or(count.map(|limit| format!("the budget of {limit} tokens is spent: {tokens}")))
        })
    }

    fn upwards(&self) -> impl Iterator<Item = &Self> {
        successors(Some(self), |account| account.parent.as_deref())
    }
}

fn exceeded(message: String) -> Failure {
    Failure::new(ErrorCode::BudgetExceeded, message)
        .with_hint("raise `budget` (--max-cost, --max-tokens), and go on with `resume`")
}

pub fn check_budget(budget: Option<Budget>) -> Result<(), Failure> {
    if budget.is_none_or(|budget| budget.is_above_zero()) {
        return Ok(());
    }
    Err(Failure::new(ErrorCode::InvalidArgs, "each limit of `budget` must be above 0")
        .with_hint("leave a limit out to have none"))
}

/// Refuses a target on which a cost limit could not be kept.
pub fn check_cost_is_known(provider: &Provider, model: Option<&str>) -> Result<(), Failure> {
    if provider.knows_cost(model) {
        return Ok(());
    }
    let model = model.map_or("its default model".to_owned(), |model| format!("`{model}`"));
    let message = format!("{} reports no cost and has no price for {model}", provider.id);
    Err(Failure::new(ErrorCode::Unsupported, message)
        .with_hint("limit the tokens instead (--max-tokens), or give the price in its manifest"))
}
