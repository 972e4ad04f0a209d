use std::sync::OnceLock;

use strum::VariantNames;

use super::cost::Reported;
use super::decode::{ErrorTable, Rule};
use super::plan::{self, Launch};
use super::prices::Prices;
use super::spec::{Framing, ProviderSpec, UsageField};
use super::tools::ToolMap;
use super::{Models, Provider, VarTable};
use crate::diagnostic::Diagnostic;
use crate::manifest::{self, Node};
use crate::run::Thinking;

/// Open models write it whichever server or agent runs them.
const USUAL_REASONING_TAG: &str = "think";

impl Provider {
    /// Compiles a manifest that has been merged with its parents, adding all that is wrong with it
    /// to `problems`. There is no provider if any of that is an error.
    pub fn compile(id: &str, tree: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        let known_problems = problems.len();
        let is_sound =
            |problems: &[Diagnostic]| !problems[known_problems..].iter().any(Diagnostic::is_error);

        let mut spec: ProviderSpec = manifest::read(tree, problems)?;
        let is_acp = spec.acp.is_some();
        if is_acp {
            add_what_acp_gives(&mut spec, problems);
        } else {
            check_framing(&spec, problems);
        }
        let framing = match &spec.output {
            _ if is_acp => Framing::Jsonl,
            output => output.as_ref().map(|output| output.value).unwrap_or_default(),
        };
        if let Some(cli) = spec.cli.as_mut().filter(|_| framing != Framing::Jsonl) {
            cli.value.steer = None;
        }
        let models = Models::compile(&spec, problems);
        let prices = Prices::compile(&spec, problems);
        let vars = VarTable::compile("providers", &spec.vars, problems);
        let tools = ToolMap::new(&spec);
        let variables = plan::variables(&models, &vars, &tools);
        let launch = Launch::compile(&mut spec, &tree.origin, variables, problems);
        let rules: Vec<_> = spec
            .rules
            .iter()
            .map(|(name, rule)| Rule::compile(name, rule, is_acp, problems))
            .collect();
        let errors = ErrorTable::compile(&spec, problems);

        let (launch, reads) = launch?;
        // A misspelt `prompt` has been reported already, and is most likely the cause.
        let is_misspelling = |it: &Diagnostic| it.is_error() && it.code.starts_with("unknown-");
        let has_misspelling = problems[known_problems..].iter().any(is_misspelling);
        if !reads.uses("prompt") && !has_misspelling {
            problems.push(
                Diagnostic::error(
                    "prompt-unread",
                    &tree.origin,
                    "the task never reaches the backend",
                )
                .with_hint("use {{prompt}} in `cli.stdin`, `cli.files`, `cli.args` or `http.body`"),
            );
        }
        is_sound(problems).then(|| Self {
            id: id.to_owned(),
            description: spec.description,
            origin: tree.origin.clone(),
            framing,
            reasoning_tags: spec
                .reasoning_tags
                .map_or_else(|| vec![USUAL_REASONING_TAG.into()], |tags| tags.to_vec()),
            native_schemas: spec.native_schemas,
            session_usage: spec.session_usage,
            reported: Reported::by(spec.rules.values()),
            tests: spec.tests,
            models,
            prices,
            vars,
            tools,
            launch,
            reads,
            capabilities: OnceLock::new(),
            rules,
            errors,
        })
    }
}

fn add_what_acp_gives(spec: &mut ProviderSpec, problems: &mut Vec<Diagnostic>) {
    if let Some(output) = spec.output.take().filter(|output| output.value != Framing::Jsonl) {
        let problem = Diagnostic::error("invalid-value", &output.origin, "ACP has its own framing");
        problems.push(problem.with_hint("remove `output`"));
    }
    // The agent says which levels it has once it runs.
    if spec.thinking.is_empty() {
        let level = |name: &&str| Some((name.parse().ok()?, (*name).into()));
        spec.thinking = Thinking::VARIANTS.iter().filter_map(level).collect();
    }
    if !spec.session_usage.contains(&UsageField::CostUsd) {
        spec.session_usage.push(UsageField::CostUsd);
    }
}

fn check_framing(spec: &ProviderSpec, problems: &mut Vec<Diagnostic>) {
    match spec.output.as_ref().filter(|output| output.value != Framing::Text) {
        Some(output) if !spec.rules.values().any(|rule| rule.done) => problems.push(
            Diagnostic::error(
                "no-done-rule",
                &output.origin,
                "no rule says when the backend has finished",
            )
            .with_hint("add a rule with `done = true` for the frame that ends a good run"),
        ),
        Some(_) => {}
        None => problems.extend(spec.rules.keys().next().map(|rule| {
            Diagnostic::error(
                "rules-without-frames",
                &rule.origin,
                "text output has no frames for rules to read",
            )
            .with_hint("set `output` to json, jsonl or sse")
        })),
    }
}
