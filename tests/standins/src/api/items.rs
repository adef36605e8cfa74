//! What an API holds, and how a page of it is selected.

use std::borrow::Cow;
use std::ops::Bound;

use jiff::{SignedDuration, Timestamp};

use super::settings::{Order, TimeFormat};

/// One event. Each API writes it in its own way, unless it has a text of its own.
#[derive(Clone, Debug)]
pub struct Item {
    pub(super) id: i128,
    pub(super) time: Timestamp,
    pub(super) text: Option<String>,
    visible_from: Timestamp,
}

impl Item {
    /// An item that shows as soon as it is added, whatever its time.
    pub fn new(id: impl Into<i128>, time: Timestamp) -> Self {
        Self { id: id.into(), time, text: None, visible_from: Timestamp::MIN }
    }

    /// Hides it until then.
    pub fn visible_from(self, visible_from: Timestamp) -> Self {
        Self { visible_from, ..self }
    }

    /// Serves exactly this text, JSON or not. The id and the time still decide where.
    pub fn text(self, text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..self }
    }
}

/// What a listing is sorted by. Ties keep the order in which they were added.
#[derive(Clone, Copy)]
pub(super) enum SortKey {
    Id,
    Time(TimeFormat),
    Arrival,
}

impl SortKey {
    fn of(self, item: &Item) -> i128 {
        match self {
            Self::Id => item.id,
            Self::Time(format) => format.truncate(item.time),
            Self::Arrival => item.visible_from.as_nanosecond(),
        }
    }
}

/// An item's sort key and serial number, which stay valid as others come and go.
pub(super) type Place = (i128, usize);

pub(super) struct Query {
    pub key: SortKey,
    pub from: Bound<i128>,
    pub to: Bound<i128>,
    pub order: Order,
    /// The last item of the page before.
    pub after: Option<Place>,
    pub skip: usize,
    pub limit: usize,
}

impl Query {
    pub(super) fn all(key: SortKey, limit: usize) -> Self {
        let (from, to) = (Bound::Unbounded, Bound::Unbounded);
        Self { key, from, to, order: Order::OldestFirst, after: None, skip: 0, limit }
    }
}

pub(super) struct Page<'a> {
    pub items: Vec<Cow<'a, Item>>,
    pub last: Option<Place>,
    pub has_more: bool,
    /// How many items match, from this page's token on.
    pub matching: usize,
}

impl Page<'_> {
    /// Where the next page starts, if there is one.
    pub(super) fn next(&self) -> Option<Place> {
        self.last.filter(|_| self.has_more)
    }

    pub(super) fn texts(&self, write: impl Fn(&Item) -> String) -> Vec<String> {
        self.items.iter().map(|item| item.text.clone().unwrap_or_else(|| write(item))).collect()
    }

    pub(super) fn array(&self, write: impl Fn(&Item) -> String) -> String {
        format!("[{}]", self.texts(write).join(","))
    }
}

pub(super) enum Items {
    /// By serial number, with gaps where items were deleted.
    Stored(Vec<Option<Item>>),
    Generated {
        count: usize,
        first: Timestamp,
        step: SignedDuration,
    },
}

impl Default for Items {
    fn default() -> Self {
        Self::Stored(Vec::new())
    }
}

impl Items {
    pub(super) fn extend(&mut self, items: impl IntoIterator<Item = Item>, now: Timestamp) {
        let arrive = |item: Item| Some(Item { visible_from: item.visible_from.max(now), ..item });
        self.stored().extend(items.into_iter().map(arrive));
    }

    pub(super) fn remove(&mut self, id: i128) {
        for slot in self.stored() {
            slot.take_if(|item| item.id == id);
        }
    }

    fn stored(&mut self) -> &mut Vec<Option<Item>> {
        let Self::Stored(items) = self else { panic!("generated items cannot be changed") };
        items
    }

    pub(super) fn select(&self, query: &Query, now: Timestamp) -> Page<'_> {
        match self {
            Self::Stored(items) => {
                let present = items.iter().enumerate().filter_map(|(serial, item)| Some((serial, item.as_ref()?)));
                let visible = present.filter(|(_, item)| item.visible_from <= now);
                let mut rows: Vec<_> = visible.map(|(serial, item)| ((query.key.of(item), serial), item)).collect();
                rows.sort_by_key(|(place, _)| *place);
                cut(query, rows.len(), |index| (rows[index].0, Cow::Borrowed(rows[index].1)))
            }
            Self::Generated { count, first, step } => cut(query, *count, |index| {
                let time = *first + *step * i32::try_from(index).expect("fewer than 2^31 items");
                let item = Item::new(index as i128 + 1, time).visible_from(time);
                ((query.key.of(&item), index), Cow::Owned(item))
            }),
        }
    }
}

/// Takes a page out of `count` sorted rows, looking at few others.
fn cut<'a>(query: &Query, count: usize, row: impl Fn(usize) -> (Place, Cow<'a, Item>)) -> Page<'a> {
    let count_while = |holds: &dyn Fn(Place) -> bool| {
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) = if holds(row(middle).0) { (middle + 1, high) } else { (low, middle) };
        }
        low
    };
    let is_ascending = query.order == Order::OldestFirst;
    let start = count_while(&|place| {
        let is_below = match query.from {
            Bound::Included(from) => place.0 < from,
            Bound::Excluded(from) => place.0 <= from,
            Bound::Unbounded => false,
        };
        is_below || is_ascending && query.after.is_some_and(|after| place <= after)
    });
    let end = count_while(&|place| {
        let is_within = match query.to {
            Bound::Included(to) => place.0 <= to,
            Bound::Excluded(to) => place.0 < to,
            Bound::Unbounded => true,
        };
        is_within && (is_ascending || query.after.is_none_or(|after| place < after))
    });
    let matching = end.saturating_sub(start);
    let ranks = (query.skip..matching).take(query.limit);
    let (places, items): (Vec<_>, Vec<_>) =
        ranks.map(|rank| row(if is_ascending { start + rank } else { end - 1 - rank })).unzip();
    Page { has_more: query.skip.saturating_add(items.len()) < matching, last: places.last().copied(), items, matching }
}
