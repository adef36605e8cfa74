//! What a report shows: a fresh audit, joined with what earlier ones have stored.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::auditor::{Auditor, Subject};
use super::by_hand::{Docket, Inquiry};
use super::hours::{HOUR, floor, next_hour};
use super::reply::{Audit, Evidence, FeedAudit, Findings};
use crate::config::{Config, DEFAULT_RETENTION, split_key};
use crate::engine::App;
use crate::model::Error;
use crate::model::audit::{Cell, Found, Note, Verdict};
use crate::model::time::{TimeExt, parse_time};
use crate::operate::health::source_named_in;
use crate::operate::{Happening, Inspection};
use crate::storage::results;

const LONGEST_SPAN: Duration = Duration::from_hours(2 * 366 * 24);
/// Acts whose values are names, flags, spans or counts. Any other's may be a cursor, which may quote a record.
const PLAIN_VALUES: [&str; 10] =
    ["ack", "rename", "backfill", "replay", "restore", "repair", "missing", "quarantined", "pages_skipped", "omitted"];
/// Their `reason` is an operator's. An incident's may quote a record.
const ACTS: [&str; 11] =
    ["set", "import", "ack", "confirm", "delete", "rename", "recover", "backfill", "replay", "restore", "repair"];

/// What looks have found of one feed, by hour, each with its time.
#[derive(Default)]
struct Annals(BTreeMap<Timestamp, Vec<(Timestamp, Found)>>);

impl App {
    /// Reads again what Loki still keeps, and any older hour that has no stored verdict.
    pub async fn evidence(&self, config: &Config, inquiry: Inquiry<'_>) -> Result<Evidence, Error> {
        let made = self.runtime().now();
        if inquiry.to.unwrap_or(made).elapsed_since(inquiry.from) > LONGEST_SPAN {
            return Err(Error::Usage("a report covers two years at the most; make one for each part".to_owned()));
        }
        let office = self.office_for(config, inquiry).await?;
        let (Docket { sources, span }, mut all) = (office.docket(config, inquiry).await?, Vec::new());
        for (auditor, subjects) in &sources {
            all.extend(auditor.with_annals(subjects, &span, inquiry.repairs).await?);
        }
        let (feeds, repairs): (Vec<_>, _) = all.into_iter().unzip();

        let verify = self.archive_verify(config, Inspection { since: Some(span.start), ..Inspection::default() });
        let archive = futures::future::OptionFuture::from(config.has_archive().then(|| Box::pin(verify))).await;
        let unverified = |error: Error| self.runtime().presentable(error.to_string().as_bytes(), 500);
        let is_meant = |key: &str| {
            let is_its = |feed: &FeedAudit| split_key(key).1.is_none_or(|name| Some(name) == split_key(&feed.key).1);
            let is_gone = !config.source_names().contains(&source_named_in(key)) && inquiry.feed.is_none();
            feeds.iter().any(|feed| source_named_in(&feed.key) == source_named_in(key) && is_its(feed))
                || is_gone && inquiry.sources.len() == config.source_names().len()
        };
        let mut happenings = self.state_history(config, None).await?;
        happenings.retain(|it| it.at >= span.start && inquiry.to.is_none_or(|to| it.at < to) && is_meant(&it.key));
        Ok(Evidence {
            made,
            span,
            has_loki: config.has_loki(),
            audit: Audit::of(feeds),
            repairs,
            archive: archive.map(|verified| verified.map_err(unverified)),
            happenings: happenings.into_iter().map(without_content).collect(),
        })
    }
}

fn without_content(happening: Happening) -> Happening {
    let what = &*happening.what;
    let plain =
        |value: &Option<String>| value.clone().filter(|it| PLAIN_VALUES.contains(&what) || parse_time(it).is_ok());
    let reason = happening.reason.clone().filter(|_| ACTS.contains(&what));
    Happening { old: plain(&happening.old), new: plain(&happening.new), reason, ..happening.clone() }
}

