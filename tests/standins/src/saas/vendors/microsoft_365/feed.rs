//! Subscriptions, and the blobs that events are packed into.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeBounds};

use jiff::{SignedDuration, Timestamp};

use crate::saas::call::Call;
use crate::saas::log::{Place, Row, Scan, Window};
use crate::saas::time::truncate;
use crate::saas::{State, Trap};

const EVENTS_IN_A_BLOB: usize = 20;
/// The events of a blob were stored within this long of each other.
const GATHERING: SignedDuration = SignedDuration::from_mins(1);
const LISTING_DELAY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(in crate::saas) struct Feeds {
    pub(super) by_stream: [Feed; super::CONTENT_TYPES.len()],
    /// The blob that [`Trap::BlobGarbled`] has picked.
    pub(super) garbled: Option<(usize, Place)>,
}

impl Feeds {
    pub(in crate::saas) fn subscribe_all(&mut self) {
        self.by_stream.iter_mut().for_each(|feed| feed.enable(Timestamp::MIN));
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Subscription {
    #[default]
    None,
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Served,
    Expired,
    Missing,
}

pub(super) struct Blob {
    pub rows: Vec<Row>,
    pub fate: Fate,
    /// When it shows in listings. It is settled by the first listing that could hold it.
    listed_from: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Feed {
    pub subscription: Subscription,
    pub last_start: Option<Timestamp>,
    /// By the time of creation and a serial number.
    pub blobs: BTreeMap<Place, Blob>,
    enabled_since: Timestamp,
    /// The last row that is in a blob.
    packed: Option<Place>,
}

impl Feed {
    pub(super) fn enable(&mut self, since: Timestamp) {
        (self.subscription, self.enabled_since) = (Subscription::Enabled, since);
    }

    fn insert(&mut self, created: Timestamp, rows: Vec<Row>, fate: Fate) {
        let place = (truncate(created, 3), self.blobs.len() as u64 + 1);
        self.blobs.insert(place, Blob { rows, fate, listed_from: None });
    }
}

/// Packs the events that have been stored since the last call. Those of a time with no subscription are lost.
pub(super) fn catch_up(call: &mut Call) {
    let disables = call.springs(Trap::SubscriptionDisabled);
    let State { feeds, log, armed, .. } = &mut *call.state;
    for (stream, feed) in feeds.by_stream.iter_mut().enumerate() {
        if feed.subscription != Subscription::Enabled {
            continue;
        }
        let window = (Bound::Included(feed.enabled_since), Bound::Unbounded);
        let mut rows = log.scan(Scan { stream, after: feed.packed, ..Scan::oldest_first(window) }, call.now).peekable();
        while let Some(first) = rows.next() {
            let near = std::iter::from_fn(|| rows.next_if(|row| row.stored <= first.stored + GATHERING));
            let mut packed: Vec<_> = [first].into_iter().chain(near).take(EVENTS_IN_A_BLOB).collect();
            let last = packed[packed.len() - 1];
            if let Some(earlier) = feed.blobs.values().rfind(|blob| !blob.rows.is_empty())
                && armed.remove(&Trap::RepeatedEvents)
            {
                packed.extend(earlier.rows.iter().take(3));
            }
            feed.insert(last.stored, packed, Fate::Served);
            feed.packed = Some(last.place);
        }
        if disables {
            feed.subscription = Subscription::Disabled;
        }
    }
}

/// The first blobs that were created in the window and come after a place.
pub(super) fn list(call: &mut Call, stream: usize, window: Window, after: Option<Place>, most: usize) -> Vec<Place> {
    let State { feeds, armed, .. } = &mut *call.state;
    let feed = &mut feeds.by_stream[stream];
    let is_wanted = |place: &Place| window.contains(&place.0) && after.is_none_or(|after| after < *place);
    if let Some(&(created, _)) = feed.blobs.keys().find(|place| is_wanted(place)) {
        for (trap, fate) in [(Trap::ExpiredBlobListed, Fate::Expired), (Trap::MissingBlobListed, Fate::Missing)] {
            if armed.remove(&trap) {
                feed.insert(created, Vec::new(), fate);
            }
        }
    }
    let listed = feed.blobs.iter_mut().filter(|(place, _)| is_wanted(place)).filter_map(|(place, blob)| {
        let settle = || if armed.remove(&Trap::BlobListedLate) { call.now + LISTING_DELAY } else { call.now };
        (*blob.listed_from.get_or_insert_with(settle) <= call.now).then_some(*place)
    });
    listed.take(most).collect()
}
