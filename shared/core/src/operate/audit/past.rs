//! What a feed's checkpoints say of which records it should have delivered, and how. None of it shows that it has.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::auditor::{Auditor, Subject, Witness};
use crate::config::split_key;
use crate::model::time::{SKEW, TimeExt};
use crate::model::{Mark, StorageError};
use crate::source::{History, Side};
use crate::storage::checkpoint::{Checkpoint, Shaping};
use crate::storage::coverage::{ARCHIVE, Coverage, Pushed};
use crate::storage::history;
use crate::storage::store::keep_trying_a_while;

/// A run that has committed nothing for this long is not pushing either.
const LONGEST_SILENCE: Duration = Duration::from_hours(1);
/// What pushes to any hour and notes none, or puts back a checkpoint from before some pushes.
const UNNOTED: [&str; 4] = ["replay", "restore", "cursor_reset", "recover"];

pub(super) struct Past {
    pub live: Checkpoint,
    /// Those of its backfills and its repairs.
    pub others: Vec<Checkpoint>,
    pub polled_until: Timestamp,
    /// A record from before this may have been shipped in another form.
    reshaped_until: Timestamp,
    /// And one from before this may have been left out, or given another time.
    reselected_until: Timestamp,
    /// What backfills have delivered as a poll would today.
    backfilled: Vec<Range<Timestamp>>,
}

impl Auditor<'_> {
    pub(super) async fn past_of(&self, subject: &Subject) -> Result<Past, StorageError> {
        let keys = [std::slice::from_ref(&subject.key), &subject.other_keys].concat();
        let items = keep_trying_a_while(self.app.runtime(), || self.desk.store.read(&keys)).await?;
        Ok(self.past_in(subject, items.iter().map(Checkpoint::from_item).collect()))
    }

    /// As it was when the audit began.
    pub(super) fn first_past_of(&self, subject: &Subject) -> Past {
        let stored = [&subject.key].into_iter().chain(&subject.other_keys).filter_map(|key| self.desk.items.get(key));
        self.past_in(subject, stored.map(Checkpoint::from_item).collect())
    }

    fn past_in(&self, subject: &Subject, mut others: Vec<Checkpoint>) -> Past {
        let live = others.extract_if(.., |it| it.pk == subject.key).next().unwrap_or_default();
        let shaping = self.settings.shaping_of(&self.source);
        let until = |coverage: &Coverage| {
            let today = self.source.digests(&coverage.event_type, &shaping);
            [(&coverage.form, today.form), (&coverage.selection, today.selection)].map(|(noted, today)| match noted {
                Shaping { digest, .. } if *digest != today => Timestamp::MAX,
                Shaping { since, .. } => since.map_or(Timestamp::MIN, |since| since.plus(SKEW)),
            })
        };
        // The archive cannot show what a source with a slow clock has written since the last poll.
        let doubt = if subject.witness == Witness::Archive { SKEW } else { Duration::ZERO };
        let settle_window = subject.declared.settle_window().max(doubt);
        let read_until = |checkpoint: &Checkpoint| Some(checkpoint.last_drained()?.minus(settle_window));
        let names = Vec::from_iter(self.settings.receivers().into_iter().chain(self.archive.as_ref().map(|_| ARCHIVE)));
        let backfilled = others.iter().filter(|it| it.is_backfilled).filter_map(|it| {
            let (coverage, history) = (it.coverage.as_ref()?, History::named(split_key(&it.pk).0)?);
            let has_all = names.iter().all(|name| coverage.destinations.get(*name) == Some(&None));
            (has_all && until(coverage) == [Timestamp::MIN; 2]).then_some(history.from..history.to.or(read_until(it))?)
        });
        let [reshaped_until, reselected_until] = live.coverage.as_ref().map_or([Timestamp::MAX; 2], until);
        let polled_until = read_until(&live).filter(|_| live.coverage.is_some()).unwrap_or(Timestamp::MIN);
        Past { backfilled: backfilled.collect(), polled_until, reshaped_until, reselected_until, live, others }
    }

    /// What Loki may have stored, and not show yet.
    pub(super) async fn pushes_in(&self, past: &Past, visible_after: Duration) -> Result<Pushed, StorageError> {
        let (now, mut pushed) = (self.app.runtime().now(), Pushed::default());
        let mut happenings = Vec::new();
        for checkpoint in past.all() {
            pushed.absorb(&checkpoint.pushed);
            // What a running poll has not noted yet is ahead of its cursor.
            let is_polling = checkpoint.pk == past.live.pk && checkpoint.is_leased(now);
            if checkpoint.has_killed_run(is_polling) {
                let until = checkpoint.lease_until.and_then(|until| Timestamp::from_millisecond(until).ok());
                // A command's lease may last for weeks.
                let silent = checkpoint.last_turn.max(checkpoint.last_delivered).map(|it| it.plus(LONGEST_SILENCE));
                pushed.note_unknown(until.into_iter().chain(silent).min().unwrap_or(now));
            }
            happenings.extend(checkpoint.unrecorded.clone());
        }
        for key in BTreeSet::from_iter(past.all().map(|it| &it.pk).chain([&self.source.name])) {
            happenings.extend(history::since(&*self.desk.bucket.blobs, key, now.minus(visible_after)).await?);
        }
        // No bookmark puts a repair's checkpoint back.
        let repairs = past.others.iter().filter(|it| Side::of(&it.pk) == Some(Side::Repair));
        let noted_until = repairs.filter_map(|it| it.last_delivered).max().map(|last| last.plus(SKEW));
        happenings.retain(|it| UNNOTED.contains(&&*it.what) || it.what == "repair" && noted_until < Some(it.at));
        happenings.iter().for_each(|it| pushed.note_unknown(it.at));
        Ok(pushed)
    }
}

