use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;

use super::{Command, Entry, format};

/// What `git status` says of a checkout. A submodule is dirty only if it is at another commit.
#[derive(Default)]
pub struct Status {
    /// This is `None` before the first commit.
    pub head: Option<String>,
    pub dirty: BTreeMap<PathBuf, Dirty>,
    pub ignored: BTreeSet<PathBuf>,
    /// The untracked paths that git did not look into, as they are checkouts of their own.
    pub folders: BTreeSet<PathBuf>,
}

/// A path at which the last commit, the index and the disk do not all agree.
#[derive(Default)]
pub struct Dirty {
    pub committed: Option<Entry>,
    pub staged: Option<Entry>,
    /// Whether the disk differs from what is staged.
    pub is_unstaged: bool,
    /// Whether git finds on the disk the mode that is staged.
    pub keeps_mode: bool,
}

impl Status {
    pub fn read(git: Command) -> io::Result<Self> {
        Self::parse(&Self::ask(git)?)
    }

    /// Returns what git prints, for [`Self::parse`].
    pub fn ask(git: Command) -> io::Result<Vec<u8>> {
        git.args(["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind"])
            .args(["--no-renames", "--untracked-files=all", "--ignored=matching"])
            .args(["--ignore-submodules=dirty"])
            .run()
    }

    pub fn parse(output: &[u8]) -> io::Result<Self> {
        let mut status = Self::default();
        for record in format::records(output) {
            status.add(record).ok_or_else(|| format::unreadable(record))?;
        }
        Ok(status)
    }

    /// The paths for which the index does not vouch.
    pub fn unstaged(&self) -> impl Iterator<Item = (&PathBuf, &Dirty)> {
        self.dirty.iter().filter(|(_, dirty)| dirty.is_unstaged)
    }

    fn add(&mut self, record: &[u8]) -> Option<()> {
        let words_before_path = match record.first()? {
            b'1' => 8,
            b'u' => 10,
            b'#' => 2,
            _ => 1,
        };
        let mut fields = record.splitn(words_before_path + 1, |&byte| byte == b' ');
        let words = fields.by_ref().take(words_before_path).map(str::from_utf8);
        let words: Vec<_> = words.collect::<Result<_, _>>().ok()?;
        let last = fields.next()?;
        match words[..] {
            ["#", "branch.oid"] if last != b"(initial)" => {
                self.head = Some(str::from_utf8(last).ok()?.to_owned());
            }
            ["#", _] => {}
            ["1", state, _, head_mode, index_mode, disk_mode, head_id, index_id] => {
                let dirty = Dirty {
                    committed: Entry::new(head_mode, head_id),
                    staged: Entry::new(index_mode, index_id),
                    is_unstaged: !state.ends_with('.'),
                    keeps_mode: disk_mode == index_mode,
                };
                self.dirty.insert(format::path(last), dirty);
            }
            ["u", _, _, _, our_mode, _, _, _, our_id, _] => {
                let committed = Entry::new(our_mode, our_id);
                let dirty = Dirty { committed, is_unstaged: true, ..Dirty::default() };
                self.dirty.insert(format::path(last), dirty);
            }
            ["?"] => {
                // A file taken out of the index is listed twice.
                self.dirty.entry(format::path(last)).or_default().is_unstaged = true;
                self.folders.extend(last.ends_with(b"/").then(|| format::path(last)));
            }
            ["!"] => _ = self.ignored.insert(format::path(last)),
            _ => return None,
        }
        Some(())
    }
}
