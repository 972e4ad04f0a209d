//! The one merge rule of manifests and settings: tables merge, and all else is replaced.

use std::sync::Arc;

use super::{Data, Located, Node, Table, read};
use crate::diagnostic::{Diagnostic, MOST_SHOWN};

/// Lays `child` over `parent`. Tables merge; lists, scalars, conditions and directives are
/// replaced; the paths in the child's `unset` are first removed from the parent.
pub fn extend(mut parent: Node, child: Node, problems: &mut Vec<Diagnostic>) -> Node {
    let unset = child.get("unset").and_then(|list| read::<Vec<Located<String>>>(list, problems));
    // The parent's own check has reported a list that cannot be read.
    let reworked =
        parent.get("reworked").and_then(|list| read::<Vec<String>>(list, &mut Vec::new()));
    let was_reworked = |path: &str| {
        reworked.iter().flatten().any(|key| format!("{path}.").starts_with(&format!("{key}.")))
    };
    if let Some(inherited) = parent.as_table_mut() {
        inherited.retain(|key, _| key != "extends" && key != "unset");
        let mut unknown = unset.unwrap_or_default();
        unknown.retain(|path| !remove(inherited, path) && !was_reworked(path));
        report_unknown(&unknown, inherited, problems);
        // They describe the parent, which the child is there to differ from.
        inherited.shift_remove("tests");
    }
    overlay(parent, child, |key, table| key == "when" || table.is_directive())
}

fn report_unknown(paths: &[Located<String>], inherited: &Table, problems: &mut Vec<Diagnostic>) {
    // Each is compared with every inherited key, and no more of them would be shown.
    for path in paths.iter().take(MOST_SHOWN) {
        let mut known = Vec::new();
        list_paths(inherited, "", &mut known);
        let what = "inherited key";
        problems.push(Diagnostic::unknown("unknown-unset", &path.origin, what, path, known));
    }
}

/// Lays `above` over `below`. `is_one_value` names, by key and content, the tables that are
/// replaced like a scalar.
pub fn overlay(mut below: Node, above: Node, is_one_value: fn(&str, &Node) -> bool) -> Node {
    overlay_at("", &mut below, above, is_one_value);
    below
}

fn overlay_at(key: &str, below: &mut Node, above: Node, is_one_value: fn(&str, &Node) -> bool) {
    let replaces = is_one_value(key, below) || is_one_value(key, &above);
    below.origin = above.origin;
    match (&mut below.data, above.data) {
        (Data::Table(merged), Data::Table(entries)) if !replaces => {
            let merged = Arc::make_mut(merged);
            for (key, entry) in Arc::unwrap_or_clone(entries) {
                if let Some(inherited) = merged.get_mut(&key) {
                    inherited.key = entry.key;
                    overlay_at(&key, &mut inherited.value, entry.value, is_one_value);
                } else {
                    merged.insert(key, entry);
                }
            }
        }
        (replaced, data) => *replaced = data,
    }
}

/// Keys may hold dots themselves (`models.gpt-5.4`), so each dot is tried as the separator.
fn remove(table: &mut Table, path: &str) -> bool {
    table.shift_remove(path).is_some()
        || path.match_indices('.').any(|(dot, _)| {
            let inner = table.get_mut(&path[..dot]).and_then(|entry| entry.value.as_table_mut());
            inner.is_some_and(|inner| remove(inner, &path[dot + 1..]))
        })
}

fn list_paths(table: &Table, prefix: &str, paths: &mut Vec<String>) {
    for (key, entry) in table {
        paths.push(format!("{prefix}{key}"));
        if let Some(inner) = entry.value.as_table() {
            list_paths(inner, &format!("{prefix}{key}."), paths);
        }
    }
}