impl Past {
    pub(super) fn all(&self) -> impl Iterator<Item = &Checkpoint> {
        [&self.live].into_iter().chain(&self.others)
    }

    /// The keys that may have objects in the quarantine. Those of a repair outlast a checkpoint that is lost.
    pub(super) fn keys(&self, own: &str) -> BTreeSet<String> {
        self.others.iter().map(|it| it.pk.clone()).chain([own.to_owned(), Side::Repair.name_for(own)]).collect()
    }

    fn was_backfilled(&self, time: Timestamp) -> bool {
        self.backfilled.iter().any(|span| span.contains(&time))
    }

    /// Whether a poll or a backfill has read any of this.
    pub(super) fn has_begun(&self, span: &Range<Timestamp>) -> bool {
        self.live.coverage.is_some() || self.backfilled.iter().any(|it| it.start < span.end && span.start < it.end)
    }

    pub(super) fn has_polled(&self, span: &Range<Timestamp>) -> bool {
        span.end <= self.polled_until || self.backfilled.iter().any(|it| it.start <= span.start && span.end <= it.end)
    }

    /// For a record of this `time`, which the cursor reaches at `mark`.
    pub(super) fn has_passed_over(&self, mark: Mark, time: Timestamp) -> bool {
        self.live.coverage.as_ref().is_some_and(|it| it.was_passed_over(mark)) && !self.was_backfilled(time)
    }

    pub(super) fn is_reshaped(&self, time: Timestamp) -> bool {
        time < self.reshaped_until && !self.was_backfilled(time)
    }

    pub(super) fn is_reselected(&self, time: Timestamp) -> bool {
        time < self.reselected_until && !self.was_backfilled(time)
    }

    pub(super) fn is_before(&self, destination: &str, time: Timestamp) -> bool {
        let added = self.live.coverage.as_ref().and_then(|it| it.destinations.get(destination));
        added.is_none_or(|added| added.is_some_and(|added| time < added.plus(SKEW))) && !self.was_backfilled(time)
    }
}
