//! How much time one query may span. It is halved after a timeout, and kept in the cursor.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::Fault;
use tidemark_core::time::TimeExt;

use crate::ApiError;

/// A timeout costs two minutes, so the width grows back slowly.
const SUCCESSES_BEFORE_DOUBLING: u8 = 4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slices {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    query_seconds: Option<u64>,
    #[serde(skip)]
    successes: u8,
}

impl Slices {
    /// The most that the next query may span.
    pub fn width(&self) -> Duration {
        self.query_seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds.max(1)))
    }

    /// Halves the width if the query over `from..until` timed out. Any other error is passed on.
    pub fn narrow(&mut self, error: ApiError, from: Timestamp, until: Timestamp) -> Result<(), Fault> {
        let seconds = until.elapsed_since(from).as_secs();
        match error.is_timeout() {
            true if seconds > 1 => *self = Self { query_seconds: Some(seconds / 2), successes: 0 },
            true => {
                let advice = "even for one second of rows; name fewer `fields`, or an indexed `timestamp_field`";
                return Err(Fault::Failed(format!("{}, {advice}", Fault::from(error))));
            }
            false => return Err(error.into()),
        }
        Ok(())
    }

    /// After a query that was read to its end.
    pub fn succeeded(&mut self, has_reached_the_end: bool) {
        self.successes += 1;
        if has_reached_the_end || self.query_seconds.is_none() {
            *self = Self::default();
        } else if self.successes == SUCCESSES_BEFORE_DOUBLING {
            *self = Self { query_seconds: self.query_seconds.map(|seconds| seconds.saturating_mul(2)), successes: 0 };
        }
    }
}

impl AsMut<Self> for Slices {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}
