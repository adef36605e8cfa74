//! How much time one query may span. It is halved after one that was too heavy, and kept in the cursor.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;

use crate::{ApiError, Excess};

/// A timeout costs two minutes, so the width grows back slowly.
const SUCCESSES_BEFORE_DOUBLING: u8 = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slices {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    query_seconds: Option<u64>,
    #[serde(skip)]
    successes: u8,
    /// A width below a second, while too many rows are being cornered.
    #[serde(skip)]
    milliseconds: Option<u64>,
}

impl Slices {
    /// The most that the next query may span.
    pub fn width(&self) -> Duration {
        let whole = self.query_seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.max(1)));
        self.milliseconds.map_or(whole, Duration::from_millis)
    }

    /// Halves the width if the query over `from..until` had too many rows. The error is passed on if that is no help.
    pub fn narrow(&mut self, error: ApiError, from: Timestamp, until: Timestamp) -> Result<(), Fault> {
        let seconds = until.elapsed_since(from).as_secs();
        match error.wants_fewer_rows() {
            true if seconds > 1 => *self = Self { query_seconds: Some(seconds / 2), ..Self::default() },
            true => return Err(Fault::Failed(format!("even for one second of rows, {}", Fault::from(error)))),
            false => return Err(error.into()),
        }
        Ok(())
    }

    /// As [`Slices::narrow`], for an object that keeps milliseconds.
    pub fn narrow_finely(&mut self, error: ApiError, from: Timestamp, until: Timestamp) -> Result<(), Fault> {
        match until.elapsed_since(from).as_millis() {
            span @ 2..2000 if error.excess() == Some(Excess::Rows) => self.milliseconds = Some(span as u64 / 2),
            _ => return self.narrow(error, from, until),
        }
        Ok(())
    }

    /// After a query that was read to its end.
    pub fn succeeded(&mut self, has_reached_the_end: bool) {
        if let Some(width) = self.milliseconds.take().filter(|_| !has_reached_the_end) {
            self.milliseconds = Some(width * 2).filter(|doubled| *doubled < 1000);
            return;
        }
        self.successes += 1;
        if has_reached_the_end || self.query_seconds.is_none() {
            *self = Self::default();
        } else if self.successes == SUCCESSES_BEFORE_DOUBLING {
            *self =
                Self { query_seconds: self.query_seconds.map(|seconds| seconds.saturating_mul(2)), ..Self::default() };
        }
    }
}

impl AsMut<Self> for Slices {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}
