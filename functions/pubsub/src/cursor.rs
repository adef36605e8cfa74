//! A topic's position. A replay id says nothing about its age, so times go with it, all on Salesforce's clock.

use std::fmt;
use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::time::TimeExt;

/// Salesforce keeps events for 72 h. The minute is for the time between reading its clock and subscribing.
const SURELY_KEPT: Duration = Duration::from_mins(72 * 60 - 1);
/// Early enough for many more tries before the id expires.
const REFRESH_AFTER: Duration = Duration::from_hours(12);
/// They are 10 bytes in practice.
const LONGEST_ID: usize = 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct ReplayId(Vec<u8>);

impl ReplayId {
    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        (1..=LONGEST_ID).contains(&bytes.len()).then(|| Self(bytes.to_vec()))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for ReplayId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl From<ReplayId> for String {
    fn from(id: ReplayId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ReplayId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=')).unwrap_or_default();
        Self::new(&bytes).ok_or("it is neither a replay id in base64 nor `earliest`")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cursor {
    /// Of the last event or keepalive. Null stands for the earliest event, and must be spelled out.
    #[serde(deserialize_with = "Option::deserialize")]
    pub replay_id: Option<ReplayId>,
    /// When that event or keepalive was made, or else when the feed started.
    #[serde(skip_serializing_if = "Option::is_none")]
    id_time: Option<Timestamp>,
    /// Whatever was published before this has been read. Unknown for a position that a person gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    read_through: Option<Timestamp>,
    /// When an id was refused. Until the feed is back there, events may be ones that it has delivered.
    #[serde(skip_serializing_if = "Option::is_none")]
    rereading_until: Option<Timestamp>,
}

impl Cursor {
    /// The earliest event, for a feed that answers for everything from `since` on.
    pub(crate) fn start(since: Timestamp) -> Self {
        Self { id_time: Some(since), read_through: Some(since), ..Self::default() }
    }

    pub(crate) fn bare(replay_id: Option<ReplayId>) -> Self {
        Self { replay_id, ..Self::default() }
    }

    pub(crate) fn read_through(&self) -> Option<Timestamp> {
        self.read_through
    }

    pub(crate) fn is_rereading(&self) -> bool {
        self.rereading_until.is_some()
    }

    pub(crate) fn is_due_for_refresh(&self, now: Timestamp) -> bool {
        self.id_time.is_none_or(|time| now.elapsed_since(time) >= REFRESH_AFTER)
    }

    /// Why reading from the earliest event may miss some, if it may.
    pub(crate) fn gap_before_earliest(&self, now: Timestamp) -> Option<String> {
        let read_through = self.read_through.filter(|time| now.elapsed_since(*time) > SURELY_KEPT)?;
        Some(format!("the topic was last read through {read_through}, but Salesforce keeps events for only 72h"))
    }

    /// Times from the future would put off the refresh and hide a gap.
    pub(crate) fn forget_times_after(&mut self, latest: Timestamp) {
        for time in [&mut self.id_time, &mut self.read_through] {
            time.take_if(|time| *time > latest);
        }
    }

    pub(crate) fn rewind_to_earliest(&mut self, now: Timestamp) {
        (self.replay_id, self.rereading_until) = (None, Some(now));
    }

    /// Moves past one event.
    pub(crate) fn pass(&mut self, id: ReplayId, published: Option<Timestamp>) {
        self.replay_id = Some(id);
        let Some(published) = published else { return };
        self.id_time = Some(published);
        // Meeting an old event again does not unread what followed it.
        self.read_through = self.read_through.filter(|_| self.is_rereading()).max(Some(published));
        self.rereading_until.take_if(|until| *until < published);
    }

    pub(crate) fn refresh(&mut self, id: ReplayId, now: Timestamp) {
        (self.replay_id, self.id_time) = (Some(id), Some(now));
    }

    pub(crate) fn catch_up(&mut self, now: Timestamp) {
        self.read_through = self.read_through.max(Some(now));
        // With no id, the next poll starts from the earliest event again.
        self.rereading_until.take_if(|_| self.replay_id.is_some());
    }
}
