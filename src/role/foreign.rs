//! The agent files of Claude Code, pi and oh-my-pi, said again in relay's keys.

use super::tools;
use crate::diagnostic::Diagnostic;
use crate::job::{Thinking, Tool};
use crate::manifest::{Data, Entry, Node, Table};
use crate::route::split_level;

/// relay's key, and the hosts' spellings of it in lower case without `-` and `_`.
const KEYS: &[(&str, &[&str])] = &[
    ("name", &["name"]),
    ("description", &["description"]),
    ("model", &["model"]),
    ("thinking", &["thinking", "thinkinglevel", "effort"]),
    ("tools", &["tools", "allowedtools"]),
    ("disallowed_tools", &["disallowedtools", "excludetools"]),
    ("skills", &["skills", "skill", "autoloadskills"]),
    ("timeout_ms", &["timeoutms"]),
    ("isolation", &["isolation"]),
    ("system_mode", &["systempromptmode"]),
];

/// Models that stand for a choice made in the host's own settings.
const HOSTS_CHOICE: &[&str] =
    &["default", "pi/default", "pi/smol", "pi/slow", "pi/plan", "pi/task"];

pub fn own_key(written: &str) -> Option<&'static str> {
    let folded = fold(written);
    KEYS.iter().find(|(_, spellings)| spellings.contains(&folded.as_str())).map(|(key, _)| *key)
}

pub fn fold(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

/// Keeps what relay can act on. The rest is the host's business.
pub fn translate(written: Table, problems: &mut Vec<Diagnostic>) -> Table {
    let mut table = Table::new();
    let mut plan_mode = None;
    for (spelling, Entry { key: origin, value }) in written {
        let Some(key) = own_key(&spelling) else {
            if fold(&spelling) == "permissionmode" && value.as_text() == Some("plan") {
                plan_mode = Some(origin);
            } else if let Some(meant) = mistyped_limit(&spelling) {
                problems.push(Diagnostic::unknown(
                    "unknown-key",
                    &origin,
                    "key",
                    &spelling,
                    [meant],
                ));
            }
            continue;
        };
        let Some(data) = translate_value(key, &value, problems) else { continue };
        let entry = Entry { key: origin, value: Node { data, origin: value.origin } };
        match (table.get_mut(key), &entry.value.data) {
            (Some(earlier), Data::List(more)) if key != "tools" => append(earlier, more),
            (Some(_), _) if key == "tools" => problems.push(
                Diagnostic::error("duplicate-key", &entry.key, "the tools are listed twice")
                    .with_hint("keep one list, under `tools`"),
            ),
            _ => drop(table.insert(key.to_owned(), entry)),
        }
    }
    if let Some(origin) = plan_mode {
        let node = |data| Node { data, origin: origin.clone() };
        let writers = [Tool::Bash, Tool::Edit, Tool::Write];
        let none = Entry { key: origin.clone(), value: node(Data::List(Vec::new())) };
        let denied = table.entry("disallowed_tools".to_owned()).or_insert(none);
        append(denied, &writers.map(|tool| node(Data::Text(tool.to_string()))));
    }
    table
}

fn append(list: &mut Entry, more: &[Node]) {
    if let Data::List(items) = &mut list.value.data {
        items.extend_from_slice(more);
    }
}

/// Passing over `tool:` as some host's key would grant every tool.
fn mistyped_limit(spelling: &str) -> Option<&'static str> {
    ["tools", "disallowedTools", "excludeTools"]
        .into_iter()
        .find(|key| strsim::osa_distance(&fold(spelling), &fold(key)) <= 1)
}

fn translate_value(key: &str, value: &Node, problems: &mut Vec<Diagnostic>) -> Option<Data> {
    let text = value.as_text().map(str::trim);
    match key {
        "tools" => Some(tools::translate_allowed(value, problems)),
        "disallowed_tools" => Some(tools::translate_denied(value, problems)),
        "model" => first_model(value).map(|model| Data::Text(model.to_owned())),
        "thinking" => match text? {
            "false" => Some(Data::Text(Thinking::Off.to_string())),
            level => level.parse::<Thinking>().ok().map(|_| value.data.clone()),
        },
        // The host leaves a worktree's changes unapplied, which relay calls a patch.
        "isolation" => (text? == "worktree").then(|| Data::Text("patch".to_owned())),
        "skills" if matches!(value.data, Data::Bool(_)) => None,
        "description" => text.map(|text| Data::Text(text.to_owned())),
        _ => Some(value.data.clone()),
    }
}

fn first_model(value: &Node) -> Option<&str> {
    let first = match &value.data {
        Data::List(models) => models.first()?,
        _ => value,
    };
    let model = first.as_text()?.split(',').next()?.trim();
    let is_hosts = model.starts_with('@') || HOSTS_CHOICE.contains(&split_level(model).0);
    (!is_hosts && !model.is_empty()).then_some(model)
}
