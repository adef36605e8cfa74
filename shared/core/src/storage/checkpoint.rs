//! A feed's stored item: its cursor, lease and health. `docs/storage.md` describes the format.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Mark;
use crate::model::time::TimeExt;
use crate::net::ApiUsage;
use crate::storage::audited::Audited;
use crate::storage::chain::{Acceptance, Chains, Reached, merge_chains};
use crate::storage::coverage::{Coverage, Pushed};
use crate::storage::history::Happening;
use crate::storage::store::Item;

/// The newest format that this code can read, and the one that it writes.
pub(crate) const FORMAT_VERSION: u64 = 1;

/// With their values cut to size, this many fit in an item beside its cursor.
const MOST_UNRECORDED: usize = 24;

/// For each whole minute, the streams that then stop being active, as a row of their ids.
pub(crate) type StoredStreams = BTreeMap<Timestamp, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Checkpoint {
    pub pk: String,
    pub version: u64,
    /// Text when we wrote it, but a person may have stored anything.
    pub cursor: Option<Value>,
    /// The last cursor that the source accepted.
    pub last_good: Option<String>,
    /// Of the cursor as we last wrote it, which shows when someone else has moved it.
    pub cursor_digest: Option<String>,
    /// The org or API that the cursor belongs to.
    pub origin: Option<String>,
    /// Another, which the source now reads and an operator may confirm.
    pub refused_origin: Option<String>,

    /// Names the ledger in use. A cursor that is set by hand starts a new one, so that a rewind sends again.
    pub ledger: Option<String>,
    /// The cursor that a run last wrote and its ledger, until a run takes up an edit.
    pub replaced: Option<(String, String)>,
    pub partly_read: Option<PartlyRead>,
    /// Hashed with an integer mark that a transform hides.
    pub mark_salt: Option<String>,
    /// The fields of transforms that a record has had, which are therefore not misspelt.
    pub fields_seen: BTreeSet<String>,
    /// Those that records were searched for, and that none has had.
    pub fields_missed: BTreeSet<String>,
    /// In seconds: the one that the feed started by.
    pub lookback: Option<u64>,
    pub shaping: Option<Shaping>,
    pub coverage: Option<Coverage>,
    pub pushed: Pushed,
    /// Only under a key of the audit's.
    pub audited: Audited,
    pub bookmark: Option<Bookmarked>,
    /// What the history may still lack. Each is written here with the change that it tells of.
    pub unrecorded: Vec<Happening>,
    /// Why the bookmark or the history could not be written.
    pub bucket_error: Option<String>,
    pub chains: Chains,
    pub chain_broken: Option<Incident>,
    /// Until a run has started the new chain.
    pub break_accepted: Option<Acceptance>,

    pub lease_owner: Option<String>,
    /// Epoch milliseconds, so that a condition can compare it.
    pub lease_until: Option<i64>,
    pub write_id: Option<String>,

    pub first_attempt: Option<Timestamp>,
    /// When a run last gave the feed a fair turn.
    pub last_turn: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    pub last_caught_up: Option<Timestamp>,
    pub last_delivered: Option<Timestamp>,
    /// When a held feed last delivered all that there was. The jump guard does not take that for being caught up.
    pub last_held: Option<Timestamp>,
    /// Includes the run that holds the lease, until it succeeds.
    pub consecutive_failures: u64,
    pub last_error: Option<String>,

    /// Absent while nothing has been counted for a feed that ran before there was a count.
    pub delivered: Option<u64>,
    /// Absent for a feed that cannot skip.
    pub pages_skipped: Option<u64>,
    /// Hashes of the positions among those that the cursor has yet to pass.
    pub skips_ahead: Vec<u32>,
    pub quarantined: u64,
    /// How much of those two totals is no longer flagged.
    pub pages_skipped_acked: u64,
    pub quarantined_acked: u64,
    pub dropped: u64,
    pub sampled_out: u64,
    /// In the archive alone, since Loki takes nothing so old.
    #[serde(skip_serializing_if = "is_zero")]
    pub too_old: u64,
    pub late_rows: u64,
    /// In seconds: the settle window that would have caught the late rows.
    pub settle_window_needed: Option<u64>,
    pub cursor_reset: Option<Incident>,
    pub gap: Option<Incident>,
    /// When an operator said that no configured feed need own this item.
    pub orphan_acked: Option<Timestamp>,
    /// Why polling is paused.
    pub paused: Option<String>,
    pub api_usage: Option<ApiUsage>,
    /// A jump that awaits an operator.
    pub held: Option<Hold>,
    /// A jump that was accepted, until the cursor has made it.
    pub confirmed: Option<Mark>,
    /// Runs of marks whose jumps were dismissed.
    pub dismissed: Vec<(Mark, Mark)>,
    /// Positions that cannot be read.
    pub strikes: BTreeMap<String, Strike>,
    /// The streams that its catching up has left active in Loki.
    pub active_streams: StoredStreams,
    /// On a source's own item: the feeds that it has discovered.
    pub feeds: BTreeSet<String>,
    /// In a backfill: the commands with a duration that have worked on it.
    pub requests: BTreeSet<Request>,
    /// In a backfill: whether the feed has been read to the end of the range.
    #[serde(rename = "backfilled", skip_serializing_if = "std::ops::Not::not")]
    pub is_backfilled: bool,

    /// Attributes that this release does not know, kept as they are.
    #[serde(flatten)]
    pub other: Item,
}

