//! The final count: the rows that were made, against what Loki shows.

use std::collections::HashMap;
use std::fmt;

use tidemark_standins::loki::Entry;

pub(crate) struct Totals {
    made: usize,
    delivered: usize,
    lost: usize,
    shown_twice: usize,
}

impl Totals {
    /// Matches rows and entries by REQUEST_ID, which no two of the demo's rows share.
    pub(crate) fn count(made: &[String], shown: &[Entry]) -> Self {
        let mut copies: HashMap<String, usize> = HashMap::new();
        for entry in shown {
            *copies.entry(entry.json()["REQUEST_ID"].as_str().unwrap_or_default().to_owned()).or_default() += 1;
        }
        Self {
            made: made.len(),
            delivered: copies.len(),
            lost: made.iter().filter(|id| !copies.contains_key(*id)).count(),
            shown_twice: copies.values().filter(|count| **count > 1).count(),
        }
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.lost == 0 && self.shown_twice == 0 && self.delivered == self.made
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "   made        {:>6}", self.made)?;
        writeln!(f, "   delivered   {:>6}", self.delivered)?;
        writeln!(f, "   lost        {:>6}", self.lost)?;
        write!(f, "   shown twice {:>6}", self.shown_twice)
    }
}
