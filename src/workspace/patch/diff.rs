//! Has git compare the two sides of some differences.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};

use crate::run::{Change, ChangeStatus};
use crate::sys;
use crate::workspace::files::{create_private, is_within};
use crate::workspace::git::{self, Command, Entry, Git, Kind, OwnRepository};
use crate::workspace::snapshot::{Difference, Version};

/// A larger file is not compared line by line, which takes some 25 times its size in memory.
pub const MAX_TEXT_BYTES: u64 = 4 << 20;

/// A repository that has the old files as the tree `base`, and the new ones in its index.
pub struct Diff {
    pub(super) repository: OwnRepository,
    pub(super) base: String,
    /// The files whose old content is now at another path.
    pub moved: HashSet<PathBuf>,
}

impl Diff {
    /// Each of the differences has to fit a patch. The repository is left in `scratch`.
    pub fn of(git: &Git, differences: &[Difference], scratch: &Path) -> io::Result<Self> {
        let repository = OwnRepository::create(git, tempfile::tempdir_in(scratch)?.keep(), "sha1")?;
        let is_large = |it: &&Difference| it.versions().any(|it| it.size() > Some(MAX_TEXT_BYTES));
        repository.take_for_binary(differences.iter().filter(is_large).map(|it| &*it.path))?;
        let mut ids = store(&repository, differences.iter().flat_map(Difference::versions))?;
        let (mut old, mut new) = (Vec::new(), Vec::new());
        for difference in differences {
            for (version, side) in [(&difference.old, &mut old), (&difference.new, &mut new)] {
                let Some(version) = version else { continue };
                let id = ids.next().ok_or_else(|| io::Error::other("git left a file out"))?;
                side.push((&*difference.path, Entry { kind: Kind::of(version.mode), id }));
            }
        }
        let fill = |git: Command, entries: &[(&Path, Entry)]| {
            git.add_to_index(entries.iter().map(|(path, entry)| (*path, entry)))
        };
        let other = || repository.command().env("GIT_INDEX_FILE", repository.path().join("old"));
        fill(other(), &old)?;
        let base = other().args(["write-tree"]).text()?;
        fill(repository.command(), &new)?;

        let kept: HashSet<_> = new.iter().map(|(_, entry)| &entry.id).collect();
        let moved = old.iter().filter(|(_, entry)| kept.contains(&entry.id));
        let moved = moved.map(|(path, _)| path.to_path_buf()).collect();
        Ok(Self { repository, base, moved })
    }

    pub fn changes(&self) -> io::Result<Vec<Change>> {
        let printed = self.compare(&["--raw", "--numstat", "-z"]).run()?;
        changes(&printed)
            .ok_or_else(|| io::Error::other("git printed a diff that relay cannot read"))
    }

    /// Writes a patch that `git apply` takes.
    pub(super) fn write_text(&self, file: &File) -> io::Result<()> {
        let patch = self.compare(&["--patch", "--binary", "--full-index"]);
        patch.writing(file.try_clone()?).run().map(drop)
    }

    /// Returns a pack of the old files.
    pub(super) fn pack_base(&self) -> io::Result<File> {
        let mut pack = tempfile::tempfile_in(self.repository.path())?;
        let packer = self.repository.command().args(["pack-objects", "-q", "--revs", "--stdout"]);
        packer.input(format!("{}\n", self.base).as_bytes())?.writing(pack.try_clone()?).run()?;
        pack.rewind()?;
        Ok(pack)
    }

    fn compare(&self, options: &[&str]) -> Command {
        let diff = self.repository.command().args(["diff-index", "--cached", "--find-renames"]);
        diff.args(options).args([&self.base, "--"])
    }
}

/// Writes to `file` a plain patch that takes the `wanted` differences back, with any that are in
/// their way.
pub fn write_reverse_patch(
    git: &Git,
    file: &Path,
    wanted: &BTreeSet<&Path>,
    differences: &[Difference],
    scratch: &Path,
) -> io::Result<()> {
    let folders: HashSet<_> = wanted.iter().flat_map(|path| path.ancestors()).collect();
    let is_needed = |it: &&Difference| is_within(&it.path, wanted) || folders.contains(&*it.path);
    let back: Vec<_> = differences.iter().filter(is_needed).map(Difference::reversed).collect();
    let diff = Diff::of(git, &back, scratch)?;
    create_private(file.parent().unwrap_or(file))?;
    sys::write_atomically_via(scratch, file, |draft| diff.write_text(draft))
}

/// Puts each version's content in the repository, and gives the ids in the same order.
fn store<'v>(
    repository: &OwnRepository,
    versions: impl Iterator<Item = &'v Version>,
) -> io::Result<std::vec::IntoIter<String>> {
    let mut stream = BufWriter::new(tempfile::tempfile_in(repository.path())?);
    for blob in versions.filter_map(|version| version.blob.as_ref()) {
        write!(stream, "blob\nmark :1\ndata {}\n", blob.size())?;
        if io::copy(&mut blob.reader()?, &mut stream)? != blob.size() {
            return Err(io::Error::other("a file changed while relay read it"));
        }
        writeln!(stream, "\nget-mark :1")?;
    }
    let mut stream = stream.into_inner()?;
    stream.rewind()?;
    let ids = repository.command().args(["fast-import", "--quiet"]).reading(stream).text()?;
    Ok(Vec::from_iter(ids.lines().map(str::to_owned)).into_iter())
}

/// Reads a status for each file, and then its line counts in the same order.
fn changes(printed: &[u8]) -> Option<Vec<Change>> {
    let mut fields = git::records(printed).map(String::from_utf8_lossy).peekable();
    let mut changes = Vec::new();
    while let Some(header) = fields.next_if(|field| field.starts_with(':')) {
        let status = match header.rsplit(' ').next()?.chars().next()? {
            'A' => ChangeStatus::Added,
            'D' => ChangeStatus::Deleted,
            'R' => ChangeStatus::Renamed,
            _ => ChangeStatus::Modified,
        };
        let old_path = fields.next_if(|_| status == ChangeStatus::Renamed).map(Into::into);
        let path = fields.next()?.into_owned();
        changes.push(Change { path, status, old_path, lines_added: None, lines_deleted: None });
    }
    for change in &mut changes {
        let counts = fields.next()?;
        let mut counts = counts.split('\t').map(|count| count.parse().ok());
        (change.lines_added, change.lines_deleted) = (counts.next()?, counts.next()?);
        if change.old_path.is_some() {
            fields.nth(1)?;
        }
    }
    Some(changes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_change_is_read_whatever_the_names(
            files in prop::collection::vec(
                ("[:1\t\n a-]{1,4}", prop::option::of("[:1\t\n a-]{1,4}"), any::<Option<u64>>()),
                0..4,
            ),
        ) {
            let (mut raw, mut counts, mut expected) = (String::new(), String::new(), Vec::new());
            for (path, old_path, lines) in files {
                let count = lines.map_or("-".into(), |lines| lines.to_string());
                let (status, letter, names, lead) = match &old_path {
                    Some(old) => (ChangeStatus::Renamed, "R87", format!("{old}\0{path}\0"), "\0"),
                    None => (ChangeStatus::Modified, "T", format!("{path}\0"), ""),
                };
                raw += &format!(":100644 100644 1a 2b {letter}\0{names}");
                counts += &format!("{count}\t{count}\t{lead}{names}");
                expected.push(Change { path, status, old_path, lines_added: lines, lines_deleted: lines });
            }
            prop_assert_eq!(changes((raw + &counts).as_bytes()), Some(expected));
        }
    }
}
