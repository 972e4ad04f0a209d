use std::sync::Arc;

use super::{foreign, header};
use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::manifest::{self, Data, Entry, FrontMatter, Located, Node, Syntax, Table};

/// Whose rules a file was written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// A file in one of relay's `roles/` folders, where an unknown key is an error.
    Own,
    /// An agent file of another host.
    Foreign,
}

/// One file in relay's keys, not yet laid over its parent.
#[derive(Clone, Debug)]
pub struct Draft {
    /// Absent when the file goes by its stem.
    pub name: Option<String>,
    pub parent: Option<Located<String>>,
    pub tree: Node,
}

impl Draft {
    /// These start programs, and so need trust.
    pub const CODE_KEYS: [&str; 3] = ["check", "launcher", "mcps"];

    /// Gives nothing, and no problem, for a page in a host's folder that is not an agent file.
    pub fn parse(
        source: &Arc<Source>,
        dialect: Dialect,
        max_depth: usize,
        problems: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let parsed = match Syntax::of(&source.path) {
            Some(syntax) => manifest::parse(source, syntax, max_depth).map(Some),
            None => parse_markdown(source, dialect, max_depth, problems),
        };
        let checked = parsed.transpose()?.and_then(|tree| check(&tree).map(|()| tree));
        let tree = checked.map_err(|problem| problems.push(problem)).ok()?;
        let text_of = |key| {
            let node = tree.get(key)?;
            let value = node.as_text().map(str::trim).filter(|text| !text.is_empty())?.to_owned();
            Some(Located { value, origin: node.origin.clone() })
        };
        Some(Self {
            name: text_of("name").map(|name| name.value),
            parent: text_of("extends"),
            tree,
        })
    }

    /// Those of [`Self::CODE_KEYS`] that the file itself has, with their values.
    pub fn code(&self) -> impl Iterator<Item = (&'static str, &Node)> {
        Self::CODE_KEYS.into_iter().filter_map(|key| Some((key, self.tree.get(key)?)))
    }
}

fn parse_markdown(
    source: &Arc<Source>,
    dialect: Dialect,
    max_depth: usize,
    problems: &mut Vec<Diagnostic>,
) -> Result<Option<Node>, Diagnostic> {
    let front = FrontMatter::split(source)?;
    if front.header.is_empty() {
        if dialect == Dialect::Foreign {
            return Ok(None);
        }
        header::check_body(source, front.body, usize::MAX)?;
    } else if dialect == Dialect::Own {
        // Further down, such a line is more likely a part of the persona.
        header::check_body(source, front.body.trim_start(), 1)?;
    }
    let Node { data, origin } = header::parse(source, &front, max_depth, problems)?;
    let mut table = match (data, dialect) {
        (Data::Table(table), Dialect::Own) => Arc::unwrap_or_clone(table),
        (Data::Table(table), Dialect::Foreign) => {
            foreign::translate(Arc::unwrap_or_clone(table), problems)
        }
        (Data::Null, _) => Table::new(),
        _ => return Err(not_a_table(&origin)),
    };
    let body = front.body.trim();
    if !body.is_empty() {
        let key = Origin::new(source, source.text.len() - front.body.len()..source.text.len());
        let value = Node { data: Data::Text(body.to_owned()), origin: key.clone() };
        if let Some(written) = table.insert("system".to_owned(), Entry { key, value }) {
            let message = "the persona is given twice: as `system` and as the body";
            return Err(Diagnostic::error("duplicate-key", &written.key, message)
                .with_hint("remove `system`"));
        }
    }
    Ok(Some(Node { data: Data::Table(table.into()), origin }))
}

fn check(tree: &Node) -> Result<(), Diagnostic> {
    manifest::check_format(tree)?;
    let table = tree.as_table().ok_or_else(|| not_a_table(&tree.origin))?;
    // An editor empties a file before it writes it, and an empty role would have every tool.
    if table.is_empty() {
        return Err(Diagnostic::error("empty-role", &tree.origin, "this role is empty")
            .with_hint("write the persona in it, or delete the file"));
    }
    if let Some((name, entry)) = tree.get("output_schema").and_then(stray_limit) {
        let message = format!("`{name}` is inside `output_schema`, where it limits nothing");
        return Err(Diagnostic::error("unknown-key", &entry.key, message)
            .with_hint("move it above `output_schema`"));
    }
    match table.get("tools") {
        Some(Entry { key, value: Node { data: Data::Null, .. } }) => {
            Err(Diagnostic::error("wrong-type", key, "`tools` has no value")
                .with_hint("list the tools, write `none`, or remove the key to get the usual ones"))
        }
        _ => Ok(()),
    }
}

/// In TOML, a line added at the end of a file belongs to its last table, however deep that is.
fn stray_limit(schema: &Node) -> Option<(&String, &Entry)> {
    schema.as_table()?.iter().find_map(|(name, entry)| match (name.as_str(), &entry.value.data) {
        ("properties" | "$defs" | "definitions", Data::Table(named)) => {
            named.values().find_map(|inner| stray_limit(&inner.value))
        }
        ("items" | "additionalProperties", _) => stray_limit(&entry.value),
        _ => header::limits_tools(name).then_some((name, entry)),
    })
}

fn not_a_table(origin: &Origin) -> Diagnostic {
    Diagnostic::error("wrong-type", origin, "expected keys with values")
        .with_hint("write one a line, with a space after the colon: `tools: read, grep`")
}