impl Auditor<'_> {
    /// Each feed, with the hours in which it was repaired.
    async fn with_annals(
        &self,
        subjects: &[Subject],
        span: &Range<Timestamp>,
        repairs: bool,
    ) -> Result<Vec<(FeedAudit, Vec<(Timestamp, u64)>)>, Error> {
        let mut annals =
            BTreeMap::from_iter(subjects.iter().map(|it| (split_key(&it.key).1.map(str::to_owned), Annals::default())));
        let each = |look: results::Looked| {
            annals.get_mut(&look.feed).into_iter().for_each(|annals| annals.add(look.at, &look.cells, span));
        };
        results::read(&*self.desk.bucket.blobs, &self.source.name, span, each).await?;
        let of = |subject: &Subject| annals.remove(&split_key(&subject.key).1.map(str::to_owned)).unwrap_or_default();
        let (annals, memory) = (Vec::from_iter(subjects.iter().map(of)), self.source.ledger_life());
        let kept_from = self.now().minus(self.settings.loki.as_ref().map_or(DEFAULT_RETENTION, |it| it.retention()));
        let fresh =
            self.audit_by_hand(subjects, |place| annals[place].to_read(span, kept_from, memory), repairs).await?;
        let joined = subjects.iter().zip(annals).zip(fresh).map(|((subject, mut annals), fresh)| {
            annals.add(self.now(), &fresh.cells, span);
            let (cells, repairs) = annals.settle(span, memory);
            (FeedAudit::new(&subject.key, span.clone(), Findings { cells, ..fresh }), repairs)
        });
        Ok(joined.collect())
    }
}

fn hours_of(span: &Range<Timestamp>) -> impl Iterator<Item = Timestamp> + use<> {
    let end = span.end;
    std::iter::successors(Some(floor(span.start, HOUR)), |hour| Some(hour.plus(HOUR)))
        .take_while(move |hour| *hour < end)
}

impl Annals {
    fn add(&mut self, at: Timestamp, cells: &[Cell], span: &Range<Timestamp>) {
        for cell in cells.iter().filter(|cell| cell.from < span.end && span.start < cell.to) {
            for hour in hours_of(&(cell.from.max(span.start)..cell.to.min(span.end))) {
                let looks = self.0.entry(hour).or_default();
                looks.insert(looks.partition_point(|(earlier, _)| *earlier <= at), (at, cell.found.clone()));
            }
        }
    }

    /// The look that speaks for an hour. One that sees less, as after the source has forgotten, does not outweigh another.
    fn best(&self, hour: Timestamp, memory: Duration) -> Option<&Found> {
        let outweighs = |(then, old): &(Timestamp, Found), (now, new): &(Timestamp, Found)| {
            let (has_as_many, has_more) =
                (new.counts.records() >= old.counts.records(), new.counts.records() > old.counts.records());
            match (old.verdict(), new.verdict()) {
                (_, Verdict::Missing | Verdict::Repaired) => true,
                (Verdict::Missing | Verdict::Repaired, Verdict::Complete) => {
                    has_as_many || now.elapsed_since(*then) < memory
                }
                (Verdict::Missing | Verdict::Repaired, _) => false,
                (Verdict::Complete, Verdict::Unchecked | Verdict::Pending) => has_more,
                _ => has_as_many,
            }
        };
        self.0.get(&hour)?.iter().reduce(|old, new| if outweighs(old, new) { new } else { old }).map(|(_, found)| found)
    }

    fn to_read(&self, span: &Range<Timestamp>, kept_from: Timestamp, memory: Duration) -> Vec<Range<Timestamp>> {
        let is_settled = |hour: &Timestamp| {
            let has_verdict = |found: &Found| found.verdict() != Verdict::Pending && !found.has_failed();
            hour.plus(HOUR) <= next_hour(kept_from) && self.best(*hour, memory).is_some_and(has_verdict)
        };
        let mut spans = Vec::<Range<Timestamp>>::new();
        for hour in hours_of(span).filter(|hour| !is_settled(hour)) {
            let next = hour.max(span.start)..hour.plus(HOUR).min(span.end);
            match spans.last_mut().filter(|last| last.end == next.start) {
                Some(last) => last.end = next.end,
                None => spans.push(next),
            }
        }
        spans
    }

    /// The cells of the span, and the hours that were repaired.
    fn settle(&self, span: &Range<Timestamp>, memory: Duration) -> (Vec<Cell>, Vec<(Timestamp, u64)>) {
        let cell = |hour: Timestamp| {
            let unaudited = Cell::noting(hour.max(span.start)..hour.plus(HOUR).min(span.end), Note::NotAudited);
            Cell { found: self.best(hour, memory).unwrap_or(&unaudited.found).clone(), ..unaudited }
        };
        let mut cells = Vec::from_iter(hours_of(span).map(cell));
        Cell::join_empty(&mut cells);
        let repaired = |looks: &[(Timestamp, Found)]| looks.iter().map(|(_, found)| found.counts.repaired).sum();
        let repairs = self.0.iter().map(|(hour, looks)| ((*hour).max(span.start), repaired(looks)));
        (cells, repairs.filter(|(_, records)| *records > 0).collect())
    }
}
