//! What a manifest says about its program in relay's sandbox.

use std::path::{Component, Path, PathBuf};

use super::scope::before_planning;
use crate::diagnostic::Diagnostic;
use crate::manifest::{self, Located, Node};
use crate::provider::spec::ConfinedSpec;
use crate::provider::{Provider, VarTable, Vars};
use crate::shape::{Compiler, Policy, Scope, Shape, Variable, Want};

#[derive(Debug)]
pub struct Confined {
    keys: Vec<String>,
    protect: Vec<PathBuf>,
    discard: Vec<PathBuf>,
    private: Option<Shape>,
    state: Vec<(Shape, State)>,
    probe_args: Option<Shape>,
    probe_hint: Option<String>,
}

/// A provider's keys and files on this machine.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// The names of the environment variables that hold its keys.
    pub keys: Vec<String>,
    /// These are relative to a project.
    pub protect: Vec<PathBuf>,
    /// Those of them that it must be able to write.
    pub discard: Vec<PathBuf>,
    /// Its files that are in no folder of its own.
    pub private: Vec<PathBuf>,
    pub state: Vec<State>,
}

/// One folder of a CLI's own. The other paths are relative to it.
#[derive(Clone, Debug, Default)]
pub struct State {
    pub folder: PathBuf,
    pub keep: Vec<PathBuf>,
    pub logins: Vec<PathBuf>,
    pub fixed_fields: Vec<String>,
    pub protect: Vec<PathBuf>,
}

impl Confined {
    /// `vars` is what the manifest declares, and `table` the name that its program has in it.
    pub fn compile(
        table: &str,
        spec: &ConfinedSpec,
        vars: Variable,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let known = [("read_only", Variable::SCALAR), ("home", Variable::SCALAR), ("vars", vars)];
        let compiler = &mut Compiler::new(known, problems);
        let mut state = Vec::new();
        for (name, spec) in &spec.state {
            let Some(folder) = &spec.folder else {
                let key = format!("{table}.confined.state.{}.folder", name.value);
                compiler.report(Diagnostic::missing_key(
                    &name.origin,
                    &key,
                    "folder = \"{{home}}/.agent\"",
                ));
                continue;
            };
            let [keep, logins, protect] =
                [&spec.keep, &spec.logins, &spec.protect].map(|it| relative_paths(it, compiler));
            let fixed_fields = spec.fixed_fields.to_vec();
            state.push((
                compiler.optional(folder, Want::Text, Policy::NoRequestData),
                State { folder: PathBuf::new(), keep, logins, fixed_fields, protect },
            ));
        }
        let probe_args = spec.probe.args.as_ref();
        Self {
            keys: spec.keys.to_vec(),
            protect: relative_paths(&spec.protect, compiler),
            discard: relative_paths(&spec.discard, compiler),
            private: spec
                .private
                .as_ref()
                .map(|it| compiler.optional(it, Want::Texts, Policy::NoRequestData)),
            state,
            probe_args: probe_args.map(|it| compiler.optional(it, Want::Texts, Policy::Ordinary)),
            probe_hint: spec.probe.hint.clone(),
        }
    }

    /// Gives nothing for a manifest that has no such table, or an error in it.
    fn of_manifest(tree: &Node, vars: &VarTable) -> Option<Self> {
        let find = |table| Some((table, tree.get(table)?.get("confined")?));
        let ((table, node), mut problems) = (find("cli").or_else(|| find("acp"))?, Vec::new());
        let spec = manifest::read(node, &mut problems)?;
        let confined = Self::compile(table, &spec, vars.declared(), &mut problems);
        (!problems.iter().any(Diagnostic::is_error)).then_some(confined)
    }
}

fn relative_paths(paths: &[Located<String>], compiler: &mut Compiler<'_>) -> Vec<PathBuf> {
    for path in paths {
        let mut parts = Path::new(&path.value).components();
        let stays_inside = parts.all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        if !stays_inside || path.is_empty() || path.starts_with('~') || path.contains("{{") {
            compiler.report(Diagnostic::invalid(
                &path.origin,
                "this is not a plain relative path",
                "name a path inside the folder, with no `..`, `~` or placeholder",
            ));
        }
    }
    paths.iter().map(|path| PathBuf::from(&path.value)).collect()
}

impl Footprint {
    /// Compiles no more of the manifest than its `confined` table.
    pub fn of_manifest(tree: &Node, table: &VarTable, vars: &Vars, home: &Path) -> Self {
        Self::new(Confined::of_manifest(tree, table).as_ref(), table, vars, home)
    }

    fn new(confined: Option<&Confined>, table: &VarTable, vars: &Vars, home: &Path) -> Self {
        let secrets = table.iter().filter(|var| var.secret).flat_map(|var| &var.env);
        let mut footprint = Self { keys: secrets.cloned().collect(), ..Self::default() };
        let Some(Confined { keys, protect, discard, private, state, .. }) = confined else {
            return footprint;
        };
        footprint.keys.extend_from_slice(keys);
        footprint.protect.extend_from_slice(protect);
        footprint.discard.extend_from_slice(discard);
        let values = before_planning(vars, home, false, false);
        let private = private.iter().flat_map(|paths| paths.texts(&Scope::Fields(&values)));
        footprint.private.extend(private.map(PathBuf::from));
        for (folder, state) in state {
            let folder = folder.text(&Scope::Fields(&values)).filter(|it| !it.is_empty());
            footprint.state.extend(folder.map(|it| State { folder: it.into(), ..state.clone() }));
        }
        footprint
    }
}

impl Provider {
    pub fn footprint(&self, vars: &Vars, home: &Path) -> Footprint {
        Footprint::new(self.cli().map(|cli| &cli.confined), &self.vars, vars, home)
    }

    /// The arguments of the trial that a sandboxed run needs first, and the fix if that fails.
    pub fn confined_probe(
        &self,
        vars: &Vars,
        home: &Path,
        read_only: bool,
    ) -> Option<(Vec<String>, Option<String>)> {
        let (confined, values) =
            (&self.cli()?.confined, before_planning(vars, home, read_only, false));
        let args = confined.probe_args.as_ref()?.texts(&Scope::Fields(&values));
        (!args.is_empty()).then(|| (args, confined.probe_hint.clone()))
    }
}
