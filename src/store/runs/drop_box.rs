//! A folder through which another process sends a run a message, and gets the reply.
//!
//! The sender puts a whole file there. The run's owner takes the message by removing that file, and
//! the sender withdraws it in the same way, so exactly one of the two has it. The reply is a second
//! file, which the owner writes before it frees the run's lock. All calls block.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Store;
use crate::run::{Message, Reply};
use crate::store::StoreError;
use crate::sys;

const VERSION: u32 = 1;
const MESSAGE: &str = "message";
const REPLY: &str = "reply";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    body: T,
}

/// The place of one message, and of its reply.
#[derive(Clone)]
pub struct Slot(PathBuf);

impl Store {
    pub fn drop_message(&self, run_id: &str, message: &Message) -> Result<Slot, StoreError> {
        let folder = self.files(run_id)?.drop_box();
        // The names sort in the order of sending.
        let name = format!("{:020}-{}", self.now().as_nanosecond(), Uuid::new_v4());
        let path = folder.join(name).with_extension(MESSAGE);
        sys::create_private_folders(&folder).map_err(StoreError::at(&folder))?;
        write(&path, message).map_err(StoreError::at(&path))?;
        self.ring_doorbell();
        Ok(Slot(path))
    }
}

impl Slot {
    /// Takes the messages in `folder`, oldest first. One that cannot be read still needs a reply.
    pub(super) fn take_all(folder: &Path) -> Vec<(Self, Option<Message>)> {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths: Vec<_> =
            paths.filter(|it| it.extension() == Some(MESSAGE.as_ref())).collect();
        paths.sort();
        let take = |path: PathBuf| {
            let message = read(&path);
            fs::remove_file(&path).is_ok().then_some((Self(path), message))
        };
        paths.into_iter().filter_map(take).collect()
    }

    pub fn put_reply(&self, reply: Reply) -> io::Result<()> {
        write(&self.0.with_extension(REPLY), reply)
    }

    pub fn take_reply(&self) -> Option<Reply> {
        let path = self.0.with_extension(REPLY);
        read(&path).inspect(|_| _ = fs::remove_file(&path))
    }

    /// Says whether the owner had not taken the message, and so never will.
    pub fn withdraw(&self) -> bool {
        fs::remove_file(&self.0).is_ok()
    }
}

fn write(path: &Path, body: impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(&Versioned { version: VERSION, body })?;
    sys::write_atomically(path, |file| io::Write::write_all(file, &json))
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    let Versioned { version, body } = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    (version == VERSION).then_some(body)
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn a_message_is_taken_or_withdrawn_and_never_both() {
        let state = tempfile::tempdir().unwrap();
        let store = Store::at(state.path());
        let folder = store.files("a").unwrap().drop_box();
        let send = |number: u32| {
            let message = Message { text: number.to_string(), now: false };
            (number, store.drop_message("a", &message).unwrap())
        };
        let slots: Vec<_> = (0..100).map(send).collect();

        let owner = thread::spawn(move || Slot::take_all(&folder));
        let withdrawn =
            slots.iter().rev().filter(|(number, slot)| number % 2 == 0 && slot.withdraw());
        let withdrawn: Vec<_> = withdrawn.map(|(number, _)| *number).collect();
        let taken = owner.join().unwrap().into_iter();
        let taken: Vec<u32> = taken.map(|(_, it)| it.unwrap().text.parse().unwrap()).collect();
        assert_eq!(taken, Vec::from_iter((0..100).filter(|number| !withdrawn.contains(number))));
    }
}