/// A `backfill` command: its `--from` and `--to`, and its `--feed`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Request {
    pub words: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feed: Option<String>,
}

/// What a record's entry depends on, beside the record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shaping {
    pub digest: String,
    /// Absent if it has held from the feed's start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
}

/// The checkpoint's copy in the bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Bookmarked {
    pub life: String,
    /// These two change here before they do in the bucket. So a later pair there shows that the table has gone back.
    pub serial: u64,
    pub tag: String,
    /// Whether the bucket is not yet known to have that pair.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_announced: bool,
    /// When it was last written, and a digest of what must not wait for the next time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<(Timestamp, String)>,
}

impl Bookmarked {
    /// Before a write. A repeat keeps its serial, or failures would carry a restored table past its bookmark.
    pub(crate) fn announce(&mut self, tag: String) {
        if !std::mem::replace(&mut self.is_announced, true) {
            (self.serial, self.tag) = (self.serial.saturating_add(1), tag);
        }
        self.written = None;
    }

    pub(crate) fn is_behind(&self, other: &Self) -> bool {
        self.serial < other.serial || self.serial == other.serial && self.tag != other.tag
    }
}

/// Where runs have stopped inside the pages at the cursor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartlyRead {
    /// The most records that one has got past.
    pub records: u64,
    /// The ledger's scopes that have the delivered ones, unless they are filed by position.
    pub pages: Vec<String>,
}

/// Something that went wrong once, and stays flagged until it is acknowledged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Incident {
    pub at: Timestamp,
    pub detail: String,
}

impl std::fmt::Display for Incident {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "at {:.0}, {}", self.at, self.detail)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub refused: Mark,
    /// The last mark that follows from that one with no further jump.
    pub through: Mark,
    pub detail: String,
}

/// The failed runs in a row at one position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Strike {
    pub failures: u32,
    pub since: Timestamp,
    /// The latest of them, if it is not the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Timestamp>,
}

impl Checkpoint {
    /// Never fails: an attribute that was edited into nonsense is dropped, not the feed.
    pub(crate) fn from_item(item: &Item) -> Self {
        let mut checkpoint = Self::deserialize(item).unwrap_or_else(|_| {
            let mut sound = item.clone();
            sound.retain(|name, value| {
                let readable = Self::deserialize(Item::from_iter([(name.clone(), value.clone())])).is_ok();
                if !readable {
                    let key = item.get("pk").and_then(Value::as_str);
                    tracing::warn!(key, attribute = name, "ignoring a checkpoint attribute of the wrong type");
                }
                readable
            });
            Self::deserialize(sound).unwrap_or_default()
        });
        // A stored null is a bad cursor, not a missing one.
        checkpoint.cursor = item.get("cursor").cloned();
        checkpoint
    }

