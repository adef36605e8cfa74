//! Big Objects: newest first, keyed on EventIdentifier, since Id is a constant.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::decode::json::{Element, Record};
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::net::Page;
use tidemark_core::source::Opened;
use tidemark_core::source::window::{Order, Window, WindowReader};
use tidemark_salesforce::{ApiError, Pages, Slices, soql};

use crate::instants::{self, End, InstantReader, TICK};
use crate::object::{BIG_OBJECT_KEY as KEY, Object, SMALLEST_CAP, version};

pub(crate) struct BigObject(pub Object);

/// The window has been read from its end down to here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resume {
    /// Exclusive.
    before: Timestamp,
    /// The keys that are left of the instant just below `before`, while that is being split.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keys: Option<Keys>,
}

/// A half-open range of keys, in the server's own order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<String>,
}

impl Keys {
    /// The lower part of this range, or the upper, cut at one of the `keys` that were found in it.
    fn cut_among(&self, mut keys: Vec<String>, from_the_top: bool) -> Option<Self> {
        // Keys that came in order are one end of the range, and nearly all of them fit in a part.
        let is_rising = keys.is_sorted();
        keys.sort();
        keys.dedup();
        let lower_end = if is_rising { keys.len().saturating_sub(1) } else { keys.len() / 2 };
        let at = if from_the_top { 1 } else { lower_end };
        let key =
            Some(keys.get(at.max(1))?.clone()).filter(|key| ![&self.from, &self.until].contains(&&Some(key.clone())));
        key.is_some().then(|| {
            if from_the_top { Self { from: key, ..self.clone() } } else { Self { until: key, ..self.clone() } }
        })
    }
}

impl WindowReader for BigObject {
    type Resume = Resume;
    type Notes = Slices;

    fn order(&self) -> Order {
        Order::NewestFirst
    }

    fn retention(&self) -> Option<Duration> {
        self.0.config.retention
    }

    async fn open(&self) -> Result<Opened, Fault> {
        self.0.open().await
    }

    async fn read(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let field = self.0.time_field();
        loop {
            let Resume { before, keys } =
                window.resume().cloned().unwrap_or(Resume { before: window.until(), keys: None });
            if let Some(keys) = keys {
                self.split(before.minus(TICK), keys, window).await?;
                continue;
            }
            if before <= window.from() {
                return Ok(());
            }
            let from = before.minus(window.notes().width()).max(window.from());
            let conditions = self.0.between(from, before);
            let pages = self.0.select(&conditions, &format!("ORDER BY {field} DESC"));
            match instants::read(self, pages, before.elapsed_since(from), window).await? {
                End::Drained => {
                    let is_last = from == window.from() && !window.has_more_after();
                    window.notes().succeeded(is_last);
                    self.passed(from, window).await?;
                }
                End::Doubtful => {}
                End::Tie(instant) => self.split(instant, Keys::default(), window).await?,
                End::Refused(error) => {
                    window.notes().narrow_finely(error, from, before)?;
                    window.save().await?;
                }
            }
        }
    }
}

impl InstantReader for BigObject {
    fn object(&self) -> &Object {
        &self.0
    }

    fn may_follow(earlier: Timestamp, later: Timestamp) -> bool {
        later < earlier
    }

