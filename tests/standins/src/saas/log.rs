//! The stored events, and how a page of them is selected.

use std::collections::BTreeMap;
use std::ops::Bound;

use jiff::Timestamp;

use super::Event;
use super::time::truncate;
use crate::api::BareListing;

/// A row's sort key and serial number, which stay valid as others arrive. Serial numbers start at 1.
pub(super) type Place = (Timestamp, u64);
/// Before every row.
pub(super) const START: Place = (Timestamp::UNIX_EPOCH, 0);

pub(super) type Window = (Bound<Timestamp>, Bound<Timestamp>);
pub(super) const ALL_TIME: Window = (Bound::Unbounded, Bound::Unbounded);

/// What a vendor sorts by. Ties keep the order in which they were added.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SortKey {
    /// The event's time, to so many digits of a second.
    Time(u32),
    Storage,
    Serial,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    OldestFirst,
    NewestFirst,
}

/// A stored event.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub stream: usize,
    pub place: Place,
    /// What the vendor's id is made from.
    pub id: u64,
    /// How many rows with the same sort key came before.
    pub tie: u64,
    pub number: u64,
    pub time: Timestamp,
    pub stored: Timestamp,
    pub is_failed: bool,
}

impl Row {
    pub(super) fn probe(&self) -> String {
        format!("probe-{}-end", self.number)
    }

    pub(super) fn user(&self) -> &'static str {
        ["ann", "bo", "chidi", "dana", "emre"][(self.number % 5) as usize]
    }

    pub(super) fn email(&self) -> String {
        format!("{}@example.com", self.user())
    }

    pub(super) fn user_id(&self) -> u64 {
        1000 + self.number % 5
    }

    pub(super) fn address(&self) -> String {
        format!("203.0.113.{}", 1 + self.number % 250)
    }

    pub(super) fn guid(&self) -> String {
        guid(self.id)
    }

    pub(super) fn outcome<T>(&self, success: T, failure: T) -> T {
        if self.is_failed { failure } else { success }
    }
}

/// Scrambled at the front, so that ids do not sort by age, and with the number in hex at the end.
pub(super) fn guid(number: u64) -> String {
    format!("{:08x}-5b1c-4e7a-9f3d-{number:012x}", number.wrapping_mul(0x9e37_79b9) as u32)
}

/// Which rows are wanted. The window is of sort keys.
#[derive(Clone, Copy)]
pub(super) struct Scan {
    pub stream: usize,
    pub window: Window,
    pub order: Order,
    /// The last row of the page before.
    pub after: Option<Place>,
}

impl Scan {
    pub(super) fn oldest_first(window: Window) -> Self {
        Self { stream: 0, window, order: Order::OldestFirst, after: None }
    }

    pub(super) fn newest_first(window: Window) -> Self {
        Self { order: Order::NewestFirst, ..Self::oldest_first(window) }
    }
}

#[derive(Default)]
pub(super) struct Page {
    pub rows: Vec<Row>,
    pub has_more: bool,
}

impl Page {
    pub(super) fn of(mut rows: impl Iterator<Item = Row>, size: usize) -> Self {
        Self { rows: rows.by_ref().take(size).collect(), has_more: rows.next().is_some() }
    }

    pub(super) fn last(&self) -> Option<Place> {
        self.rows.last().map(|row| row.place)
    }

    /// Where the next page starts, if there is one.
    pub(super) fn next(&self) -> Option<Place> {
        self.last().filter(|_| self.has_more)
    }

    pub(super) fn truncate(&mut self, size: usize) {
        self.has_more |= self.rows.len() > size;
        self.rows.truncate(size);
    }

    pub(super) fn write(&self, write: impl Fn(&Row) -> serde_json::Value) -> serde_json::Value {
        self.rows.iter().map(write).collect()
    }
}

#[derive(Default)]
pub(super) struct Log {
    rows: BTreeMap<(usize, Place), Row>,
    places: Vec<Place>,
    last_read: Option<Timestamp>,
    /// By stream, for the vendors that [`crate::api`] lists.
    pub borrowed: BTreeMap<usize, BareListing>,
}

impl Log {
    pub(super) fn add(&mut self, stream: usize, event: Event, sort_key: SortKey, now: Timestamp) -> Row {
        let Event { number, time, visible_from, is_failed } = event;
        let stored = visible_from.unwrap_or(time.min(now)).max(self.last_read.unwrap_or(Timestamp::MIN).min(now));
        let key = match sort_key {
            SortKey::Time(digits) => truncate(time, digits),
            SortKey::Storage => stored,
            SortKey::Serial => START.0,
        };
        let id = self.places.len() as u64 + 1;
        let place = (key, id);
        let tie = self.rows.range((stream, (key, 0))..(stream, place)).next_back().map_or(0, |(_, row)| row.tie + 1);
        let row = Row { stream, place, id, tie, number, time, stored, is_failed };
        self.places.push(place);
        self.rows.insert((stream, place), row);
        row
    }

    pub(super) fn note_read(&mut self, now: Timestamp) {
        self.last_read = Some(now);
    }

    pub(super) fn place_of(&self, serial: u64) -> Option<Place> {
        self.places.get(usize::try_from(serial).ok()?.checked_sub(1)?).copied()
    }

    /// The rows that are stored by `now`.
    pub(super) fn scan(&self, scan: Scan, now: Timestamp) -> impl Iterator<Item = Row> + '_ {
        let mut low = match scan.window.0 {
            Bound::Included(time) => (time, 0),
            Bound::Excluded(time) => (time, u64::MAX),
            Bound::Unbounded => (Timestamp::MIN, 0),
        };
        let mut high = match scan.window.1 {
            Bound::Included(time) => (time, u64::MAX),
            Bound::Excluded(time) => (time, 0),
            Bound::Unbounded => (Timestamp::MAX, 0),
        };
        match (scan.after, scan.order) {
            (Some(after), Order::OldestFirst) => low = low.max(after),
            (Some(after), Order::NewestFirst) => high = high.min(after),
            (None, _) => {}
        }
        let between = (Bound::Excluded((scan.stream, low)), Bound::Excluded((scan.stream, high)));
        let mut range = if low < high { self.rows.range(between) } else { Default::default() };
        std::iter::from_fn(move || if scan.order == Order::OldestFirst { range.next() } else { range.next_back() })
            .map(|(_, row)| *row)
            .filter(move |row| row.stored <= now)
    }
}
