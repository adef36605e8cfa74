//! Where two pages of items without ids meet. An item that is on both was either given twice, or has an identical twin.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidemark_core::decode::json::text_of;
use tidemark_core::model::Fault;
use tidemark_core::model::time::{TimeExt, read_time};
use xxhash_rust::xxh3::xxh3_64;

use super::Pointer;
use crate::api::Api;
use crate::decode::{Habits, Item, Items, Overlap, Text, key_of};

/// A cursor carries the last so many items of a page.
const MOST_CARRIED: usize = 16;
/// A run remembers the last so many.
const MOST_REMEMBERED: usize = 100_000;
/// More pages of one and the same item are a loop.
const MOST_PAGES_ALIKE: usize = 1000;
/// Added to a page's number or offset, this is past the end of any list.
const FAR: u64 = 1_000_000;

/// The end of the page before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Seam {
    /// Each item's digest, and how many such items the list has had.
    items: Vec<(u64, u32)>,
    /// How many items that page repeated of the one before it.
    overlap: usize,
    /// Its number or offset.
    number: Option<u64>,
}

/// The page after a seam.
struct Next<'a> {
    api: &'a Api,
    pointer: Option<&'a Pointer>,
    window: &'a [(String, Value)],
    page: &'a Items<'a>,
    digests: &'a [u64],
}

impl Seam {
    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// What a later run needs. A guess at a hidden value could be tested against a digest, so then the engine's count
    /// of the redacted items has to do.
    pub(crate) fn carried(&self, api: &Api) -> Self {
        let last = &self.items[self.items.len().saturating_sub(MOST_CARRIED)..];
        if api.may_quote { Self { items: last.to_vec(), ..*self } } else { Self::default() }
    }

    /// Tells each item of `page`, which is at `pointer` in `window`, what it is to the pages before, and moves on to its end.
    pub(crate) async fn join(
        &mut self,
        page: &mut Items<'_>,
        (api, pointer, window): (&Api, Option<&Pointer>, &[(String, Value)]),
        habits: &mut Habits,
    ) -> Result<(), Fault> {
        let ids = &api.config.id_field;
        let lacks_an_id = |item: &Item<'_>| item.record.iter().any(|record| key_of(record, ids).is_none());
        let may_have_twins =
            ids.is_empty() || api.config.paging.never_overlaps && page.items.iter().any(|it| lacks_an_id(&it));
        if page.count() == 0 || !may_have_twins {
            return Ok(());
        }
        habits.pages_lie_apart |= api.config.paging.never_overlaps;
        let (digests, before) = (digests_of(page), HashMap::<u64, u32>::from_iter(self.items.iter().copied()));
        let repeats = self.repeats(&Next { api, pointer, window, page, digests: &digests }, &before, habits).await?;
        let (overlap, last) = (Overlap { repeats, before }, &digests[digests.len().saturating_sub(MOST_REMEMBERED)..]);
        let earlier = |digest: &u64| (*digest, overlap.before.get(digest).copied().unwrap_or(0));
        let mut counts: HashMap<u64, u32> = last.iter().map(earlier).collect();
        self.overlap = 0;
        for (index, digest) in digests.iter().enumerate() {
            match overlap.is_repeat(index, *digest) {
                true => self.overlap += 1,
                false => counts.get_mut(digest).into_iter().for_each(|count| *count = count.saturating_add(1)),
            }
        }
        self.items = last.iter().map(|digest| (*digest, counts[digest].max(1))).collect();
        page.items.set_overlap(overlap);
        self.number = api.config.paging.r#type.is_numbered().then(|| api.number_of(pointer));
        Ok(())
    }

