//! Aligns sequences, and writes unified diffs.
//!
//! `similar`'s `TextDiff` and `capture_diff` compile every one of its algorithms for each type of
//! item, which is megabytes of code. Here the items are numbered, so one algorithm is compiled once.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Instant;

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;
use similar::{Change, DiffOp, DiffableStr, group_diff_ops};

const CONTEXT_LINES: usize = 3;

/// Past the `deadline` it settles for a coarser result.
pub fn align<T: Hash + Eq>(old: &[T], new: &[T], deadline: Option<Instant>) -> Vec<DiffOp> {
    let mut numbers = HashMap::new();
    let mut number = |item| {
        let unused = numbers.len();
        *numbers.entry(item).or_insert(unused)
    };
    let [old, new] = [old, new].map(|items| Vec::from_iter(items.iter().map(&mut number)));
    align_numbers(&old, &new, deadline)
}

fn align_numbers(old: &[usize], new: &[usize], deadline: Option<Instant>) -> Vec<DiffOp> {
    let mut ops = Compact::new(Replace::new(Capture::new()), old, new);
    let Ok(()) = myers::diff_deadline(&mut ops, old, 0..old.len(), new, 0..new.len(), deadline);
    ops.into_inner().into_inner().into_ops()
}

/// Lists every line of both texts as kept, deleted or inserted.
pub fn lines<'t>(old: &'t str, new: &'t str) -> Vec<Change<&'t str>> {
    let (old, new) = (old.tokenize_lines(), new.tokenize_lines());
    align(&old, &new, None).iter().flat_map(|op| op.iter_changes(&old, &new)).collect()
}

/// Returns the hunks of a unified diff, without the header that names the files.
pub fn unified(old: &str, new: &str) -> String {
    let (old, new) = (old.tokenize_lines(), new.tokenize_lines());
    let mut diff = String::new();
    for hunk in group_diff_ops(align(&old, &new, None), CONTEXT_LINES) {
        diff += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for line in hunk.iter().flat_map(|op| op.iter_changes(&old, &new)) {
            diff += &format!("{}{line}", line.tag());
            if line.missing_newline() {
                diff += "\\ No newline at end of file\n";
            }
        }
    }
    diff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unified_diff_has_a_hunk_for_each_change() {
        assert_eq!(unified("a\n", "a\n"), "");
        insta::assert_snapshot!(unified("a\n1\n2\n3\n4\n5\n6\n7\nb\n", "1\n2\n3\n4\n5\n6\n7\nc"), @r"
        @@ -1,4 +1,3 @@
        -a
         1
         2
         3
        @@ -6,4 +5,4 @@
         5
         6
         7
        -b
        +c
        \ No newline at end of file
        ");
    }
}