    fn hand_over(&self, records: &[Record<'_>], instant: Timestamp, window: &mut Window<'_, '_, Self>) {
        let (version, mut uses) = (version(instant), HashMap::<_, usize>::new());
        records.iter().filter_map(|record| record.text(KEY)).for_each(|key| *uses.entry(key).or_default() += 1);
        for record in records {
            let envelope = self.0.envelope(record, instant);
            match record.text(KEY) {
                Some(key) if window.was_shipped(&key, instant) => continue,
                Some(key) if uses.get(&key) == Some(&1) => window.reading.hand_over(envelope.key(&key, &version)),
                Some(key) => window.reading.hand_over(envelope.key(&key, &version).key_is_shared()),
                None => window.reading.hand_over(envelope),
            };
        }
    }

    async fn passed(&self, instant: Timestamp, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        window.still_to_read(window.from(), instant);
        window.advance(window.from(), Some(Resume { before: instant, keys: None })).await
    }
}

impl BigObject {
    /// Reads one instant by ranges of keys, each small enough to be seen whole. The ranges are cut at keys
    /// that the server gave and compared by the server, so nothing rests on the order of ties.
    async fn split(&self, instant: Timestamp, mut left: Keys, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        // Each is a part of the one before it, and shares an end with `left`.
        let mut parts: Vec<Keys> = Vec::new();
        let mut from_the_top = false;
        // A hidden key makes rows of different ranges alike, and has no place in the cursor.
        let is_key_hidden = window.reading.hides_key(KEY);
        window.reading.ranks().restart();
        if is_key_hidden {
            window.expect_repeats_at(instant).await?;
        }
        loop {
            let part = parts.last().unwrap_or(&left).clone();
            let (mut pages, page) = match self.first_page(instant, &part).await {
                Err(error) if is_unsupported(&error) => return self.read_unsplit(instant, window).await,
                other => other?,
            };
            let rows = pages.rows_however_few(&page)?;
            let texts = Vec::from_iter(rows.iter().map(Element::text));
            let records = instants::all_at(self, instant, rows, window)?;
            if !self.0.is_surely_whole(&pages) {
                let may_be_cut = pages.next_path().is_some() || pages.is_short() || pages.given() >= SMALLEST_CAP;
                // A row that was set aside takes up a place in its range too.
                let keys: Option<Vec<String>> = texts.into_iter().map(key_of).collect();
                let keys = at_least_two(keys.unwrap_or_default(), pages).await?;
                if parts.is_empty() {
                    from_the_top = !keys.is_sorted() && keys.iter().rev().is_sorted();
                }
                if let Some(smaller) = part.cut_among(keys, from_the_top) {
                    parts.push(smaller);
                    continue;
                }
                if may_be_cut {
                    let why = format!("they cannot be split by {KEY}, and the server may not have given them all");
                    return Err(Fault::Failed(format!(
                        "{} or more rows share the time {instant}; {why}",
                        records.len()
                    )));
                }
            }
            self.hand_over(&records, instant, window);
            let Some(done) = parts.pop() else { return self.passed(instant, window).await };
            for rest in parts.iter_mut().chain([&mut left]) {
                if from_the_top { rest.until.clone_from(&done.from) } else { rest.from.clone_from(&done.until) }
            }
            let keys = Some(if is_key_hidden { Keys::default() } else { left.clone() });
            window.advance(window.from(), Some(Resume { before: instant.plus(TICK), keys })).await?;
        }
    }

    /// For a server that takes no condition on the key: reads the instant from its first row, by pages.
    async fn read_unsplit(&self, instant: Timestamp, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        window.expect_repeats_at(instant).await?;
        window.reading.ranks().restart();
        let (mut pages, first) = self.first_page(instant, &Keys::default()).await?;
        let (mut next, mut has_paged) = (Some(first), false);
        while let Some(page) = next {
            let records = instants::all_at(self, instant, pages.rows_however_few(&page)?, window)?;
            self.hand_over(&records, instant, window);
            window.save().await?;
            next = pages.fetch().await?;
            has_paged |= next.is_some();
        }
        let given = pages.given();
        if pages.is_short() || !has_paged && given >= SMALLEST_CAP {
            let why = format!("Salesforce did not page them, and will not split them by {KEY}");
            return Err(Fault::Failed(format!("{given} or more rows share the time {instant}; {why}")));
        }
        self.passed(instant, window).await
    }

    async fn first_page(&self, instant: Timestamp, keys: &Keys) -> Result<(Pages<'_>, Page), ApiError> {
        let (field, instant) = (self.0.time_field(), soql::instant(instant));
        let ends = [(">=", &keys.from), ("<", &keys.until)].into_iter();
        let on_keys: String =
            ends.filter_map(|(is, key)| Some(format!(" AND {KEY} {is} {}", soql::text(key.as_ref()?)))).collect();
        let mut pages = self.0.select(&format!("{field} = {instant}{on_keys}"), "");
        let mut page = pages.fetch().await;
        if page.as_ref().is_err_and(is_unsupported) {
            // Some of these objects list only the four inequalities.
            pages = self.0.select(&format!("{field} >= {instant} AND {field} <= {instant}{on_keys}"), "");
            page = pages.fetch().await;
        }
        Ok((pages, page?.unwrap_or_default()))
    }
}

/// A page may be as short as the server likes, and one key gives nothing to cut at.
async fn at_least_two(mut keys: Vec<String>, mut pages: Pages<'_>) -> Result<Vec<String>, Fault> {
    while keys.len() <= 1
        && let Some(page) = pages.fetch().await?
    {
        let rows = pages.rows_however_few(&page)?;
        keys.extend(rows.iter().map(Element::text).filter_map(key_of));
    }
    Ok(keys)
}

fn key_of(row: &str) -> Option<String> {
    Some(Record::parse(row).ok()?.text(KEY)?.into_owned())
}

fn is_unsupported(error: &ApiError) -> bool {
    error.has_code("BIG_OBJECT_UNSUPPORTED_OPERATION") || error.has_code("MALFORMED_QUERY")
}
