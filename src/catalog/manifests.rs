//! Finds every layer's manifests and follows their `extends`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::outline::outline;
use crate::config::{LayerKind, Layers, Limits};
use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::manifest::{self, Located, Node, Syntax};

/// The file that defines an id, with all that it inherits.
pub struct Merged {
    pub id: String,
    pub layer: LayerKind,
    pub path: PathBuf,
    /// The first error, if the file or one of its parents has any.
    pub tree: Result<Node, Diagnostic>,
}

/// The manifests of a folder, of which only some have been parsed whole.
pub struct Sifted {
    pub whole: Vec<Merged>,
    /// Of these trees, only the `vars` and the `confined` table are complete.
    pub outlines: Vec<Merged>,
}

/// When the manifests that are not bundled are compiled, and so their mistakes found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compiling {
    AtOnce,
    /// For a process that reports only on the providers that it uses.
    OnUse,
}

/// An id, and which of the layers that define it.
type Key<'a> = (&'a str, usize);

pub struct File {
    pub layer: LayerKind,
    pub path: PathBuf,
    pub tree: Result<Node, Diagnostic>,
}

/// For each id, its files from the lowest layer up.
#[derive(Default)]
pub struct Files(BTreeMap<String, Vec<File>>);

/// The files of one folder in every trusted layer, read but not yet parsed.
#[derive(Default)]
pub struct Listed {
    /// They are sorted by id, and then from the lowest layer up.
    files: Vec<Unparsed>,
    /// What went wrong in listing the folders.
    unlisted: Vec<Diagnostic>,
}

#[derive(Clone)]
struct Unparsed {
    id: String,
    layer: LayerKind,
    path: PathBuf,
    max_nesting: usize,
    /// A file whose ending names no syntax is not read.
    text: Option<(Syntax, Result<Arc<Source>, Diagnostic>)>,
    is_outline: bool,
}

impl Listed {
    pub fn read(layers: &Layers, folder: &str, limits: &Limits) -> Self {
        let (mut files, mut unlisted) = (Vec::new(), Vec::new());
        for layer in layers.trusted() {
            for path in layer.list(folder, &mut unlisted) {
                let text = Syntax::of(&path).map(|it| (it, layer.read(&path, limits.file_bytes)));
                let max_nesting = layer.max_nesting(limits);
                files.push(Unparsed {
                    id: id_of(&path),
                    layer: layer.kind,
                    path,
                    max_nesting,
                    text,
                    is_outline: false,
                });
            }
        }
        files.sort_by(|one, other| one.id.cmp(&other.id));
        Self { files, unlisted }
    }

    /// Whether any file that is not bundled has this word in it, which is known without parsing.
    pub fn mentions(&self, word: &str) -> bool {
        let written = self.files.iter().filter(|file| file.layer != LayerKind::Bundled);
        let mut sources = written.filter_map(|file| file.text.as_ref()?.1.as_ref().ok());
        sources.any(|source| source.text.contains(word))
    }

    /// Parses only the files that have this id, and those that they extend.
    pub fn merge_one(&self, id: &str) -> Option<Merged> {
        let (mut files, mut wanted) = (Files::default(), vec![id.to_owned()]);
        while let Some(id) = wanted.pop() {
            if files.0.contains_key(&id) {
                continue;
            }
            let first = self.files.partition_point(|it| it.id < id);
            for file in self.files[first..].iter().take_while(|it| it.id == id) {
                files.add(file, &mut Vec::new());
            }
            wanted.extend(files.parents_of(&id));
        }
        files.merge(&mut Vec::new()).into_iter().find(|merged| merged.id == id)
    }

    /// One for each id, in their order.
    pub fn merge(&self, problems: &mut Vec<Diagnostic>) -> Vec<Merged> {
        let mut files = Files::default();
        self.files.iter().for_each(|file| files.add(file, problems));
        let mut merged = files.merge(problems);
        // A folder that cannot be listed may hold a patch of any of them.
        if let Some(problem) = self.unlisted.first() {
            merged.iter_mut().for_each(|manifest| manifest.tree = Err(problem.clone()));
        }
        problems.extend_from_slice(&self.unlisted);
        merged
    }

    /// As [`Self::merge`], but a manifest stays an outline unless it is `wanted`, or is related by
    /// `extends` to a file that has to be checked now.
    pub fn sift(
        &self,
        compiling: Compiling,
        wanted: impl Fn(&str) -> bool,
        problems: &mut Vec<Diagnostic>,
    ) -> Sifted {
        if !self.unlisted.is_empty() {
            return Sifted { whole: self.merge(problems), outlines: Vec::new() };
        }
        let (bundled, written): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|file| file.layer == LayerKind::Bundled);
        let mut files = Files::default();
        bundled.iter().for_each(|file| files.add(&file.outline(), problems));
        written.iter().for_each(|file| files.add(file, problems));

