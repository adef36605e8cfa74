//! `tidemark audit`: any span, look after look, with no deadline.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::auditor::{Auditor, Office, Subject};
use super::books::Finding;
use super::hours::{DAY, HOUR, LONGEST_LOOK, floor, next_hour};
use super::look::{GivenUp, MOST_ROWS};
use super::reply::{Audit, FeedAudit, Findings};
use crate::config::Config;
use crate::destination::Unread;
use crate::engine::{App, Budget, NO_HURRY, Progress};
use crate::model::audit::{Cell, Note};
use crate::model::time::TimeExt;
use crate::model::{Error, did_you_mean};
use crate::source::Side;

/// Looks at a source that is asked by range start at a day, and double while they have few records.
const LONGEST_BY_RANGE: Duration = Duration::from_hours(32 * 24);

/// What is to be audited.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    pub sources: &'a [&'a str],
    pub feed: Option<&'a str>,
    pub from: Timestamp,
    /// Exclusive. `None` is as far as the feeds that keep up have been polled.
    pub to: Option<Timestamp>,
    pub repairs: bool,
}

/// The feeds of an inquiry, and its span.
pub(super) struct Docket<'a> {
    pub sources: Vec<(Auditor<'a>, Vec<Subject>)>,
    pub span: Range<Timestamp>,
}

impl App {
    pub async fn audit(&self, config: &Config, inquiry: Inquiry<'_>) -> Result<Audit, Error> {
        let office = self.office_for(config, inquiry).await?;
        let (Docket { sources, span }, mut feeds) = (office.docket(config, inquiry).await?, Vec::new());
        for (auditor, subjects) in &sources {
            let findings = auditor.audit_by_hand(subjects, |_| vec![span.clone()], inquiry.repairs).await?;
            feeds.extend(subjects.iter().zip(findings).map(|(it, found)| FeedAudit::new(&it.key, span.clone(), found)));
        }
        Ok(Audit::of(feeds))
    }

    pub(super) async fn office_for(&self, config: &Config, inquiry: Inquiry<'_>) -> Result<Office<'_>, Error> {
        let now = self.runtime().now();
        self.office_within(config, inquiry, Budget::new(now, now.plus(NO_HURRY))).await
    }

    pub(super) async fn office_within(
        &self,
        config: &Config,
        inquiry: Inquiry<'_>,
        budget: Budget,
    ) -> Result<Office<'_>, Error> {
        let now = budget.started;
        let refusal = match inquiry.to {
            _ if !config.has_loki() && !config.has_archive() => {
                "an audit reads back what was delivered, so it needs a `loki:` or an `archive:` block; add one"
            }
            _ if inquiry.from >= now.whole_second() => "--from must lie in the past",
            Some(to) if to.whole_second() <= inquiry.from => "--to must be later than --from",
            _ => {
                let office = Office::open(self, config, budget, false).await?;
                let Some(Err(Unread::Refused(why))) = &office.loki else { return Ok(office) };
                &format!("Loki cannot be audited: {}", self.runtime().presentable(why.as_bytes(), 700))
            }
        };
        Err(Error::Usage(refusal.to_owned()))
    }
}

impl<'a> Office<'a> {
    pub(super) async fn docket(&'a self, config: &Config, inquiry: Inquiry<'_>) -> Result<Docket<'a>, Error> {
        let (mut sources, mut known) = (Vec::new(), Vec::new());
        for name in inquiry.sources {
            let (source, mut keys) = (self.desk.settings.source(name), self.keys_of(name));
            known.extend(keys.iter().filter_map(|key| crate::config::split_key(key).1.map(str::to_owned)));
            keys.retain(|key| inquiry.feed.zip(source).is_none_or(|(only, source)| source.is_called(key, only)));
            if !keys.is_empty() {
                let auditor = self.auditor_of(config, name).await?;
                let mut subjects = keys.iter().map(|key| auditor.subject(key)).collect::<Result<Vec<_>, _>>()?;
                if inquiry.feed.is_none() {
                    let span = inquiry.from.whole_second()..inquiry.to.unwrap_or(auditor.now()).whole_second();
                    for key in auditor.undiscovered(span).await?.iter().filter(|key| !keys.contains(key)) {
                        subjects.push(Subject { is_undiscovered: true, ..auditor.subject(key)? });
                    }
                }
                sources.push((auditor, subjects));
            }
        }
        if sources.is_empty() {
            let hint = |feed| format!(" `{feed}`{}", did_you_mean(feed, known.iter().map(String::as_str)));
            let feed = inquiry.feed.map(hint).unwrap_or_default();
            return Err(Error::Usage(format!("there is no feed{feed} to audit; `tidemark status` lists them")));
        }
        let (now, from) = (self.desk.app.runtime().now(), inquiry.from.whole_second());
        // One that has fallen behind must show as pending, and not cut the span short.
        let polled = sources.iter().flat_map(|(auditor, subjects)| {
            let keeps_up = |drained: Timestamp| now.elapsed_since(drained) <= auditor.source.stall_after();
            let pasts = subjects.iter().map(|subject| auditor.first_past_of(subject));
            pasts.filter(move |past| past.live.last_drained().is_some_and(keeps_up)).map(|past| past.polled_until)
        });
        let to = inquiry.to.or(polled.filter(|until| until.whole_second() > from).min()).unwrap_or(now);
        Ok(Docket { span: from..to.whole_second(), sources })
    }
}

