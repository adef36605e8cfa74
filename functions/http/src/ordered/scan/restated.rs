//! One item that comes back changed is news. When its neighbours have all changed too, it is the way of writing them
//! that has: a field such as an age has moved on, or `transforms` were edited.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tidemark_core::model::Taken;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};

use super::Scan;
use crate::api::Api;
use crate::decode::{Item, Items, Text};
use crate::handover::compare;

/// So many changed items in a row, each with a mark of its own, are no coincidence.
const IN_A_ROW: usize = 3;
/// How far back neighbours are looked for, where a page has too few.
const EARLIER: Duration = Duration::from_hours(48);
const LOWER: i128 = 1000;
/// Items that share a key and a mark stand closer together than this.
const MOST_MET: usize = 400_000;

/// What one scan knows of it.
#[derive(Default)]
pub(super) struct Restatements {
    /// `None` until a page has shown it, or earlier items have been asked for.
    are_going_on: Option<bool>,
    /// The content of each key and mark that was read again. Another content beside it is another item.
    met: HashMap<u64, u64>,
}

impl Scan<'_, '_> {
    /// The names of the items that have been delivered, and are only written in another way now.
    pub(super) async fn restated_among(&mut self, wanted: &[&Item<'_>]) -> Result<HashSet<u64>, Fault> {
        let api = &*self.feed.api;
        let mut candidates = alone_under_their_name(wanted.iter().copied(), api);
        candidates.retain(|(item, (name, content))| {
            self.is_read_again(item) && self.restatements.met.get(name).is_none_or(|met| met == content)
        });
        if self.restatements.are_going_on != Some(true) {
            let (lowest_changed, is_shown) = self.compare(&candidates);
            if is_shown {
                self.restatements.are_going_on = Some(true);
            } else if let (Some(mark), None) = (lowest_changed, self.restatements.are_going_on) {
                self.restatements.are_going_on = Some(self.is_shown_before(mark).await?);
            }
        }
        let names = candidates.into_iter().map(|(_, (name, _))| name);
        Ok(if self.restatements.are_going_on == Some(true) { names.collect() } else { HashSet::new() })
    }

    pub(super) fn note_met(&mut self, wanted: &[&Item<'_>]) {
        if self.restatements.met.len() > MOST_MET {
            self.restatements.met.clear();
        }
        for item in wanted {
            let digests = self.is_read_again(item).then(|| item.name_and_content(&self.feed.api)).flatten();
            if let Some((name, content)) = digests {
                self.restatements.met.entry(name).or_insert(content);
            }
        }
    }

    fn is_read_again(&self, item: &Item<'_>) -> bool {
        self.reread_from.is_some() || item.mark <= Some(self.cursor.mark)
    }

    /// The lowest mark of an item that has changed, and whether enough in a row have.
    fn compare(&mut self, items: &[Named<'_, '_>]) -> (Option<Mark>, bool) {
        let mut known =
            Vec::from_iter(items.iter().map(|(item, _)| (compare(item, &self.feed.api, self.reading), item.mark)));
        known.retain(|(taken, _)| *taken != Taken::New);
        known.dedup();
        let has_changed = |(taken, _): &(Taken, Option<Mark>)| *taken == Taken::Changed;
        let lowest = known.iter().filter(|it| has_changed(it)).filter_map(|(_, mark)| *mark).min();
        let is_older_the_same = known.iter().any(|it| !has_changed(it) && it.1 < lowest);
        (lowest, !is_older_the_same && known.windows(IN_A_ROW).any(|row| row.iter().all(has_changed)))
    }

    /// Whether the items before `mark` show it.
    async fn is_shown_before(&mut self, mark: Mark) -> Result<bool, Fault> {
        let since = match mark {
            Mark::Time(time) => Mark::Time(time.minus(self.feed.max_span().map_or(EARLIER, |span| span / 2))),
            Mark::Integer(number) => Mark::Integer(number - LOWER),
            other => other,
        };
        let api = &*self.feed.api;
        let reply = api.glance(&self.feed.first_page(since.max(self.cursor.floor()), self.until)).await?;
        let text = Text::of(&reply);
        let Some(page) = Items::parse(&text, api).ok().filter(|_| reply.status().is_success()) else {
            return Ok(false);
        };
        let items = alone_under_their_name(page.items.first.iter(), api);
        let positions = || items.iter().map(|(item, _)| item.position());
        let (Some(first), Some(last)) = (positions().min(), positions().max()) else { return Ok(false) };
        self.reading.repeats().expect_too(first..last.saturating_add(1)).await?;
        Ok(self.compare(&items).1)
    }
}

/// With [`Item::name_and_content`].
type Named<'p, 'a> = (&'p Item<'a>, (u64, u64));

/// Among items that share a key and a mark, a changed one cannot be told from one that has joined them.
fn alone_under_their_name<'p, 'a>(items: impl Iterator<Item = &'p Item<'a>>, api: &Api) -> Vec<Named<'p, 'a>> {
    let mut named = Vec::from_iter(items.filter_map(|item| Some((item, item.name_and_content(api)?))));
    let mut counts: HashMap<u64, usize> = HashMap::new();
    named.iter().for_each(|(_, (name, _))| *counts.entry(*name).or_default() += 1);
    named.retain(|(_, (name, _))| counts[name] == 1);
    named
}
