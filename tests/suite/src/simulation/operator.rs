//! An operator who edits checkpoints at any moment, but never asks for a record to be passed over.

use tidemark_standins::loki::Settings;

use super::cursors::GARBAGE;
use super::leaks;
use super::process::Role;
use super::sources::Source;
use super::world::{Function, World};

/// Makes one edit. A command may be refused or meet a fault, which is no violation.
pub(super) async fn meddle(world: &World, source: &dyn Source) {
    let (stage, config) = (&world.stage, &world.config());
    let mut keys: Vec<String> = world.storage.items().into_keys().collect();
    keys.retain(|key| key.split(':').next() == Some(&world.name_of(source)));
    if keys.is_empty() {
        return;
    }
    let (key, Function { app, process }) = (stage.pick(&keys), world.start(source, Role::Operator, false));
    let earlier = match (source.beginning(), world.storage.watch.committed(&key)) {
        (beginning, committed) if committed.is_empty() || stage.chance(40) => beginning,
        (_, committed) => Some(stage.pick(&committed)),
    };
    let in_the_console = |cursor: &str| {
        world.storage.overwrite_cursor(&process, &key, cursor.into());
        format!("console: {cursor}")
    };
    let done = match (stage.number(1..=5), earlier) {
        (1, Some(earlier)) => {
            world.rewinds.update(|count| count + 1);
            let moved = app.state_set(config, &key, &earlier).await;
            world.rewinds.update(|count| count - 1);
            format!("set: {moved:?}")
        }
        (2, Some(earlier)) => in_the_console(&earlier),
        (3, _) => in_the_console(stage.pick(&GARBAGE)),
        (4, _) if source.may_confirm() => format!("confirm: {:?}", app.state_confirm(config, &key).await),
        _ => format!("ack: {:?}", app.state_ack(config, &key).await),
    };
    process.note(|| format!("{key} {done}"));
    leaks::check_position(stage, "a command's answer", || done.into());
}

/// Does what the runbook says about a held feed.
pub(super) async fn release_hold(world: &World, source: &dyn Source, key: &str) {
    let Function { app, .. } = world.start(source, Role::Operator, false);
    if !source.may_confirm() || app.state_confirm(&world.config(), key).await.is_err() {
        let acknowledged = app.state_ack(&world.config(), key).await;
        world.stage.require(acknowledged.is_ok(), || format!("stuck: {key} cannot be released: {acknowledged:?}"));
    }
}

/// Raises Loki's limit on lines, and sends what the quarantine holds once more.
pub(super) async fn replay_quarantine(world: &World) {
    let (stage, Function { app, process }) = (&world.stage, world.start(&*world.sources[0], Role::Operator, false));
    world.loki.configure(|limits| limits.max_line_bytes = Settings::default().max_line_bytes);
    let replayed = app.quarantine_replay(&world.config(), &[]).await;
    process.note(|| format!("replay: {replayed:?}"));
    stage.require(replayed.is_ok(), || format!("stuck: the quarantine cannot be replayed: {replayed:?}"));
    leaks::check(stage, "a replay's answer", || format!("{replayed:?}").into());
}
