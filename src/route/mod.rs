//! Choosing targets for a request.

mod display_name;
mod typo;

use std::fmt;

use globset::{GlobBuilder, GlobMatcher};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use self::display_name::{id_of_display_name, without_remark};
use crate::diagnostic::Diagnostic;
use crate::manifest::Located;
use crate::run::Thinking;

/// A backend to try.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub provider: String,
    pub model: Option<String>,
    /// From a `:level` suffix.
    pub thinking: Option<Thinking>,
}

/// A name or a glob of model ids, and its targets in order of preference.
#[derive(Debug)]
pub struct Route {
    pub name: String,
    pub targets: Vec<Target>,
    /// Only a route that the user wrote falls back once a run has started.
    pub user_written: bool,
    pattern: Option<GlobMatcher>,
}

#[derive(Debug, Default)]
pub struct Routes(IndexMap<String, Route>);

/// What the `model` of a request stands for.
#[derive(Debug)]
pub enum Choice<'a> {
    Route(&'a Route, Vec<Target>),
    Target(Target),
    /// A model of the default provider.
    Model(String, Option<Thinking>),
}

impl Target {
    /// Reads `provider` or `provider/model`, either with an optional `:level`.
    pub fn parse(text: &str) -> Self {
        let (name, thinking) = split_level(text.trim());
        let (provider, model) = name.split_once('/').unwrap_or((name, ""));
        Self {
            provider: provider.into(),
            model: Some(model.to_owned()).filter(|id| !id.is_empty()),
            thinking,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.provider)?;
        self.model.iter().try_for_each(|model| write!(f, "/{model}"))?;
        self.thinking.iter().try_for_each(|level| write!(f, ":{level}"))
    }
}

/// A suffix counts only if it names a thinking level, since `qwen3:8b` is a model.
pub fn split_level(model: &str) -> (&str, Option<Thinking>) {
    let split = model.rsplit_once(':').and_then(|(name, level)| Some((name, level.parse().ok()?)));
    split.map_or((model, None), |(name, level)| (name, Some(level)))
}

impl Route {
    /// A route with an unknown target is reported and still returned: that target fails when tried.
    pub fn compile(
        name: &Located<String>,
        targets: &[Located<String>],
        user_written: bool,
        providers: &[&str],
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        if targets.is_empty() {
            problems.push(
                Diagnostic::error("unknown-target", &name.origin, "this route has no target")
                    .with_hint("list at least one, as \"provider\" or \"provider/model\""),
            );
        }
        let mut parsed = Vec::new();
        for written in targets {
            let target = Target::parse(written);
            if !providers.contains(&target.provider.as_str()) {
                let (origin, name) = (&written.origin, &target.provider);
                problems.push(Diagnostic::unknown(
                    "unknown-target",
                    origin,
                    "provider",
                    name,
                    providers,
                ));
            }
            parsed.push(target);
        }
        let glob = name
            .contains(['*', '?', '[', '{'])
            .then(|| GlobBuilder::new(name).case_insensitive(true).build());
        let glob = glob.and_then(|glob| {
            glob.map_err(|error| problems.push(Diagnostic::bad_glob(&name.origin, &error))).ok()
        });
        Self {
            name: name.value.clone(),
            targets: parsed,
            user_written,
            pattern: glob.map(|glob| glob.compile_matcher()),
        }
    }

    pub fn is_glob(&self) -> bool {
        self.pattern.is_some()
    }

    /// A glob route passes the requested id to a target that names no model.
    fn targets_for(&self, id: &str, level: Option<Thinking>) -> Vec<Target> {
        let fill = |target: &Target| Target {
            provider: target.provider.clone(),
            model: target.model.clone().or_else(|| self.is_glob().then(|| id.to_owned())),
            thinking: level.or(target.thinking),
        };
        self.targets.iter().map(fill).collect()
    }
}

/// A later route replaces an earlier one of the same name.
impl FromIterator<Route> for Routes {
    fn from_iter<I: IntoIterator<Item = Route>>(routes: I) -> Self {
        Self(routes.into_iter().map(|route| (route.name.to_lowercase(), route)).collect())
    }
}

impl Routes {
    pub fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.values()
    }

    /// In order: a route of that name, a provider with or without a model, a glob route (the
    /// user's before the bundled ones, then the longest), and a model of the default provider.
    pub fn choose(&self, model: &str, is_provider: impl Fn(&str) -> bool) -> Choice<'_> {
        let (id, level) = split_level(model);
        let target = Target::parse(model);
        let route = match self.0.get(&id.to_lowercase()) {
            Some(named) => Some(named),
            None if is_provider(&target.provider) => return Choice::Target(target),
            None => self
                .iter()
                .filter(|route| route.pattern.as_ref().is_some_and(|pattern| pattern.is_match(id)))
                .max_by_key(|route| (route.user_written, route.name.len())),
        };
        match route {
            Some(route) => Choice::Route(route, route.targets_for(id, level)),
            None => Choice::Model(id.to_owned(), level),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::read;
    use crate::manifest::testing::toml;

    #[test]
    fn a_model_is_a_route_or_a_target_or_a_model_of_the_default() {
        let written = toml(
            "cheap = ['a/x:low', 'b']\n'm-*' = ['a', 'b/y']\n'm-big-*' = ['b']\n'*-z' = ['b']",
        );
        let mut problems = Vec::new();
        let table: IndexMap<Located<String>, Vec<Located<String>>> =
            read(&written, &mut problems).unwrap();
        let compile = |(name, targets): (&Located<String>, &Vec<_>)| {
            Route::compile(name, targets, name.starts_with('*'), &["a", "b"], &mut problems)
        };
        let routes: Routes = table.iter().map(compile).collect();
        assert_eq!(problems, []);

        for (model, expected) in [
            ("cheap", "a/x:low b"),
            ("Cheap", "a/x:low b"),
            ("M-1", "a/M-1 b/y"),
            ("cheap:max", "a/x:max b:max"),
            ("m-1", "a/m-1 b/y"),
            ("m-big-1", "b/m-big-1"),
            ("m-big-z", "b/m-big-z"),
            ("a/vendor/m-z:high", "a/vendor/m-z:high"),
            ("a", "a"),
            ("qwen3:8b", "default qwen3:8b None"),
            ("vendor/x:off", "default vendor/x Some(Off)"),
        ] {
            let found = match routes.choose(model, |id| id == "a" || id == "b") {
                Choice::Route(_, targets) => {
                    targets.iter().map(Target::to_string).collect::<Vec<_>>().join(" ")
                }
                Choice::Target(target) => target.to_string(),
                Choice::Model(id, level) => format!("default {id} {level:?}"),
            };
            assert_eq!(found, expected);
        }
    }
}
