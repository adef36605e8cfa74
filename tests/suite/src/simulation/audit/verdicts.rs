//! Checks an audit's verdicts against what the stand-ins hold.
//!
//! Destinations only gain records. So what `complete` needs must be there after the audit, and what `missing` counts
//! must have been absent before it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::model::audit::{Cell, Note, Verdict};
use tidemark_core::operate::{Audit, FeedAudit, Flag};

use super::Offer;
use crate::simulation::process::LARGEST_SKEW;
use crate::simulation::quarantine::{Object, objects};
use crate::simulation::records::name_in;
use crate::simulation::world::World;

/// Loki takes nothing that is a week old, and an entry may be three hours older than the time that it is asked by.
const MAY_BE_TOO_OLD: Duration = Duration::from_hours(7 * 24 - 4);
/// The default of `loki.visible_after`.
const VISIBLE_AFTER: Duration = Duration::from_hours(2);

/// How many copies of each record the destinations have, shown or not.
struct Stored {
    loki: BTreeMap<String, usize>,
    archive: Option<BTreeMap<String, usize>>,
}

impl Stored {
    fn now(world: &World) -> Self {
        let in_loki = world.loki.entries().into_iter().map(|entry| (entry.timestamp, entry.line));
        let archived = || world.storage.archive.records().into_iter().map(|(_, time, line)| (time, line));
        Self { loki: count(in_loki), archive: world.stage.has_archive.then(|| count(archived())) }
    }

    fn in_loki(&self, name: &str) -> usize {
        self.loki.get(name).copied().unwrap_or(0)
    }

    fn in_archive(&self, name: &str) -> Option<usize> {
        self.archive.as_ref().map(|archive| archive.get(name).copied().unwrap_or(0))
    }
}

fn count(entries: impl Iterator<Item = (Timestamp, String)>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for (_, line) in BTreeSet::from_iter(entries) {
        *counts.entry(name_in(&line).unwrap_or_default().to_owned()).or_default() += 1;
    }
    counts
}

/// The truth as an audit begins.
pub(super) struct Before {
    at: Timestamp,
    at_source: Timestamp,
    stored: Stored,
    /// What polls have put in the archive. They owe it to Loki, which a repair that was killed may not know of its own.
    polled: BTreeMap<String, usize>,
    /// A table that has gone back does not say what Loki has yet to show.
    knows_its_pushes: bool,
}

/// The truth on both sides of an audit.
struct Truth<'a> {
    world: &'a World,
    before: Before,
    ended_at_source: Timestamp,
    stored: Stored,
    quarantine: Vec<Object>,
}

impl Before {
    pub(super) fn take(world: &World) -> Self {
        let polled = world.storage.archive.records_of(|manifest| !manifest.starts_with("chains/repair"));
        let polled = count(polled.into_iter().map(|(_, time, line)| (time, line)));
        let has_forgotten = world.went_back_unnoticed.get().is_some_and(|at| world.stage.now() < at + VISIBLE_AFTER);
        let (stored, knows_its_pushes) = (Stored::now(world), !world.awaits_recovery.get() && !has_forgotten);
        Self { at: world.stage.now(), at_source: world.supply.now(), stored, polled, knows_its_pushes }
    }

    pub(super) async fn check(self, world: &World, audit: &Audit) {
        if audit.feeds.iter().all(|feed| feed.cells.is_empty()) {
            return;
        }
        let (ended_at_source, stored) = (world.supply.now(), Stored::now(world));
        let mut quarantine = objects(world).await;
        quarantine.retain(|object| !object.is_for_otlp);
        let truth = Truth { world, before: self, ended_at_source, stored, quarantine };
        audit.feeds.iter().for_each(|feed| truth.check(feed));
    }
}

