//! A folder of file contents, each under its digest.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::run::text::hex;
use crate::workspace::files::{at, create_private};

/// Names a file's content.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Blob {
    sha256: String,
    pub size: u64,
}

impl Blob {
    pub(super) fn of(file: &Path) -> io::Result<Self> {
        let mut reader = BufReader::new(File::open(file)?);
        let (mut digest, mut size) = (Sha256::new(), 0);
        while let bytes @ [_, ..] = reader.fill_buf()? {
            let length = bytes.len();
            digest.update(bytes);
            reader.consume(length);
            size += length as u64;
        }
        Ok(Self::new(digest, size))
    }

    fn new(digest: Sha256, size: u64) -> Self {
        Self { sha256: hex(&digest.finalize()), size }
    }

    /// Its digest becomes the name of a file.
    pub(super) fn is_well_formed(&self) -> bool {
        self.sha256.len() == 64 && self.sha256.bytes().all(|it| it.is_ascii_hexdigit())
    }
}

/// Any number of processes may share the folder, with no lock.
#[derive(Clone)]
pub struct Blobs(PathBuf);

/// A content on its way in.
pub struct IncomingBlob {
    expected: Blob,
    digest: Sha256,
    size: u64,
    draft: NamedTempFile,
    place: PathBuf,
}

impl Blobs {
    pub fn at(folder: PathBuf) -> io::Result<Self> {
        create_private(&folder).map(|()| Self(folder))
    }

    pub(super) fn path(&self, blob: &Blob) -> PathBuf {
        self.0.join(&blob.sha256)
    }

    /// Also marks the content as used just now, so that it is not pruned.
    pub(super) fn has(&self, blob: &Blob) -> bool {
        let file = File::options().append(true).open(self.path(blob));
        file.and_then(|file| file.set_modified(SystemTime::now()).and(file.metadata()))
            .is_ok_and(|found| found.len() == blob.size)
    }

    pub fn expect(&self, blob: &Blob) -> io::Result<IncomingBlob> {
        let draft = NamedTempFile::new_in(&self.0).map_err(at(&self.0))?;
        let (expected, place) = (blob.clone(), self.path(blob));
        Ok(IncomingBlob { expected, digest: Sha256::new(), size: 0, draft, place })
    }
}

impl IncomingBlob {
    /// How many bytes are still to come.
    pub fn lacks(&self) -> usize {
        usize::try_from(self.expected.size - self.size).unwrap_or(usize::MAX)
    }

    /// Takes what it lacks from the start of `bytes`, and returns the rest.
    pub fn fill<'b>(&mut self, bytes: &'b [u8]) -> io::Result<&'b [u8]> {
        let (own, rest) = bytes.split_at(bytes.len().min(self.lacks()));
        self.draft.write_all(own)?;
        self.digest.update(own);
        self.size += own.len() as u64;
        Ok(rest)
    }

    pub fn finish(self) -> io::Result<()> {
        if Blob::new(self.digest, self.size) != self.expected {
            let message = "a file's content is not what was announced";
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(self.draft.persist(self.place).map(drop)?)
    }
}
