//! The patch file: a diff that `git apply` takes as it is, between comments that only relay reads.
//!
//! ```text
//! #relay {"version":1,"tree":"/the/user/tree","base":"<id of the changed files as they were>"}
//! diff --git …
//! #base <a pack of those files, in base64>
//! ```
//!
//! With its base at hand a patch can be merged, even where that was never committed.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use super::content::files_below;
use super::ledger::Ledger;
use super::{FORMAT_VERSION, check_version, claim};
use crate::sys;
use crate::workspace::git::{self, Difference, Git};

const HEADER: &str = "#relay ";
const BASE: &str = "#base ";
const BYTES_PER_LINE: u64 = 768;
const SHA256_DIGITS: usize = 64;

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    tree: PathBuf,
    base: String,
}

pub struct Patch {
    file: PathBuf,
    header: Header,
}

/// The files that a patch touches, as they were and as they became.
pub struct Sides {
    pub before: PathBuf,
    pub after: PathBuf,
    pub paths: Vec<PathBuf>,
}

/// Writes to `file`, whole or not at all, the `differences` between two of the ledger's records.
pub fn write(
    file: &Path,
    tree: &Path,
    ledger: &Ledger,
    (old, new): (&str, &str),
    differences: &[Difference],
) -> io::Result<()> {
    let scratch = tempfile::tempdir_in(ledger.path())?;
    let git = || ledger.git(scratch.path()).env("GIT_INDEX_FILE", scratch.path().join("index"));
    let entries = git::index_info(differences.iter().filter_map(Difference::before));
    git().args(["update-index", "-z", "--index-info"]).input(&entries)?.run()?;
    let base = git().args(["write-tree"]).text()?;
    let mut pack = tempfile::tempfile_in(scratch.path())?;
    let packer = git().args(["pack-objects", "--quiet", "--revs", "--stdout"]);
    packer.input(format!("{base}\n").as_bytes())?.writing(pack.try_clone()?).run()?;

    pack.rewind()?;
    let header = Header { version: FORMAT_VERSION, tree: tree.to_owned(), base };
    claim::create_private(file.parent().unwrap_or(file))?;
    sys::write_atomically_via(scratch.path(), file, |draft| {
        writeln!(draft, "{HEADER}{}", serde_json::to_string(&header)?)?;
        git()
            .args(["diff-tree", "--patch", "--binary", "--full-index", "--find-renames", old, new])
            .writing(draft.try_clone()?)
            .run()?;
        append_base(&mut BufWriter::new(draft), pack)
    })
}

fn append_base(patch: &mut impl Write, mut pack: File) -> io::Result<()> {
    let mut chunk = Vec::new();
    while (&mut pack).take(BYTES_PER_LINE).read_to_end(&mut chunk)? > 0 {
        writeln!(patch, "{BASE}{}", BASE64_STANDARD.encode(&chunk))?;
        chunk.clear();
    }
    patch.flush()
}

impl Patch {
    pub fn open(file: &Path) -> io::Result<Self> {
        let first = BufReader::new(File::open(file)?).lines().next().transpose()?;
        let json = first.as_deref().and_then(|line| line.strip_prefix(HEADER));
        let json = json.ok_or_else(|| io::Error::other("its first line is not relay's header"))?;
        let header: Header = serde_json::from_str(json)?;
        check_version(header.version)?;
        Ok(Self { file: file.canonicalize()?, header })
    }

    /// Returns the root of the tree that was copied.
    pub fn tree(&self) -> &Path {
        &self.header.tree
    }

    /// Writes both sides out in `folder`.
    pub fn unpack(&self, git: &Git, folder: &Path) -> io::Result<Sides> {
        let (before, after) = (folder.join("before"), folder.join("after"));
        fs::create_dir_all(&before)?;
        fs::create_dir_all(&after)?;
        let base = &self.header.base;
        let ledger = Ledger::create(
            git,
            folder,
            if base.len() == SHA256_DIGITS { "sha256" } else { "sha1" },
        )?;
        ledger.git(&before).args(["index-pack", "--stdin"]).reading(self.base(folder)?).run()?;
        ledger.git(&before).args(["read-tree", "--reset", "-u", "--", base]).run()?;
        let apply = ["apply", "--cached", "--whitespace=nowarn"];
        ledger.git(&after).args(apply).args([&self.file]).run()?;
        ledger.git(&after).args(["checkout-index", "--all"]).run()?;

        let mut paths = files_below(&before, Path::new(""))?;
        paths.extend(files_below(&after, Path::new(""))?);
        paths.sort();
        paths.dedup();
        Ok(Sides { before, after, paths })
    }

    fn base(&self, folder: &Path) -> io::Result<File> {
        let mut pack = BufWriter::new(tempfile::tempfile_in(folder)?);
        for line in BufReader::new(File::open(&self.file)?).split(b'\n') {
            if let Some(digits) = line?.strip_prefix(BASE.as_bytes()) {
                pack.write_all(&BASE64_STANDARD.decode(digits).map_err(io::Error::other)?)?;
            }
        }
        let mut pack = pack.into_inner()?;
        pack.rewind()?;
        Ok(pack)
    }
}
