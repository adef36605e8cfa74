//! An audit in rounds. It has no checkpoint: its stored results say which hours are done.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::Timestamp;

use super::annals::Annals;
use super::books::Finding;
use super::by_hand::{Docket, Inquiry};
use super::evidence::{DEFAULT_MEMORY, annals_of};
use super::hours::{HOUR, floor, next_hour};
use super::reply::{Audit, FeedAudit, Findings};
use super::scheduled::leaving_time_to_save;
use crate::config::Config;
use crate::engine::App;
use crate::model::Error;
use crate::model::audit::{Cell, Note};
use crate::model::time::TimeExt;
use crate::operate::health::keys_of;
use crate::operate::spans::{Headway, Round, Span};
use crate::operate::state::Desk;

/// What the rounds at some spans have stored.
pub struct AuditProgress {
    pub audit: Audit,
    /// Summed over the feeds.
    pub hours_done: u64,
    pub hours: u64,
}

impl Span {
    /// The hours that it touches and that have ended, since results are stored for whole hours only.
    pub fn hours(&self, now: Timestamp) -> Range<Timestamp> {
        floor(self.from, HOUR)..next_hour(self.to.unwrap_or(now)).min(floor(now, HOUR))
    }
}

fn hours_in(spans: &[Range<Timestamp>]) -> u64 {
    spans.iter().map(|span| span.end.elapsed_since(span.start).as_secs() / HOUR.as_secs()).sum()
}

/// Where the first look that did not end began.
fn interruption(findings: &Findings) -> Option<Timestamp> {
    findings.cells.iter().find(|cell| cell.found.has_any(&[Note::Interrupted])).map(|cell| cell.from)
}

impl App {
    /// One round of an audit.
    pub async fn audit_span(&self, config: &Config, span: Span, deadline: Timestamp) -> Result<Round, Error> {
        let now = self.runtime().now();
        let (hours, since) = (span.hours(now), span.since.unwrap_or(now));
        let span = Span { since: Some(since), to: Some(hours.end), ..span };
        if hours.is_empty() {
            return Ok(span.after(Headway::Done));
        }
        let (sources, feed) = (&[span.source.as_str()], span.feed.as_deref());
        let inquiry = Inquiry { sources, feed, from: hours.start, to: Some(hours.end), repairs: span.repair };
        let budget = leaving_time_to_save(now, deadline);
        let mut office = self.office_within(config, inquiry, budget).await?;
        office.among = span.among;
        let Docket { sources, .. } = office.docket(config, inquiry).await?;
        let Some((auditor, subjects)) = sources.first() else { return Err(config.no_such_source(&span.source)) };
        let left = async || {
            let stored = annals_of(&office.desk, &span.source, (&hours, since), DEFAULT_MEMORY).await?;
            let none = Annals::of(&hours, DEFAULT_MEMORY);
            let of_feed = |key| stored.get(key).unwrap_or(&none).unseen(span.most_hours);
            Ok::<_, Error>(Vec::from_iter(subjects.iter().map(|subject| of_feed(&subject.key))))
        };
        let unseen = left().await?;
        let found = auditor.audit_by_hand(subjects, |place| unseen[place].clone(), span.repair).await?;
        let (before, mut after) = (hours_in(&unseen.concat()), hours_in(&left().await?.concat()));
        let is_out_of_time = auditor.now() >= budget.stop_fetching;
        let stopped = subjects.iter().zip(&found).find_map(|(subject, it)| Some((subject, interruption(it)?)));
        // An hour that outlasts a round must not keep the others from theirs.
        if let Some((subject, hour)) =
            stopped.filter(|_| before == after && span.most_hours == Some(1) && is_out_of_time)
        {
            let cell = Cell::noting(hour..hour.plus(HOUR), Note::TooLarge);
            auditor.store(&[Finding::of(&subject.key, auditor.now(), vec![cell])]).await?;
            after -= 1;
        }
        let error = found.iter().find_map(|findings| findings.details.errors.first().cloned());
        Ok(match error {
            _ if after == 0 => span.after(Headway::Done),
            _ if after < before => span.after(Headway::Some),
            _ if is_out_of_time => Span { most_hours: Some(span.most_hours.map_or(24, |it| it / 2).max(1)), ..span }
                .after(Headway::None(Note::TooLarge.text().to_owned())),
            Some(why) if stopped.is_some() => span.after(Headway::paused(why)),
            why => span.after(Headway::None(why.unwrap_or_else(|| "no result was stored; see the log".to_owned()))),
        })
    }

    /// For the spans of one audit, in order of time. It asks neither the source nor Loki.
    pub async fn audit_progress(&self, config: &Config, first: &Span, last: &Span) -> Result<AuditProgress, Error> {
        let (desk, now, name) = (Desk::to_read(self, config).await?, self.runtime().now(), &first.source);
        let hours = first.hours(now).start..last.hours(now).end;
        let source = desk.settings.source(name).ok_or_else(|| config.no_such_source(name))?;
        let mut stored = annals_of(&desk, name, (&hours, first.since.unwrap_or(now)), DEFAULT_MEMORY).await?;
        let mut keys = BTreeSet::from_iter(keys_of(source, &desk.items));
        keys.retain(|key| !source.settings.has_wildcard() || key != name);
        keys.extend(stored.keys().cloned());
        keys.retain(|key| first.feed.as_ref().is_none_or(|only| source.is_called(key, only)));
        let (all, mut left) = (hours_in(std::slice::from_ref(&hours)) * keys.len() as u64, 0);
        let feeds = Vec::from_iter(keys.iter().map(|key| {
            let annals = stored.remove(key).unwrap_or_else(|| Annals::of(&hours, DEFAULT_MEMORY));
            left += hours_in(&annals.unseen(None));
            FeedAudit::new(key, hours.clone(), Findings { cells: annals.settle().cells, ..Findings::default() })
        }));
        Ok(AuditProgress { audit: Audit::of(feeds), hours_done: all.saturating_sub(left), hours: all })
    }
}
