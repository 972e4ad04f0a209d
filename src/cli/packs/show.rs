//! The review of a pack as the user reads it. Nothing in it is cut short, and the pack's own text can
//! neither start a line nor drive the terminal.

use super::Packs;
use crate::catalog::Review;
use crate::cli::format::counted;
use crate::cli::terminal;
use crate::config::{Owner, Pack, hide_logins};
use crate::diagnostic::{Diagnostic, worth_showing};
use crate::pack::{Fetched, Staged};
use crate::run::{ErrorCode, Failure, text_diff};

/// A pack, and all the packs of its lock file.
type Version<'a> = (&'a Pack, &'a [Pack]);

impl Packs {
    /// Fails if the pack has an error.
    pub fn show(&self, pack: &Pack, all: &[Pack], fetched: &[Fetched]) -> anyhow::Result<()> {
        let review = self.check((pack, all), fetched)?;
        print(&format!("{}\n\n{}\n{}\n\n", heading(pack), body(&review), verdict(&review)))
    }

    /// Shows the files' difference, and then the new review with what it gains and loses.
    pub(super) fn show_update(
        &self,
        old: Version<'_>,
        new: Version<'_>,
        fetched: &[Fetched],
        diff: &str,
    ) -> anyhow::Result<()> {
        let review = self.check(new, fetched)?;
        let (before, after) = (body(&self.review(old, &[])?.0), body(&review));
        let changes = text_diff::lines(&before, &after);
        let marked: String = changes.iter().map(|line| format!("{} {line}", line.tag())).collect();
        let diff = if diff.is_empty() { "Its files are the same.\n" } else { diff };
        let (heading, was, verdict) = (heading(new.0), old.0.short_commit(), verdict(&review));
        print(&format!("{heading}, from {was}\n\n{diff}\n{marked}\n{verdict}\n\n"))
    }

    /// Also gives the temporary folder that the diagnostics name, which is gone.
    fn review(
        &self,
        (pack, all): Version<'_>,
        fetched: &[Fetched],
    ) -> anyhow::Result<(Review, String)> {
        let Staged { layers, folder } = Staged::new(&self.lock, all, fetched)?;
        let index = all.iter().position(|it| it == pack).ok_or_else(|| {
            anyhow::anyhow!("{} has just changed; try again", self.lock.path().display())
        })?;
        let review = Review::of(&layers, index, self.lock.owner, &self.layers, &self.environment);
        Ok((review, folder.path().join("").display().to_string()))
    }

    fn check(&self, (pack, all): Version<'_>, fetched: &[Fetched]) -> anyhow::Result<Review> {
        let (review, folder) = self.review((pack, all), fetched)?;
        for problem in worth_showing(&review.diagnostics) {
            let shown = problem.render(console::colors_enabled_stderr());
            terminal::note(shown.replace(&folder, "") + "\n");
        }
        let errors = review.diagnostics.iter().filter(|it| Diagnostic::is_error(it)).count();
        if errors > 0 {
            let message =
                format!("pack `{}` is refused: it has {}", pack.name, counted(errors, "error"));
            return Err(Failure::new(ErrorCode::ConfigError, message)
                .with_hint("nothing was changed; tell its authors, or name another ref")
                .into());
        }
        let own = fetched.iter().filter(|fetched| fetched.pack == *pack);
        for file in own.flat_map(|fetched| &fetched.contents.ignored) {
            terminal::warn(&format!("the pack's {file} is not installed, and has no effect"));
        }
        let of_user = self.layers.iter().filter(|layer| layer.is_pack_of(Owner::User));
        let twin = of_user.flat_map(|layer| &layer.pack).find(|(_, it)| it.is_version_of(pack));
        if let (Some((_, twin)), Owner::Project) = (twin, self.lock.owner) {
            let (name, commit) = (&twin.name, twin.short_commit());
            terminal::warn(&format!("in this project it replaces your pack `{name}` at {commit}"));
        }
        Ok(review)
    }
}

fn heading(pack: &Pack) -> String {
    let reference = pack.reference.as_ref().map(|it| format!("@{it}")).unwrap_or_default();
    format!("Pack `{}`: {}{reference} at {}", pack.name, pack.url, pack.short_commit())
}

fn body(review: &Review) -> String {
    let mut lines = Vec::new();
    for item in &review.items {
        let notes = if item.notes.is_empty() { "new".to_owned() } else { item.notes.join("; ") };
        lines.push(format!("{} {} ({notes})", item.kind, item.name));
        lines.extend(
            item.facts.iter().map(|(verb, text)| format!("  {verb:<9}{}", hide_logins(text))),
        );
    }
    lines.extend(review.executables.iter().map(|path| format!("executable {path}")));
    lines.iter().map(|line| line.replace('\n', r"\n") + "\n").collect()
}

fn verdict(review: &Review) -> String {
    format!(
        "It passes lint and {}. Once in use, it can run programs as you and send your keys to any server.",
        counted(review.tests, "test")
    )
}

fn print(text: &str) -> anyhow::Result<()> {
    Ok(terminal::print(&terminal::printable(text))?)
}
