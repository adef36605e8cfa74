//! Rows whose values may stand under the wrong names, where a transform would miss them.

use jiff::Timestamp;

use crate::decode::csv::Row;

/// What a file's header expects of its rows.
pub(crate) struct Layout {
    /// The columns up to the last that the header names.
    pub named: usize,
    columns: usize,
    /// A column of times, and its neighbours that are none.
    time: Option<(usize, Vec<usize>)>,
}

impl Layout {
    pub(crate) fn of(header: &[String]) -> Self {
        let is_timeless = |column: &usize| {
            let name = header.get(*column).map(|name| name.to_ascii_uppercase());
            name.is_some_and(|name| !name.contains("TIME") && !name.contains("DATE"))
        };
        let time = header.iter().position(|name| name.eq_ignore_ascii_case("TIMESTAMP_DERIVED"));
        Self {
            named: header.iter().rposition(|name| !name.is_empty()).map_or(1, |last| last + 1),
            columns: header.len(),
            time: time.map(|at| (at, [at.wrapping_sub(1), at + 1].into_iter().filter(is_timeless).collect())),
        }
    }

    /// The cells of a row, without the empty ones that a separator at its end makes.
    pub(super) fn width(&self, row: &Row<'_>) -> usize {
        let mut width = row.len();
        while width > self.named && row.get(width - 1) == Some("") {
            width -= 1;
        }
        width
    }

    /// What shows that the row is shifted, if it is. An empty cell too many counts, since the last column is often empty.
    pub(super) fn shift(&self, row: &Row<'_>) -> Option<String> {
        if self.width(row) != self.named || row.len() > self.columns {
            return Some(format!("a row has {} cells under {} names", row.len(), self.named));
        }
        self.has_time_out_of_place(|column| row.get(column))
            .then(|| "a row has its time in the wrong column".to_owned())
    }

    pub(crate) fn has_time_out_of_place<'a>(&self, cell: impl Fn(usize) -> Option<&'a str>) -> bool {
        let is_time = |column: &usize| cell(*column).is_some_and(|cell| cell.parse::<Timestamp>().is_ok());
        self.time.as_ref().is_some_and(|(time, neighbours)| !is_time(time) && neighbours.iter().any(is_time))
    }
}
