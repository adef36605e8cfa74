//! Checks every write to a checkpoint: only an operator moves a cursor back, and no run undoes an edit.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tidemark_core::storage::store::Item;

use super::names::original;
use super::process::{Process, Role};
use super::records::TOO_OLD_FROM;
use super::stage::START;

/// No feed can use any of these as its cursor.
pub(super) const GARBAGE: [&str; 6] = ["", "null", "[1]", r#"{"junk":1}"#, "what is this?", "2999-01-01T00:00:00Z"];

/// More than the source's clock can be ahead by the time that a run has read it.
const DOUBT: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(super) struct CursorWatch(Mutex<BTreeMap<String, History>>);

/// For each key, how many cursors had been stored.
pub(super) struct Interlude(BTreeMap<String, usize>);

#[derive(Default)]
struct History {
    /// Every cursor that a run has stored.
    committed: Vec<String>,
    /// Every cursor that an operator has stored.
    edits: Vec<String>,
    /// How many of the committed came before the table was last replaced. To set one of those may pass records over.
    forgotten: usize,
    /// The positions of those since the last edit.
    positions: Vec<Position>,
    /// The processes that have loaded or stored each cursor.
    known_to: BTreeMap<String, BTreeSet<String>>,
    is_edited: bool,
    has_had_garbage: bool,
    /// A token that a run has kept though it was refused and flagged. The next may adopt a manifest's in its place.
    refused: Option<String>,
    /// Whether its checkpoint has been lost, or replaced by an earlier one.
    was_lost: bool,
    /// How long the source keeps its records, if a seed can outlast that.
    retention: Option<Duration>,
    /// Whether a run has loaded a position that was older, so that `gap` is true.
    has_outlived_retention: bool,
    /// Whether a run has loaded a cursor that was over a day old, and knew of no file or came while one was withdrawn.
    /// The org then looks like one that keeps its files for a day.
    may_suspect_expiry: bool,
    /// Whether it has run under a new name before the rename, and so without its ledger.
    has_run_afresh: bool,
    /// Whether a run has delivered with no bookmark. Its manifest cannot show that the bucket has outlasted a lost
    /// table, so its cursor is taken up even if its ledger was never written.
    has_run_without_bookmark: bool,
    has_been_held: bool,
    /// Whether a run has gone on with a list from the counts of records that redaction made alike.
    has_resumed_a_count: bool,
    /// When an operator last dismissed each flag.
    acknowledged: BTreeMap<&'static str, Timestamp>,
}

impl CursorWatch {
    pub(super) fn set_retention(&self, key: &str, retention: Duration) {
        self.0.lock().entry(key.to_owned()).or_default().retention = Some(retention);
    }

    pub(super) fn see_table_replaced(&self) {
        for history in self.0.lock().values_mut() {
            history.positions.clear();
            (history.was_lost, history.is_edited, history.forgotten) = (true, false, history.committed.len());
        }
    }

    pub(super) fn was_lost(&self, key: &str) -> bool {
        self.0.lock().get(&original(key)).is_some_and(|history| history.was_lost)
    }

    /// An operator has dismissed what the quarantine holds for a key that has no checkpoint.
    pub(super) fn see_dismissal(&self, now: Timestamp) {
        self.0.lock().values_mut().for_each(|history| _ = history.acknowledged.insert("quarantined", now));
    }

    /// From here on, a renamed source may run afresh. Its cursors then lie past records that it has not sent.
    pub(super) fn begin_interlude(&self) -> Interlude {
        let mut histories = self.0.lock();
        for history in histories.values_mut() {
            history.positions.clear();
            history.is_edited = false;
        }
        Interlude(histories.iter().map(|(key, history)| (key.clone(), history.committed.len())).collect())
    }

    pub(super) fn end_interlude(&self, Interlude(counts): Interlude) {
        for (key, history) in self.0.lock().iter_mut() {
            let count = counts.get(key).copied().unwrap_or(0);
            history.has_run_afresh |= history.committed.len() > count;
            history.committed.truncate(count);
            history.is_edited = false;
            history.positions.clear();
        }
    }

    pub(super) fn committed(&self, key: &str) -> Vec<String> {
        let remembered = |history: &History| history.committed.iter().skip(history.forgotten).cloned().collect();
        self.0.lock().get(&original(key)).map(remembered).unwrap_or_default()
    }

    pub(super) fn has_resumed_a_count(&self, key: &str) -> bool {
        self.0.lock().get(key).is_some_and(|history| history.has_resumed_a_count)
    }

    pub(super) fn is_past(&self, key: &str, mark: u64) -> bool {
        let is_past = |position: &Position| matches!(position, Position::Ordered(own) if *own > mark.into());
        self.0.lock().get(key).is_some_and(|history| history.positions.iter().any(is_past))
    }

    pub(super) fn has_seen_a_run_afresh(&self) -> bool {
        self.0.lock().values().any(|history| history.has_run_afresh)
    }

    pub(super) fn has_seen_an_edit_and_a_loss(&self) -> bool {
        self.0.lock().values().any(|history| history.was_lost && !history.edits.is_empty())
    }

    pub(super) fn has_seen_a_hold(&self) -> bool {
        self.0.lock().values().any(|history| history.has_been_held)
    }

    pub(super) fn acknowledged(&self, key: &str, flag: &str) -> Option<Timestamp> {
        self.0.lock().get(&original(key))?.acknowledged.get(flag).copied()
    }

    pub(super) fn see_load(&self, reader: &Process, key: &str, item: &Item) {
        let mut histories = self.0.lock();
        let history = histories.entry(original(key)).or_default();
        history.see_load(reader, item);
        // The run may go on from a bookmark, which is one of these.
        if history.was_lost && !item.contains_key("bookmark") {
            for cursor in [&history.committed[..], &history.edits].concat() {
                history.see_load(reader, &Item::from_iter([("cursor".to_owned(), cursor.into())]));
            }
        }
    }

    pub(super) fn see_write(&self, writer: &Process, key: &str, before: &Item, after: &Item) {
        let mut histories = self.0.lock();
        let history = histories.entry(original(key)).or_default();
        if writer.role == Role::Operator {
            history.see_edit(writer.stage.now(), before, after);
        } else {
            history.see_commit(writer, key, before, after);
        }
    }
}

impl History {
    fn see_load(&mut self, reader: &Process, item: &Item) {
        self.learn(cursor_of(item).unwrap_or("none"), reader);
        if let Some(cursor) = cursor_of(item) {
            // A run falls back from garbage.
            let cursor = item.get("last_good").and_then(Value::as_str).filter(|_| is_garbage(cursor)).unwrap_or(cursor);
            self.has_resumed_a_count |= cursor.contains(r#""ranks":"#);
            let is_old =
                time_of(cursor).is_some_and(|time| time < reader.stage.now() + DOUBT - Duration::from_hours(24));
            let is_withdrawn = *reader.stage.file_withdrawn_until.lock() > Some(reader.stage.now() - DOUBT);
            self.may_suspect_expiry |= is_old && (is_withdrawn || !cursor.contains("witness"));
        }
        if let Some(retention) = self.retention {
            let oldest = reader.stage.now() + DOUBT - retention;
            let mut times = ["cursor", "last_good"].into_iter().filter_map(|name| time_of(item.get(name)?.as_str()?));
            self.has_outlived_retention |= times.any(|time| time < oldest);
        }
    }

    fn learn(&mut self, cursor: &str, process: &Process) {
        self.known_to.entry(cursor.to_owned()).or_default().insert(process.name.clone());
    }

    fn see_edit(&mut self, now: Timestamp, before: &Item, after: &Item) {
        if cursor_of(before) != cursor_of(after) {
            self.positions.clear();
            self.is_edited = true;
            self.edits.extend(cursor_of(after).map(str::to_owned));
            self.has_had_garbage |= cursor_of(after).is_some_and(|cursor| GARBAGE.contains(&cursor));
        }
        for (flag, count) in [("quarantined", "quarantined_acked"), ("pages_skipped", "pages_skipped_acked")] {
            let dismissed = |item: &Item| item.get(count).and_then(Value::as_u64).unwrap_or(0);
            if dismissed(after) > dismissed(before) {
                self.acknowledged.insert(flag, now);
            }
        }
    }

    fn see_commit(&mut self, run: &Process, key: &str, before: &Item, after: &Item) {
        let (stage, is_reset) = (&run.stage, after.contains_key("cursor_reset"));
        let tells_of_a_loss = after.get("cursor_reset").is_some_and(|reset| {
            reset.to_string().contains("its bookmark") || reset.to_string().contains("archive's manifest")
        });
        let may_be_reset = if tells_of_a_loss { self.was_lost } else { self.has_had_garbage };
        stage.require(!is_reset || may_be_reset, || format!("false reset: {key}: {}", after["cursor_reset"]));
        let suspects_expiry = after.get("gap").is_some_and(|gap| gap.to_string().contains("it seems to keep them"));
        let has_aged = after.get("gap").is_some_and(|gap| gap.to_string().contains("grew older than"));
        stage.require(!after.contains_key("chain_broken"), || format!("false tampering: {}", after["chain_broken"]));
        let lacks_a_ledger = after.get("gap").is_some_and(|gap| gap.to_string().contains("before its sweep"));
        self.has_run_without_bookmark |= after.contains_key("ledger") && !after.contains_key("bookmark");
        let may_have_gap = self.has_outlived_retention
            || lacks_a_ledger && self.has_run_without_bookmark && self.was_lost && stage.has_archive
            || has_aged && stage.now() > START + TOO_OLD_FROM
            || self.may_suspect_expiry && suspects_expiry;
        stage.require(may_have_gap || !after.contains_key("gap"), || format!("false gap: {key}: {}", after["gap"]));
        self.has_been_held |= after.contains_key("held");
        if let Some(cursor) = cursor_of(after).filter(|it| is_reset && stage.has_archive && is_garbage(it)) {
            self.refused = Some(cursor.to_owned()).filter(|it| it.starts_with('{'));
            self.learn(cursor, run);
        }
        if cursor_of(before) == cursor_of(after) {
            return;
        }
        let tag = |item: &Item| item.get("bookmark").map(|bookmark| bookmark["tag"].clone());
        let says_so = after.values().any(|value| value.to_string().contains("older than its bookmark"));
        let finds_it_restored =
            is_reset && (says_so || tag(before) != tag(after)) && before.get("ledger") != after.get("ledger");
        if self.was_lost && (finds_it_restored || tag(before).is_none() && tag(after).is_some()) {
            // It has taken up its bookmark, which may be behind a wildcard's seed or a restored cursor.
            self.positions.clear();
            self.forgotten = self.committed.len();
            // The bookmark may have an edit that no run has taken up, or no cursor.
            let is_an_edit = |cursor: &str| is_garbage(cursor) || !cursor.starts_with('{');
            if cursor_of(after).is_none_or(|cursor| is_an_edit(cursor) || Position::of(cursor).is_none()) {
                return;
            }
        }
        let (old, new) = (cursor_of(before).unwrap_or("none"), cursor_of(after).unwrap_or("none"));
        let has_read_it = self.known_to.get(old).is_some_and(|names| names.contains(&run.name));
        stage.require(has_read_it || !self.is_edited, || format!("edit undone: {key}: from {old} to {new}"));
        let position = Position::of(new);
        // Only the source can refuse a token. Until it has answered, a run keeps the edit, in its own spelling.
        if GARBAGE.contains(&old) && position == Some(Position::Token(Some(old.to_owned()))) {
            return self.learn(new, run);
        }
        let was_flagged = is_reset || self.refused.take().is_some_and(|refused| refused == old);
        stage.require(was_flagged || !is_garbage(old), || format!("silent reset: {key}: from {old} to {new}"));
        let goes_on = position.as_ref().is_some_and(|position| position.follows(&self.positions));
        stage.require(goes_on, || format!("cursor went back: {key}: from {old} to {new}"));
        self.positions.extend(position);
        self.committed.push(new.to_owned());
        self.learn(new, run);
        self.is_edited = false;
    }
}

fn is_garbage(cursor: &str) -> bool {
    GARBAGE.contains(&cursor)
        || matches!(Position::of(cursor), Some(Position::Token(Some(it))) if GARBAGE.contains(&&*it))
}

fn cursor_of(item: &Item) -> Option<&str> {
    item.get("cursor")?.as_str()
}

/// Of a cursor in full, or a bare one.
fn time_of(cursor: &str) -> Option<Timestamp> {
    match Position::of(cursor) {
        Some(Position::Ordered(time)) => Timestamp::from_nanosecond(time).ok(),
        _ => cursor.parse().ok(),
    }
}

/// The part of a cursor that must not go back, read with none of the product's code.
#[derive(PartialEq)]
enum Position {
    Ordered(i128),
    /// A Cosmos DB sequence number for each lower bound.
    Slices(BTreeMap<String, u64>),
    Token(Option<String>),
}

impl Position {
    fn of(cursor: &str) -> Option<Self> {
        let cursor: Value = serde_json::from_str(cursor).ok()?;
        let text = |names: &[&str]| names.iter().find_map(|name| cursor[name].as_str());
        if let Some(mark) = text(&["last_created", "last_ts", "mark"]) {
            return mark.parse().ok().or(mark.parse().ok().map(Timestamp::as_nanosecond)).map(Self::Ordered);
        }
        Some(match cursor["etags"].as_object() {
            Some(etags) => {
                Self::Slices(etags.iter().map(|(bound, etag)| (bound.clone(), etag.as_u64().unwrap_or(0))).collect())
            }
            None => Self::Token(text(&["token", "replay_id"]).map(str::to_owned)),
        })
    }

    fn follows(&self, earlier: &[Self]) -> bool {
        match (earlier.last(), self) {
            (Some(Self::Ordered(old)), Self::Ordered(new)) => old <= new,
            (Some(Self::Slices(old)), Self::Slices(new)) => {
                let at = |slices: &BTreeMap<String, u64>, bound: &String| {
                    slices.iter().rev().find(|(lower, _)| *lower <= bound).map(|(_, number)| *number)
                };
                old.keys().chain(new.keys()).all(|bound| at(old, bound) <= at(new, bound))
            }
            // Tokens have no order, but to meet one again is to have gone back.
            (Some(old @ Self::Token(_)), Self::Token(_)) => old == self || !earlier.contains(self),
            (old, _) => old.is_none(),
        }
    }
}
