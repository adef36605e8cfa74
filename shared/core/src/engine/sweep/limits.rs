//! What a source turns out to refuse: a window that is too old, or too long. Sweeps ask for both where polls do not.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::time::TimeExt;
use crate::model::{Fault, Mark};
use crate::source::BoxedFeed;

/// No source finds this too long.
const NARROW: Duration = Duration::from_mins(1);
const CLOSE_ENOUGH: Duration = Duration::from_mins(10);
const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::engine) struct Limits {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    age_seconds: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    span_seconds: Option<u32>,
    /// When they last held.
    seen: Timestamp,
}

impl Limits {
    pub(in crate::engine) fn age(&self) -> Option<Duration> {
        self.age_seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }

    pub(super) fn span(&self) -> Option<Duration> {
        self.span_seconds.map(|seconds| Duration::from_secs(seconds.into()).max(NARROW))
    }

    /// The limits that explain why a read `from` this time failed. `None` if it had another cause.
    pub(in crate::engine) async fn find(
        known: Option<Self>,
        source: &BoxedFeed,
        from: Timestamp,
        now: Timestamp,
    ) -> Result<Option<Self>, Fault> {
        if accepts(source, from, now).await? {
            return Ok(None);
        }
        let mut limits =
            Self { seen: now, ..known.unwrap_or(Self { age_seconds: None, span_seconds: None, seen: now }) };
        let seconds = |length: Duration| u32::try_from(length.as_secs()).ok();
        let narrowly = |from: Timestamp| accepts(source, from, from.plus(NARROW));
        if narrowly(from).await? {
            let mut span = now.elapsed_since(from).min(limits.span().unwrap_or(Duration::MAX)) / 2;
            while span > NARROW && !accepts(source, from, from.plus(span).whole_second()).await? {
                span /= 2;
            }
            limits.span_seconds = seconds(span.max(NARROW));
        } else {
            let (mut refused, mut accepted) = (from, now.minus(NARROW));
            // A limit of age refuses all that is older, and not the present.
            if narrowly(from.minus(DAY)).await? || !narrowly(accepted).await? {
                return Ok(None);
            }
            while accepted.elapsed_since(refused) > CLOSE_ENOUGH {
                let middle = refused.plus(accepted.elapsed_since(refused) / 2).whole_second();
                if narrowly(middle).await? { accepted = middle } else { refused = middle }
            }
            limits.age_seconds = seconds(now.elapsed_since(accepted));
        }
        // A refusal that has passed meanwhile was no limit.
        Ok((Some(limits) != known && !accepts(source, from, now).await?).then_some(limits))
    }

    /// `None` once the source gives all that a sweep may `reach` for. It is asked once a day.
    pub(super) async fn renewed(self, source: &BoxedFeed, reach: Duration, now: Timestamp) -> Option<Self> {
        if now.elapsed_since(self.seen) < DAY {
            return Some(self);
        }
        let is_lifted = matches!(accepts(source, now.minus(reach), now).await, Ok(true));
        (!is_lifted).then_some(Self { seen: now, ..self })
    }
}

async fn accepts(source: &BoxedFeed, from: Timestamp, until: Timestamp) -> Result<bool, Fault> {
    source.0.accepts(Mark::Time(from), Mark::Time(until)).await
}