    /// Leaves out what is empty, since DynamoDB bills by size.
    pub(crate) fn to_item(&self) -> Item {
        let Ok(Value::Object(mut item)) = serde_json::to_value(self) else { return Item::new() };
        item.retain(|_, value| match value {
            Value::Null => false,
            Value::Array(list) => !list.is_empty(),
            Value::Object(map) => !map.is_empty(),
            _ => true,
        });
        item.extend(self.cursor.clone().map(|cursor| ("cursor".to_owned(), cursor)));
        item.insert("version".to_owned(), FORMAT_VERSION.into());
        item
    }

    /// Sets a cursor that the engine itself arrived at.
    pub(crate) fn set_cursor(&mut self, text: String) {
        self.cursor_digest = Some(digest(&text));
        self.cursor = Some(text.into());
    }

    /// Whether the cursor is not the one that the engine left.
    pub(crate) fn was_moved(&self) -> bool {
        self.cursor.as_ref().and_then(Value::as_str).map(digest) != self.cursor_digest
    }

    pub(crate) fn note_replaced(&mut self) {
        self.replaced = self.last_good.clone().zip(self.ledger.clone()).or(self.replaced.take());
    }

    /// Sets a cursor that a person has given.
    pub(crate) fn set_by_hand(&mut self, text: String) {
        self.note_replaced();
        self.start_afresh();
        if self.refused_origin.take().is_some() {
            self.replaced = None;
        }
        (self.origin, self.lookback) = (None, None);
        // With no digest, the next run sees an edit even if the text is the same.
        (self.cursor, self.last_good, self.cursor_digest) = (Some(text.as_str().into()), Some(text), None);
    }

    /// Forgets what was tied to the old position.
    pub(crate) fn start_afresh(&mut self) {
        self.strikes.clear();
        self.partly_read = None;
        (self.ledger, self.held, self.confirmed) = (None, None, None);
    }

    /// Drops what the cursor, now at `mark`, has made moot.
    pub(crate) fn leave_jumps_behind(&mut self, mark: Mark) {
        self.held.take_if(|hold| hold.refused <= mark);
        self.confirmed.take_if(|confirmed| *confirmed <= mark);
        self.dismissed.retain(|(_, through)| *through > mark);
    }

    /// When a poll last showed that nothing was left to read.
    pub(crate) fn last_drained(&self) -> Option<Timestamp> {
        self.last_caught_up.max(self.last_held)
    }

    /// Whether the last poll left nothing to read, not long ago, and nobody has moved the cursor since.
    pub(crate) fn is_keeping_up(&self, now: Timestamp, not_long: Duration) -> bool {
        let is_recent = |drained: Timestamp| Some(drained) >= self.last_turn && now.elapsed_since(drained) <= not_long;
        self.last_drained().is_some_and(is_recent) && !self.was_moved()
    }

    pub(crate) fn life(&self) -> Option<&str> {
        self.bookmark.as_ref().map(|bookmark| bookmark.life.as_str())
    }

    /// Whether a run has read from its cursor, or a person has set it.
    pub(crate) fn has_own_position(&self) -> bool {
        self.ledger.is_some() || self.was_moved()
    }

    /// The same, but for an edit that nothing has checked. That may be garbage, which would start the feed afresh.
    pub(crate) fn has_trusted_position(&self) -> bool {
        self.ledger.is_some() || self.given_by_hand().is_some()
    }

    /// The records, and the pages, that are flagged as being in the quarantine.
    pub(crate) fn flagged_counts(&self) -> [u64; 2] {
        let skipped = self.pages_skipped.unwrap_or(0);
        [self.quarantined.saturating_sub(self.quarantined_acked), skipped.saturating_sub(self.pages_skipped_acked)]
    }

    /// Makes sure of a flag for objects of the quarantine that an earlier checkpoint may have counted.
    pub(crate) fn flag_objects(&mut self, objects: usize) {
        if self.flagged_counts() == [0, 0] {
            self.quarantined = self.quarantined.max(self.quarantined_acked).saturating_add(objects as u64);
        }
    }

    /// How many records of the archive a destination lacks.
    pub(crate) fn owed_to(&self, destination: &str) -> u64 {
        self.chains.values().map(|chain| chain.owed_to(destination)).fold(0, u64::saturating_add)
    }

