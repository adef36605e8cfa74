//! A feed whose position is a timestamp or an integer that its items carry.

mod by_mark;
mod by_page;
mod cursor;
mod examine;
mod order;
mod scan;
mod window;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tidemark_core::config::{ItemOrder, MarkType, PagingType, Watermark};
use tidemark_core::model::time::{TimeExt, parse_time};
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::{Declared, Feed, History, Horizon, Opened, PositionKind, Range, RangeLimits, Reading};

use self::by_mark::overfilled;
use self::cursor::{At, Cursor, Pass};
use self::scan::{Ended, Scan};
use crate::api::Api;
use crate::marks;

/// No API is known to keep its pages smaller.
const SMALLEST_CAP: u64 = 5;
const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_hours(24);

pub(crate) struct OrderedFeed {
    api: Arc<Api>,
    /// The upper bound of the opening request, which had to go by our own clock.
    first_until: OnceLock<Timestamp>,
    /// Known once an item has come from before the window.
    ignores_bound: OnceLock<bool>,
    /// Known once the API has refused a longer reread.
    accepted_span: Mutex<Option<Duration>>,
}

impl OrderedFeed {
    pub(crate) fn new(api: Arc<Api>) -> Self {
        Self { api, first_until: OnceLock::new(), ignores_bound: OnceLock::new(), accepted_span: Mutex::default() }
    }

    fn watermark(&self) -> &Watermark {
        &self.api.config.watermark
    }

    /// The longest window that a request may ask for.
    fn max_span(&self) -> Option<Duration> {
        self.watermark().max_span().into_iter().chain(*self.accepted_span.lock()).min()
    }

    fn is_timed(&self) -> bool {
        self.watermark().r#type == MarkType::Timestamp
    }

    /// The exclusive upper bound of this poll, if it has one.
    fn until(&self, horizon: Horizon) -> Option<Timestamp> {
        let bound = horizon.time;
        match self.watermark().has_upper_bound() {
            true => {
                // The opening request's bound saves a request, unless our clock is well behind the API's.
                let first = *self.first_until.get_or_init(|| bound);
                Some(if bound.elapsed_since(first) < Duration::from_mins(1) { bound.min(first) } else { bound })
            }
            false => Some(bound).filter(|_| horizon.quiet.is_none()),
        }
    }

    /// Reads up to the present, in windows of at most `max_span`.
    async fn read_new(
        &self,
        range: &Range,
        cursor: &mut Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Ended, Fault> {
        let bound = self.until(range.horizon);
        if let Some(frozen) = self.resumable(cursor).map(|pass| pass.until) {
            let skipped_at = cursor.skipped_at;
            let ended = Scan::new(self, range, cursor, reading, frozen).read().await?;
            // Or on a quiet feed each next pass would meet that page again, and fail before the mark could leave it.
            let has_skipped = cursor.skipped_at != skipped_at;
            if let Some(frozen) = frozen.filter(|_| has_skipped && ended == Ended::Whole && self.is_timed()) {
                cursor.pass_to(range.horizon.quiet_as_of(frozen).minus(SECOND));
            }
            // Another pass would list all that is newer than a backfill's range again, and might outlast every run.
            if matches!(ended, Ended::Unreadable | Ended::Mute)
                || range.history.is_some() && bound.is_some() && frozen == bound
            {
                return Ok(ended);
            }
        }
        cursor.pass = None;
        loop {
            let until = self.fresh_until(cursor.mark, bound, reading.now());
            let ended = Scan::new(self, range, cursor, reading, until).read().await?;
            let Some(until) = until.filter(|_| until != bound) else { return Ok(ended) };
            match ended {
                // No mark inside a window that lies in the past is wild.
                Ended::Whole | Ended::AtAJump => cursor.pass_to(until.minus(SECOND)),
                // The later item that would decide it cannot be on a page of this window.
                Ended::AtATie if cursor.largest_page < SMALLEST_CAP => cursor.pass_to(until.minus(SECOND)),
                Ended::AtATie => return Err(Fault::Failed(overfilled(cursor.largest_page, cursor.mark))),
                Ended::Mute | Ended::Unreadable => return Ok(ended),
            }
            reading.passed(Mark::Time(until));
            reading.advance(cursor.clone()).await?;
        }
    }

    /// The pass that an earlier run left, if today's config could have begun it.
    fn resumable<'c>(&self, cursor: &'c Cursor) -> Option<&'c Pass> {
        let pass = cursor.pass.as_ref().filter(|_| self.api.config.paging.r#type != PagingType::Watermark)?;
        Some(pass).filter(|pass| self.within_span(cursor.mark, pass.until) == pass.until)
    }

