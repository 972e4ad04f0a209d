//! What only `relay lint` looks for: failing tests, and rules that no test covers.

mod compare;
mod example;
mod launcher;

use std::collections::BTreeSet;

pub use launcher::run_launcher_tests;

use crate::diagnostic::Diagnostic;
use crate::provider::Provider;

/// Returns how many tests there were.
pub fn run_tests(provider: &Provider, frame_limit: usize, problems: &mut Vec<Diagnostic>) -> usize {
    let mut fired = BTreeSet::new();
    for (name, test) in &provider.tests {
        match example::run(provider, test, frame_limit, &name.origin) {
            Ok(mut seen) => {
                fired.append(&mut seen.fired);
                compare::check(name, &test.expect, &seen, problems);
            }
            Err(problem) => problems.push(problem),
        }
    }
    for (index, rule) in provider.rule_names().enumerate() {
        let is_inherited = rule.origin.path() != provider.origin.path();
        if !is_inherited && !fired.contains(&index) {
            let message = format!("no test fires the rule `{}`", rule.value);
            problems.push(
                Diagnostic::warning("untested-rule", &rule.origin, message)
                    .with_hint("add a test whose `reply` holds such a frame, from a real run"),
            );
        }
    }
    provider.tests.len()
}
