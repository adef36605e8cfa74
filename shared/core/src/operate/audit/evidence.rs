//! What a report shows: a fresh audit, joined with what earlier ones have stored.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::annals::{Annals, Settled};
use super::by_hand::{Docket, Inquiry};
use super::reply::{Audit, Evidence, FeedAudit, Findings};
use crate::config::{Config, DEFAULT_RETENTION, split_key};
use crate::engine::App;
use crate::model::Error;
use crate::model::time::{TimeExt, parse_time};
use crate::operate::health::source_named_in;
use crate::operate::state::Desk;
use crate::operate::{Happening, Inspection};
use crate::storage::results;

const LONGEST_SPAN: Duration = Duration::from_hours(2 * 366 * 24);
/// For a source whose settings are gone.
pub(super) const DEFAULT_MEMORY: Duration = Duration::from_hours(14 * 24);
/// Acts whose values are names, flags, spans or counts. Any other's may be a cursor, which may quote a record.
const PLAIN_VALUES: [&str; 10] =
    ["ack", "rename", "backfill", "replay", "restore", "repair", "missing", "quarantined", "pages_skipped", "omitted"];
/// Their `reason` is an operator's. An incident's may quote a record.
const ACTS: [&str; 11] =
    ["set", "import", "ack", "confirm", "delete", "rename", "recover", "backfill", "replay", "restore", "repair"];

/// The feeds of a report, as they are gathered.
#[derive(Default)]
struct Gathered {
    feeds: Vec<FeedAudit>,
    repairs: Vec<Vec<(Timestamp, u64)>>,
    recalled: BTreeSet<Timestamp>,
}

impl Gathered {
    fn add(&mut self, key: &str, annals: &Annals, fresh: Findings) {
        let Settled { cells, repairs, recalled } = annals.settle();
        self.feeds.push(FeedAudit::new(key, annals.span(), Findings { cells, ..fresh }));
        self.repairs.push(repairs);
        self.recalled.extend(recalled);
    }

    /// For feeds that the config no longer has. What was found of them still counts.
    fn add_former(&mut self, annals: BTreeMap<String, Annals>) {
        for (key, mut annals) in annals {
            if annals.narrow() {
                self.add(&key, &annals, Findings::default());
            }
        }
    }
}

impl App {
    /// Reads again what Loki still keeps, and any older hour that has no stored verdict.
    pub async fn evidence(&self, config: &Config, inquiry: Inquiry<'_>, keys: Inspection) -> Result<Evidence, Error> {
        let made = self.runtime().now();
        if inquiry.to.unwrap_or(made).elapsed_since(inquiry.from) > LONGEST_SPAN {
            return Err(Error::Usage("a report covers two years at the most; make one for each part".to_owned()));
        }
        let (office, configured) = (self.office_for(config, inquiry).await?, config.source_names());
        let (Docket { sources, span }, mut all) = (office.docket(config, inquiry).await?, Gathered::default());
        for (auditor, subjects) in &sources {
            let memory = auditor.source.ledger_life();
            let mut stored = annals_of(&office.desk, &auditor.source.name, (&span, Timestamp::MIN), memory).await?;
            let own = subjects.iter().map(|it| stored.remove(&it.key).unwrap_or_else(|| Annals::of(&span, memory)));
            let (own, loki) = (Vec::from_iter(own), auditor.settings.loki.as_ref());
            let kept_from = made.minus(loki.map_or(DEFAULT_RETENTION, |it| it.retention()));
            let fresh = auditor.audit_by_hand(subjects, |place| own[place].to_read(kept_from), inquiry.repairs).await?;
            for ((subject, mut annals), fresh) in subjects.iter().zip(own).zip(fresh) {
                annals.add(auditor.now(), &fresh.cells, false);
                all.add(&subject.key, &annals, fresh);
            }
            all.add_former(if inquiry.feed.is_none() { stored } else { BTreeMap::new() });
        }
        let is_of_all = inquiry.feed.is_none() && configured.iter().all(|name| inquiry.sources.contains(name));
        let stored = if is_of_all { results::sources(&*office.desk.bucket.blobs).await? } else { BTreeSet::new() };
        for name in stored.iter().filter(|name| !configured.contains(&name.as_str())) {
            all.add_former(annals_of(&office.desk, name, (&span, Timestamp::MIN), DEFAULT_MEMORY).await?);
        }
        let Gathered { feeds, repairs, recalled } = all;
        let mut others = Vec::from_iter(configured.iter().flat_map(|name| office.keys_of(name)));
        others.retain(|key| !feeds.iter().any(|feed| feed.key == *key));

        let verify = self.archive_verify(config, Inspection { since: Some(span.start), ..keys });
        let archive = futures::future::OptionFuture::from(config.has_archive().then(|| Box::pin(verify))).await;
        let unverified = |error: Error| self.runtime().presentable(error.to_string().as_bytes(), 500);
        let mut happenings = self.state_history(config, None).await?;
        if !is_of_all {
            keep_those_of(&feeds, &mut happenings);
        }
        happenings.retain(|it| it.at >= span.start && inquiry.to.is_none_or(|to| it.at < to));
        Ok(Evidence {
            made,
            span,
            has_loki: config.has_loki(),
            audit: Audit::of(feeds),
            repairs,
            others,
            hours_recalled: recalled.len() as u64,
            archive: archive.map(|verified| verified.map_err(unverified)),
            happenings: happenings.into_iter().map(without_content).collect(),
        })
    }
}

/// By key: what looks from `since` on have stored.
pub(super) async fn annals_of(
    desk: &Desk<'_>,
    source: &str,
    (span, since): (&Range<Timestamp>, Timestamp),
    memory: Duration,
) -> Result<BTreeMap<String, Annals>, Error> {
    let mut annals = BTreeMap::new();
    let each = |look: results::Looked| {
        let key = look.feed.map_or_else(|| source.to_owned(), |feed| format!("{source}:{feed}"));
        if look.at >= since {
            annals.entry(key).or_insert_with(|| Annals::of(span, memory)).add(look.at, &look.cells, true);
        }
    };
    results::read(&*desk.bucket.blobs, source, span, each).await?;
    Ok(annals)
}

/// Also under the names that their sources had before.
fn keep_those_of(feeds: &[FeedAudit], happenings: &mut Vec<Happening>) {
    let parts = |key: &str| (source_named_in(key).to_owned(), split_key(key).1.map(str::to_owned));
    let mut meant = BTreeSet::from_iter(feeds.iter().map(|feed| parts(&feed.key)));
    for renamed in happenings.iter().rev().filter(|it| it.what == "rename") {
        let is_meant = renamed.new.as_deref().is_some_and(|new| meant.contains(&parts(new)));
        meant.extend(renamed.old.as_deref().filter(|_| is_meant).map(parts));
    }
    happenings.retain(|happening| {
        let (source, feed) = parts(&happening.key);
        meant.iter().any(|(its_source, its_feed)| *its_source == source && (feed.is_none() || feed == *its_feed))
    });
}

fn without_content(happening: Happening) -> Happening {
    let what = &*happening.what;
    let plain =
        |value: &Option<String>| value.clone().filter(|it| PLAIN_VALUES.contains(&what) || parse_time(it).is_ok());
    let reason = happening.reason.clone().filter(|_| ACTS.contains(&what));
    Happening { old: plain(&happening.old), new: plain(&happening.new), reason, ..happening.clone() }
}
