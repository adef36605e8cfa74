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
use tidemark_core::config::{ItemOrder, MarkType, PagingType, Watermark};
use tidemark_core::model::time::{TimeExt, parse_time};
use tidemark_core::source::window::{BY_PLACE, Probe, Schedule, Sweep};
use tidemark_core::model::{Fault, Mark, MaxJump};
use tidemark_core::engine::{Feed, Opened, Steps};

use self::by_mark::overfilled;
use self::cursor::{At, Cursor, Pass};
use self::scan::{Ended, Scan};
use crate::api::Api;

/// No API is known to keep its pages smaller.
const SMALLEST_CAP: u64 = 5;
const SECOND: Duration = Duration::from_secs(1);

/// The time of items that have none, on a page that has none: when the feed was last caught up. A resend
/// gives the same entries, which it would not with the present time. After a long outage that is too old for Loki.
pub(crate) fn stamp(stored: Option<Timestamp>, now: Timestamp) -> Timestamp {
    let this_hour = Timestamp::from_second(now.as_second() / 3600 * 3600).unwrap_or(now);
    stored.filter(|stamp| *stamp <= now && now.elapsed_since(*stamp) < Duration::from_hours(48)).unwrap_or(this_hour)
}

pub(crate) struct OrderedFeed {
    api: Arc<Api>,
    /// The upper bound of the opening request, which had to go by our own clock.
    first_until: OnceLock<Timestamp>,
    /// Known once an item has come from before the window.
    ignores_bound: OnceLock<bool>,
    /// Known once the API has refused a longer sweep.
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
    fn until(&self, now: Timestamp) -> Option<Timestamp> {
        let settle_window = self.api.config.timing().settle_window;
        let bound = now.minus(settle_window).whole_second();
        match self.watermark().until_param {
            Some(_) => {
                // The opening request's bound saves a request, unless our clock is well behind the API's.
                let first = *self.first_until.get_or_init(|| bound);
                Some(if bound.elapsed_since(first) < Duration::from_mins(1) { bound.min(first) } else { bound })
            }
            None => Some(bound).filter(|_| self.is_timed() && !settle_window.is_zero()),
        }
    }

    /// Reads up to the present, in windows of at most `max_span`.
    async fn read_new(&self, cursor: &mut Cursor, steps: &mut Steps<'_, Self>) -> Result<Ended, Fault> {
        let bound = self.until(steps.now());
        if let Some(frozen) = self.resumable(cursor).map(|pass| pass.until)
            && let ended @ (Ended::Unreadable | Ended::Mute) = Scan::new(self, cursor, steps, frozen).read().await?
        {
            return Ok(ended);
        }
        cursor.pass = None;
        loop {
            let until = self.within_span(cursor.mark, bound);
            let ended = Scan::new(self, cursor, steps, until).read().await?;
            let Some(until) = until.filter(|_| until != bound) else { return Ok(ended) };
            match ended {
                // No mark inside a window that lies in the past is wild.
                Ended::Whole | Ended::AtAJump => cursor.pass_to(until.minus(SECOND)),
                // The later item that would settle it cannot be on a page of this window.
                Ended::AtATie if cursor.largest_page < SMALLEST_CAP => cursor.pass_to(until.minus(SECOND)),
                Ended::AtATie => return Err(Fault::Failed(overfilled(cursor.largest_page, cursor.mark))),
                Ended::Mute | Ended::Unreadable => return Ok(ended),
            }
            cursor.sweep.iter_mut().for_each(|sweep| sweep.note_read(until, steps));
            steps.advance(cursor.clone()).await?;
        }
    }

    /// The pass that an earlier run left, if today's config could have begun it.
    fn resumable<'c>(&self, cursor: &'c Cursor) -> Option<&'c Pass> {
        let pass = cursor.pass.as_ref().filter(|_| self.api.config.paging.r#type != PagingType::Watermark)?;
        Some(pass).filter(|pass| self.within_span(cursor.mark, pass.until) == pass.until)
    }

    fn schedule(&self) -> Schedule {
        let config = &self.api.config;
        let can_stop = self.watermark().until_param.is_some()
            || config.paging.r#type == PagingType::Watermark
            || config.order == Some(ItemOrder::OldestFirst);
        let schedule = Schedule::of(&config.timing()).reading_to_the_present(!can_stop);
        schedule.within(config.retention(), self.watermark().max_span())
    }

    async fn sweep(&self, cursor: &mut Cursor, steps: &mut Steps<'_, Self>) -> Result<(), Fault> {
        let schedule = self.schedule();
        if let Some(sweep) = &mut cursor.sweep {
            sweep.review_limits(self, &schedule, steps.now()).await;
        }
        while let Some(sweep) = &mut cursor.sweep {
            *self.accepted_span.lock() = sweep.max_span();
            let mut resume = (cursor.sweep_page.clone(), cursor.sweep_carried.clone());
            let stretch = sweep.begin(&schedule, &mut resume, steps).await?;
            (cursor.sweep_page, cursor.sweep_carried) = resume;
            steps.advance(cursor.clone()).await?;
            let Some(stretch) = stretch else { break };

            let until = self.within_span(Mark::Time(stretch.start), Some(stretch.end)).unwrap_or(stretch.end);
            let ended = Scan::sweeping(self, cursor, steps, stretch.start..until).read().await;
            let Some(sweep) = &mut cursor.sweep else { break };
            match ended {
                Ok(Ended::Whole) if until < stretch.end => sweep.advance(until),
                Ok(Ended::Whole) => sweep.finish(&schedule, steps),
                Ok(_) => {
                    steps.lack_evidence();
                    break;
                }
                Err(fault) => {
                    if !matches!(fault, Fault::Failed(_)) || !sweep.learn_limits(self, steps.now()).await {
                        return Err(fault);
                    }
                }
            }
            (cursor.sweep_page, cursor.sweep_carried) = Default::default();
            steps.advance(cursor.clone()).await?;
        }
        Ok(())
    }
}

