//! A feed whose position is a token or a link that only the API understands.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::config::PagingType;
use tidemark_core::time::{TimeExt, parse_time};
use tidemark_core::{Fault, Feed, Mark, Opened, Steps};

use crate::api::{Api, Ask};
use crate::marks::{NO_PLACE, write_time};
use crate::ordered::stamp;
use crate::page::{Items, text_of_reply};
use crate::paging::{Pointer, Visited, position};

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
}

impl OpaqueFeed {
    fn is_by_url(&self) -> bool {
        self.0.config.watermark.from.is_none()
    }

    fn ask(&self, cursor: &Cursor) -> Ask {
        let mark = &self.0.config.watermark;
        let Some(token) = &cursor.token else {
            let since = mark.start_param.clone().zip(cursor.since.map(|since| write_time(since, mark.format)));
            return Ask::With(since.into_iter().collect());
        };
        match self.0.position_param(token.as_str().into()) {
            Some(param) if mark.alone => Ask::Only(vec![param]),
            Some(param) => Ask::With(vec![param]),
            None => Ask::Link(token.clone()),
        }
    }
}

impl Feed for OpaqueFeed {
    type Cursor = Cursor;

    fn can_skip(&self) -> bool {
        self.0.config.paging.r#type == PagingType::LinkHeader
    }

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        let since = parse_time(position).ok().filter(|_| self.0.config.watermark.start_param.is_some());
        Ok(Cursor { token: since.is_none().then(|| position.to_owned()), since, ..Cursor::default() })
    }

    fn check(&self, cursor: Cursor) -> Result<Cursor, String> {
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
        Cursor { token: config.watermark.start.clone(), since, partly_read: false, stamp: Some(first_run) }
    }

    fn mark(&self, _cursor: &Cursor) -> Mark {
        Mark::Opaque
    }

    fn may_refuse_cursor(&self) -> bool {
        true
    }

    async fn open(&self, from: Option<&Cursor>) -> Result<Opened, Fault> {
        let likely_start = || self.start(self.0.likely_time().whole_second());
        self.0.open(self.ask(&from.cloned().unwrap_or_else(likely_start))).await
    }

    async fn poll(&self, mut cursor: Cursor, steps: &mut Steps<'_, Self>) -> Result<(), Fault> {
        let (api, config) = (&*self.0, &self.0.config);
        let (stamp, mut visited) = (stamp(cursor.stamp, steps.now()), Visited::default());
        if cursor.since.is_some_and(|since| steps.is_in_the_future(Mark::Time(since))) {
            return Err(Fault::CursorRefused("it lies over five minutes past the API's clock".to_owned()));
        }
        steps.pass_repeats();
        loop {
            let (ask, pointer) = (self.ask(&cursor), cursor.token.clone().map(Pointer::Token));
            let reply = api.send(&ask).await?;
            match reply.status().as_u16() {
                200..300 | 304 => {}
                400 | 410 | 422 if cursor.token.is_some() => {
                    return Err(Fault::CursorRefused(api.refusal(&reply).to_string()));
                }
                _ => return Err(api.refusal(&reply)),
            }
            let (text, position) = (text_of_reply(&reply), position("the start", pointer.as_ref()));
            let items = text.as_deref().map_err(Clone::clone).and_then(|text| Items::parse(text, config));
            let token = match api.next((&ask, None), &reply, items.as_ref().ok())? {
                Some(Pointer::Url(link)) => Some(link),
                _ => items
                    .as_ref()
                    .ok()
                    .and_then(|items| Some(items.field(config.watermark.from.as_deref())?.into_owned())),
            };
            let token = token.filter(|token| Some(token) != cursor.token.as_ref());
            let moved = token.map(|token| Cursor { token: Some(token), stamp: cursor.stamp, ..Cursor::default() });
            let moved = moved
                .map(|moved| self.check(moved))
                .transpose()
                .map_err(|why| Fault::Failed(format!("the API's next position is unusable: {why}")))?;
            let items = match items {
                Ok(items) => items,
                Err(unparsed) => {
                    let is_skipped = api.report((position, &reply), unparsed, moved.clone(), steps).await?;
                    let Some(beyond) = moved.filter(|_| is_skipped) else { return Ok(()) };
                    cursor = beyond;
                    continue;
                }
            };
            steps.readable(&position);

            let is_empty = items.items.is_empty();
            if !is_empty && (cursor.partly_read || moved.is_none()) {
                let token = cursor.token.as_deref().unwrap_or_default();
                steps.remember(&format!("token-{:x}", xxhash_rust::xxh3::xxh3_64(token.as_bytes())));
                steps.recall(NO_PLACE..i64::MAX).await?;
            }
            items.hand_over(&vec![true; items.items.len()], (config, stamp), steps, |_| {});
            steps.stop_remembering();
            let has_more = config.paging.r#type != PagingType::None && items.has_more(config).unwrap_or(!is_empty);
            let Some(moved) = moved else {
                cursor.partly_read |= !is_empty;
                // An API that sends no token with its last page is done. One that claims more is stuck.
                let is_stuck = items.has_more(config) == Some(true)
                    || !is_empty
                        && cursor.token.is_none()
                        && !self.is_by_url()
                        && !items.has_field(config.watermark.from.as_deref());
                cursor.stamp = Some(steps.now()).filter(|_| !is_stuck).or(cursor.stamp);
                steps.advance(cursor).await?;
                let stuck = "the API gives no new token, so its pages would go round in a loop; check `watermark.from` and `param`";
                return if is_stuck { Err(Fault::Failed(stuck.to_owned())) } else { Ok(()) };
            };
            if has_more {
                visited.check(&items, &Pointer::Token(moved.token.clone().unwrap_or_default()))?;
            }
            cursor = Cursor { stamp: if has_more { cursor.stamp } else { Some(steps.now()) }, ..moved };
            steps.advance(cursor.clone()).await?;
            if !has_more {
                return Ok(());
            }
        }
    }
}
