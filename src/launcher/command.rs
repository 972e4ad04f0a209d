//! The `program`, `args` and `env` that each of a launcher's commands has.

use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::Node;
use crate::provider::check_passable;
use crate::run::{Failure, ProcessPlan};
use crate::shape::{Compiler, Policy, Scope, Shape, Want};

#[derive(Debug)]
pub struct Command {
    program: Shape,
    args: Option<Shape>,
    env: Option<Shape>,
}

impl Command {
    /// `table` is the key that holds the three, and `origin` its place.
    pub fn compile(
        table: &str,
        origin: &Origin,
        [program, args, env]: [&Option<Node>; 3],
        compiler: &mut Compiler<'_>,
    ) -> Option<Self> {
        let args = args.as_ref().map(|it| compiler.optional(it, Want::Texts, Policy::Ordinary));
        let env =
            env.as_ref().map(|it| compiler.optional(it, Want::NamedTexts, Policy::MayHoldSecrets));
        let Some(program) = program else {
            compiler.report(Diagnostic::missing_key(
                origin,
                &format!("{table}.program"),
                "program = \"env\"",
            ));
            return None;
        };
        let program = compiler.required(program, Want::Text, Policy::NoRequestData);
        Some(Self { program, args, env })
    }

    pub fn origin(&self) -> &Origin {
        self.program.origin()
    }

    pub fn program(&self, scope: &Scope<'_>) -> String {
        self.program.text(scope).unwrap_or_default()
    }

    pub fn plan(&self, scope: &Scope<'_>) -> Result<ProcessPlan, Failure> {
        let mut plan = ProcessPlan { program: self.program(scope), ..ProcessPlan::default() };
        for word in self.args.iter().flat_map(|args| args.words(scope)) {
            check_passable(&word.text, &word.origin)?;
            plan.args.push(word.text);
        }
        if let Some(env) = &self.env {
            plan.env = env.named_texts(scope);
            plan.env.values().try_for_each(|value| check_passable(value, env.origin()))?;
        }
        Ok(plan)
    }
}
