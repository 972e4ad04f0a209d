//! What only `relay lint` looks for: failing tests, and rules that no test covers.

mod compare;
mod example;

use std::collections::BTreeSet;

use crate::diagnostic::{Diagnostic, Origin};
use crate::provider::Provider;

/// Runs the tests that the provider's own file declares, and returns how many there were. A
/// parent's tests describe the parent, which the child is there to differ from.
pub fn run_tests(provider: &Provider, frame_limit: usize, problems: &mut Vec<Diagnostic>) -> usize {
    let is_own = |origin: &Origin| origin.path() == provider.origin.path();
    let tests: Vec<_> = provider.tests.iter().filter(|(name, _)| is_own(&name.origin)).collect();
    let mut fired = BTreeSet::new();
    for (name, test) in &tests {
        match example::run(provider, test, frame_limit, &name.origin) {
            Ok(mut seen) => {
                fired.append(&mut seen.fired);
                compare::check(name, &test.expect, &seen, problems);
            }
            Err(problem) => problems.push(problem),
        }
    }
    for (index, rule) in provider.rule_names().enumerate() {
        if is_own(&rule.origin) && !fired.contains(&index) {
            let message = format!("no test fires the rule `{}`", rule.value);
            problems.push(
                Diagnostic::warning("untested-rule", &rule.origin, message)
                    .with_hint("add a test whose `reply` holds such a frame, from a real run"),
            );
        }
    }
    tests.len()
}
