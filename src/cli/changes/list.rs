//! The changed files, one a line.

use console::{Alignment, measure_text_width, pad_str};

use crate::cli::format::counted;
use crate::cli::terminal::one_line;
use crate::run::{Change, Outcome};

/// A longer path pushes only its own counts to the right.
const WIDEST_PATH: usize = 48;

const MAX_SUMMARY_ROWS: usize = 40;

/// The lines under a heading. Of a run that an earlier relay stored, only the paths are known.
pub fn files(outcome: &Outcome) -> Vec<String> {
    rows_or_paths(outcome, "")
}

/// The first of those lines, for where there is no heading.
pub fn summary(outcome: &Outcome) -> Vec<String> {
    let mut rows = rows_or_paths(outcome, "changed ");
    if rows.len() > MAX_SUMMARY_ROWS {
        let more = rows.drain(MAX_SUMMARY_ROWS - 1..).count();
        rows.push(format!("and {more} more files"));
    }
    rows
}

/// Such as `modified src/date.rs  +3 -1`, in columns.
pub fn rows(changes: &[Change]) -> Vec<String> {
    let path = |change: &Change| match &change.old_path {
        Some(old) => one_line(&format!("{old} → {}", change.path)),
        None => one_line(&change.path),
    };
    let paths: Vec<_> = changes.iter().map(path).collect();
    let widths = paths.iter().map(|path| measure_text_width(path));
    let width = widths.filter(|width| *width <= WIDEST_PATH).max().unwrap_or(0);
    let row = |(change, path): (&Change, &String)| {
        let counts = counts(change.lines_added.unwrap_or(0), change.lines_deleted.unwrap_or(0));
        let path = pad_str(path, width, Alignment::Left, None);
        format!("{:8} {path} {counts}", change.status).trim_end().to_owned()
    };
    changes.iter().zip(&paths).map(row).collect()
}

/// Such as `2 files +3 -1`.
pub fn totals(changes: &[Change]) -> String {
    let added = changes.iter().filter_map(|change| change.lines_added).sum();
    let deleted = changes.iter().filter_map(|change| change.lines_deleted).sum();
    counted(changes.len(), "file") + &counts(added, deleted)
}

fn rows_or_paths(outcome: &Outcome, before_path: &str) -> Vec<String> {
    if outcome.changes.is_empty() {
        outcome.files_changed.iter().map(|path| before_path.to_owned() + &one_line(path)).collect()
    } else {
        rows(&outcome.changes)
    }
}

/// Each count that is not zero, after a space.
fn counts(added: u64, deleted: u64) -> String {
    let signed = [('+', added), ('-', deleted)].into_iter().filter(|(_, lines)| *lines > 0);
    signed.map(|(sign, lines)| format!(" {sign}{lines}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::ChangeStatus::{Added, Deleted, Modified, Renamed};

    #[test]
    fn each_file_has_one_row_whatever_its_name() {
        let change = |status, path: &str, lines: Option<(u64, u64)>| Change {
            path: path.into(),
            status,
            old_path: (status == Renamed).then(|| "old".into()),
            lines_added: lines.map(|(added, _)| added),
            lines_deleted: lines.map(|(_, deleted)| deleted),
        };
        let changes = [
            change(Added, "logo.png", None),
            change(Modified, "a\n\x1b", Some((12, 1))),
            change(Deleted, "漢字", Some((0, 3))),
            change(Renamed, "new", Some((1, 0))),
        ];
        let expected = [
            "added    logo.png",
            r"modified a \u{1b}   +12 -1",
            "deleted  漢字       -3",
            "renamed  old → new  +1",
        ];
        assert_eq!(rows(&changes), expected);
        assert_eq!(totals(&changes), "4 files +13 -4");
    }
}