impl Truth<'_> {
    fn check(&self, feed: &FeedAudit) {
        let (stage, key, offers) = (&self.world.stage, &feed.key, self.world.supply.offers.of_feed(&feed.key));
        for Cell { from, to, found } in &feed.cells {
            let is_inside = |time: Timestamp| (*from..*to).contains(&time);
            if found.verdict() == Verdict::Complete || feed.verdict == Verdict::Complete {
                stage.feats.lock().complete += u64::from(found.counts.records() > 0);
                // A topic that pauses for longer than `idle` looks drained, and the archive cannot show what it lacks.
                let may_be_unheard = |name: &str| {
                    let is_a_topic = key.contains(":/");
                    is_a_topic
                        && found.notes.contains_key(&Note::ArchiveStoodIn)
                        && self.before.stored.in_archive(name) == Some(0)
                };
                let counted =
                    offers.iter().filter(|(name, it)| it.time.is_some_and(is_inside) && !may_be_unheard(name));
                for (name, offer) in counted {
                    stage.require(!self.is_surely_lacking(name, offer), || {
                        format!("false complete: {key} from {from} to {to} lacks {name}")
                    });
                }
            }
            // Without a look, a reply only repeats what an earlier one has found.
            if found.counts.missing > 0 && found.counts.in_quarantine.is_some() && self.before.knows_its_pushes {
                stage.feats.lock().missing += 1;
                let mut lacking = BTreeMap::<&str, usize>::new();
                for (name, offer) in offers.iter().filter(|(_, offer)| offer.may_count_in(&(*from..*to))) {
                    let most = lacking.entry(name).or_default();
                    *most = self.perhaps_missing(name, offer).max(*most);
                }
                lacking.retain(|_, copies| *copies > 0);
                let counted = found.counts.missing;
                stage.require(counted <= lacking.values().sum::<usize>() as u64, || {
                    format!("false missing: {key} from {from} to {to} counts {counted}, of {lacking:?}")
                });
            }
        }
    }

    fn holders<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Object> {
        self.quarantine.iter().filter(move |object| object.text.contains(name))
    }

    /// Whether the source gave it during the whole audit, and a destination that could take it still has not.
    fn is_surely_lacking(&self, name: &str, offer: &Offer) -> bool {
        let was_given = offer.given.start <= self.before.at_source && self.ended_at_source < offer.given.end;
        let is_archived = self.stored.in_archive(name).map(|copies| copies >= offer.copies);
        let is_too_old = is_archived == Some(true) && offer.time < Some(self.before.at - MAY_BE_TOO_OLD);
        let lacks_loki = self.stored.in_loki(name) < offer.copies && !is_too_old && self.holders(name).count() == 0;
        let lacks_archive = is_archived == Some(false) && self.holders(name).all(|object| object.holds_entries);
        was_given && (lacks_loki || lacks_archive)
    }

    /// How many copies an audit may count as missing. Any other that is absent is owed, or ahead of the cursor.
    fn perhaps_missing(&self, name: &str, offer: &Offer) -> usize {
        let Before { at, stored, polled, .. } = &self.before;
        // A renamed feed's objects are dated by a run's clock.
        let at = *at - Duration::from_millis(2 * LARGEST_SKEW);
        let is_set_aside = offer.copies == 1 && self.holders(name).any(|it| it.holds_entries && it.stored < at);
        let lacks_loki = if is_set_aside { 0 } else { offer.copies.saturating_sub(stored.in_loki(name)) };
        let lacks_archive = stored.in_archive(name).map_or(0, |copies| offer.copies.saturating_sub(copies));
        let undelivered = if polled.get(name) >= Some(&offer.copies) { 0 } else { lacks_loki.max(lacks_archive) };
        // Nothing says which records a page held that did not parse. An audit's pages may end elsewhere.
        let was_skipped = self.holders(name).any(|object| object.flag == Flag::PagesSkipped);
        let watch = &self.world.storage.watch;
        // With no ledger, a row may be archived as two files spell it. Loki is then owed both.
        let has_two_forms = offer.file.is_some() && stored.in_archive(name) > Some(offer.copies);
        let may_have_a_repeat =
            watch.has_resumed_a_count(offer.source) || has_two_forms && watch.has_seen_a_run_afresh();
        let dropped = match &self.world.supply.offers {
            offers if offers.was_dropped_after_a_rename(name) => offer.copies,
            offers if offers.was_dropped(name) && may_have_a_repeat => offer.copies,
            offers if offers.was_dropped(name) => lacks_loki,
            _ => 0,
        };
        // The audit asks the source twice, and up to a whole second, to learn what the next poll will deliver.
        let meanwhile = self.before.at_source - Duration::from_secs(1)..=self.ended_at_source;
        let has_just_changed = [offer.given.start, offer.given.end].iter().any(|time| meanwhile.contains(time));
        let is_behind_the_cursor = offer.is_late() && offer.given.start <= self.ended_at_source;
        dropped.max(if is_behind_the_cursor || was_skipped || has_just_changed { undelivered } else { 0 })
    }
}
