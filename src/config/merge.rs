//! Checks each layer's settings, then lays them over one another.

use std::collections::HashSet;
use std::mem::take;
use std::path::PathBuf;

use serde::de::DeserializeOwned;

use super::{Environment, Layer, LayerKind, Layers, Limits, Settings};
use crate::diagnostic::Diagnostic;
use crate::manifest::{self, Data, Located, Node, Syntax, Table};

/// This is more than any machine can run, and few enough for a semaphore.
const MAX_RUNS: u64 = 1_000_000;

/// The numbers that may not be 0, and the most that each may be. The first match counts.
const RANGES: &[(&[&str], u64)] = &[
    (&["limits", "nesting"], Limits::MAX_NESTING as u64),
    (&["limits", "concurrent_runs"], MAX_RUNS),
    (&["limits", "*"], u64::MAX),
    (&["providers", "*", "max_concurrency"], MAX_RUNS),
    (&["clients", "*", "reply_bytes"], u64::MAX),
    (&["timeout_ms"], u64::MAX),
    (&["idle_timeout_ms"], u64::MAX),
];

/// The catalog checks these later, against the manifests.
const CHECKED_LATER: [&str; 5] =
    ["routes", "providers", "default_model", "default_providers", "launchers"];

impl Settings {
    /// If this adds an error to `problems`, a restriction may be missing from the result, which is
    /// then fit only for finding more problems.
    pub fn load(
        layers: &Layers,
        environment: &Environment,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let files: Vec<_> = layers
            .trusted()
            .filter_map(|layer| Some((layer.kind, read(layer, problems)?)))
            .collect();
        let trees = files.iter().map(|(_, tree)| tree.clone());
        let merged = trees.reduce(|below, above| manifest::overlay(below, above, |_, _| false));
        // Each file's mistakes have been reported, and merging makes no new ones.
        let mut settings: Self =
            merged.and_then(|tree| manifest::read(&tree, &mut Vec::new())).unwrap_or_default();
        settings.set_apart_bundled(&files);
        for (name, server) in &settings.mcp_servers {
            server.check(name, problems);
        }
        if let Some(roots) = roots_from(environment) {
            settings.allowed_roots = roots;
        }
        for root in &mut settings.allowed_roots {
            *root = environment.expand(root);
        }
        settings
    }

    /// The user's routes outrank the bundled ones, and only the user's provider names are checked.
    fn set_apart_bundled(&mut self, files: &[(LayerKind, Node)]) {
        let last_place = |route: &str| {
            files.iter().enumerate().rev().find_map(|(file, (_, tree))| {
                Some((file, tree.get("routes")?.as_table()?.get_index_of(route)?))
            })
        };
        // Of two globs that match equally well, the one that was written later wins.
        self.routes.sort_by_cached_key(|name, _| last_place(name));
        (self.bundled_routes, self.routes) =
            take(&mut self.routes).into_iter().partition(|(name, _)| {
                last_place(name).is_some_and(|(file, _)| files[file].0 == LayerKind::Bundled)
            });
        self.written_default_providers = written(files, "default_providers");
        self.written_dirs = [written(files, "agent_dirs"), written(files, "skill_dirs")].concat();
    }
}

/// The items of a list with their places, unless it is the bundled one.
fn written<T: DeserializeOwned>(files: &[(LayerKind, Node)], key: &str) -> Vec<Located<T>> {
    let mut own = files.iter().rev().filter(|(kind, _)| *kind != LayerKind::Bundled);
    let list = own.find_map(|(_, tree)| tree.get(key));
    list.and_then(|list| manifest::read(list, &mut Vec::new())).unwrap_or_default()
}

fn roots_from(environment: &Environment) -> Option<Vec<PathBuf>> {
    let list = environment.get("RELAY_ALLOWED_ROOTS")?;
    let roots = std::env::split_paths(&list).filter(|root| !root.as_os_str().is_empty());
    Some(roots.collect::<Vec<_>>()).filter(|roots| !roots.is_empty())
}

/// Checks one layer's file, and returns the part of it that takes effect.
fn read(layer: &Layer, problems: &mut Vec<Diagnostic>) -> Option<Node> {
    let mut tree = parse(layer).map_err(|problem| problems.push(problem)).ok()??;
    let earlier = problems.len();
    manifest::read::<Settings>(&tree, problems)?;
    check_ranges(&tree, &mut Vec::new(), problems);
    check_roots(&tree, problems);
    check_route_names(&tree, problems);
    let table = tree.as_table_mut()?;
    if problems[earlier..].iter().any(Diagnostic::is_error) {
        table.retain(|key, _| CHECKED_LATER.contains(&key.as_str()));
    }
    drop_blanks(table);
    Some(tree)
}

