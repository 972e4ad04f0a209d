//! The links in a copy: those that it shares ignored files through, and those that must not lead
//! back into the user's tree.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use globset::{Glob, GlobSet};

use crate::sys;
use crate::workspace::files::{is_within, mention, obstacle};

/// A package manager links a project's own packages in at `NAME` or at `SCOPE/NAME`.
const LINK_DEPTH: usize = 2;

/// Ignored folders without which a project seldom runs, and which no build makes by itself.
const DEPENDENCIES: [&str; 5] = ["node_modules", ".venv", "venv", "vendor", "Pods"];

/// Returns the same place in the folder `to`, for a `target` in the folder `from`.
pub fn redirected(target: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.iter().chain(target.strip_prefix(from).ok()?).collect())
}

/// Of these paths in the `copy`, makes the links that name the user's tree by its full path lead to
/// the same place in the copy.
pub fn redirect_links(copy: &Path, paths: &[PathBuf], origin: &Path) -> io::Result<()> {
    for path in paths {
        let link = copy.join(path);
        if let Some(target) = link.read_link().ok().and_then(|it| redirected(&it, origin, copy))
            && obstacle(copy, path).is_none()
        {
            fs::remove_file(&link)?;
            sys::symlink(target, link)?;
        }
    }
    Ok(())
}

/// Links the ignored paths that match a pattern, by name or by their whole path, and lists them.
pub fn link_ignored(
    (origin, copy): (&Path, &Path),
    ignored: &BTreeSet<PathBuf>,
    patterns: &[String],
) -> io::Result<BTreeSet<PathBuf>> {
    let globs = patterns.iter().map(|it| Glob::new(it.trim_start_matches("./").trim_matches('/')));
    let globs = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    let globs = globs.map_err(io::Error::other)?;
    let is_wanted = |path: &&Path| {
        globs.is_match(path) || path.file_name().is_some_and(|it| globs.is_match(it))
    };
    let is_free = |path: &&Path| {
        obstacle(copy, path).is_none() && copy.join(path).symlink_metadata().is_err()
    };
    // A folder that holds only ignored files is not in the copy, and can be linked as a whole.
    let outermost = |path| Path::ancestors(path).filter(is_wanted).take_while(is_free).last();
    let linked = ignored.iter().map(PathBuf::as_path).filter_map(outermost).map(Path::to_owned);
    let linker = Linker { origin, copy, linked: linked.collect() };
    for path in &linker.linked {
        fs::create_dir_all(copy.join(path).parent().unwrap_or(copy))?;
        linker.link(path, LINK_DEPTH)?;
    }
    Ok(linker.linked)
}

struct Linker<'a> {
    origin: &'a Path,
    copy: &'a Path,
    linked: BTreeSet<PathBuf>,
}

impl Linker<'_> {
    /// A folder with links to the project's own files is linked entry by entry, so that those can
    /// lead to the copy's.
    fn link(&self, path: &Path, depth: usize) -> io::Result<()> {
        let (source, link) = (self.origin.join(path), self.copy.join(path));
        if depth < LINK_DEPTH
            && let Some(inside) = self.leads_to(&source)
        {
            return sys::symlink(self.copy.join(inside), link);
        }
        let below = walkdir::WalkDir::new(&source).follow_root_links(false).max_depth(depth);
        let mut links = below.into_iter().flatten().skip(1).filter(|it| it.path_is_symlink());
        if !links.any(|entry| self.leads_to(entry.path()).is_some()) {
            return sys::symlink(source, link);
        }
        fs::create_dir(link)?;
        source
            .read_dir()?
            .try_for_each(|entry| self.link(&path.join(entry?.file_name()), depth - 1))
    }

    /// Returns the path in the project that `link` leads to, unless that is linked too.
    fn leads_to(&self, link: &Path) -> Option<PathBuf> {
        let target = link.is_symlink().then(|| link.canonicalize().ok())??;
        let inside = target.strip_prefix(self.origin).ok()?;
        (!is_within(inside, &self.linked)).then(|| inside.to_owned())
    }
}

/// Says how to get the dependencies that the copy lacks, if it lacks any.
pub fn missing_dependencies(copy: &Path, ignored: &BTreeSet<PathBuf>) -> Option<String> {
    let folders = ignored.iter().filter_map(|path| {
        // Python's `venv` ignores its own content, and not its folder.
        let is_named = |it: &&Path| DEPENDENCIES.iter().any(|name| it.ends_with(name));
        path.ancestors().take(2).find(is_named)
    });
    let missing = BTreeSet::from_iter(folders).into_iter().filter(|it| !copy.join(it).exists());
    mention(&Vec::from_iter(missing), |paths| {
        format!(
            "the copy lacks the ignored {paths}; in relay.toml, `isolation.link` can link that in, \
             or `isolation.setup` can install it"
        )
    })
}

/// Builds the rule that ignores exactly `path`. One for a folder does not cover a link to it.
pub fn ignore_rule(path: &Path) -> Vec<u8> {
    let mut rule = b"\n/".to_vec();
    for &byte in sys::os_bytes(path) {
        match byte {
            b'\n' => rule.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => rule.extend([b'\\', byte]),
            _ => rule.push(byte),
        }
    }
    rule
}
