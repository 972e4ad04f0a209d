//! Notices changes to configuration, also in folders that do not exist yet and behind links.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use notify::{Config, Event, EventKindMask, PathOp, PollWatcher, RecommendedWatcher};

use super::places::Place;
use crate::config::is_markdown;
use crate::manifest::Syntax;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;

/// Sends a message at each change, until it is dropped. What it covers is fixed, so each reload
/// starts a new one.
pub struct Watcher {
    _backend: Box<dyn notify::Watcher + Send>,
}

impl Watcher {
    pub fn start(places: &[Place], wake: &Sender<()>) -> Option<Self> {
        let interest = Arc::new(Interest::of(places));
        // The system allows only so many watches, and editors use many.
        let started = Self::using::<RecommendedWatcher>(&interest, wake)
            .or_else(|_| Self::using::<PollWatcher>(&interest, wake));
        if *interest != Interest::of(places) {
            // A folder or link came or went before it was watched.
            let _ = wake.send(());
        }
        started.inspect_err(|error| tracing::warn!("changes will not be reloaded: {error}")).ok()
    }

    fn using<W: notify::Watcher + Send + 'static>(
        interest: &Arc<Interest>,
        wake: &Sender<()>,
    ) -> notify::Result<Self> {
        let folders = interest.folders_to_watch().map(PathOp::watch_non_recursive).collect();
        let (interest, wake) = (Arc::clone(interest), wake.clone());
        let on_event = move |event: notify::Result<Event>| {
            if event.is_ok_and(|event| interest.covers(&event)) {
                let _ = wake.send(());
            }
        };
        // `CORE` leaves out reads, such as those of the reload itself.
        let config = Config::default()
            .with_event_kinds(EventKindMask::CORE)
            .with_poll_interval(POLL_INTERVAL);
        let mut backend = W::new(on_event, config)?;
        backend.update_paths(folders).map_err(|error| error.source)?;
        Ok(Self { _backend: Box::new(backend) })
    }
}

/// Real paths, as events name them.
#[derive(Default, PartialEq)]
struct Interest {
    /// Each place, each link on the way to one, and the first missing part of the way.
    entries: BTreeSet<PathBuf>,
    /// Folders in which a new file may matter.
    folders: BTreeSet<PathBuf>,
}

impl Interest {
    fn of(places: &[Place]) -> Self {
        let mut interest = Self::default();
        for place in places {
            if let Some(real) = interest.follow(&place.path, &mut { MOST_LINKS }) {
                interest.enter(real, place.depth);
            }
        }
        interest
    }

    /// Resolves a path as the system would, noting whatever could change where it leads.
    fn follow(&mut self, path: &Path, links_left: &mut usize) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        for part in path {
            let next = real.join(part);
            if let Ok(target) = fs::read_link(&next) {
                self.entries.insert(next);
                *links_left = links_left.checked_sub(1)?;
                real = self.follow(&real.join(target), links_left)?;
            } else if !next.exists() {
                self.entries.insert(next);
                return None;
            } else if part == ".." {
                real.pop();
            } else {
                real = next;
            }
        }
        self.entries.insert(real.clone());
        Some(real)
    }

    fn enter(&mut self, folder: PathBuf, depth: usize) {
        let Ok(children) = fs::read_dir(&folder) else { return };
        self.folders.insert(folder);
        for child in children.flatten() {
            let name = child.file_name();
            let is_skipped = name == "node_modules" || name.as_encoded_bytes().starts_with(b".");
            let real = match child.file_type() {
                Ok(kind) if is_skipped || kind.is_file() => None,
                Ok(kind) if kind.is_dir() => Some(child.path()),
                _ => self.follow(&child.path(), &mut { MOST_LINKS }),
            };
            if let Some(real) = real.filter(|real| depth > 0 && !self.folders.contains(real)) {
                self.enter(real, depth - 1);
            }
        }
    }

    fn folders_to_watch(&self) -> impl Iterator<Item = &Path> {
        let parents = self.entries.iter().filter_map(|entry| entry.parent());
        let all: BTreeSet<_> = parents.chain(self.folders.iter().map(PathBuf::as_path)).collect();
        all.into_iter().filter(|folder| folder.is_dir())
    }

    fn covers(&self, event: &Event) -> bool {
        let matters = |path: &PathBuf| {
            let is_inside = path.parent().is_some_and(|parent| self.folders.contains(parent));
            self.entries.contains(path)
                || self.folders.contains(path)
                || is_inside && may_be_configuration(path)
        };
        event.need_rescan() || event.paths.iter().any(matters)
    }
}

fn may_be_configuration(path: &Path) -> bool {
    is_markdown(path) || Syntax::of(path).is_some() || path.is_dir()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polling_notices_a_new_file_an_edit_a_removal_and_a_new_folder() {
        let changes: [fn(&Path) -> std::io::Result<()>; 4] = [
            |root| fs::write(root.join("present/new.toml"), ""),
            |root| fs::write(root.join("present/old.toml"), "edited"),
            |root| fs::remove_file(root.join("present/old.toml")),
            |root| fs::create_dir(root.join("absent")),
        ];
        for change in changes {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path();
            fs::create_dir(root.join("present")).unwrap();
            fs::write(root.join("present/old.toml"), "").unwrap();
            let places = ["present", "absent"].map(|it| Place { path: root.join(it), depth: 0 });
            let (wake, woken) = std::sync::mpsc::channel();
            let interest = Arc::new(Interest::of(&places));
            let _watcher = Watcher::using::<PollWatcher>(&interest, &wake).unwrap();

            change(root).unwrap();
            woken.recv_timeout(Duration::from_secs(30)).unwrap();
        }
    }
}
