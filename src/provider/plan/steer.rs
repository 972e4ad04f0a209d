//! What a manifest says about a program that goes on reading its stdin.

use std::time::Duration;

use serde_json::Value;

use crate::diagnostic::Diagnostic;
use crate::manifest::{Located, Node};
use crate::provider::spec::SteerSpec;
use crate::shape::{Compiler, Condition, Policy, Reads, Scope, Shape, Variable, Want};

const STARTUP: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Steer {
    when: Option<Condition>,
    start: Option<Shape>,
    pub message: Shape,
    pub heard: Shape,
    pub reply: Option<Shape>,
    pub until: Condition,
    pub startup: Duration,
}

impl Steer {
    /// Also gives what `start` reads.
    pub fn compile(
        spec: &Located<SteerSpec>,
        variables: Vec<(&'static str, Variable)>,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<(Self, Reads)> {
        for (key, node, example) in [
            ("message", &spec.message, r#"message = { text = "{{message}}" }"#),
            ("heard", &spec.heard, r#"heard = "{{event.user_text}}""#),
            ("until", &spec.until, r#"until."event.type" = "result""#),
        ] {
            let missing =
                || Diagnostic::missing_key(&spec.origin, &format!("cli.steer.{key}"), example);
            problems.extend(node.is_none().then(missing));
        }
        let json = |node: &Option<Node>, compiler: &mut Compiler<'_>| {
            Some(compiler.optional(node.as_ref()?, Want::Anything, Policy::Ordinary))
        };
        let vars = variables.iter().filter(|(name, _)| *name == "vars").cloned();
        let when = spec.when.as_ref().map(|when| Compiler::new(vars, problems).condition(when));
        let variables = variables.into_iter().chain([("stdin", Variable::SCALAR)]);
        let mut compiler = Compiler::new(variables, problems);
        let (start, reads) = (json(&spec.start, &mut compiler), compiler.into_reads());
        let message =
            json(&spec.message, &mut Compiler::new([("message", Variable::SCALAR)], problems));
        let mut compiler = Compiler::new([("event", Variable::FOREIGN)], problems);
        let (heard, reply) = (json(&spec.heard, &mut compiler), json(&spec.reply, &mut compiler));
        let until = compiler.condition(spec.until.as_ref()?);
        let startup = spec.startup_timeout_ms.map_or(STARTUP, Duration::from_millis);
        Some((Self { when, start, message: message?, heard: heard?, reply, until, startup }, reads))
    }

    pub fn applies(&self, vars: &Value) -> bool {
        self.when.as_ref().is_none_or(|when| when.holds(&Scope::only("vars", vars)))
    }

    /// The program cannot wait for the end of its input, so each line is ended.
    pub fn first_lines(&self, stdin: String, scope: &Scope<'_>) -> String {
        let Some(start) = &self.start else { return stdin + "\n" };
        match start.evaluate(&scope.with("stdin", &stdin.into())) {
            Some(Value::Array(lines)) => lines.iter().map(|line| format!("{line}\n")).collect(),
            line => line.map(|line| format!("{line}\n")).unwrap_or_default(),
        }
    }
}
