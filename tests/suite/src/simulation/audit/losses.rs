//! Loki's silent losses, and the check of each entry that a repair adds.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use tidemark_standins::Loki;
use tidemark_standins::loki::{Entry, Labels};

use super::Offers;
use crate::simulation::records::name_in;
use crate::simulation::stage::Stage;
use crate::simulation::world::World;

/// The labels of an entry as it was pushed.
pub(in crate::simulation) fn stream_of(entry: &Entry) -> Labels {
    let mut labels = Labels::clone(&entry.labels);
    labels.remove("__stream_shard__");
    labels
}

/// From now on, Loki loses a share of the entries whose loss the audit can know of.
pub(in crate::simulation) fn drop_some(world: &World) {
    let (stage, offers) = (world.stage.clone(), world.supply.offers.clone());
    let percent = stage.pick(&[0, 10, 30, 30, 100]);
    world.loki.drop_after_204(move |entry| {
        let is_dropped =
            name_in(&entry.line).is_some_and(|name| stage.chance(percent) && offers.drop_if_in_reach(name, entry));
        if is_dropped {
            stage.note(|| format!("Loki drops {} {}", entry.timestamp, entry.line));
            stage.feats.lock().dropped += 1;
        }
        is_dropped
    });
}

/// Requires that no repair adds a record that Loki has in another stream.
pub(in crate::simulation) fn watch_repairs(stage: &Arc<Stage>, loki: &Loki, offers: &Arc<Offers>) {
    let (stage, offers, stored) = (stage.clone(), offers.clone(), Mutex::new(Vec::<Entry>::new()));
    loki.on_entry(move |entry| {
        let (name, mut stored) = (name_in(&entry.line).unwrap_or_default(), stored.lock());
        stage.note(|| format!("Loki stores {} {name}", entry.timestamp));
        if stage.is_repairing.load(Relaxed) {
            let earlier = Vec::from_iter(stored.iter().filter(|other| name_in(&other.line) == Some(name)));
            let is_elsewhere = earlier.iter().any(|other| stream_of(other) != stream_of(entry));
            // A poll has sent it under both names of its source, and the audit need not know of the first.
            stage.require(!is_elsewhere || offers.was_dropped_after_a_rename(name), || {
                format!("repaired in vain: Loki had {name} under other labels")
            });
            let mut feats = stage.feats.lock();
            feats.dropped_and_repaired += u64::from(earlier.is_empty() && offers.was_dropped(name));
            feats.overdue_and_repaired += u64::from(earlier.is_empty() && offers.is_overdue(name));
        }
        stored.push(entry.clone());
    });
}
