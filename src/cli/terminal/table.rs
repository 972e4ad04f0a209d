//! Tables, as wide as their cells or as wide as the terminal allows.

use std::io;

use console::{Alignment, measure_text_width, pad_str};

use super::{fit, one_line, print_styled};

const GAP: &str = "  ";

/// In a pipe, a longer cell of a wrapping column pushes only its own row to the right.
const WIDEST_PADDED: usize = 48;

/// A column, and how it gives way where there is too little room.
#[derive(Clone, Copy)]
pub struct Column<'a> {
    heading: &'a str,
    wraps_to: Option<usize>,
    is_optional: bool,
}

impl<'a> Column<'a> {
    pub const fn new(heading: &'a str) -> Self {
        Self { heading, wraps_to: None, is_optional: false }
    }

    /// It is narrowed to this width before any column is left out.
    pub const fn wrapping_to(self, width: usize) -> Self {
        Self { wraps_to: Some(width), ..self }
    }

    /// Such columns are left out from the right.
    pub const fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }
}

pub fn print_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    print_styled(table(heading, rows))
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    Table::new(heading.map(Column::new), rows).whole()
}

/// Prints a table within the terminal's width, and names the columns that this left out.
pub fn print_fitted_table<const N: usize>(
    columns: [Column; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> io::Result<()> {
    Table::new(columns, rows).print_fitted()
}

struct Table<'a> {
    columns: Vec<Column<'a>>,
    /// The first is the heading.
    rows: Vec<Vec<String>>,
}

/// A column that is left out has no width.
type Widths = [Option<usize>];

impl<'a> Table<'a> {
    fn new<const N: usize>(
        columns: [Column<'a>; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let mut table = Self { columns: columns.into(), rows: Vec::new() };
        table.push(&columns.map(|column| column.heading.to_owned()));
        for row in rows {
            table.push(&row);
        }
        table
    }

    fn push(&mut self, row: &[String]) {
        self.rows.push(row.iter().map(|cell| one_line(cell)).collect());
    }

    fn print_fitted(&self) -> io::Result<()> {
        let Some(room) = fit::width() else { return print_styled(self.whole()) };
        let widths = self.widths_within(room);
        print_styled(self.wrapped(&widths))?;
        let left_out = self.columns.iter().zip(widths).filter(|(_, width)| width.is_none());
        let left_out: Vec<_> = left_out.map(|(column, _)| column.heading).collect();
        if !left_out.is_empty() {
            fit::note_wrapped(&format!("(No room for {}; --json has all.)", left_out.join(", ")));
        }
        Ok(())
    }

    fn cell_widths(&self, column: usize) -> impl Iterator<Item = usize> {
        self.rows.iter().map(move |row| measure_text_width(&row[column]))
    }

    fn whole(&self) -> String {
        let widths = (0..self.columns.len()).map(|column| {
            let most = self.columns[column].wraps_to.map_or(usize::MAX, |_| WIDEST_PADDED);
            self.cell_widths(column).filter(|width| *width <= most).max().unwrap_or(0)
        });
        let widths: Vec<_> = widths.collect();
        let lines =
            self.rows.iter().map(|row| line(row.iter().map(String::as_str).zip(widths.clone())));
        lines.collect::<Vec<_>>().join("\n")
    }

    fn widths_within(&self, room: usize) -> Vec<Option<usize>> {
        let columns = 0..self.columns.len();
        let widest = |column| self.cell_widths(column).max().unwrap_or(0).min(room);
        let full: Vec<_> = columns.clone().map(widest).collect();
        let narrowed =
            |column: usize| full[column].min(self.columns[column].wraps_to.unwrap_or(room));
        let mut widths: Vec<_> = columns.clone().map(narrowed).map(Some).collect();
        let total = |widths: &Widths| {
            widths.iter().flatten().map(|width| width + GAP.len()).sum::<usize>() - GAP.len()
        };
        for column in columns.skip(1).rev().filter(|column| self.columns[*column].is_optional) {
            if total(&widths) > room {
                widths[column] = None;
            }
        }
        while total(&widths) > room
            && let Some(widest) = widths.iter_mut().flatten().max().filter(|width| **width > 2)
        {
            *widest -= 1;
        }
        let mut spare = room.saturating_sub(total(&widths));
        for (width, full) in widths.iter_mut().zip(full) {
            let Some(width) = width else { continue };
            let added = spare.min(full - *width);
            *width += added;
            spare -= added;
        }
        widths
    }

    fn wrapped(&self, widths: &Widths) -> String {
        let mut lines = Vec::new();
        for row in &self.rows {
            let shown = row.iter().zip(widths).filter_map(|(cell, width)| Some((cell, (*width)?)));
            let cells: Vec<_> =
                shown.map(|(cell, width)| (fit::rows(cell, width), width)).collect();
            let height = cells.iter().map(|(parts, _)| parts.len()).max().unwrap_or(0);
            lines.extend((0..height).map(|at| {
                line(
                    cells
                        .iter()
                        .map(|(parts, width)| (parts.get(at).map_or("", String::as_str), *width)),
                )
            }));
        }
        lines.join("\n")
    }
}

fn line<'a>(cells: impl Iterator<Item = (&'a str, usize)>) -> String {
    let padded = cells.map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
    padded.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    fn fitted(row: [&str; 4], room: usize) -> String {
        let [a, b, c, d] = ["A", "B", "C", "D"].map(Column::new);
        let columns = [a, b.optional(), c.optional(), d.wrapping_to(5)];
        let table = Table::new(columns, [row.map(String::from)]);
        table.wrapped(&table.widths_within(room))
    }

    #[test]
    fn a_table_wraps_and_then_drops_columns_from_the_right() {
        for (room, expected) in [
            (23, "A     B   C   D\n漢字  bb  cc  one three"),
            (22, "A     B   C   D\n漢字  bb  cc  one\n              three"),
            (18, "A     B   D\n漢字  bb  one\n          three"),
            (11, "A     D\n漢字  one\n      three"),
            (7, "A    D\n漢   on\n字   e\n     th\n     re\n     e"),
        ] {
            assert_eq!(fitted(["漢字", "bb", "cc", "one three"], room), expected, "{room}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_line_fits_and_a_needed_column_loses_nothing(
            needed in "[a é漢😀\t]{0,40}",
            optional in "[b 字]{0,20}",
            room in 6..60usize,
        ) {
            let shown = fitted([&needed, &optional, &optional, &needed], room);
            prop_assert!(shown.lines().all(|line| measure_text_width(line) <= room), "{shown}");
            let count = |text: &str| text.matches(['a', 'é', '漢', '😀']).count();
            prop_assert_eq!(count(&shown), 2 * count(&needed));
        }
    }
}
