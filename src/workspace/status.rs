use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;

use crate::workspace::git::{self, Entry, Repository};

/// What `git status` says of a checkout. A submodule is dirty only if it is at another commit.
#[derive(Default)]
pub struct Status {
    /// This is `None` before the first commit.
    pub head: Option<String>,
    pub dirty: HashMap<PathBuf, Dirty>,
    pub ignored: HashSet<PathBuf>,
}

/// A path at which the last commit, the index and the disk do not all agree.
#[derive(Default)]
pub struct Dirty {
    pub committed: Option<Entry>,
    pub staged: Option<Entry>,
    /// Whether the disk holds exactly what is staged.
    pub as_staged: bool,
}

impl Status {
    pub fn read(checkout: &Repository) -> io::Result<Self> {
        Self::parse(&Self::ask(checkout)?)
    }

    /// Returns what git prints, for [`Self::parse`].
    pub fn ask(checkout: &Repository) -> io::Result<Vec<u8>> {
        checkout
            .command()
            .args(["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind"])
            .args(["--no-renames", "--untracked-files=all", "--ignored=matching"])
            .args(["--ignore-submodules=dirty"])
            .run()
    }

    pub fn parse(output: &[u8]) -> io::Result<Self> {
        let mut status = Self::default();
        for record in git::records(output) {
            status.add(record).ok_or_else(|| git::unreadable(&String::from_utf8_lossy(record)))?;
        }
        Ok(status)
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
            ["1", state, _, head_mode, index_mode, _, head_id, index_id] => {
                let staged = Entry::new(index_mode, index_id);
                let as_staged = staged.is_some() && state.ends_with('.');
                let committed = Entry::new(head_mode, head_id);
                self.dirty.insert(git::path(last), Dirty { committed, staged, as_staged });
            }
            ["u", _, _, _, our_mode, _, _, _, our_id, _] => {
                let committed = Entry::new(our_mode, our_id);
                self.dirty.insert(git::path(last), Dirty { committed, ..Dirty::default() });
            }
            // A file taken out of the index is listed twice.
            ["?"] => _ = self.dirty.entry(git::path(last)).or_default(),
            ["!"] => _ = self.ignored.insert(git::path(last)),
            _ => return None,
        }
        Some(())
    }
}