        // What is unset may be missing from its parent's outline.
        let is_due = |id: &&String| {
            compiling == Compiling::AtOnce || files.trees_of(id).any(|it| it.get("unset").is_some())
        };
        let due: HashSet<_> = written.iter().map(|file| &file.id).filter(is_due).cloned().collect();
        let is_patched = |id: &String| !files.with_ancestors([id.clone()]).is_disjoint(&due);
        let patched = bundled.iter().map(|file| &file.id).filter(|id| is_patched(id));
        let needed = files.0.keys().filter(|id| wanted(id)).chain(&due).chain(patched);
        let needed = files.with_ancestors(needed.cloned());

        let mut parsed = Files::default();
        for file in bundled.iter().filter(|file| needed.contains(&file.id)) {
            parsed.add(file, problems);
        }
        files.replace_lowest(parsed);
        let merged = files.merge(problems).into_iter();
        let (whole, outlines) = merged.partition(|it| needed.contains(&it.id));
        Sifted { whole, outlines }
    }
}

impl Unparsed {
    fn outline(&self) -> Self {
        Self { is_outline: true, ..self.clone() }
    }

    /// A bundled file never changes, and several manifests and catalogs may need it.
    fn parse(&self, syntax: Syntax, source: &Arc<Source>) -> Result<Node, Diagnostic> {
        type Trees = BTreeMap<(PathBuf, bool), Result<Node, Diagnostic>>;
        static BUNDLED: Mutex<Trees> = Mutex::new(BTreeMap::new());

        let parse = || {
            let cut =
                self.is_outline.then(|| Source::new(&source.path, &outline(&source.text, syntax)));
            let tree = manifest::parse(cut.as_ref().unwrap_or(source), syntax, self.max_nesting)?;
            manifest::check_format(&tree).map(|()| tree)
        };
        if self.layer != LayerKind::Bundled {
            return parse();
        }
        BUNDLED.lock().entry((self.path.clone(), self.is_outline)).or_insert_with(parse).clone()
    }
}

/// Ids are lower case, since some file systems cannot tell `Groq.toml` from `groq.toml`.
pub fn id_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// `/` and `:` mean something in a model's name, and a leading `-` on a command line.
pub fn is_valid_id(id: &str) -> bool {
    id.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && id.chars().all(|c| c.is_alphanumeric() || matches!(c, '-' | '_' | '.'))
}

impl Files {
    /// Lays a file over those that have its id.
    pub fn push(&mut self, id: String, file: File) {
        self.0.entry(id).or_default().push(file);
    }

    /// The top file of each id, in the order of the ids.
    pub fn merge(&self, problems: &mut Vec<Diagnostic>) -> Vec<Merged> {
        let mut trees = HashMap::new();
        let tops: Vec<_> =
            self.0.iter().map(|(id, stack)| (id.as_str(), stack.len() - 1)).collect();
        for &key in &tops {
            self.resolve(key, &mut trees, problems);
        }
        let merged = tops.into_iter().filter_map(|key| {
            let File { layer, path, .. } = self.get(key);
            let tree = trees.remove(&key)?;
            Some(Merged { id: key.0.to_owned(), layer: *layer, path: path.clone(), tree })
        });
        merged.collect()
    }

    fn get(&self, (id, level): Key<'_>) -> &File {
        &self.0[id][level]
    }

    fn trees_of(&self, id: &str) -> impl Iterator<Item = &Node> {
        self.0.get(id).into_iter().flatten().flat_map(|file| &file.tree)
    }

    /// What the files of this id extend, in every layer.
    fn parents_of(&self, id: &str) -> impl Iterator<Item = String> {
        self.trees_of(id)
            .filter_map(|tree| Some(tree.get("extends")?.as_text()?.trim().to_lowercase()))
    }