    async fn first_read(
        &self,
        range: &Range,
        cursor: &mut Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Ended, Fault> {
        let may_move_on = match self.read_new(range, cursor, reading).await? {
            Ended::Whole => true,
            Ended::AtATie if range.history.is_some() && cursor.largest_page >= SMALLEST_CAP => {
                return Err(Fault::Failed(overfilled(cursor.largest_page, self.api.shown(cursor.mark))));
            }
            Ended::AtAJump | Ended::AtATie => false,
            unproven @ (Ended::Mute | Ended::Unreadable) => return Ok(unproven),
        };
        if let Some(quiet) =
            range.horizon.quiet.or(self.until(range.horizon)).filter(|_| may_move_on && self.is_timed())
        {
            // A second short, so that it does not matter whether the API includes the position that it is asked for.
            cursor.pass_to(quiet.minus(SECOND));
        }
        reading.passed(cursor.mark.next_whole());
        (cursor.stamp, cursor.beyond) = (Some(reading.now()), None);
        Ok(Ended::Whole)
    }

    /// In windows of at most `max_span`.
    async fn reread(
        &self,
        range: &Range,
        cursor: &mut Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Ended, Fault> {
        let mut from = range.from;
        loop {
            let until = self.within_span(from, range.until.time()).map_or(range.until, Mark::Time);
            let ended = Scan::rereading(self, range, cursor, reading, from..until).read().await?;
            if ended != Ended::Whole || until == range.until {
                return Ok(ended);
            }
            (from, (cursor.reread_page, cursor.reread_carried)) = (until, Default::default());
            reading.passed(from);
            reading.advance(cursor.clone()).await?;
        }
    }
}

impl Feed for OrderedFeed {
    type Cursor = Cursor;

    fn declared(&self) -> Declared {
        let (config, mark) = (&self.api.config, self.watermark());
        let can_stop = mark.has_upper_bound()
            || config.paging.r#type == PagingType::Watermark
            || config.order == Some(ItemOrder::OldestFirst);
        Declared {
            position: if self.is_timed() { PositionKind::Time } else { PositionKind::Integer }(config.timing()),
            retention: config.shortest_retention(),
            can_skip: matches!(config.paging.r#type, PagingType::LinkHeader | PagingType::Offset | PagingType::Page),
            max_jump: mark.max_jump(),
            gives_again: true,
            pages_overlap: true,
            is_in_order_of_arrival: can_stop && !self.is_timed(),
            restart_before: None,
            // A window of whole days costs about as much, however short its stretch.
            limits: RangeLimits { reads_to_the_present: !can_stop || mark.widening() >= DAY, ..marks::limits(config) },
        }
    }

    fn cursor_at(&self, position: &str) -> Result<Cursor, String> {
        let mark = match self.is_timed() {
            true => parse_time(position).map(Mark::Time),
            false => Watermark::integer(position)
                .map(Mark::Integer)
                .ok_or("it is not a whole number of up to 64 bits".into()),
        };
        mark.map(|mark| Cursor::new(mark, At::Position))
    }

    fn check(&self, cursor: Cursor) -> Result<Cursor, String> {
        for mark in [Some(cursor.mark), cursor.floor, cursor.beyond].into_iter().flatten() {
            self.cursor_at(&mark.to_string())?;
        }
        Ok(cursor.cleaned(&self.api))
    }

    fn after_edit(&self, cursor: Cursor, _replaced: Option<&Cursor>) -> Cursor {
        Cursor { stamp: cursor.stamp, ..Cursor::new(cursor.mark, At::Position) }
    }

    fn swap_reread_point(&self, cursor: &mut Cursor, point: Value) -> Value {
        let former = serde_json::to_value((&cursor.reread_page, &cursor.reread_carried)).unwrap_or_default();
        (cursor.reread_page, cursor.reread_carried) = serde_json::from_value(point).unwrap_or_default();
        former
    }

    fn start(&self, first_run: Timestamp) -> Cursor {
        let mark = match self.is_timed() {
            true => Mark::Time(self.api.config.timing().start(first_run)),
            false => Mark::Integer(self.watermark().start.as_deref().and_then(Watermark::integer).unwrap_or(0)),
        };
        Cursor { stamp: Some(first_run), ..Cursor::new(mark, At::Start) }
    }

    /// Not from `watermark.start`, which is only where the live feed began.
    fn start_of(&self, history: History) -> Result<Cursor, String> {
        Ok(match self.start(history.from).mark {
            Mark::Integer(start) => Cursor::new(Mark::Integer(start.min(0)), At::Start),
            _ => Cursor::new(Mark::Time(history.just_before()), At::Position),
        })
    }

    fn mark(&self, cursor: &Cursor) -> Mark {
        cursor.mark
    }

    async fn accepts(&self, from: Mark, until: Mark) -> Result<bool, Fault> {
        let asked = from.time().map_or(self.position_to_ask(from, true), |from| Mark::Time(from.minus(SECOND)));
        let reply = self.api.send(&self.first_page(asked, until.time())).await?;
        match reply.status().as_u16() {
            200..300 | 304 => Ok(true),
            400 | 402..=407 | 409..=428 => Ok(false),
            _ => Err(self.api.refusal(&reply)),
        }
    }

    async fn open(&self, from: Option<&Cursor>) -> Result<Opened, Fault> {
        let likely_now = self.api.likely_time().whole_second();
        let cursor = self.within_reach(from.cloned().unwrap_or_else(|| self.start(likely_now)), likely_now);
        let fresh = (self.fresh_until(cursor.mark, self.until(self.declared().horizon(likely_now)), likely_now), None);
        let (until, pointer) = self.resumable(&cursor).map_or(fresh, |pass| (pass.until, pass.next.as_ref()));
        let window = self.window(self.position_to_ask(cursor.mark, cursor.at == At::Item && cursor.exclusive), until);
        self.api.open(self.api.ask_for(pointer, window)).await
    }

    async fn read(&self, range: &Range, mut cursor: Cursor, reading: &mut Reading<'_, Cursor>) -> Result<(), Fault> {
        *self.accepted_span.lock() = range.longest;
        let ended = match range.is_reread {
            true => Box::pin(self.reread(range, &mut cursor, reading)).await?,
            false => Box::pin(self.first_read(range, &mut cursor, reading)).await?,
        };
        if ended != Ended::Whole {
            reading.lack_evidence();
            return Ok(());
        }
        reading.advance(cursor).await
    }
}
