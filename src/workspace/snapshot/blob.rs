//! The content of a file, wherever it is kept. None is held in memory.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::sys::{self, Mode, Stamp};
use crate::workspace::git::{self, Command, Kind};

const CHUNK_BYTES: u64 = 64 << 10;

/// What a tree holds, or held, at one path.
#[derive(Clone)]
pub struct Version {
    pub mode: Mode,
    /// This is `None` if the content was not kept, or cannot be read.
    pub blob: Option<Blob>,
    /// Whether it was the limits that kept the content out.
    pub is_past_limits: bool,
    /// By this a file that was moved is known again.
    pub inode: Option<u32>,
}

/// The bytes of a file, or the target of a link.
#[derive(Clone)]
pub enum Blob {
    Part(Arc<File>, Span),
    File(PathBuf, u64),
    Bytes(Vec<u8>),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    start: u64,
    length: u64,
}

/// Many files' bytes in one file, which is much quicker to write and to remove than a file for each.
pub struct Contents(Arc<File>);

/// Adds many small files to [`Contents`] with few writes.
pub struct Appender<'a> {
    file: BufWriter<&'a File>,
    end: u64,
}

impl Version {
    pub const UNKNOWN: Self =
        Self { mode: Mode::FILE, blob: None, is_past_limits: false, inode: None };

    pub fn on_disk(file: &Path, found: &Metadata) -> Self {
        let blob = Blob::on_disk(file, found).filter(|blob| blob.reader().is_ok());
        let inode = Some(Stamp::of(found).inode());
        Self { mode: Mode::of(found), blob, inode, ..Self::UNKNOWN }
    }

    pub fn size(&self) -> Option<u64> {
        self.blob.as_ref().map(Blob::size)
    }

    /// Whether git would see no difference. Content that is not known equals none.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (&self.blob, &other.blob) else { return false };
        Kind::of(self.mode) == Kind::of(other.mode) && ours.equals(theirs).unwrap_or(false)
    }
}

impl Blob {
    pub fn on_disk(file: &Path, found: &Metadata) -> Option<Self> {
        Some(if found.is_symlink() {
            Self::Bytes(sys::os_bytes(&file.read_link().ok()?).to_vec())
        } else {
            Self::File(file.to_owned(), found.len())
        })
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Part(_, Span { length, .. }) | Self::File(_, length) => *length,
            Self::Bytes(bytes) => bytes.len() as u64,
        }
    }

    /// Parts of one file share its position, so they are read one at a time.
    pub fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Part(file, Span { start, length }) => {
                let mut file = &**file;
                file.seek(SeekFrom::Start(*start))?;
                Box::new(file.take(*length))
            }
            Self::File(path, length) => Box::new(File::open(path)?.take(*length)),
            Self::Bytes(bytes) => Box::new(&bytes[..]),
        })
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader()?.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn equals(&self, other: &Self) -> io::Result<bool> {
        if self.size() != other.size() {
            return Ok(false);
        }
        let mut sides = [(self.reader()?, Vec::new()), (other.reader()?, Vec::new())];
        loop {
            for (reader, chunk) in &mut sides {
                chunk.clear();
                reader.take(CHUNK_BYTES).read_to_end(chunk)?;
            }
            let [(_, ours), (_, theirs)] = &sides;
            if ours != theirs || ours.is_empty() {
                return Ok(ours == theirs);
            }
        }
    }
}

impl Span {
    pub fn length(self) -> u64 {
        self.length
    }
}

impl Contents {
    pub fn new(file: File) -> Self {
        Self(Arc::new(file))
    }

    /// Nothing may be read until the appender is finished.
    pub fn appender(&self) -> io::Result<Appender<'_>> {
        let mut file = &*self.0;
        let end = file.seek(SeekFrom::End(0))?;
        Ok(Appender { file: BufWriter::with_capacity(CHUNK_BYTES as usize, file), end })
    }

    pub fn add(&self, bytes: &mut impl Read) -> io::Result<Span> {
        let mut appender = self.appender()?;
        let span = appender.add(bytes)?;
        appender.finish().map(|()| span)
    }

    /// Unlike a [`Blob`]'s reader, this lets the system copy from file to file.
    pub fn copy(&self, span: Span, to: &mut File) -> io::Result<()> {
        let mut file = &*self.0;
        file.seek(SeekFrom::Start(span.start))?;
        io::copy(&mut file.take(span.length), to).map(drop)
    }

    pub fn get(&self, span: Span) -> Blob {
        Blob::Part(Arc::clone(&self.0), span)
    }
}

impl Appender<'_> {
    pub fn add(&mut self, bytes: &mut impl Read) -> io::Result<Span> {
        let span = Span { start: self.end, length: io::copy(bytes, &mut self.file)? };
        self.end += span.length;
        Ok(span)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Fetches objects as git stores them, with `None` for each that it no longer has.
pub fn read_objects(git: Command, ids: &[&str], scratch: &Path) -> io::Result<Vec<Option<Blob>>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let file = Arc::new(tempfile::tempfile_in(scratch)?);
    let batch = git.args(["cat-file", "--batch=%(objectsize)", "--buffer"]);
    batch.input((ids.join("\n") + "\n").as_bytes())?.writing(file.try_clone()?).run()?;

    let mut printed = BufReader::new(&*file);
    printed.rewind()?;
    let next = |_| {
        let mut header = String::new();
        printed.read_line(&mut header)?;
        if header.ends_with(" missing\n") {
            return Ok(None);
        }
        let length: u64 = header.trim().parse().map_err(|_| git::unreadable(header.as_bytes()))?;
        let start = printed.stream_position()?;
        printed.seek_relative(length.cast_signed() + 1)?;
        Ok(Some(Blob::Part(Arc::clone(&file), Span { start, length })))
    };
    ids.iter().map(next).collect()
}
