//! The checks on each use of a variable.

use super::{Compiler, Policy, Slot, Want};
use crate::diagnostic::{Diagnostic, Origin, suggest};
use crate::shape::{Kind, Path, Taint, Variable};

/// Each one is a search through all of a record's fields, which may be thousands.
const MOST_SUGGESTIONS: usize = 20;

struct Resolved {
    variable: Variable,
    /// The part of the path that may be absent, if no condition has ruled that out.
    unguarded: Option<Path>,
    recorded_as: String,
}

impl Compiler<'_> {
    pub(in crate::shape) fn knows(&self, name: &str) -> bool {
        self.bindings.iter().any(|binding| binding.name == name)
    }

    /// What is known of a path. A mistake in it is not reported.
    pub fn declared(&self, path: &str) -> Option<Variable> {
        let Path { root, fields } = Path::dotted(path);
        let binding = self.bindings.iter().rfind(|binding| binding.name == root)?;
        fields.iter().try_fold(binding.variable.clone(), |variable, name| variable.field(name))
    }

    /// Checks a path whose value goes into the result.
    pub(in crate::shape) fn use_value(
        &mut self,
        path: &Path,
        origin: &Origin,
        slot: Slot,
    ) -> Option<Taint> {
        let Resolved { variable, unguarded, recorded_as } = self.resolve(path, origin)?;
        self.reads.used.insert(recorded_as);
        if let Some(absent) = unguarded.filter(|_| !slot.may_be_absent) {
            self.report(
                Diagnostic::error("unguarded", origin, format!("`{absent}` may be absent"))
                    .with_hint(format!("guard it: {{ when = \"{absent}\", then = … }}")),
            );
        }
        if !fits(&variable.kind, slot.want) {
            self.report_misfit(&format!("`{path}` is {}", variable.kind.name()), slot.want, origin);
        }
        let taint = variable.deep_taint();
        self.check_policy(taint, path, origin, slot);
        Some(taint)
    }

    /// Checks a path that is only looked at.
    pub(in crate::shape) fn test_value(
        &mut self,
        path: &Path,
        origin: &Origin,
    ) -> Option<Variable> {
        let resolved = self.resolve(path, origin)?;
        self.reads.tested.insert(resolved.recorded_as);
        Some(resolved.variable)
    }

    pub(super) fn recorded_name(&self, path: &Path) -> String {
        let binding = self.bindings.iter().rfind(|binding| binding.name == path.root);
        let root = binding.map_or(&path.root, |binding| &binding.stands_for).clone();
        // An index is left out, so that `images.[0].url` counts as `images.url`.
        let fields = path.fields.iter().filter(|field| field.parse::<usize>().is_err());
        Path { root, fields: fields.cloned().collect() }.to_string()
    }

    fn resolve(&mut self, path: &Path, origin: &Origin) -> Option<Resolved> {
        let unknown = |hint: String| {
            Diagnostic::error("unknown-variable", origin, format!("unknown variable `{path}`"))
                .with_hint(hint)
        };
        let Some(binding) = self.bindings.iter().rfind(|binding| binding.name == path.root) else {
            let hint = suggest(&path.root, self.bindings.iter().map(|binding| &binding.name));
            return self.reject(unknown(hint));
        };
        let mut variable = binding.variable.clone();
        let mut may_be_absent = variable.optional.then_some(0);
        for (index, name) in path.fields.iter().enumerate() {
            let Some(field) = variable.field(name) else {
                let holder = path.cut_to(index);
                self.unknown_fields += 1;
                if self.unknown_fields > MOST_SUGGESTIONS {
                    return self.reject(unknown(format!("`{holder}` has no `{name}`")));
                }
                return self.reject(unknown(match &variable.field_names()[..] {
                    [] => format!("`{holder}` has no fields"),
                    names => format!("in `{holder}`, {}", suggest(name, names)),
                }));
            };
            may_be_absent = field.optional.then_some(index + 1).or(may_be_absent);
            variable = field;
        }
        if path.fields.first().is_some_and(|field| field.parse::<usize>().is_ok()) {
            self.reads.lists.insert(self.recorded_name(&path.cut_to(0)));
        }
        let unguarded = may_be_absent
            .map(|fields| path.cut_to(fields))
            .filter(|absent| !self.present.iter().any(|present| present.starts_with(absent)));
        Some(Resolved { variable, unguarded, recorded_as: self.recorded_name(path) })
    }

    fn check_policy(&mut self, taint: Taint, path: &Path, origin: &Origin, slot: Slot) {
        let (code, message, hint) = match (taint, self.policy) {
            (Taint::Secret, policy) if policy != Policy::MayHoldSecrets => (
                "misplaced-secret",
                format!("`{path}` is secret, and could be seen here"),
                "pass it in `http.headers`, or in a program's `env`".to_owned(),
            ),
            (Taint::Request, Policy::NoRequestData) => (
                "misplaced-request-data",
                format!("`{path}` comes from the caller, who must not choose this"),
                "use a variable from `vars`, which only the operator sets".to_owned(),
            ),
            (Taint::Request, Policy::Url) if !slot.escaped => (
                "misplaced-request-data",
                format!("`{path}` comes from the caller, and could change the address"),
                format!("escape it: {{{{url {path}}}}}"),
            ),
            _ => return,
        };
        self.report(Diagnostic::error(code, origin, message).with_hint(hint));
    }
}

fn fits(kind: &Kind, want: Want) -> bool {
    match (want, kind) {
        (Want::Anything, _) | (_, Kind::Foreign) | (Want::Text, Kind::Scalar | Kind::Choice(_)) => {
            true
        }
        (Want::Texts, Kind::List(item)) => fits(&item.kind, Want::Text),
        (Want::NamedTexts, Kind::Record(fields)) => {
            fields.values().all(|field| fits(&field.kind, Want::Text))
        }
        _ => false,
    }
}
