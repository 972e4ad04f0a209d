//! Checks each layer's settings, then lays them over one another.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use figment::Figment;
use figment::providers::Serialized;
use serde_json::Value;

use super::{Environment, Layer, LayerKind, Layers, Limits, Settings};
use crate::diagnostic::{Diagnostic, Origin};
use crate::manifest::{self, Data, Located, Node, Syntax};

/// More than any machine can run, and few enough for a semaphore.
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

/// One layer's settings, and which of them it really has.
struct Written {
    layer: LayerKind,
    tree: Node,
    settings: Settings,
}

impl Settings {
    /// If this adds an error to `problems`, a restriction may be missing from the result, which is
    /// then fit only for finding more problems.
    pub fn load(
        layers: &Layers,
        environment: &Environment,
        problems: &mut Vec<Diagnostic>,
    ) -> Self {
        let written: Vec<_> = layers.trusted().filter_map(|layer| read(layer, problems)).collect();
        let mut figment = written
            .iter()
            .filter(|file| file.is_sound(problems))
            .fold(Figment::new(), |figment, file| {
                figment.merge(Serialized::defaults(file.values()))
            });
        if let Some(roots) = environment.get("RELAY_ALLOWED_ROOTS") {
            let roots: Vec<PathBuf> = std::env::split_paths(&roots).collect();
            let roots: Vec<_> = roots.iter().filter(|root| !root.as_os_str().is_empty()).collect();
            if !roots.is_empty() {
                figment = figment.merge(Serialized::default("allowed_roots", roots));
            }
        }
        let mut settings: Self = figment.extract().unwrap_or_else(|error| {
            let origin = Origin::of_path(Path::new(Layer::SETTINGS));
            problems.push(Diagnostic::error("invalid-value", &origin, error.to_string()));
            Self::default()
        });
        for root in &mut settings.allowed_roots {
            *root = environment.expand(root);
        }
        for file in written {
            settings.overlay_located(file);
        }
        settings
    }

    /// Routes and variables are checked later, against the providers, so they keep their places in
    /// the file, which figment would lose.
    fn overlay_located(&mut self, Written { layer, tree, settings }: Written) {
        if let Some(ids) = tree.get("default_providers").filter(|_| layer != LayerKind::Bundled) {
            self.written_default_providers =
                manifest::read(ids, &mut Vec::new()).unwrap_or_default();
        }
        self.bundled_routes.retain(|name, _| !settings.routes.contains_key(name));
        let routes =
            if layer == LayerKind::Bundled { &mut self.bundled_routes } else { &mut self.routes };
        routes.retain(|name, _| !settings.routes.contains_key(name));
        routes.extend(settings.routes);
        for (id, above) in settings.providers {
            let below = self.providers.entry(id).or_default();
            below.max_concurrency = above.max_concurrency.or(below.max_concurrency);
            below.vars.retain(|name, _| !above.vars.contains_key(name));
            below.vars.extend(above.vars);
        }
    }
}

fn read(layer: &Layer, problems: &mut Vec<Diagnostic>) -> Option<Written> {
    let tree = parse(layer).map_err(|problem| problems.push(problem)).ok()??;
    let settings = manifest::read(&tree, problems)?;
    check_ranges(&tree, &mut Vec::new(), problems);
    check_roots(&tree, problems);
    check_route_names(&tree, problems);
    Some(Written { layer: layer.kind, tree, settings })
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
        (Some(value), Some((_, most))) if value > *most => format!("it may be at most {most}"),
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
        problems.push(
            Diagnostic::error("invalid-value", &root.origin, message)
                .with_hint("start it with `/` or `~/`; variables are not expanded"),
        );
    }
}

/// In TOML, a line added at the end of a file belongs to its last table.
fn check_route_names(tree: &Node, problems: &mut Vec<Diagnostic>) {
    let settings = serde_json::to_value(Settings::default()).unwrap_or_default();
    let mut seen = HashSet::new();
    for (name, entry) in tree.get("routes").and_then(Node::as_table).into_iter().flatten() {
        let (message, hint) = if name.contains('_') && settings.get(name).is_some() {
            (format!("`{name}` is a setting, not a route"), "move it above the first [table]")
        } else if entry.value.as_table().is_some() {
            (format!("`{name}` holds a table"), "put a name that has a dot in it in quotes")
        } else if !seen.insert(name.to_lowercase()) {
            (format!("there is a route `{name}` already"), "letter case does not set routes apart")
        } else {
            continue;
        };
        problems.push(Diagnostic::error("invalid-value", &entry.key, message).with_hint(hint));
    }
}

impl Written {
    fn is_sound(&self, problems: &[Diagnostic]) -> bool {
        let path = self.tree.origin.path();
        !problems.iter().any(|problem| problem.is_error() && problem.origin.path() == path)
    }

    fn values(&self) -> Value {
        let mut values = serde_json::to_value(&self.settings).unwrap_or_default();
        keep_written(&mut values, &self.tree);
        values
    }
}

/// Drops what the reader filled in, so that it does not hide a lower layer's value.
fn keep_written(values: &mut Value, tree: &Node) {
    if let Value::Object(fields) = values {
        fields.retain(|key, value| {
            let written = tree.get(key).filter(|node| !matches!(node.data, Data::Null));
            written.inspect(|node| keep_written(value, node)).is_some()
        });
    }
}

#[cfg(test)]
mod tests {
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
    fn a_client_gets_each_value_from_the_most_specific_entry() {
        let text = "clients = { '*'.wait_ms = 1, codex-mcp-client.wait_ms = 2 }";
        let (settings, _) = load(&[("relay.toml", text)], &[]);
        let codex = Client { wait_ms: Some(2), reply_bytes: Some(10_000) };
        assert_eq!(settings.client("Codex-MCP-Client"), codex);
        assert_eq!(settings.client("other"), Client { wait_ms: Some(1), reply_bytes: None });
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
