//! From what is stored to each feed's flags.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::{FeedHealth, Flag, OrgUsage, Remains};
use crate::config::{Settings, SourceConfig, split_key};
use crate::engine::OWED_IN_VAIN;
use crate::model::time::{TimeExt, show_duration};
use crate::source::Side;
use crate::storage::audited::Audited;
use crate::storage::checkpoint::Checkpoint;
use crate::storage::store::{ALLOWANCE_KEY, Item, feed_key, unknown_version};

const FAILURES_TO_FLAG: u64 = 3;
/// Half of the shortest time for which a source keeps its records.
const SAFE_PAUSE: Duration = Duration::from_hours(12);
/// A source that is paused on purpose must not hold these raised, which would hide them on any other.
const OF_POLLING: [Flag; 6] = [Flag::NeverRan, Flag::Stalled, Flag::Failing, Flag::Lagging, Flag::Paused, Flag::Silent];

/// The keys of a source's feeds, given the stored items. A wildcard's own item comes first.
pub(in crate::operate) fn keys_of(source: &SourceConfig, items: &BTreeMap<String, Item>) -> Vec<String> {
    let listing = items.get(&source.name).filter(|_| source.settings.has_wildcard());
    source.keys(&listing.map(Checkpoint::from_item).unwrap_or_default().feeds)
}

/// The source that a key is of, live or not.
pub(in crate::operate) fn source_named_in(key: &str) -> &str {
    Side::source_in(split_key(key).0)
}

/// Whether the config has a feed that reads this key, or would once its wildcard found it.
pub(in crate::operate) fn is_owned(settings: &Settings, key: &str) -> bool {
    settings.source(source_named_in(key)).is_some_and(|source| {
        Side::of(key).is_some()
            || split_key(key).1.is_some_and(|feed| source.settings.discovers(feed))
            || source.keys(&BTreeSet::new()).iter().any(|own| own == key)
    })
}

pub(super) struct Survey<'a> {
    pub settings: &'a Settings,
    pub items: &'a BTreeMap<String, Item>,
    /// `None` if the bucket could not be listed.
    pub remains: Option<&'a BTreeMap<String, Remains>>,
    pub now: Timestamp,
}