    /// As [`Overlap::repeats`]. Where the evidence leaves it open, an item that has a twin on one page is taken to have more on the other.
    async fn repeats(
        &self,
        next: &Next<'_>,
        before: &HashMap<u64, u32>,
        habits: &mut Habits,
    ) -> Result<Option<Range<usize>>, Fault> {
        let mut shared: HashMap<u64, u32> = HashMap::new();
        next.digests.iter().filter(|it| before.contains_key(it)).for_each(|it| *shared.entry(*it).or_default() += 1);
        if shared.is_empty() {
            habits.pages_lie_apart |= !self.is_empty();
            return Ok(Some(0..0));
        }
        let end = (1..=next.digests.len()).rev().find(|end| self.ends_like(&next.digests[..*end])).unwrap_or(0);
        let alike = end.saturating_sub(self.items.len())..end;
        let spans_times = {
            let mut times = next.page.items.iter().skip(alike.start).take(alike.len()).map(|item| item.time());
            times.next().is_some_and(|first| times.any(|time| time != first))
        };
        let starts_again = !habits.pages_lie_apart && (1..self.items.len()).contains(&end) && next.starts_at_its_time();
        if spans_times || starts_again {
            habits.pages_lie_apart = false;
            return Ok(Some(alike));
        }

        let has_twins = shared.iter().any(|(digest, count)| *count > 1 || before[digest] > 1);
        let is_same_page = end == next.digests.len() && end >= self.items.len();
        if is_same_page {
            let is_endless = before.values().any(|count| *count as usize > MOST_PAGES_ALIKE * end);
            if is_endless || !has_twins && end > 1 || next.comes_for_any_number().await? {
                return Ok(None);
            }
        }
        if !has_twins && !habits.pages_lie_apart {
            return Ok(None);
        }
        let overlap = match self.number {
            Some(number) => self.shift(next, number).await?,
            None => Some(self.overlap),
        };
        Ok(match overlap.filter(|overlap| next.digests.get(..*overlap).is_some_and(|start| self.ends_like(start))) {
            Some(overlap) => Some(overlap.saturating_sub(self.items.len())..overlap),
            None if has_twins => Some(0..0),
            None => None,
        })
    }

    /// As far as the shorter of the two goes.
    fn ends_like(&self, digests: &[u64]) -> bool {
        self.items.iter().rev().zip(digests.iter().rev()).all(|((own, _), other)| own == other)
    }

    /// How many items newer ones have pushed off the numbered page before, since it was read.
    async fn shift(&self, next: &Next<'_>, number: u64) -> Result<Option<usize>, Fault> {
        let (now, then) = (next.page_at(number).await?, Vec::from_iter(self.items.iter().map(|(digest, _)| *digest)));
        Ok((0..then.len()).find(|shift| now.ends_with(&then[..then.len() - shift])))
    }
}

impl Next<'_> {
    /// Whether its link or token is the time of its first item, so that it has all the items of that time.
    fn starts_at_its_time(&self) -> bool {
        let Some(Pointer::Url(text) | Pointer::Token(text)) = self.pointer else { return false };
        let own = self.page.items.first.first().and_then(Item::time).map(TimeExt::whole_second);
        let query = text.split_once('?').map_or("", |(_, query)| query);
        let mut values = url::form_urlencoded::parse(query.as_bytes()).map(|(_, value)| value).chain([text.into()]);
        let is_own = |value: &str| read_time(value).map(TimeExt::whole_second) == own;
        // A link that only repeats the window's bound says nothing of where its page starts.
        let is_the_bound = self.window.iter().any(|(_, bound)| is_own(&text_of(&bound.to_string())));
        own.is_some() && !is_the_bound && values.any(|value| is_own(&value))
    }

    /// Whether the API ignores the page's number, or repeats its last page.
    async fn comes_for_any_number(&self) -> Result<bool, Fault> {
        let Some(Pointer::Number(number)) = self.pointer else { return Ok(false) };
        Ok(self.page_at(number.saturating_add(FAR)).await? == self.digests)
    }

    /// Empty if it cannot be had.
    async fn page_at(&self, number: u64) -> Result<Vec<u64>, Fault> {
        let reply = self.api.glance(&self.api.ask_for(Some(&Pointer::Number(number)), self.window.to_vec())).await?;
        let text = Text::of(&reply);
        let page = Items::parse(&text, self.api).ok().filter(|_| reply.status().is_success());
        Ok(page.as_ref().map(digests_of).unwrap_or_default())
    }
}

fn digests_of(page: &Items<'_>) -> Vec<u64> {
    page.items.raws().map(|raw| xxh3_64(raw.as_bytes())).collect()
}