    fn with_ancestors(&self, ids: impl IntoIterator<Item = String>) -> HashSet<String> {
        let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(ids));
        while let Some(id) = pending.pop() {
            if found.insert(id.clone()) {
                pending.extend(self.parents_of(&id));
            }
        }
        found
    }

    fn replace_lowest(&mut self, others: Self) {
        for (id, files) in others.0 {
            self.0.entry(id).or_default().splice(..files.len(), files);
        }
    }

    fn add(&mut self, file: &Unparsed, problems: &mut Vec<Diagnostic>) {
        let path = file.path.clone();
        let (id, origin) = (file.id.clone(), Origin::of_path(&path));
        let Some((syntax, source)) = file.text.clone() else {
            if id != "readme" {
                let problem = Diagnostic::warning("ignored-file", &origin, "this is not loaded");
                problems.push(problem.with_hint(
                    "a manifest ends in .toml, .yaml or .yml, and is not in a subfolder",
                ));
            }
            return;
        };
        if !is_valid_id(&id) {
            let problem =
                Diagnostic::error("invalid-id", &origin, format!("`{id}` cannot be an id"));
            problems
                .push(problem.with_hint("name the file with letters, digits, `-`, `_` and `.`"));
            return;
        }
        let below = self.0.get(&id).and_then(|stack| stack.last());
        let tree = match below.filter(|other| other.path.parent() == path.parent()) {
            Some(twin) => {
                let message = format!("{} has the same id", twin.path.display());
                Err(Diagnostic::error("duplicate-file", &origin, message)
                    .with_hint("keep one of the two"))
            }
            None => source.and_then(|source| file.parse(syntax, &source)),
        };
        problems.extend(tree.as_ref().err().cloned());
        self.push(id, File { layer: file.layer, path, tree });
    }

    /// Walks up to a file that is merged or has no parent, then merges on the way down. A loop,
    /// as a chain may be longer than the stack is deep.
    fn resolve<'a>(
        &'a self,
        start: Key<'a>,
        trees: &mut HashMap<Key<'a>, Result<Node, Diagnostic>>,
        problems: &mut Vec<Diagnostic>,
    ) {
        let mut chain = indexmap::IndexSet::new();
        let mut key = start;
        let mut inherited = loop {
            if let Some(merged) = trees.get(&key) {
                break merged.clone().map(Some);
            }
            chain.insert(key);
            let problem = match self.parent_of(key) {
                Ok(None) => break Ok(None),
                Ok(Some(parent)) => match chain.get_index_of(&parent.value) {
                    Some(first) => cycle(chain.iter().skip(first).map(|(id, _)| *id), &parent),
                    None => {
                        key = parent.value;
                        continue;
                    }
                },
                Err(problem) => problem,
            };
            problems.push(problem.clone());
            break Err(problem);
        };
        for key in chain.into_iter().rev() {
            let merged = inherited.and_then(|parent| {
                let child = self.get(key).tree.clone()?;
                let Some(parent) = parent else { return Ok(child) };
                let known = problems.len();
                let merged = manifest::extend(parent, child, problems);
                problems.get(known).cloned().map_or(Ok(merged), Err)
            });
            trees.insert(key, merged.clone());
            inherited = merged.map(Some);
        }
    }

    fn parent_of<'a>(&'a self, key: Key<'a>) -> Result<Option<Located<Key<'a>>>, Diagnostic> {
        let Ok(tree) = &self.get(key).tree else { return Ok(None) };
        let Some(extends) = tree.get("extends") else {
            return tree.get("unset").map_or(Ok(None), |unset| {
                Err(Diagnostic::error("unknown-unset", &unset.origin, "nothing is inherited")
                    .with_hint("add `extends`, or remove `unset`"))
            });
        };
        let origin = extends.origin.clone();
        let Some(name) = extends.as_text() else {
            let message = format!("expected one parent's id, found {}", extends.kind());
            return Err(Diagnostic::error("wrong-type", &origin, message)
                .with_hint("write it like extends = \"parent\""));
        };
        let (id, level) = key;
        let parent = match self.0.get_key_value(&name.trim().to_lowercase()) {
            Some((parent, stack)) if parent != id => (parent.as_str(), stack.len() - 1),
            Some(_) if level > 0 => (id, level - 1),
            Some(_) => {
                let message = format!("no lower layer has a `{id}` to patch");
                return Err(Diagnostic::error("unknown-parent", &origin, message)
                    .with_hint("name another parent, or remove `extends`"));
            }
            None => {
                let others = self.0.keys().filter(|other| *other != id || level > 0);
                return Err(Diagnostic::unknown("unknown-parent", &origin, "parent", name, others));
            }
        };
        Ok(Some(Located { value: parent, origin }))
    }
}

fn cycle<'a>(ids: impl Iterator<Item = &'a str>, parent: &Located<Key<'a>>) -> Diagnostic {
    let ids: Vec<_> = ids.chain([parent.0]).collect();
    let message = format!("`extends` goes round in a circle: {}", ids.join(" → "));
    Diagnostic::error("extends-cycle", &parent.origin, message)
        .with_hint("move what they share into a file whose name starts with `_`")
}