    pub(crate) fn all_positions(&self) -> impl Iterator<Item = &Reached> {
        self.chains.values().flat_map(|chain| chain.positions.values())
    }

    /// Why the last try to send it those failed.
    pub(crate) fn trouble_at(&self, destination: &str) -> Option<&str> {
        let troubles = self.chains.values().filter_map(|chain| chain.positions.get(destination)?.trouble.as_ref());
        troubles.max_by_key(|trouble| trouble.at).map(|trouble| &*trouble.detail)
    }

    pub(crate) fn count_delivered(&mut self, entries: u64, at: Timestamp) {
        self.last_delivered = Some(at);
        self.delivered = Some(self.delivered.unwrap_or(0).saturating_add(entries));
    }

    /// Takes on the flags of another checkpoint of the same feed, and what it owes. `merge` joins a count of each.
    pub(crate) fn take_flags_of(&mut self, other: &Self, merge: fn(u64, u64) -> u64) {
        let ([own_records, own_pages], [records, pages]) = (self.flagged_counts(), other.flagged_counts());
        self.quarantined = self.quarantined_acked.saturating_add(merge(own_records, records));
        if pages > 0 {
            self.pages_skipped = Some(self.pages_skipped_acked.saturating_add(merge(own_pages, pages)));
        }
        self.gap = self.gap.take().or(other.gap.clone());
        self.cursor_reset = self.cursor_reset.take().or(other.cursor_reset.clone());
        self.chain_broken = self.chain_broken.take().or(other.chain_broken.clone());
        merge_chains(&mut self.chains, &other.chains);
        self.pushed.absorb(&other.pushed);
        self.audited.absorb(&other.audited);
        other.unrecorded.iter().for_each(|happening| self.note(happening.clone()));
    }

    /// Becomes `former`, but for the lease and the flags.
    pub(crate) fn go_back_to(&mut self, former: Self, merge: fn(u64, u64) -> u64) {
        let own = std::mem::replace(self, Self { orphan_acked: None, ..former });
        self.take_flags_of(&own, merge);
        (self.pk, self.write_id, self.active_streams) = (own.pk, own.write_id, own.active_streams);
        (self.lease_owner, self.lease_until) = (own.lease_owner, own.lease_until);
        (self.consecutive_failures, self.pushed.failures) = (own.consecutive_failures, own.pushed.failures);
        // The bucket may have its own pair already, which must not seem to be from a later time.
        let is_later =
            |own: &Bookmarked| self.bookmark.as_ref().is_some_and(|it| it.life == own.life && it.serial < own.serial);
        self.bookmark = own.bookmark.filter(is_later).or(self.bookmark.take());
        self.bookmark.iter_mut().for_each(|bookmark| bookmark.written = None);
    }

    /// The same for one that has taken the place of `former`. What a person has set since still holds.
    pub(crate) fn resume_from(&mut self, mut former: Self, mark_in: impl Fn(&str) -> Option<Mark>) {
        // A restored one may have delivered later, and still be behind.
        let [own, its] = [&*self, &former].map(|checkpoint| checkpoint.last_reached().and_then(&mark_in));
        let is_further = self.last_delivered > former.last_delivered && own >= its;
        if self.was_moved() && self.life() == former.life() && is_further {
            // Or an audit would take all that it has delivered since `former` for passed over by the edit.
            (former.last_good, former.ledger) = (self.last_good.clone(), self.ledger.clone());
            (former.replaced, former.partly_read) = (self.replaced.clone(), self.partly_read.clone());
        }
        let (by_hand, edit) = (self.given_by_hand().map(str::to_owned), self.was_moved().then(|| self.cursor.clone()));
        let is_another_life = self.life().is_some() && self.life() != former.life();
        let first_attempt = former.first_attempt.or(self.first_attempt);
        let merge = if is_another_life { u64::saturating_add } else { u64::max };
        self.go_back_to(Self { first_attempt, ..former }, merge);
        match (by_hand, edit) {
            (Some(text), _) => self.set_by_hand(text),
            (None, Some(cursor)) => self.cursor = cursor,
            (None, None) => {}
        }
    }

