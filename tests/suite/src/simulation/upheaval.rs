//! An operator's bad day: the table is lost or goes back in time, or a source is renamed.

use std::collections::BTreeMap;

use tidemark_core::operate::Flag;
use tidemark_core::storage::store::Item;

use super::leaks;
use super::names::original;
use super::process::Role;
use super::sources::Source;
use super::stage::Weather;
use super::world::{AMPLE, Fate, Function, World};

/// The checkpoints of polls.
fn feeds(world: &World) -> BTreeMap<String, Item> {
    let mut items = world.storage.items();
    items.retain(|key, _| !key.starts_with("audit/") && !key.starts_with("repair/"));
    items
}

/// At any moment. Runs must mend it by themselves, since the operator may never come.
pub(super) async fn lose_table(world: &World) {
    // Nothing can tell of a feed whose runs have never reached the bucket.
    if !feeds(world).iter().all(|(key, item)| world.storage.has_bookmark(key, item)) {
        return;
    }
    // A rewind could end up ahead of the bookmark, and that passes over records on purpose.
    if world.rewinds.get() > 0 {
        return;
    }
    world.replace_table(BTreeMap::new());
    if world.stage.chance(40) {
        world.stage.pause(0..=20_000).await;
        recover(world).await;
    }
}

/// Point-in-time recovery, as the runbook has it.
pub(super) async fn restore_table(world: &World, earlier: BTreeMap<String, Item>) {
    let is_bookmarked =
        |(key, item): (&String, &Item)| world.storage.has_bookmark(key, item) && item.contains_key("bookmark");
    if feeds(world).iter().all(is_bookmarked) {
        world.replace_table(earlier);
        world.awaits_recovery.set(true);
        recover(world).await;
    }
}

pub(super) async fn recover(world: &World) {
    let Function { app, process } = world.start(&*world.sources[0], Role::Operator, false);
    world.witness.forget(world.stage.now());
    let recovered = app.state_recover(&world.config(), &[]).await;
    world.witness.forget(world.stage.now());
    if world.awaits_recovery.get() && recovered.as_ref().is_ok_and(Vec::is_empty) {
        world.went_back_unnoticed.set(Some(world.stage.now()));
    }
    world.awaits_recovery.update(|awaits| awaits && recovered.is_err());
    process.note(|| format!("recover: {recovered:?}"));
    leaks::check(&world.stage, "a command's answer", || format!("{recovered:?}").into());
}

/// Between storms: the config first, perhaps a run under the new name, and then the command until it succeeds.
pub(super) async fn rename(world: &World, source: &dyn Source) {
    let (stage, old) = (&world.stage, source.name());
    let had_run = world.storage.items().keys().any(|key| original(key).split(':').next() == Some(old));
    if !had_run || !world.rename_in_config(old) {
        return;
    }
    world.upheavals.update(|count| count + 1);
    let (new, committed) = (world.name_of(source), world.storage.watch.begin_interlude());
    let stormy = std::mem::take(&mut *stage.weather.lock());
    if stage.chance(50) {
        world.invoke(source, AMPLE, Fate::Undisturbed, false).await;
    }
    world.witness.forget(stage.now());
    let is_flagged =
        world.checked_health().await.feeds.iter().any(|it| it.source == old && it.flags.contains(&Flag::Orphaned));
    stage.require(is_flagged, || format!("false status: {old} is no orphan"));

    for weather in [stormy, stormy, Weather::default()] {
        *stage.weather.lock() = weather;
        let Function { app, process } = world.start(source, Role::Operator, false);
        let renamed = app.state_rename(&world.config(), old, &new).await;
        process.note(|| format!("rename: {renamed:?}"));
        if renamed.is_ok() {
            break;
        }
    }
    let is_left = world.checked_health().await.feeds.iter().any(|feed| feed.source == old);
    stage.require(!is_left, || format!("stuck: {old} is still an orphan"));
    world.storage.watch.end_interlude(committed);
}
