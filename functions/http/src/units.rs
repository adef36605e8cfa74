//! An API that is asked in seconds and wants milliseconds, or the reverse, gives nothing or everything, and no error.
//! Asking in the other unit shows it.

use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::config::TimeFormat;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};

use crate::api::{Api, Ask};
use crate::decode::{Habits, Items, PackedMarks, Text};

const SECOND: Duration = Duration::from_secs(1);

/// The first request for a window, in any unit.
pub(crate) struct UnitTest<'a, Asking> {
    pub api: &'a Api,
    pub since: Timestamp,
    /// Gives the request from a time on.
    pub ask: Asking,
}

enum Answer {
    Times(PackedMarks),
    Refused,
    Unclear,
}

impl Answer {
    fn has(&self, is_wanted: impl Fn(Timestamp) -> bool) -> bool {
        matches!(self, Self::Times(times) if times.iter().filter_map(Mark::time).any(is_wanted))
    }
}

impl<Asking: Fn(Timestamp, TimeFormat) -> Ask + Sync> UnitTest<'_, Asking> {
    /// After the window up to `until` came back empty.
    pub(crate) async fn after_nothing(&self, until: Timestamp, habits: &mut Habits) -> Result<(), Fault> {
        let Some((own, other)) = self.units().filter(|(own, _)| habits.lists_in != Some(*own)) else { return Ok(()) };
        let is_inside = |time| self.since < time && time < until;
        let answer = self.answer(self.since, other).await?;
        if answer.has(is_inside) {
            // The item may have come in the meantime.
            if matches!(self.answer(self.since, own).await?, Answer::Times(times) if times.iter().next().is_none()) {
                return Err(slip("gives nothing", other));
            }
        } else if matches!(answer, Answer::Refused) || answer.has(|time| self.is_early(time)) {
            habits.lists_in = Some(own);
        }
        Ok(())
    }

    /// After the window's first page.
    pub(crate) async fn after(&self, page: &Items<'_>, habits: &mut Habits) -> Result<(), Fault> {
        let Some((own, other)) = self.units().filter(|(own, _)| habits.overshoots_in != Some(*own)) else {
            return Ok(());
        };
        let is_early = |time| self.is_early(time);
        let Some(early) = times_of(page).filter(|time| is_early(*time)).max() else {
            return Ok(());
        };
        let answer = self.answer(self.since, other).await?;
        // A time that is read as the far future leaves out the early items too, but also when they are asked for.
        let is_a_slip = matches!(answer, Answer::Times(_))
            && !answer.has(is_early)
            && self.answer(early.minus(SECOND), other).await?.has(|_| true)
            && self.answer(self.since, own).await?.has(is_early);
        if is_a_slip {
            return Err(slip("gives older items too", other));
        }
        if !matches!(answer, Answer::Unclear) {
            habits.overshoots_in = Some(own);
        }
        Ok(())
    }

    fn units(&self) -> Option<(TimeFormat, TimeFormat)> {
        self.api.config.watermark.unit().zip(self.api.config.other_unit())
    }

    fn is_early(&self, time: Timestamp) -> bool {
        time < self.since.whole_second().minus(SECOND)
    }

    async fn answer(&self, since: Timestamp, unit: TimeFormat) -> Result<Answer, Fault> {
        let reply = match self.api.glance(&(self.ask)(since, unit)).await {
            // A time in the year 58000 can break a server that is sound.
            Err(Fault::Failed(_)) => return Ok(Answer::Unclear),
            reply => reply?,
        };
        Ok(match reply.status().as_u16() {
            200..300 => Items::parse(&Text::of(&reply), self.api)
                .map_or(Answer::Unclear, |page| Answer::Times(times_of(&page).map(Mark::Time).collect())),
            400 | 422 => Answer::Refused,
            _ => Answer::Unclear,
        })
    }
}

/// The times by which the API selects the items.
fn times_of<'a>(page: &'a Items<'_>) -> impl Iterator<Item = Timestamp> + 'a {
    page.items.iter().filter_map(|item| item.mark.and_then(Mark::time).or(item.time()))
}

fn slip(symptom: &str, right: TimeFormat) -> Fault {
    let (wrong, right) =
        if right == TimeFormat::Seconds { ("milliseconds", "seconds") } else { ("seconds", "milliseconds") };
    Fault::Failed(format!(
        "asked in {wrong} the API {symptom}, and asked in {right} the window's items; set `watermark.format: {right}`"
    ))
}
