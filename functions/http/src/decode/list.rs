//! A page's items. Only the first are held; the others are read from the text again whenever they are wanted, so that
//! a long page streams through like a file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use jiff::Timestamp;
use tidemark_core::config::HttpConfig;
use tidemark_core::decode::json::LISTED;
use tidemark_core::model::Mark;
use xxhash_rust::xxh3::xxh3_64;

use super::split::{Others, Raw};
use super::{Item, PackedMarks, Text};

pub(crate) struct List<'a> {
    pub first: Vec<Item<'a>>,
    others: Others<'a>,
    /// Of the others.
    marks: PackedMarks,
    last: Option<Item<'a>>,
    pub count: usize,
    /// The first that an item has.
    pub time: Option<Timestamp>,
    /// Whether some mark is a time that names no zone.
    pub has_local_mark: bool,
    /// For a long page: whether items that are alike must stand together, since all rise or all fall.
    pub is_sorted: bool,
    overlap: Option<Overlap>,
    source: (&'a Text, &'a HttpConfig),
}

/// What a page of items with no id has in common with the pages before.
pub(crate) struct Overlap {
    /// The items that those have had. `None` is all that they share.
    pub repeats: Option<Range<usize>>,
    /// How often each item has come, by its digest.
    pub before: HashMap<u64, u32>,
}

impl Overlap {
    pub(crate) fn is_repeat(&self, index: usize, digest: u64) -> bool {
        self.repeats.as_ref().map_or_else(|| self.before.contains_key(&digest), |these| these.contains(&index))
    }

    fn tell(&self, index: usize, item: &mut Item<'_>) {
        let digest = xxh3_64(item.raw.as_bytes());
        item.is_repeat = self.is_repeat(index, digest);
        item.twins_before = self.before.get(&digest).copied().filter(|_| !item.is_repeat).unwrap_or(0);
    }
}

impl<'a> List<'a> {
    pub(super) fn read(first: Vec<Raw<'a>>, others: Others<'a>, text: &'a Text, config: &'a HttpConfig) -> Self {
        let first: Vec<Item<'a>> = first.into_iter().map(|raw| Item::read(raw, text, config)).collect();
        let (time, has_local_mark) = (first.iter().find_map(Item::time), first.iter().any(|item| item.is_mark_local));
        let (count, marks, source) = (first.len(), PackedMarks::default(), (text, config));
        let mut list = Self {
            first,
            others,
            marks,
            last: None,
            count,
            time,
            has_local_mark,
            is_sorted: false,
            overlap: None,
            source,
        };
        if list.count == LISTED {
            list.survey_others();
        }
        list
    }

    fn survey_others(&mut self) {
        let (mut latest, mut rises, mut falls) = (None, false, false);
        let mut follow = |item: &Item<'_>| {
            let (before, own) = (latest, item.order());
            // One with neither a mark nor a time may stand anywhere.
            rises |= own.is_none() || before.is_some() && own > before;
            falls |= own.is_none() || own < before;
            latest = own;
        };
        self.first.iter().for_each(&mut follow);
        for item in self.others.map(|raw| Item::read(raw, self.source.0, self.source.1)) {
            follow(&item);
            item.mark.into_iter().for_each(|mark| self.marks.push(mark));
            (self.count, self.time) = (self.count + 1, self.time.or(item.time()));
            self.has_local_mark |= item.is_mark_local;
            self.last = Some(item);
        }
        self.is_sorted = !(rises && falls);
    }

    pub(crate) fn set_overlap(&mut self, overlap: Overlap) {
        self.first.iter_mut().enumerate().for_each(|(index, item)| overlap.tell(index, item));
        self.last.iter_mut().for_each(|last| overlap.tell(self.count - 1, last));
        self.overlap = Some(overlap);
    }

    fn others(&self) -> impl Iterator<Item = Item<'a>> + Send + '_ {
        self.others.enumerate().map(|(index, raw)| {
            let mut item = Item::read(raw, self.source.0, self.source.1);
            self.overlap.iter().for_each(|overlap| overlap.tell(self.first.len() + index, &mut item));
            item
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Cow<'_, Item<'a>>> {
        self.first.iter().map(Cow::Borrowed).chain(self.others().map(Cow::Owned))
    }

    /// The items that are held, and then the others, some thousands at a time. The first piece may be empty.
    pub(crate) fn pieces(&self) -> Box<dyn Iterator<Item = Cow<'_, [Item<'a>]>> + Send + '_> {
        let mut others = self.others();
        let next = move || Some(Vec::from_iter(others.by_ref().take(LISTED / 4))).filter(|piece| !piece.is_empty());
        Box::new([Cow::Borrowed(&self.first[..])].into_iter().chain(std::iter::from_fn(next).map(Cow::Owned)))
    }

    /// Each item's text.
    pub(crate) fn raws(&self) -> impl Iterator<Item = &'a str> + '_ {
        self.first.iter().map(|item| item.raw).chain(self.others.map(Raw::text))
    }

    pub(crate) fn last(&self) -> Option<&Item<'a>> {
        self.last.as_ref().or(self.first.last())
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = Mark> + Clone {
        self.first.iter().filter_map(|item| item.mark).chain(self.marks.iter())
    }
}