/// A YAML key with no value must not hide a lower layer's. A blank route or variable stays, since
/// it is a mistake that is reported later.
fn drop_blanks(table: &mut Table) {
    table.retain(|_, entry| !matches!(entry.value.data, Data::Null));
    for (key, entry) in table {
        if let Some(inner) = entry.value.as_table_mut()
            && !matches!(key.as_str(), "routes" | "vars")
        {
            drop_blanks(inner);
        }
    }
}

fn parse(layer: &Layer) -> Result<Option<Node>, Diagnostic> {
    let Some(path) = layer.settings_file()? else { return Ok(None) };
    let syntax = Syntax::of(&path).unwrap_or(Syntax::Toml);
    let tree = manifest::parse(
        &layer.read(&path, Limits::FIXED_FILE_BYTES)?,
        syntax,
        Limits::MAX_NESTING,
    )?;
    manifest::check_format(&tree)?;
    Ok(Some(tree))
}

fn check_ranges<'a>(node: &'a Node, path: &mut Vec<&'a str>, problems: &mut Vec<Diagnostic>) {
    for (key, entry) in node.as_table().into_iter().flatten() {
        path.push(key);
        check_ranges(&entry.value, path, problems);
        path.pop();
    }
    let Data::Number(number) = &node.data else { return };
    let range = RANGES.iter().find(|(pattern, _)| {
        pattern.len() == path.len() && pattern.iter().zip(&*path).all(|(a, b)| *a == "*" || a == b)
    });
    let hint = match (number.as_u64(), range) {
        (Some(0), Some(_)) => "it must be at least 1".to_owned(),
        (Some(value), Some((_, max))) if value > *max => format!("it may be at most {max}"),
        _ => return,
    };
    let message = format!("`{}` cannot be {number}", path.join("."));
    problems.push(Diagnostic::error("out-of-range", &node.origin, message).with_hint(hint));
}

/// A relative root would move with the folder that a host happens to start relay in.
fn check_roots(tree: &Node, problems: &mut Vec<Diagnostic>) {
    let roots = tree.get("allowed_roots").and_then(|list| manifest::read(list, &mut Vec::new()));
    let roots: Vec<Located<PathBuf>> = roots.unwrap_or_default();
    for root in roots.iter().filter(|root| root.is_relative() && !root.starts_with("~")) {
        let message = format!("the root `{}` is not a full path", root.display());
        problems.push(Diagnostic::invalid(
            &root.origin,
            message,
            "start it with `/` or `~/`; variables are not expanded",
        ));
    }
}

