//! Every record that a source was given, and the check that each ended where it should.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::Value;
use tidemark_core::operate::{Flag, Health};

use super::world::World;

const PREFIX: &str = "rec-";
const DIGITS: usize = 5;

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

/// One object of the quarantine.
struct Parcel {
    feed: String,
    flag: Flag,
    stored: Timestamp,
    reason: String,
    text: String,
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

    pub(super) fn check(&self, world: &World, health: &Health) {
        let (stage, parcels) = (&world.stage, parcels(world));
        let mut shown = BTreeMap::<String, usize>::new();
        for entry in world.loki.entries() {
            let name = entry.line.find(PREFIX).and_then(|at| entry.line.get(at..at + PREFIX.len() + DIGITS));
            stage.require(name.is_some(), || format!("invented: Loki shows {}", entry.line));
            *shown.entry(name.unwrap_or_default().to_owned()).or_default() += 1;
        }
        for (name, nature) in self.issued.borrow().iter() {
            let (copies, shown) = (1 + usize::from(*nature == Nature::Twins), shown.get(name).copied().unwrap_or(0));
            stage.require(shown <= copies, || format!("shown twice: {name} ({nature:?}) shows {shown} times"));
            if shown >= copies {
                continue;
            }
            let holders: Vec<&Parcel> = parcels.iter().filter(|parcel| parcel.text.contains(name)).collect();
            let Some(first) = holders.first() else {
                stage.require(false, || format!("lost: {name} ({nature:?}) is neither in Loki nor in the quarantine"));
                continue;
            };
            let is_flagged = holders.iter().any(|parcel| parcel.was_flagged(world, health));
            stage.require(is_flagged, || format!("unflagged: {name} is in the quarantine of {}", first.feed));
            let is_beside_poison = self.has_poison.get() && holders.iter().any(|it| it.flag == Flag::PagesSkipped);
            let has_cause = is_beside_poison || matches!(nature, Nature::Unfit | Nature::Poison);
            stage.require(has_cause, || format!("set aside without cause: {name}: {}", first.reason));
        }
        for feed in &health.feeds {
            for flag in [Flag::Quarantined, Flag::PagesSkipped].into_iter().filter(|flag| feed.flags.contains(flag)) {
                let has_cause = parcels.iter().any(|parcel| parcel.feed == feed.key && parcel.flag == flag);
                stage.require(has_cause, || format!("false status: {} is {flag:?} with nothing set aside", feed.key));
            }
        }
    }
}

impl Parcel {
    /// Whether its flag is up, or was until an operator dismissed it.
    fn was_flagged(&self, world: &World, health: &Health) -> bool {
        health.feeds.iter().any(|feed| feed.key == self.feed && feed.flags.contains(&self.flag))
            || world.storage.watch.acknowledged(&self.feed, self.flag.as_str()) >= Some(self.stored)
    }
}

fn parcels(world: &World) -> Vec<Parcel> {
    let objects = world.storage.objects.lock();
    let parcels = objects.iter().filter(|(name, _)| name.starts_with("items/")).filter_map(|(_, (stored, bytes))| {
        // One that was cut short keeps nothing.
        let parcel: Value = serde_json::from_slice(bytes).ok()?;
        let text = |name: &str| parcel[name].as_str().unwrap_or_default().to_owned();
        let other_bytes = BASE64_STANDARD.decode(text("bytes_base64")).expect("base64");
        Some(Parcel {
            feed: text("feed"),
            flag: if parcel["kind"] == "unreadable" { Flag::PagesSkipped } else { Flag::Quarantined },
            stored: *stored,
            reason: text("reason"),
            text: format!("{}{}{}", text("bytes"), String::from_utf8_lossy(&other_bytes), parcel["entries"]),
        })
    });
    parcels.collect()
}