impl Probe for OrderedFeed {
    async fn accepts(&self, from: Timestamp, until: Timestamp) -> Result<bool, Fault> {
        let reply = self.api.send(&self.first_page(Mark::Time(from.minus(SECOND)), Some(until))).await?;
        match reply.status().as_u16() {
            200..300 | 304 => Ok(true),
            400 | 402..=407 | 409..=428 => Ok(false),
            _ => Err(self.api.refusal(&reply)),
        }
    }
}

impl Feed for OrderedFeed {
    type Cursor = Cursor;

    fn can_skip(&self) -> bool {
        matches!(self.api.config.paging.r#type, PagingType::LinkHeader | PagingType::Offset | PagingType::Page)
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
        cursor.sweep.as_ref().map_or(Ok(()), Sweep::check).map(|()| cursor.cleaned(&self.api))
    }

    fn inherit(&self, mut cursor: Cursor, replaced: Cursor, generation: &str) -> Cursor {
        if let Mark::Time(mark) = replaced.mark {
            cursor.sweep = Sweep::inherited(cursor.sweep, replaced.sweep, mark, generation);
        }
        cursor
    }

    fn after_edit(&self, mut cursor: Cursor) -> Cursor {
        if let (Some(sweep), Mark::Time(time)) = (&mut cursor.sweep, cursor.mark) {
            sweep.after_edit(time);
        }
        Cursor { sweep: cursor.sweep, stamp: cursor.stamp, ..Cursor::new(cursor.mark, At::Position) }
    }

    fn start(&self, first_run: Timestamp) -> Cursor {
        let mark = match self.is_timed() {
            true => Mark::Time(self.api.config.timing().start(first_run)),
            false => Mark::Integer(self.watermark().start.as_deref().and_then(Watermark::integer).unwrap_or(0)),
        };
        Cursor { stamp: Some(first_run), ..Cursor::new(mark, At::Start) }
    }

    fn mark(&self, cursor: &Cursor) -> Mark {
        cursor.mark
    }

    fn retention(&self) -> Option<Duration> {
        self.api.config.shortest_retention()
    }

    fn max_jump(&self) -> Option<MaxJump> {
        self.watermark().max_jump()
    }

    async fn open(&self, from: Option<&Cursor>) -> Result<Opened, Fault> {
        let likely_now = self.api.likely_time().whole_second();
        let (cursor, until) = (from.cloned().unwrap_or_else(|| self.start(likely_now)), self.until(likely_now));
        let fresh = (self.within_span(cursor.mark, until), None);
        let (until, pointer) = self.resumable(&cursor).map_or(fresh, |pass| (pass.until, pass.next.as_ref()));
        let window = self.window(self.position_to_ask(cursor.mark, cursor.at == At::Item && cursor.exclusive), until);
        self.api.open(self.api.ask_for(pointer, window)).await
    }

    async fn poll(&self, mut cursor: Cursor, steps: &mut Steps<'_, Self>) -> Result<(), Fault> {
        let timing = self.api.config.timing();
        match cursor.mark {
            Mark::Time(time) if !timing.sweep_after.is_off() => _ = cursor.sweep.get_or_insert(Sweep::from(time)),
            _ => (cursor.sweep, cursor.sweep_page, cursor.sweep_carried) = Default::default(),
        }
        steps.remember(BY_PLACE);
        steps.pass_repeats();
        let may_move_on = match self.read_new(&mut cursor, steps).await? {
            Ended::Whole => true,
            Ended::AtAJump | Ended::AtATie => false,
            Ended::Mute | Ended::Unreadable => {
                steps.lack_evidence();
                return Ok(());
            }
        };

        if let Mark::Time(mark) = cursor.mark {
            let bound = self.until(steps.now()).filter(|_| !timing.settle_window.is_zero());
            // A second short, so that it does not matter whether the API includes the position that it is asked for.
            let quiet = bound.unwrap_or(timing.quiet_mark(steps.now())).minus(SECOND);
            if may_move_on {
                cursor.pass_to(quiet);
            }
            let read_through = if may_move_on { mark.max(quiet) } else { mark }.whole_second().plus(SECOND);
            cursor.sweep.iter_mut().for_each(|sweep| sweep.note_read(read_through, steps));
        }
        (cursor.stamp, cursor.beyond) = (Some(steps.now()), None);
        steps.advance(cursor.clone()).await?;
        Box::pin(self.sweep(&mut cursor, steps)).await
    }
}