/// In TOML, a line added at the end of a file belongs to its last table.
fn check_route_names(tree: &Node, problems: &mut Vec<Diagnostic>) {
    let settings = serde_json::to_value(Settings::default()).unwrap_or_default();
    let mut seen = HashSet::new();
    for (name, entry) in tree.get("routes").and_then(Node::as_table).into_iter().flatten() {
        let is_setting = settings.get(name).is_some() || name == "default_model";
        let (message, hint) = if name.contains('_') && is_setting {
            (format!("`{name}` is a setting, not a route"), "move it above the first [table]")
        } else if entry.value.as_table().is_some() {
            (format!("`{name}` holds a table"), "put a name that has a dot in it in quotes")
        } else if !seen.insert(name.to_lowercase()) {
            (format!("there is a route `{name}` already"), "letter case does not set routes apart")
        } else {
            continue;
        };
        problems.push(Diagnostic::invalid(&entry.key, message, hint));
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::Client;

    /// Each file is in a layer of its own.
    fn load(files: &[(&str, &str)], variables: &[(&str, &str)]) -> (Settings, Vec<Diagnostic>) {
        let folder = tempfile::tempdir().unwrap();
        let layers = files.iter().enumerate().map(|(index, (name, text))| {
            let root = folder.path().join(index.to_string());
            std::fs::create_dir(&root).unwrap();
            std::fs::write(root.join(name), text).unwrap();
            Layer::at(LayerKind::User, root)
        });
        let environment = Environment::new(variables.iter().copied(), Some("/home/me".into()));
        let mut problems = Vec::new();
        (Settings::load(&Layers::of(layers), &environment, &mut problems), problems)
    }

    #[test]
    fn a_layer_changes_only_what_it_names() {
        let lower = "allowed_roots = '~/a, /b'\nlimits.depth = 5\n\
                     providers.x = { max_concurrency = 2, vars = { a = 1, b = 1 } }";
        let upper = "limits: { nesting: 9 }\nallowed_roots:\nproviders: { x: { vars: { b: 2 } } }";
        let (settings, problems) = load(&[("relay.toml", lower), ("Relay.YML", upper)], &[]);
        assert_eq!(problems, []);
        assert_eq!(settings.allowed_roots, [Path::new("/home/me/a"), Path::new("/b")]);
        let limits = settings.limits;
        assert_eq!((limits.depth, limits.nesting, limits.parallel_tasks), (5, 9, 256));
        let provider = settings.provider("x").unwrap();
        let vars: Vec<_> = provider.vars.values().map(Node::to_json).collect();
        assert_eq!((provider.max_concurrency, vars), (Some(2), vec![1.into(), 2.into()]));
    }

    #[test]
    fn the_environment_replaces_the_roots() {
        let files = [("relay.toml", "allowed_roots = ['/a']")];
        let roots = |value| load(&files, &[("RELAY_ALLOWED_ROOTS", value)]).0.allowed_roots;
        assert_eq!(roots("/b:~/c:"), [Path::new("/b"), Path::new("/home/me/c")]);
        assert_eq!(roots(":"), [Path::new("/a")]);
    }

    #[test]
    fn a_route_replaces_the_one_of_its_name_below() {
        let lower = "routes = { 'a*' = ['x'], opus = ['x'] }";
        let upper = "routes = { 'ab*' = ['y'], opus = ['y'] }";
        let (settings, _) = load(&[("relay.toml", lower), ("relay.toml", upper)], &[]);
        let routes: Vec<_> =
            settings.routes.iter().map(|(name, to)| (name.as_str(), to[0].as_str())).collect();
        assert_eq!(routes, [("a*", "x"), ("ab*", "y"), ("opus", "y")]);
        let is_bundled = |name| settings.bundled_routes.keys().any(|key| key.value == name);
        assert!(is_bundled("sonnet") && !is_bundled("opus"));
    }

    #[test]
    fn no_name_in_the_settings_is_taken_for_a_condition_or_a_directive() {
        let lower = "routes.then = ['x']\nproviders.when.vars.a = 1";
        let upper = "providers.when.vars.b = 2";
        let (settings, _) = load(&[("relay.toml", lower), ("relay.toml", upper)], &[]);
        assert!(settings.bundled_routes.contains_key("opus"));
        assert_eq!(settings.provider("when").unwrap().vars.len(), 2);
    }

    #[test]
    fn a_file_with_a_mistake_gives_only_the_names_that_are_checked_later() {
        let text =
            "limits.nesting = 129\ndefault_providers = ['x']\nroutes.a = ['x']\nproviders.x = {}";
        let (settings, problems) = load(&[("relay.toml", text)], &[]);
        assert_eq!((problems.len(), settings.limits.nesting), (1, 64));
        assert!(settings.routes.contains_key("a") && settings.provider("x").is_some());
        assert_eq!(settings.written_default_providers[0].value, "x");
    }

    #[test]
    fn an_empty_route_is_kept_for_its_own_check() {
        let (settings, _) = load(&[("relay.yaml", "routes:\n  opus:\nproviders:")], &[]);
        assert!(settings.routes["opus"].is_empty());
    }

    #[test]
    fn a_client_gets_each_value_from_the_most_specific_entry() {
        let text = "clients = { '*'.wait_ms = 1, codex-mcp-client.wait_ms = 2 }";
        let (settings, _) = load(&[("relay.toml", text)], &[]);
        let codex = Client { wait_ms: Some(2), reply_bytes: Some(10_000), detach: None };
        assert_eq!(settings.client("Codex-MCP-Client"), codex);
        assert_eq!(settings.client("other"), Client { wait_ms: Some(1), ..Client::default() });
    }

    #[test]
    fn a_route_that_was_not_meant_as_written_is_refused() {
        for (routes, message) in [
            ("allowed_roots = ['/a']", "`allowed_roots` is a setting, not a route"),
            ("m-5.5 = ['a']", "`m-5` holds a table"),
            ("Cheap = ['a']\ncheap = ['b']", "there is a route `cheap` already"),
        ] {
            let (_, problems) = load(&[("relay.toml", &format!("[routes]\n{routes}"))], &[]);
            assert!(problems.iter().any(|problem| problem.message == message), "{problems:?}");
        }
    }

    #[test]
    fn every_mistake_is_reported_with_its_line() {
        let text = "alowed_roots = []\ntimeout_ms = '5m'\nlimits.nesting = 129\n\
                    providers.x.max_concurrency = 0\nallowed_roots = ['$HOME']";
        let (_, problems) = load(&[("relay.toml", text)], &[]);
        let mut lines: Vec<_> = problems.iter().map(|p| p.origin.line_and_column().0).collect();
        lines.sort();
        assert_eq!(lines, [1, 2, 3, 4, 5]);
    }
}
