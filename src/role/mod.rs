//! Roles: a persona with its skills and limits, which runs alike on any backend.

mod compile;
mod draft;
mod expect;
mod foreign;
mod gates;
mod header;
mod inputs;
mod layout;
mod output;
mod prompt;
mod protect;
mod skill;
mod spec;
mod stand_in;
mod tools;
mod vocabulary;

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

pub use compile::compile;
pub use draft::{Dialect, Draft};
pub use expect::Expectation;
pub use gates::{check_budget, check_protect, check_schema, diagnose};
pub use header::declared_name;
pub use inputs::{DeclaredInputs, InputSpecs};
pub use layout::lay_out;
pub use output::OutputSchema;
pub use prompt::assemble;
pub use protect::Protected;
pub use skill::Skill;
pub use spec::RoleSpec;
pub use stand_in::StandIn;
pub use tools::tool_named;
pub use vocabulary::{bare_stem, without_format};

use crate::manifest::Located;
use crate::route::{Target, split_level};
use crate::run::{Budget, Diff, ErrorCode, Failure, Isolation, OnLimit, Request, Thinking, Tools};

#[derive(Clone, Debug)]
pub struct Role {
    pub name: String,
    pub description: Option<String>,
    /// A route, `provider/model` or a bare model.
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub isolation: Option<Isolation>,
    pub sandbox: Option<bool>,
    pub launcher: Option<Located<String>>,
    pub skills: Vec<Arc<Skill>>,
    pub files: Vec<String>,
    pub diff: Option<Diff>,
    pub mcps: Vec<Located<String>>,
    pub output_schema: Option<Value>,
    pub check: Option<String>,
    pub models: Vec<String>,
    pub judge: Option<Located<String>>,
    pub inputs: DeclaredInputs,
    retries: Option<u32>,
    protect: Vec<String>,
    expect: Option<Value>,
    on_limit: Option<OnLimit>,
    budget: Option<Budget>,
    /// What each caller should know about how the role was loaded.
    warnings: Vec<String>,
    /// What `model` stands for, unless that is left to the default provider.
    targets: Vec<Target>,
    allowed: Option<Tools>,
    denied: Tools,
    timeout_ms: Option<u64>,
    idle_timeout_ms: Option<u64>,
    persona: String,
    replaces_system: bool,
    layout: Option<layout::Layout>,
    on_failure: Option<Value>,
}

impl Role {
    pub fn with_warnings(mut self, more: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(more);
        self
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Fills in what the request leaves out, and returns it with warnings for the caller. The
    /// engine adds `sandbox` and `launcher`, whose rule depends on what kind each launcher is.
    pub fn apply(&self, mut request: Request) -> Result<(Request, Vec<String>), Failure> {
        self.check_schema(&request)?;
        let mut warnings = self.warnings.clone();
        let model_sets_level = request.provider.is_none()
            && request.model.as_deref().is_some_and(|model| split_level(model).1.is_some());
        if !model_sets_level {
            request.thinking = request.thinking.or(self.thinking);
        }
        if request.model.is_none() && request.models.is_empty() {
            request.model = self.model_on(request.provider.as_deref(), &mut warnings);
            if request.provider.is_none() {
                request.models.clone_from(&self.models);
            }
        }
        // A request that names one model leaves the role's judge nothing to choose from.
        if request.judge.is_none() && !request.models.is_empty() {
            request.judge = self.judge.as_ref().map(|judge| judge.value.clone());
        }
        request.inputs = self.inputs.fill(&request.inputs)?;
        request.tools = Some(self.grant(request.tools, &mut warnings));
        request.timeout_ms = request.timeout_ms.or(self.timeout_ms);
        request.idle_timeout_ms = request.idle_timeout_ms.or(self.idle_timeout_ms);
        request.isolation = request.isolation.or(self.isolation);
        request.output_schema = request.output_schema.or_else(|| self.output_schema.clone());
        request.check = request.check.or_else(|| self.check.clone());
        request.retries = request.retries.or(self.retries);
        request.expect = request.expect.or_else(|| self.expect.clone());
        request.on_limit = request.on_limit.or(self.on_limit);
        request.budget = Budget::overlay(request.budget, self.budget);
        let protect: IndexSet<_> = self.protect.iter().cloned().chain(request.protect).collect();
        request.protect = protect.into_iter().collect();
        let mcps = self.mcps.iter().map(|entry| entry.value.clone()).chain(request.mcps);
        request.mcps = IndexSet::<_>::from_iter(mcps).into_iter().collect();
        Ok((request, warnings))
    }

    pub fn stand_in(&self) -> Option<StandIn> {
        Some(StandIn { role: self.name.clone(), answer: self.on_failure.clone()? })
    }

    /// Whether the persona takes the place of a CLI's own system prompt.
    pub fn replaces_system(&self) -> bool {
        self.replaces_system
    }

    /// Whether the role says which tools it needs, rather than taking the usual ones.
    pub fn names_its_tools(&self) -> bool {
        self.allowed.is_some()
    }

    /// What a run gets when its caller names no tools.
    pub fn tools(&self) -> Tools {
        self.allowed.unwrap_or_else(Tools::standard).without(self.denied)
    }

    fn grant(&self, asked: Option<Tools>, warnings: &mut Vec<String>) -> Tools {
        let Some(asked) = asked else { return self.tools() };
        let granted = asked.within(self.allowed.unwrap_or(asked)).without(self.denied);
        let refused = asked.without(granted);
        if !refused.is_empty() {
            warnings.push(format!("role `{}` does not allow {refused}", self.name));
        }
        granted
    }

    fn model_on(&self, provider: Option<&str>, warnings: &mut Vec<String>) -> Option<String> {
        let written = self.model.as_ref()?;
        let Some(provider) = provider else { return Some(written.clone()) };
        let target = self.targets.iter().find(|it| it.provider.eq_ignore_ascii_case(provider));
        if target.is_none() {
            warnings.push(format!(
                "role `{}` asks for `{written}`, which is not used as the request names `{provider}`",
                self.name
            ));
        }
        target?.model.clone()
    }

    /// `on_failure` fits the role's own schema, and need not fit another.
    fn check_schema(&self, request: &Request) -> Result<(), Failure> {
        let differs =
            request.output_schema.is_some() && request.output_schema != self.output_schema;
        if differs && self.on_failure.is_some() {
            let message = format!("role `{}` answers in a schema of its own", self.name);
            return Err(Failure::new(ErrorCode::InvalidArgs, message)
                .with_hint("leave out `output_schema`, or write a role that extends this one"));
        }
        Ok(())
    }
}

/// A role that has files or changes to work on can do without a task. `role` is the request's.
pub fn needs_task(role: Option<&Role>, request: &Request) -> bool {
    let diff = request.diff.as_ref().or_else(|| role?.diff.as_ref());
    let has_files = !request.files.is_empty() || role.is_some_and(|role| !role.files.is_empty());
    request.role.is_none() || !has_files && diff.is_none_or(|diff| *diff == Diff::Off)
}

#[cfg(test)]
mod tests;
