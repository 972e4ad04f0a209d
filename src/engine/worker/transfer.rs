//! Moves a parcel's files over a link, in either direction.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use super::fault::Fault;
use super::frame::Frame;
use super::link::Link;
use crate::engine::blocking;
use crate::run::Bytes;
use crate::workspace::shipping::{Blob, Blobs, IncomingBlob, Parcel, Quota};

const CHUNK_BYTES: usize = 512 << 10;

/// What the other side lacked.
pub struct Sent {
    pub files: usize,
    pub bytes: u64,
}

/// The parcel's files are in `folder`.
pub async fn send(link: &mut Link, parcel: &Parcel, folder: PathBuf) -> Result<Sent, Fault> {
    link.send(Frame::Files(parcel.clone())).await?;
    let Frame::Wanted(wanted) = link.receive_next_step().await? else {
        return Err(Fault::out_of_turn());
    };
    if !wanted.is_sorted_by(|a, b| a < b) {
        return Err(Fault::out_of_turn());
    }
    let file = |index| parcel.file(index).map(|(path, blob)| (folder.join(path), blob.size));
    let files: VecDeque<_> =
        wanted.into_iter().map(file).collect::<Option<_>>().ok_or_else(Fault::out_of_turn)?;
    let sent = Sent { files: files.len(), bytes: files.iter().map(|(_, size)| size).sum() };
    let mut source = Source { files, open: None };
    loop {
        let chunk;
        (chunk, source) = blocking(move || (source.next_chunk(), source)).await;
        match chunk? {
            chunk if chunk.is_empty() => return Ok(sent),
            chunk => link.send(Frame::Chunk(Bytes(chunk))).await?,
        }
    }
}

/// Returns once `blobs` has every content of the parcel. `refuse` says what it means if not.
pub async fn receive(
    link: &mut Link,
    blobs: &Blobs,
    quota: Quota,
    refuse: fn(io::Error) -> Fault,
) -> Result<Parcel, Fault> {
    let Frame::Files(parcel) = link.receive_next_step().await? else {
        return Err(Fault::out_of_turn());
    };
    let store = blobs.clone();
    let (wanted, parcel) = blocking(move || (parcel.wanted(&store, quota), parcel)).await;
    let wanted = wanted.map_err(refuse)?;
    let ahead = wanted.iter().filter_map(|index| Some(parcel.file(*index)?.1.clone())).collect();
    link.send(Frame::Wanted(wanted)).await?;

    let (mut sink, mut chunk) = (Sink { blobs: blobs.clone(), ahead, open: None }, Vec::new());
    loop {
        let is_done;
        (is_done, sink) = blocking(move || (sink.take(&chunk), sink)).await;
        if is_done.map_err(refuse)? {
            return Ok(parcel);
        }
        let Frame::Chunk(Bytes(next)) = link.receive_next_step().await? else {
            return Err(Fault::out_of_turn());
        };
        chunk = next;
    }
}

/// Reads files one after the other, as if they were one.
struct Source {
    files: VecDeque<(PathBuf, u64)>,
    open: Option<io::Take<File>>,
}

impl Source {
    /// It is empty at the end.
    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        while let room @ 1.. = CHUNK_BYTES - chunk.len() {
            if let Some(file) = self.open.as_mut().filter(|file| file.limit() > 0) {
                if file.take(room as u64).read_to_end(&mut chunk)? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            } else if let Some((path, size)) = self.files.pop_front() {
                self.open = Some(File::open(path)?.take(size));
            } else {
                break;
            }
        }
        Ok(chunk)
    }
}

/// Cuts what arrives into the contents that were asked for.
struct Sink {
    blobs: Blobs,
    ahead: VecDeque<Blob>,
    open: Option<IncomingBlob>,
}

impl Sink {
    /// Says whether all have come.
    fn take(&mut self, mut bytes: &[u8]) -> io::Result<bool> {
        while let Some(mut incoming) = self.next()? {
            bytes = incoming.fill(bytes)?;
            if incoming.lacks() > 0 {
                self.open = Some(incoming);
                return Ok(false);
            }
            incoming.finish()?;
        }
        let surplus = || io::Error::new(io::ErrorKind::InvalidData, "more came than was announced");
        bytes.is_empty().then_some(true).ok_or_else(surplus)
    }

    fn next(&mut self) -> io::Result<Option<IncomingBlob>> {
        let begin = || Some(self.blobs.expect(&self.ahead.pop_front()?));
        self.open.take().map(Ok).or_else(begin).transpose()
    }
}
