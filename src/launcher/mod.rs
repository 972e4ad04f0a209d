//! A launcher compiled from its manifest. It plans the command that confines an agent, or that
//! starts relay on another machine, with no I/O.

mod command;
pub mod spec;
mod worker;
mod wrap;

use std::iter::once;
use std::path::Path;

use indexmap::IndexMap;

pub use worker::{Worker, WorkerInput, WorkerPlan};
pub use wrap::{Wrap, WrapInput};

use self::command::Command;
use self::spec::{LauncherSpec, TestSpec};
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::{self, Located, Node};
use crate::provider::{VarTable, Vars};
use crate::shape::Scope;

#[derive(Debug)]
pub struct Launcher {
    pub id: String,
    pub description: Option<String>,
    /// The fix to show when it cannot start.
    pub hint: Option<String>,
    pub vars: VarTable,
    pub kind: Kind,
    pub tests: IndexMap<Located<String>, TestSpec>,
}

#[derive(Debug)]
pub enum Kind {
    Wrap(Box<Wrap>),
    Worker(Box<Worker>),
}

impl Launcher {
    /// Compiles a manifest that has been merged with its parents, adding all that is wrong with it
    /// to `problems`. There is no launcher if any of that is an error.
    pub fn compile(id: &str, tree: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        let known = problems.len();
        let spec: LauncherSpec = manifest::read(tree, problems)?;
        let vars = VarTable::compile("launchers", &spec.vars, problems);
        let kind = Kind::compile(&spec, &tree.origin, &vars, problems)?;
        let LauncherSpec { description, hint, tests, .. } = spec;
        let is_sound = !problems[known..].iter().any(Diagnostic::is_error);
        is_sound.then(|| Self { id: id.to_owned(), description, hint, vars, kind, tests })
    }

    pub fn is_worker(&self) -> bool {
        matches!(self.kind, Kind::Worker(_))
    }

    /// The program that it starts on this machine, as far as that is known without a run.
    pub fn program(&self, vars: &Vars, home: &Path) -> String {
        let values = [("vars", vars.to_json()), ("home", home.to_string_lossy().into())];
        self.commands().0.program(&Scope::Fields(&values))
    }

    /// Where its programs are named, since a relative path starts there.
    pub fn program_origins(&self) -> impl Iterator<Item = &Origin> {
        let (start, stop) = self.commands();
        once(start).chain(stop).map(Command::origin)
    }

    fn commands(&self) -> (&Command, Option<&Command>) {
        match &self.kind {
            Kind::Wrap(wrap) => (&wrap.command, None),
            Kind::Worker(worker) => (&worker.start, worker.stop.as_ref()),
        }
    }
}

impl Kind {
    fn compile(
        spec: &LauncherSpec,
        file: &Origin,
        vars: &VarTable,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let problem = match (&spec.wrap, &spec.worker) {
            (Some(wrap), None) => {
                return Some(Self::Wrap(Wrap::compile(wrap, vars, problems)?.into()));
            }
            (None, Some(worker)) => {
                return Some(Self::Worker(Worker::compile(worker, vars, problems)?.into()));
            }
            (Some(wrap), Some(worker)) => {
                let own =
                    if wrap.origin.path() == file.path() { &wrap.origin } else { &worker.origin };
                Diagnostic::error("two-kinds", own, "there is both `wrap` and `worker`")
                    .with_hint("remove one; `unset` removes an inherited one")
            }
            (None, None) => Diagnostic::error(
                "missing-key",
                file,
                "there is neither `wrap` nor `worker`",
            )
            .with_hint(
                "add `wrap` to confine an agent here, `worker` to run it elsewhere, or `extends`",
            ),
        };
        problems.push(problem);
        None
    }
}

#[cfg(test)]
mod tests;