impl Survey<'_> {
    /// The configured feeds in the order of the file, and then any other key that has a flag.
    pub(super) fn feeds(&self) -> Vec<FeedHealth> {
        let (mut feeds, mut configured) = (Vec::new(), BTreeSet::new());
        for source in &self.settings.sources {
            let keys = keys_of(source, self.items);
            let silence = self.silence(source, &keys);
            for key in &keys {
                let mut feed = self.scheduled(source, key);
                let is_listing = source.settings.has_wildcard() && *key == source.name && keys.len() > 1;
                feed.causes.extend(silence.clone().filter(|_| !is_listing).map(|cause| (Flag::Silent, cause)));
                if source.is_paused() {
                    feed.causes.retain(|flag, _| !OF_POLLING.contains(flag));
                    feed.notes.push("it has `paused: true`, so it is not polled".to_owned());
                    let length = feed.staleness_seconds.map(Duration::from_secs).filter(|it| *it > SAFE_PAUSE);
                    let cause = |length| {
                        format!("it has had `paused: true` for {length}; remove that before the source drops records")
                    };
                    feed.causes.extend(length.map(|length| (Flag::Paused, cause(show_duration(length)))));
                }
                let is_well = feed.causes.is_empty() && feed.consecutive_failures == 0;
                feeds.extend((!is_listing || !is_well).then_some(feed));
            }
            configured.extend(keys);
        }
        let stored = BTreeSet::from_iter(self.items.keys().chain(self.remains.into_iter().flat_map(BTreeMap::keys)));
        // Printing's positions and the doctor's probes are no feeds of this config.
        let is_a_feed = |key: &str| feed_key(key) == key && !key.starts_with("doctor/") && key != ALLOWANCE_KEY;
        let is_other = |key: &&String| !configured.contains(*key) && is_a_feed(key);
        feeds.extend(
            stored.into_iter().filter(is_other).map(|key| self.unscheduled(key)).filter(|it| !it.causes.is_empty()),
        );
        feeds.iter_mut().for_each(|feed| feed.flags = feed.causes.keys().copied().collect());
        feeds
    }

    pub(super) fn orgs(&self) -> Vec<OrgUsage> {
        let mut orgs = BTreeMap::<&str, OrgUsage>::new();
        for (source, (org, _)) in self.settings.sources.iter().filter_map(|it| Some((it, self.settings.org_of(it)?))) {
            for usage in keys_of(source, self.items).iter().filter_map(|key| self.checkpoint(key).api_usage) {
                if orgs.get(org).is_none_or(|known| (known.at, known.api_used) < (usage.at, usage.used)) {
                    orgs.insert(
                        org,
                        OrgUsage { org: org.to_owned(), api_used: usage.used, api_max: usage.max, at: usage.at },
                    );
                }
            }
        }
        orgs.into_values().collect()
    }

    fn checkpoint(&self, key: &str) -> Checkpoint {
        self.items.get(key).map(Checkpoint::from_item).unwrap_or_default()
    }

    fn audited(&self, key: &str) -> Audited {
        self.checkpoint(&Side::Audit.name_for(key)).audited
    }

    /// Why Loki is not being audited, though the config would have it.
    pub(super) fn unaudited(&self) -> Option<String> {
        let mut keys = self.settings.sources.iter().flat_map(|source| keys_of(source, self.items));
        self.settings.audit.as_ref().and(self.settings.loki.as_ref())?;
        keys.find_map(|key| self.audited(&key).refusal)
    }

    fn left_of(&self, key: &str) -> Option<&Remains> {
        self.remains?.get(key)
    }

    /// The cause of `silent`. One feed that delivers speaks for the whole source.
    fn silence(&self, source: &SourceConfig, keys: &[String]) -> Option<String> {
        let expected = source.expect_every()?;
        let checkpoints = Vec::from_iter(keys.iter().map(|key| self.checkpoint(key)));
        let began = checkpoints.iter().filter_map(|it| it.first_attempt).min();
        let length =
            self.now.elapsed_since(checkpoints.iter().filter_map(Checkpoint::latest_delivery).max().or(began)?);
        let [shown, limit] = [length, expected].map(show_duration);
        (length >= expected)
            .then(|| format!("`{}` has delivered nothing for {shown}, and `expect_every` is {limit}", source.name))
    }

    fn scheduled(&self, source: &SourceConfig, key: &str) -> FeedHealth {
        let checkpoint = self.checkpoint(key);
        let since =
            |time: Option<Timestamp>| time.or(checkpoint.first_attempt).map(|time| self.now.elapsed_since(time));
        let (staleness, lag) = (since(checkpoint.last_success), since(checkpoint.last_drained()));
        let is_running = checkpoint.is_leased(self.now);
        let failures = checkpoint.consecutive_failures.saturating_sub(is_running.into());
        let last_error = match checkpoint.last_error.clone() {
            _ if checkpoint.lease_owner.is_some() && !is_running => {
                Some("the last run never finished: it timed out, ran out of memory or was killed".to_owned())
            }
            error => error,
        };

        let mut feed = self.incidents(key, &checkpoint);
        let (causes, has_bookmark) = (&mut feed.causes, self.left_of(key).is_some_and(Remains::has_bookmark));
        let too_long =
            |length: Option<Duration>| length.filter(|length| *length > source.stall_after()).map(show_duration);
        let because = last_error.as_ref().map_or_else(String::new, |error| format!(": {error}"));
        let is_lost = has_bookmark && !self.items.contains_key(key);
        if let Some(version) = self.items.get(key).and_then(unknown_version) {
            causes.insert(
                Flag::Failing,
                format!("its checkpoint has format version {version}, which needs a later release"),
            );
        } else if is_lost {
            causes
                .insert(Flag::NeverRan, "it has no checkpoint, but the bucket shows that it has run before".to_owned());
        } else if staleness.is_none() {
            causes.insert(Flag::NeverRan, format!("it is configured, but no run has taken its checkpoint{because}"));
        } else if let Some(length) = too_long(staleness) {
            causes.insert(Flag::Stalled, format!("no successful poll for {length}{because}"));
        } else if let Some(length) = too_long(lag) {
            let how = "its polls succeed, but leave a backlog or a sweep unfinished, or hear nothing from the source";
            causes.insert(Flag::Lagging, format!("it has not caught up for {length}: {how}"));
        }
        if failures >= FAILURES_TO_FLAG {
            causes.entry(Flag::Failing).or_insert(format!("{failures} runs in a row have failed{because}"));
        }
        if self.left_of(key).zip(checkpoint.life()).is_some_and(|(left, own)| !left.lives_but(Some(own)).is_empty()) {
            causes
                .insert(Flag::Gap, "it has started afresh, though the bucket shows that it had run before".to_owned());
            feed.is_lost = true;
        }
        causes.extend(checkpoint.held.clone().map(|hold| (Flag::Held, hold.detail)));
        causes.extend(checkpoint.paused.clone().map(|why| (Flag::Paused, why)));

        let bucket_error = checkpoint.bucket_error.as_ref();
        let bucket_error = bucket_error.map(|error| format!("its bookmark or its history is not up to date: {error}"));
        let can_be_audited = self.settings.loki.is_some() || self.settings.archive.is_some();
        let audited = (self.settings.audit.is_some() && can_be_audited).then(|| self.audited(key));
        let audit_trouble = audited.as_ref().and_then(|audited| audited.trouble.as_ref());
        let audit_trouble = audit_trouble.map(|trouble| format!("its last audit failed: {trouble}"));
        FeedHealth {
            missing: audited.as_ref().map(|it| it.open.iter().filter_map(|it| Some(it.lack.as_ref()?.records)).sum()),
            unaudited_seconds: audited.and_then(|it| since(it.reached.into_values().max())).map(|it| it.as_secs()),
            staleness_seconds: staleness.map(|length| length.as_secs()),
            lag_seconds: lag.map(|length| length.as_secs()),
            consecutive_failures: failures,
            last_error,
            awaits_first_success: staleness.is_some() && checkpoint.last_success.is_none(),
            is_lost: is_lost || feed.is_lost,
            unmatched_fields: checkpoint
                .fields_missed
                .intersection(&source.shape("").named_fields())
                .cloned()
                .collect(),
            notes: source.idle_lookback(&checkpoint).into_iter().chain(bucket_error).chain(audit_trouble).collect(),
            ..feed
        }
    }

    /// A backfill or a repair has no schedule to keep, and nor has an orphan. But what either has set aside or owes must show.
    fn unscheduled(&self, key: &str) -> FeedHealth {
        let checkpoint = self.checkpoint(key);
        let mut feed = self.incidents(key, &checkpoint);
        if is_owned(self.settings, key) {
            // That the source no longer has a backfill's time is no incident. To lose what was owed is.
            let is_of_owed = |cause: &str| cause.contains(OWED_IN_VAIN);
            feed.causes.retain(|flag, cause| *flag != Flag::CursorReset && (*flag != Flag::Gap || is_of_owed(cause)));
            // Nothing ends a backfill's pause.
            feed.causes.extend(checkpoint.paused.map(|why| (Flag::Paused, why)));
            return feed;
        }
        // Its feed's own checkpoint is the orphan.
        let live = key.split_once('/').filter(|_| Side::of(key) == Some(Side::Audit));
        if live.is_some_and(|(_, live)| self.items.contains_key(live)) {
            return feed;
        }
        let left = self.left_of(key).filter(|left| !left.are_dismissed());
        let what = match (self.items.contains_key(key), left) {
            (true, _) if checkpoint.may_be_orphan(self.now) => None,
            (true, _) => Some("its checkpoint belongs"),
            (false, Some(left)) if left.has_bookmark() => Some("the bookmark of its lost checkpoint belongs"),
            (false, Some(_)) => Some("what it has in the quarantine belongs"),
            (false, None) => None,
        };
        feed.causes.extend(what.map(|what| (Flag::Orphaned, format!("{what} to no configured feed"))));
        feed
    }

    /// The cause of `owed`.
    fn long_owed(&self, key: &str, checkpoint: &Checkpoint) -> Option<String> {
        let patience = self.settings.source(source_named_in(key)).map_or(Duration::ZERO, SourceConfig::stall_after);
        let causes = self.settings.receivers().into_iter().filter_map(|name| {
            let behind = checkpoint.chains.values().filter(|chain| chain.owed_to(name) > 0);
            let since = behind.filter_map(|chain| chain.positions.get(name)?.since).min()?;
            let length = Some(self.now.elapsed_since(since)).filter(|length| *length >= patience).map(show_duration)?;
            let why = match checkpoint.trouble_at(name) {
                _ if self.settings.archive.is_none() => ": the config has no `archive:` block to forward them from",
                Some(trouble) => &format!(": {trouble}"),
                None => "",
            };
            Some(format!(
                "`{name}` lacks {} records of the archive, the oldest for {length}{why}",
                checkpoint.owed_to(name)
            ))
        });
        causes.reduce(|first, second| format!("{first}. And {second}"))
    }

    /// The totals, and the flags that stay until they are acknowledged.
    fn incidents(&self, key: &str, checkpoint: &Checkpoint) -> FeedHealth {
        let ([records, pages], left) = (checkpoint.flagged_counts(), self.left_of(key));
        let objects = self.remains.map(|_| left.map_or(0, |left| left.objects.len() as u64));
        let place = if objects == Some(0) { "missing from the quarantine" } else { "in the quarantine" };
        let uncounted = left.filter(|left| left.has_uncounted_objects(self.items.get(key))).and(objects);
        let skipped = match pages {
            0 => None,
            1 => Some(format!("1 unreadable page or file was skipped, and is {place}")),
            _ => Some(format!("{pages} unreadable pages or files were skipped, and are {place}")),
        };
        let quarantined = match (records, uncounted) {
            (0, None | Some(0)) => None,
            (0, Some(_)) => Some("it has records in the quarantine, and no checkpoint that counts them".to_owned()),
            (1, _) => Some(format!("1 record is {place}")),
            _ => Some(format!("{records} records are {place}")),
        };
        let causes = [
            (Flag::PagesSkipped, skipped),
            (Flag::Quarantined, quarantined),
            (Flag::CursorReset, checkpoint.cursor_reset.as_ref().map(ToString::to_string)),
            (Flag::Gap, checkpoint.gap.as_ref().map(ToString::to_string)),
            (Flag::ChainBroken, checkpoint.chain_broken.as_ref().map(ToString::to_string)),
            (Flag::Owed, self.long_owed(key, checkpoint)),
            (Flag::Missing, self.audited(key).lack_in_words()),
        ];
        let has_archive = self.settings.archive.is_some() || !checkpoint.chains.is_empty();
        let owed = self.settings.receivers().into_iter().map(|name| checkpoint.owed_to(name)).max();
        FeedHealth {
            key: key.to_owned(),
            source: source_named_in(key).to_owned(),
            delivered: checkpoint.delivered,
            pages_skipped: checkpoint.pages_skipped,
            quarantined: checkpoint.quarantined,
            quarantine_objects: objects,
            owed: has_archive.then(|| owed.unwrap_or(0)),
            too_old: has_archive.then_some(checkpoint.too_old),
            late_rows: checkpoint.late_rows,
            settle_window_needed_seconds: checkpoint.settle_window_needed,
            last_error: checkpoint.last_error.clone(),
            causes: causes.into_iter().filter_map(|(flag, cause)| Some((flag, cause?))).collect(),
            ..FeedHealth::default()
        }
    }
}