    /// The cursor that a run has stored last, whatever a person has set since.
    fn last_reached(&self) -> Option<&str> {
        match self.given_by_hand() {
            Some(_) => self.replaced.as_ref().map(|(text, _)| text.as_str()),
            None => self.last_good.as_deref(),
        }
    }

    /// The cursor from `state set`, until a run takes it up.
    pub(crate) fn given_by_hand(&self) -> Option<&str> {
        self.last_good.as_deref().filter(|text| self.cursor_digest.is_none() && self.cursor == Some((*text).into()))
    }

    /// Keeps it for the history. While the bucket takes nothing, the last one comes to count those that found no room.
    pub(crate) fn note(&mut self, happening: Happening) {
        const OMITTED: &str = "omitted";
        if self.unrecorded.iter().any(|known| known.id == happening.id) {
            return;
        }
        if self.unrecorded.len() < MOST_UNRECORDED {
            return self.unrecorded.push(happening);
        }
        let earlier = self.unrecorded.pop_if(|last| last.what == OMITTED).and_then(|last| last.new?.parse().ok());
        let (count, reason) = (earlier.unwrap_or(0u64).saturating_add(1), "so many came while the bucket took none");
        let omitted = Happening { what: OMITTED.to_owned(), reason: Some(reason.to_owned()), ..happening };
        self.unrecorded.truncate(MOST_UNRECORDED);
        self.unrecorded.push(omitted.with_values(None, Some(count.to_string())));
    }

    /// When it last delivered. For one that does not say, the latest that this can have been.
    pub(crate) fn latest_delivery(&self) -> Option<Timestamp> {
        self.last_delivered.or(self.last_turn.filter(|_| self.delivered != Some(0)))
    }

    /// Whether an operator has said so. If it has run since, that holds only while some other config keeps running it.
    pub(crate) fn may_be_orphan(&self, now: Timestamp) -> bool {
        let is_in_use = |turn: Timestamp| now.elapsed_since(turn) < Duration::from_hours(25);
        self.orphan_acked.is_some_and(|acked| self.last_turn.is_none_or(|turn| turn <= acked || is_in_use(turn)))
    }

    pub(crate) fn is_leased(&self, now: Timestamp) -> bool {
        self.lease_until >= Some(now.as_millisecond())
    }

    /// Whether a run has not lived to say what it pushed. The one that `is_running` still may.
    pub(crate) fn has_killed_run(&self, is_running: bool) -> bool {
        self.consecutive_failures > self.pushed.failures.saturating_add(is_running.into())
    }

    /// Takes the lease away from any run that has it.
    pub(crate) fn release_from_another(&mut self, now: Timestamp) {
        if self.lease_owner.is_some() {
            self.pushed.note_unknown(now);
        }
        self.release();
    }

    pub(crate) fn release(&mut self) {
        (self.lease_owner, self.lease_until, self.pushed.failures) = (None, None, self.consecutive_failures);
    }
}

pub(super) fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn digest(text: &str) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_broken_attribute_costs_only_itself_and_unknown_ones_are_kept() {
        let stored = json!({"pk": "a", "cursor": [], "quarantined": "many", "last_good": "x", "note": "mine"});
        let item = Checkpoint::from_item(stored.as_object().unwrap()).to_item();
        assert_eq!((&item["cursor"], &item["last_good"]), (&json!([]), &json!("x")));
        assert_eq!((&item["quarantined"], &item["note"]), (&json!(0), &json!("mine")));
    }

    #[test]
    fn an_edit_of_a_restored_checkpoint_replaces_the_further_of_it_and_its_bookmark() {
        let at = |mark: &str, second| Checkpoint {
            last_good: Some(mark.to_owned()),
            cursor_digest: Some(digest(mark)),
            last_delivered: Timestamp::from_second(second).ok(),
            ..Checkpoint::default()
        };
        for (reached, further) in [("10", "20"), ("30", "30")] {
            let mut restored = Checkpoint { cursor: Some("40".into()), ..at(reached, 2) };
            restored.resume_from(at("20", 1), |text| text.parse().ok().map(Mark::Integer));
            assert_eq!((restored.cursor, restored.last_good), (Some("40".into()), Some(further.to_owned())));
        }
    }
}
