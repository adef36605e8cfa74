//! What the quarantine holds, as `tidemark quarantine` gives it to an operator who has the key.

use jiff::Timestamp;
use tidemark_core::operate::{Flag, Health};

use super::leaks;
use super::process::Role;
use super::world::World;

/// One object of the quarantine.
pub(super) struct Object {
    pub feed: String,
    pub flag: Flag,
    pub reason: String,
    /// The source's bytes or the entries' lines, decrypted.
    pub text: String,
    pub stored: Timestamp,
}

impl Object {
    /// Whether its flag is up, or was until an operator dismissed it.
    pub(super) fn was_flagged(&self, world: &World, health: &Health) -> bool {
        health.feeds.iter().any(|feed| feed.key == self.feed && feed.flags.contains(&self.flag))
            || world.storage.watch.acknowledged(&self.feed, self.flag.as_str()) >= Some(self.stored)
    }
}

pub(super) async fn objects(world: &World) -> Vec<Object> {
    let app = world.start(&*world.sources[0], Role::Monitor, false).app;
    let listed = app.quarantine_list(&world.config).await.expect("the monitor meets no fault");
    leaks::check(&world.stage, "`quarantine list`", || format!("{listed:?}").into());
    let mut objects = Vec::new();
    for summary in listed {
        // One that was cut short keeps nothing.
        let Ok(bytes) = app.quarantine_show(&world.config, &summary.id, true).await else { continue };
        let bucket = world.storage.objects.lock();
        let (_, (stored, _)) = bucket.iter().find(|(name, _)| name.contains(&summary.id)).expect("a listed object");
        objects.push(Object {
            feed: summary.feed,
            flag: if summary.kind == "unreadable" { Flag::PagesSkipped } else { Flag::Quarantined },
            reason: summary.reason,
            text: String::from_utf8_lossy(&bytes).into_owned(),
            stored: *stored,
        });
    }
    objects
}
