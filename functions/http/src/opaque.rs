//! A feed whose position is a token or a link that only the API understands.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::config::{PagingType, TimeFormat};
use tidemark_core::model::time::{TimeExt, parse_time};
use tidemark_core::model::{Fault, Mark};
use tidemark_core::net::Meaning;
use tidemark_core::shape::CarriedRanks;
use tidemark_core::source::{Declared, Feed, History, Opened, PositionKind, Range, Reading};
use xxhash_rust::xxh3::xxh3_64;

use crate::api::{Api, Ask};
use crate::decode::{Habits, Items, Text, Worth};
use crate::handover::{Handover, stamp};
use crate::marks;
use crate::paging::{Evidence, Paginator, Pointer, Seam, Turn, Visit};
use crate::units::UnitTest;

/// The checkpoint holds it twice.
const LONGEST_TOKEN: usize = 6000;

pub(crate) struct OpaqueFeed(pub Arc<Api>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Cursor {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    token: Option<String>,
    /// Where to start while there is no token. The start of a feed has one or the other, or `stamp`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    /// The page at the token gave items and no new token, so it will give them again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    partly_read: bool,
    /// See [`stamp`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stamp: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Habits::are_unknown")]
    habits: Habits,
    /// Of the pages before the token.
    #[serde(default, skip_serializing_if = "CarriedRanks::is_empty")]
    ranks: CarriedRanks,
    #[serde(default, skip_serializing_if = "Seam::is_empty")]
    seam: Seam,
}

impl OpaqueFeed {
    fn is_by_url(&self) -> bool {
        self.0.config.watermark.from.is_none()
    }

    fn ask(&self, cursor: &Cursor) -> Ask {
        let (config, mark) = (&self.0.config, &self.0.config.watermark);
        let Some(token) = &cursor.token else {
            let edge = marks::edge(self.0.likely_time(), config).unwrap_or_default();
            let since = mark.start_param.clone().zip(cursor.since.map(|since| config.write_time(since.max(edge))));
            return Ask::With(since.into_iter().collect());
        };
        match marks::params(token.as_str().into(), None, config) {
            params if params.is_empty() => Ask::Link(token.clone()),
            params if mark.alone => Ask::Only(params),
            params => Ask::With(params),
        }
    }

    /// With no secret in it.
    fn cleaned(&self, token: &str) -> String {
        if self.is_by_url() { self.0.cleaned_link(token) } else { self.0.storable_token(token) }
    }

    /// Fails if the first page, which is asked for by a time, shows that time to be in the wrong unit.
    async fn vet_unit(&self, page: &Items<'_>, cursor: &mut Cursor, now: Timestamp) -> Result<(), Fault> {
        let (api, param) = (&*self.0, &self.0.config.watermark.start_param);
        let (None, Some(since), Some(param)) = (&cursor.token, cursor.since, param) else { return Ok(()) };
        let ask = |since: Timestamp, unit: TimeFormat| Ask::With(vec![(param.clone(), marks::write_in(unit, since))]);
        let test = UnitTest { api, since, ask };
        match page.count() {
            0 => test.after_nothing(now.plus(Duration::from_secs(1)), &mut cursor.habits).await,
            _ => test.after(page, &mut cursor.habits).await,
        }
    }

    /// The cursor at a position that the API gave.
    fn moved(&self, cursor: &Cursor, position: Option<String>) -> Result<Option<Cursor>, Fault> {
        let moved = |token| Cursor { token: Some(token), since: None, partly_read: false, ..cursor.clone() };
        let moved = position.map(|token| self.check(moved(token))).transpose();
        moved.map_err(|why| Fault::Failed(format!("the API's next position is unusable: {why}")))
    }

    /// The doctor's look at the first page, judged as a poll would judge it.
    pub(crate) async fn examine(&self) -> Result<String, Fault> {
        let mut cursor = self.start(self.0.likely_time().whole_second());
        let (ask, pointer) = (self.ask(&cursor), cursor.token.clone().map(Pointer::Token));
        let reply = self.0.success(&ask).await?;
        let (text, mut pages) = (Text::of(&reply), Paginator::new(&self.0));
        let (page, visit) =
            (Items::parse(&text, &self.0)?, Visit { ask: &ask, pointer: pointer.as_ref(), reply: &reply, largest: 0 });
        cursor.habits.vet(&page, &self.0)?;
        self.vet_unit(&page, &mut cursor, self.0.likely_time()).await?;
        match pages.turn_to(pages.new_position(&visit, Some(&page))?.as_deref(), &visit, &page, &mut cursor.habits) {
            Turn::Fail(cause) => Err(Fault::Failed(cause)),
            Turn::Next(()) | Turn::End(_) => Ok(format!("{} items", page.count())),
        }
    }
}

impl Feed for OpaqueFeed {
    type Cursor = Cursor;

    fn declared(&self) -> Declared {
        let (can_skip, retention) =
            (self.0.config.paging.r#type == PagingType::LinkHeader, self.0.config.shortest_retention());
        Declared {
            can_skip,
            retention,
            pages_overlap: true,
            is_in_order_of_arrival: true,
            restart_before: self.0.config.watermark.restart_before(),
            ..Declared::new(PositionKind::Token)
        }
    }

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        let since = parse_time(position).ok().filter(|_| self.0.config.watermark.start_param.is_some());
        Ok(Cursor { token: since.is_none().then(|| position.to_owned()), since, ..Cursor::default() })
    }

    fn check(&self, cursor: Cursor) -> Result<Cursor, String> {
        let cursor = Cursor { token: cursor.token.as_deref().map(|token| self.cleaned(token)), ..cursor };
        match &cursor.token {
            // By our own clock, with a day's room for skew, since a token has no time to check it against.
            None if cursor.since > Some(self.0.likely_time().plus(Duration::from_hours(24))) => {
                Err("it lies in the future".into())
            }
            None if cursor.since.is_none() && cursor.stamp.is_none() => Err("it has no token".to_owned()),
            Some(token) if token.is_empty() || token.len() > LONGEST_TOKEN => {
                Err("its token is empty or too long".into())
            }
            Some(link) if self.is_by_url() => {
                self.0.own(link.parse().ok()).map(|_| cursor.clone()).map_err(|f| f.to_string())
            }
            _ => Ok(cursor),
        }
    }

    fn start(&self, first_run: Timestamp) -> Cursor {
        let config = &self.0.config;
        let since = config.watermark.start_param.as_ref().map(|_| config.timing().start(first_run));
        let token = config.watermark.start.as_deref().map(|token| self.cleaned(token));
        Cursor { token, since, stamp: Some(first_run), ..Cursor::default() }
    }

    fn start_of(&self, history: History) -> Result<Cursor, String> {
        Ok(match self.0.config.watermark.start_param {
            Some(_) => Cursor { since: Some(history.just_before()), ..Cursor::default() },
            None => Cursor { stamp: None, ..self.start(history.from) },
        })
    }

    fn mark(&self, _cursor: &Cursor) -> Mark {
        Mark::Opaque
    }

    fn start_time(&self, cursor: &Cursor) -> Option<Timestamp> {
        cursor.since
    }

    async fn open(&self, from: Option<&Cursor>) -> Result<Opened, Fault> {
        let likely_start = || self.start(self.0.likely_time().whole_second());
        self.0.open(self.ask(&from.cloned().unwrap_or_else(likely_start))).await
    }

    async fn read(&self, _range: &Range, mut cursor: Cursor, reading: &mut Reading<'_, Cursor>) -> Result<(), Fault> {
        let (api, config) = (&*self.0, &self.0.config);
        let (stamp, mut pages, mut largest) = (stamp(cursor.stamp, reading.now()), Paginator::new(api), 0);
        reading.resume_ranks(&cursor.ranks, true).await?;
        let mut seam = cursor.seam.clone();
        loop {
            let (ask, pointer) = (self.ask(&cursor), cursor.token.clone().map(Pointer::Token));
            let reply = api.send(&ask).await?;
            match (api.http.meaning_of(&reply), reply.status().as_u16()) {
                (None, 200..300 | 304) => {}
                (Some(Meaning::StalePosition), _) | (None, 400 | 410 | 422) if cursor.token.is_some() => {
                    return Err(Fault::CursorRefused(api.refusal(&reply).to_string()));
                }
                _ => return Err(api.refusal(&reply)),
            }
            let visit = Visit { ask: &ask, pointer: pointer.as_ref(), reply: &reply, largest };
            let (text, position) = (Text::of(&reply), api.position("the start", visit.pointer));
            let mut page = match Items::parse(&text, api) {
                Ok(page) => page,
                Err(unparsed) => {
                    let moved = self.moved(&cursor, pages.new_position(&visit, None)?)?;
                    let is_skipped = reading.unreadable(unparsed.at(position, &reply, moved.clone())).await?;
                    let Some(beyond) = moved.filter(|_| is_skipped) else { return Ok(()) };
                    cursor = beyond;
                    continue;
                }
            };
            let token = pages.new_position(&visit, Some(&page))?;
            if cursor.habits.vet(&page, api)? == Worth::Mute && token.is_none() {
                reading.lack_evidence();
                return Ok(());
            }
            reading.readable(&position);
            self.vet_unit(&page, &mut cursor, reading.now()).await?;
            seam.join(&mut page, (api, visit.pointer, &[]), &mut cursor.habits).await?;
            let turn = pages.turn_to(token.as_deref(), &visit, &page, &mut cursor.habits);
            let turn = turn.account_for(api, || format!("from {}", pages.setting()));
            // A token that leads round in a loop is not kept.
            let moved = self.moved(&cursor, token.filter(|_| !matches!(turn, Turn::Fail(_))))?;

            let name = format!("token-{:x}", xxh3_64(cursor.token.as_deref().unwrap_or_default().as_bytes()));
            reading.begin_page(&name, page.count() > 0 && (cursor.partly_read || moved.is_none())).await?;
            let mut handover = Handover::begin(&page, (api, &ask, stamp), reading);
            for piece in page.items.pieces() {
                handover.all(&Vec::from_iter(&*piece), &|_| false, reading, &mut |_| {}).await?;
            }
            reading.end_page();
            largest = largest.max(page.count());
            cursor = match moved {
                None => Cursor { partly_read: cursor.partly_read || page.count() > 0, ..cursor },
                Some(moved) => Cursor { ranks: reading.ranks().carried(), seam: seam.carried(api), ..moved },
            };
            match turn {
                Turn::Next(()) => reading.advance(cursor.clone()).await.and_then(|()| pages.check_patience())?,
                Turn::End(evidence) => {
                    tracing::debug!(key = api.key(), ?evidence, "the list ends");
                    if evidence == Evidence::NothingLater {
                        reading.lack_evidence();
                    }
                    // Items with no time get the next poll's, so they have no twins here.
                    if config.timestamp_field.is_empty() && !cursor.partly_read {
                        cursor.seam = Seam::default();
                    }
                    return reading.advance(Cursor { stamp: Some(reading.now()), ..cursor }).await;
                }
                Turn::Fail(cause) => return reading.advance(cursor).await.and(Err(Fault::Failed(cause))),
            }
        }
    }
}
