//! Puts a program that confines in front of the agent's own command.

use std::iter::once;
use std::path::Path;

use serde_json::{Value, json};
use strum::VariantNames;

use super::command::Command;
use super::spec::WrapSpec;
use crate::diagnostic::Diagnostic;
use crate::manifest::Located;
use crate::provider::{VarTable, Vars};
use crate::run::{Access, Failure, PathRule, ProcessPlan};
use crate::shape::{Compiler, Kind, Scope, Taint, Variable};

#[derive(Debug)]
pub struct Wrap {
    pub(super) command: Command,
    /// Whether it reads the path rules. If not, it cannot serve as the sandbox.
    pub reads_paths: bool,
    /// Whether it can give a folder whose changes are thrown away.
    pub discards: bool,
}

pub struct WrapInput<'a> {
    pub vars: &'a Vars,
    /// In order. A later rule wins.
    pub paths: &'a [PathRule],
    pub is_root: bool,
    pub home: &'a Path,
}

impl Wrap {
    pub(super) fn compile(
        spec: &Located<WrapSpec>,
        vars: &VarTable,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let known = problems.len();
        let mut compiler = Compiler::new(variables(vars), problems);
        let keys = [&spec.program, &spec.args, &spec.env];
        let command = Command::compile("wrap", &spec.origin, keys, &mut compiler)?;
        let reads = compiler.into_reads();
        // A misspelt `command` has been reported already, and is most likely the cause.
        if !reads.uses("command") && !problems[known..].iter().any(Diagnostic::is_error) {
            problems.push(
                Diagnostic::error("command-unread", &spec.origin, "the agent is never started")
                    .with_hint("end `args` with { each = \"command\", as = \"word\", then = \"{{word}}\" }"),
            );
        }
        Some(Self {
            command,
            reads_paths: reads.uses("paths"),
            discards: spec.discards.unwrap_or(true),
        })
    }

    /// The result keeps all of `inner` but its program and arguments, and adds to its environment.
    pub fn plan(
        &self,
        input: WrapInput<'_>,
        mut inner: ProcessPlan,
    ) -> Result<ProcessPlan, Failure> {
        let rule = |(index, PathRule { path, access, is_folder }): (usize, &PathRule)| {
            let path = path.to_string_lossy();
            json!({ "index": index, "path": path, "access": access, "is_folder": is_folder })
        };
        let values: [(_, Value); 6] = [
            ("vars", input.vars.to_json()),
            ("paths", input.paths.iter().enumerate().map(rule).collect()),
            ("command", once(inner.program).chain(inner.args).collect()),
            ("workdir", inner.workdir.to_string_lossy().into()),
            ("home", input.home.to_string_lossy().into()),
            ("is_root", input.is_root.into()),
        ];
        let ProcessPlan { program, args, env, .. } = self.command.plan(&Scope::Fields(&values))?;
        inner.env.extend(env);
        Ok(ProcessPlan { program, args, ..inner })
    }
}

fn variables(vars: &VarTable) -> [(&'static str, Variable); 6] {
    let access = Kind::Choice(Access::VARIANTS.iter().map(ToString::to_string).collect());
    let rule = Variable::record([
        ("index", Variable::SCALAR),
        ("path", Variable::SCALAR),
        ("access", Variable::of(access)),
        ("is_folder", Variable::SCALAR),
    ]);
    [
        ("vars", vars.declared()),
        ("paths", Variable::list(rule).tainted(Taint::Request)),
        ("command", Variable::list(Variable::SCALAR).tainted(Taint::Request)),
        ("workdir", Variable::SCALAR.tainted(Taint::Request)),
        ("home", Variable::SCALAR),
        ("is_root", Variable::SCALAR),
    ]
}