impl Auditor<'_> {
    /// Looks at the `spans` of each subject, given its place among them. Results that cannot be stored are still given.
    pub(super) async fn audit_by_hand(
        &self,
        subjects: &[Subject],
        spans: impl Fn(usize) -> Vec<Range<Timestamp>>,
        repairs: bool,
    ) -> Result<Vec<Findings>, Error> {
        let mut all = Vec::new();
        for (place, subject) in subjects.iter().enumerate() {
            let (mut findings, mut looks) = (Findings::default(), Vec::new());
            for span in spans(place) {
                let looked = self.look_through(subject, span, repairs, (&mut findings, &mut looks)).await;
                self.app.observer().inspect(|observer| observer.finished(&subject.key));
                looked?;
            }
            if let Err(error) = self.keep(&subject.key, &looks).await {
                tracing::warn!("the result for {} is not stored, and clears no flag: {error}", subject.key);
            }
            all.push(findings);
        }
        Ok(all)
    }

    async fn keep(&self, key: &str, looks: &[Finding]) -> Result<(), Error> {
        self.store(looks).await?;
        let has_lacked = looks.iter().flat_map(|look| &look.cells).any(|cell| cell.found.counts.missing > 0);
        if has_lacked || self.desk.items.contains_key(&Side::Audit.name_for(key)) {
            let memory = self.source.ledger_life();
            self.edit(key, |it| looks.iter().for_each(|look| look.enter_in(&mut it.audited, false, memory))).await?;
        }
        Ok(())
    }

    async fn look_through(
        &self,
        subject: &Subject,
        span: Range<Timestamp>,
        repairs: bool,
        (findings, looks): (&mut Findings, &mut Vec<Finding>),
    ) -> Result<(), Error> {
        let (audited, future) = (self.audited(&subject.key), next_hour(self.now()).plus(HOUR));
        let expiry =
            subject.retention().filter(|_| !subject.declared.reads_on()).map(|it| next_hour(self.now().minus(it)));
        let (mut from, mut records) = (span.start, 0);
        let (mut length, mut longest) =
            if subject.declared.reads_on() { (LONGEST_LOOK, LONGEST_LOOK) } else { (DAY, LONGEST_BY_RANGE) };
        while from < span.end.min(future) && !self.app.is_stopping() && self.now() < self.budget.stop_fetching {
            // A source may refuse a range that it has only a part of.
            let ends = [Some(floor(from.plus(length), length.min(DAY))), expiry, Some(future), Some(span.end)];
            let to = ends.into_iter().flatten().filter(|end| *end > from).min().unwrap_or(span.end);
            let show = |progress: Progress| {
                let share = progress
                    .bytes
                    .or(progress.seconds)
                    .map_or(0.0, |(done, all)| done as f64 / all.max(done).max(1) as f64);
                let done = from.elapsed_since(span.start) + to.elapsed_since(from).mul_f64(share);
                let seconds = Some((done.as_secs(), span.end.elapsed_since(span.start).as_secs()));
                let progress = Progress { records: records + progress.records, bytes: None, seconds };
                self.app.observer().inspect(|observer| observer.progressed(&subject.key, progress));
            };
            let look = match self.look_in_time((subject, &audited), from..to, &show).await {
                Ok(look) => look,
                Err(GivenUp::Error(error)) => return Err(error),
                Err(GivenUp::TooManyRows) => {
                    length = HOUR * (to.elapsed_since(from).as_secs() / 7200).max(1) as u32;
                    longest = length.max(DAY.min(longest));
                    continue;
                }
                Err(GivenUp::Interrupted(why)) => {
                    findings.details.errors.extend(why);
                    break;
                }
            };
            let (finding, mended) = self.act_on((subject, &audited), look, repairs).await?;
            let count: u64 = finding.cells.iter().map(|cell| cell.found.counts.records()).sum();
            if count < MOST_ROWS as u64 / 8 && !finding.cells.iter().any(|cell| cell.found.has_failed()) {
                length = (length * 2).min(longest);
            }
            (from, records) = (to, records + count);
            findings.add(finding.cells.clone(), mended);
            looks.push(finding);
        }
        let rest = if from >= future { Note::NotPolled } else { Note::Interrupted };
        findings.cells.extend((from < span.end).then(|| Cell::noting(from..span.end, rest)));
        Ok(())
    }
}
