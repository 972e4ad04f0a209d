//! How far a link in somebody else's repository is followed.

use std::path::Path;

/// The endings of files that are written for an agent to read. `rules` is that of `.cursorrules`.
const PROSE: [&str; 5] = [".md", ".markdown", ".mdc", ".txt", "rules"];

/// Says why `path` must not be read for the project at `root`, which is a real path.
///
/// A clone can hold a link to any file of the user's, including those that appear beside it later,
/// such as `.env`.
pub fn stray_link(path: &Path, root: &Path) -> Option<&'static str> {
    let real = path.canonicalize().ok()?;
    let Ok(inside) = real.strip_prefix(root) else { return Some("links out of the project") };
    let name = real.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_prose = PROSE.iter().any(|ending| name.ends_with(ending));
    if real == path {
        None
    } else if inside.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
        Some("links into .git")
    } else if path.is_symlink()
        && real.is_file()
        && !is_prose
        && real.file_name() != path.file_name()
    {
        Some("links to a file that is not Markdown or text")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workspace::fixture::Tree;

    #[test]
    fn a_link_may_lead_only_to_the_projects_own_prose() {
        let tree = Tree::plain(
            "touch far.md; git init -q clone; cd clone; mkdir docs; ln -s .. up; ln -s .git hidden
             touch docs/a.md docs/link .cursorrules .env .git/notes.md",
        );
        for (target, is_followed) in [
            ("docs/a.md", true),
            ("docs", true),
            ("docs/link", true),
            (".cursorrules", true),
            ("../clone/docs/a.md", true),
            ("../far.md", false),
            ("up/far.md", false),
            (".git/config", false),
            ("hidden/notes.md", false),
            (".env", false),
        ] {
            tree.sh(&format!("rm -f clone/link; ln -s {target} clone/link"));
            let stray = stray_link(&tree.join("clone/link"), &tree.join("clone"));
            assert_eq!(stray.is_none(), is_followed, "{target}");
        }
    }
}
