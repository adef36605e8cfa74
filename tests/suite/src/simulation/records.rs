//! Every record that a source was given, and the check that each ended where it should.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::operate::{Flag, Health};

use super::audit::stream_of;
use super::leaks;
use super::names::original;
use super::quarantine::{Object, objects};
use super::stage::START;
use super::world::World;

const PREFIX: &str = "rec-";
const DIGITS: usize = 5;
/// The oldest sound rows are 39 hours old at the start, and Loki takes none that is a week old.
pub(super) const TOO_OLD_FROM: Duration = Duration::from_hours(7 * 24 - 40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Nature {
    /// Belongs in Loki, unless it shares a page or a file with poison.
    Sound,
    /// Two sound rows that nothing tells apart.
    Twins,
    /// Cannot become an entry, or Loki cannot take it.
    Unfit,
    /// Makes its page or its file unreadable.
    Poison,
}

#[derive(Default)]
pub(super) struct Records {
    /// Each by a text that only it holds.
    issued: RefCell<Vec<(String, Nature)>>,
    has_poison: Cell<bool>,
}

pub(super) fn name_in(line: &str) -> Option<&str> {
    line.find(PREFIX).and_then(|at| line.get(at..at + PREFIX.len() + DIGITS))
}

impl Records {
    /// Gives the name to put in a new record.
    pub(super) fn issue(&self, nature: Nature) -> String {
        let name = format!("{PREFIX}{:0DIGITS$}", self.issued.borrow().len());
        self.expect(name.clone(), nature);
        name
    }

    /// For a record that is known by some other text.
    pub(super) fn expect(&self, name: String, nature: Nature) {
        self.has_poison.set(self.has_poison.get() || nature == Nature::Poison);
        self.issued.borrow_mut().push((name, nature));
    }

    /// Requires that no record shows too often or is nowhere. Gives those that are only in the quarantine.
    fn set_aside<'a>(&self, world: &World, objects: &'a [Object]) -> Vec<(String, Nature, Vec<&'a Object>)> {
        let (stage, mut shown, mut set_aside) = (&world.stage, BTreeMap::<String, usize>::new(), Vec::new());
        // An API's `event_type` is its source's name, so a resend after a rename is another entry.
        let (mut may_pass_for_a_twin, mut by_label) = (BTreeSet::new(), BTreeMap::<String, [usize; 2]>::new());
        let mut lines = BTreeMap::<String, BTreeSet<String>>::new();
        // A Loki that shards streams shows a resend that has gone to another shard, which no client can prevent.
        let (mut entries, mut seen) = (world.loki.entries(), BTreeSet::new());
        entries.retain(|entry| seen.insert((stream_of(entry), entry.timestamp, entry.line.clone())));
        for entry in entries {
            stage.note(|| format!("Loki shows {} {}", entry.timestamp, entry.line));
            let name = name_in(&entry.line);
            stage.require(name.is_some(), || format!("invented: Loki shows {}", entry.line));
            *shown.entry(name.unwrap_or_default().to_owned()).or_default() += 1;
            lines.entry(name.unwrap_or_default().to_owned()).or_default().insert(entry.line.clone());
            let is_renamed = entry.label("event_type").is_some_and(|label| original(label) != label);
            by_label.entry(name.unwrap_or_default().to_owned()).or_default()[usize::from(is_renamed)] += 1;
            // A run cannot know an API's item that has lost its key for one that the run before has sent.
            let has_lost_key = entry.line.contains("created_at") && entry.line.contains(r#""_record":"#);
            if has_lost_key && world.storage.watch.has_resumed_a_count("crm") {
                may_pass_for_a_twin.extend(name.map(str::to_owned));
            }
        }
        let archived = world.storage.archive.records();
        for (name, nature) in self.issued.borrow().iter() {
            let (copies, shown) = (1 + usize::from(*nature == Nature::Twins), shown.get(name).copied().unwrap_or(0));
            // Only the ledger knows a daily file's row for an hourly one that has other columns.
            let is_respelled =
                world.storage.watch.has_seen_a_run_afresh() && lines.get(name).is_some_and(|lines| lines.len() > 1);
            let most = (copies + usize::from(may_pass_for_a_twin.contains(name))) * (1 + usize::from(is_respelled));
            let is_once = by_label.get(name).is_none_or(|counts| counts.iter().all(|count| *count <= most));
            stage.require(is_once, || format!("shown twice: {name} ({nature:?}) shows {shown} times"));
            let is_too_old = |(_, time, line): &(_, Timestamp, String)| {
                let may_be = *nature == Nature::Unfit || stage.now() > START + TOO_OLD_FROM;
                may_be && line.contains(name) && *time < stage.now() - Duration::from_hours(7 * 24)
            };
            if shown >= copies || archived.iter().any(is_too_old) {
                continue;
            }
            let holders = Vec::from_iter(objects.iter().filter(|it| !it.is_for_otlp && it.text.contains(name)));
            if holders.is_empty() {
                stage.require(false, || format!("lost: {name} ({nature:?}) is neither in Loki nor in the quarantine"));
            } else {
                set_aside.push((name.clone(), *nature, holders));
            }
        }
        set_aside
    }

    /// Requires that the archive and OTLP have each record, unless the quarantine has it for them.
    fn check_other_destinations(&self, world: &World, objects: &[Object], health: Option<&Health>) {
        let (stage, archived) = (&world.stage, world.storage.archive.records());
        let mut exported = Vec::from_iter(world.collector.logs().into_iter().map(|log| (log.time, log.body)));
        leaks::check(stage, "an export", || format!("{:?}", world.collector.logs()).into());
        exported.sort();
        exported.dedup();
        for (name, nature) in self.issued.borrow().iter() {
            let copies = 1 + usize::from(*nature == Nature::Twins);
            let holders = || objects.iter().filter(|object| object.text.contains(name));
            if holders().any(|object| !object.holds_entries) {
                continue;
            }
            let in_archive = archived.iter().filter(|(.., line)| line.contains(name)).count();
            stage.require(!stage.has_archive || in_archive >= copies, || format!("lost: the archive lacks {name}"));
            if stage.has_otlp && exported.iter().filter(|(_, body)| body.contains(name)).count() < copies {
                // After the replay, none is left.
                let is_kept =
                    |it: &Object| it.is_for_otlp && health.is_some_and(|health| it.was_flagged(world, health));
                // A rewind may bring it to Loki alone, and be lost with the table. The audit cannot ask OTLP.
                let is_unseen = !stage.has_archive
                    && world.supply.offers.is_overdue(name)
                    && world.storage.watch.has_seen_an_edit_and_a_loss();
                stage.require(is_unseen || holders().any(is_kept), || format!("lost: OTLP lacks {name}"));
            }
        }
    }

    /// A replay lowers flags and stores objects anew, so only the counts are checked again.
    pub(super) async fn check_after_replay(&self, world: &World) {
        let objects = objects(world).await;
        self.set_aside(world, &objects);
        self.check_other_destinations(world, &objects, None);
    }

    pub(super) async fn check(&self, world: &World, health: &Health) {
        let (stage, objects) = (&world.stage, objects(world).await);
        self.check_other_destinations(world, &objects, Some(health));
        for (name, nature, holders) in self.set_aside(world, &objects) {
            let first = holders[0];
            let is_flagged = holders.iter().any(|object| object.was_flagged(world, health));
            stage.require(is_flagged, || format!("unflagged: {name} is in the quarantine of {}", first.feed));
            let is_beside_poison = self.has_poison.get() && holders.iter().any(|it| it.flag == Flag::PagesSkipped);
            let has_aged = first.reason.contains("older than") && first.stored > START + TOO_OLD_FROM;
            // A 400 that is cut short may not say which entries it means. Loki then has the sound ones, or drops them.
            let was_dropped = world.supply.offers.was_dropped(&name) && first.reason.contains("answered 400");
            let has_cause =
                is_beside_poison || has_aged || was_dropped || matches!(nature, Nature::Unfit | Nature::Poison);
            stage.require(has_cause, || format!("set aside without cause: {name}: {}", first.reason));
        }
        for feed in &health.feeds {
            stage.require(feed.owed.unwrap_or(0) == 0, || format!("false status: {} still owes records", feed.key));
            // A write that was given up can land after a rename, and bring back a count whose objects have moved.
            if feed.flags.contains(&Flag::Orphaned) {
                continue;
            }
            for flag in [Flag::Quarantined, Flag::PagesSkipped].into_iter().filter(|flag| feed.flags.contains(flag)) {
                let has_cause =
                    objects.iter().any(|object| object.feed == feed.key && object.accounts_for(flag, world));
                stage.require(has_cause, || format!("false status: {} is {flag:?} with nothing set aside", feed.key));
            }
        }
    }
}
