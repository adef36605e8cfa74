//! The plot of every seed: some storms, then calm until every feed has caught up, then the reckoning.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use jiff::Timestamp;
use tidemark_core::engine::Outcome;
use tidemark_core::operate::Flag;

use super::audit::{self, Aftercare};
use super::lateness::Lateness;
use super::sources::Source;
use super::stage::{MINUTE, Stage, Target, Weather};
use super::world::{AMPLE, Fate, World};
use super::{archive, leaks, operator, status, upheaval};

/// Loki forgets a stream after 30 minutes.
const STREAMS_IDLE: Duration = Duration::from_mins(33);
/// Each poison page takes a few runs to skip, and each jump one to confirm.
const MOST_CALM_ROUNDS: usize = 100;
/// The audit waits up to a day before it looks at a span again.
const LONGEST_BETWEEN_LOOKS: Duration = Duration::from_hours(26);

pub(super) async fn play(stage: &Arc<Stage>) {
    let world = World::new(stage);
    let lateness = world.supply.lateness;
    if lateness == Lateness::Default {
        // A feed starts `lookback` before its first run, which storms could put off for days.
        for source in &world.sources {
            world.invoke(&**source, AMPLE, Fate::Undisturbed, false).await;
        }
    }
    let (has_bad_days, mut backup, mut was_restored) = (stage.chance(30), None, false);
    let storms = stage.number(3..=7);
    // An audit finds nothing in the first hours. Seeds with the default settings last for days anyway.
    let late_storms = if stage.is_audited && lateness != Lateness::Default { stage.number(2..=5) } else { 0 };
    for number in 0..storms + late_storms {
        if number >= storms {
            between_late_storms(&world, number == storms).await;
        }
        tokio::time::sleep(lateness.lull(stage)).await;
        world.checked_health().await;
        storm(&world, has_bad_days).await;
        if has_bad_days {
            // Until every call that was given up has arrived.
            tokio::time::sleep(Duration::from_mins(1)).await;
            match stage.number(1..=10) {
                1..=2 => upheaval::lose_table(&world).await,
                3..=4 => {
                    upheaval::rename(&world, &*world.sources[0]).await;
                    backup = None;
                }
                5..=6 if let Some(earlier) = backup.take() => {
                    upheaval::restore_table(&world, earlier).await;
                    was_restored = true;
                }
                _ => _ = backup.get_or_insert_with(|| world.storage.items()),
            }
        }
    }
    *stage.weather.lock() = Weather::default();
    stage.note(|| "the faults stop".to_owned());
    world.cool_down();
    world.lift_the_budget();
    world.sources.iter().for_each(|source| source.calm_down());
    world.loki.stop_dropping();
    let (mut calm, calm_since) = (Calm::default(), stage.now());
    if !recover(&world, &mut calm).await {
        return;
    }
    if was_restored {
        // The storm may have failed the command that the runbook asks for.
        upheaval::recover(&world).await;
        // A run that has gone back to its bookmark reads anew, and its sweeps count from then.
        if !recover(&world, &mut calm).await {
            return;
        }
    }
    if stage.is_audited {
        if !mend(&world, &mut calm, calm_since).await {
            return;
        }
        audit::look_back(&world).await;
    }
    world.supply.records.check(&world, &world.checked_health().await).await;
    // The sweeps find what lies below a wild mark for a while, so no record need be lost yet.
    for (key, highest) in world.sources.iter().filter_map(|source| Some((source.name(), source.highest_mark()?))) {
        stage.require(!world.storage.watch.is_past(key, highest), || format!("jumped: {key} is at a wild mark"));
    }
    if stage.has_archive {
        archive::verify(&world).await;
    }
    if stage.hides_values || stage.has_otlp {
        operator::replay_quarantine(&world).await;
        world.supply.records.check_after_replay(&world).await;
        world.checked_health().await;
        leaks::check(stage, "an entry", || format!("{:?}", world.loki.entries()).into());
    }
}

/// Some hours, and mostly a poll that catches up, so that the audit has spans to judge.
async fn between_late_storms(world: &World, is_first: bool) {
    let stage = &world.stage;
    *stage.weather.lock() = Weather::default();
    // The first must come within `lookback`.
    if !is_first {
        stage.pause(0..=240 * MINUTE).await;
    }
    for source in world.sources.iter().filter(|_| is_first || stage.chance(70)) {
        world.invoke(&**source, AMPLE, Fate::Undisturbed, false).await;
    }
    stage.pause(0..=150 * MINUTE).await;
}

/// Runs, new records and an operator's edits, all at about the same time and in bad weather.
async fn storm(world: &World, has_bad_days: bool) {
    let stage = &world.stage;
    let rate = || stage.pick(&[0, 0, 0, 0, 0, 5, 5, 15, 15, 40, 100]);
    let fault_rates = [rate(), rate(), rate(), rate(), if stage.has_archive { rate() } else { 0 }];
    let mut weather = Weather { fault_rates, longest_delay: stage.pick(&[5, 40, 400]) };
    if stage.has_archive && stage.chance(25) {
        weather.fault_rates[Target::Loki as usize] = 100;
    }
    stage.note(|| format!("{weather:?}"));
    *stage.weather.lock() = weather;
    let budget = stage.pick(&[1000, 3000, 10_000, 10_000, MINUTE, MINUTE]);
    if stage.is_audited {
        audit::drop_some(world);
    }
    let mut actors: Vec<LocalBoxFuture<'_, ()>> = Vec::new();
    for source in world.sources.iter().map(|source| &**source) {
        source.produce();
        actors.push(run(world, source, budget).boxed_local());
        // A duplicate of that invocation, one that overlaps it, and one that may find its lease expired.
        for (percent, latest) in [(15, 0), (25, budget), (35, 2 * budget + 2000)] {
            if stage.chance(percent) {
                actors.push(within(stage, latest, run(world, source, budget)));
            }
        }
        let soon = 20 * weather.longest_delay;
        if stage.chance(40) {
            actors.push(within(stage, soon, async { source.produce() }));
        }
        if stage.chance(30) {
            actors.push(within(stage, soon, async { source.disturb() }));
        }
        if stage.chance(25) {
            actors.push(within(stage, stage.pick(&[soon, budget]), operator::meddle(world, source)));
        }
        for _ in [80, 20].into_iter().filter(|percent| stage.is_audited && stage.chance(*percent)) {
            actors.push(within(stage, stage.pick(&[0, soon, budget]), run_audit(world, source)));
        }
        if stage.is_audited && stage.chance(15) {
            actors.push(within(stage, stage.pick(&[0, soon, budget]), audit::inquire(world, source)));
        }
    }
    if has_bad_days && stage.chance(15) {
        actors.push(within(stage, stage.pick(&[20 * weather.longest_delay, budget]), upheaval::lose_table(world)));
    }
    if stage.has_archive && stage.chance(30) {
        actors.push(within(stage, stage.pick(&[20 * weather.longest_delay, budget]), archive::verify(world)));
    }
    join_all(actors).await;
}

fn within<'a>(stage: &'a Stage, latest: u64, act: impl Future<Output = ()> + 'a) -> LocalBoxFuture<'a, ()> {
    Box::pin(async move {
        stage.pause(0..=latest).await;
        act.await;
    })
}

async fn run(world: &World, source: &dyn Source, budget: u64) {
    let stage = &world.stage;
    let step = stage.number(1..=stage.pick(&[15, 40, 100]) * if stage.has_archive { 3 } else { 2 } / 2);
    world.invoke(source, Duration::from_millis(budget), fate(stage, step, budget), true).await;
}

async fn run_audit(world: &World, source: &dyn Source) {
    let stage = &world.stage;
    let (step, budget) =
        (stage.number(1..=stage.pick(&[40, 150, 400])), stage.pick(&[3000, 10_000, MINUTE, 5 * MINUTE]));
    audit::as_due(world, source, Duration::from_millis(budget), fate(stage, step, budget), true).await;
}

fn fate(stage: &Stage, step: u64, budget: u64) -> Fate {
    match stage.number(1..=10) {
        1..=3 => Fate::Killed { step },
        4..=5 => Fate::Frozen { step, length: stage.length(1..=3 * budget + 5000) },
        _ => Fate::Undisturbed,
    }
}

/// Polls until all have caught up twice running, and the last sweep of the last record is past.
async fn recover(world: &World, calm: &mut Calm) -> bool {
    let (stage, mut good_rounds, mut trouble, mut swept) = (&world.stage, 0, None, None);
    let lateness = world.supply.lateness;
    let mut pause = lateness.settling();
    calm.failures.clear();
    for _ in 0..MOST_CALM_ROUNDS {
        tokio::time::sleep(pause).await;
        let started = stage.now();
        trouble = calm.poll(world).await;
        if stage.is_audited && (lateness == Lateness::Default || stage.chance(20)) {
            calm.aftercare.round(world).await;
        }
        if trouble.is_some() {
            (good_rounds, pause) = (0, Duration::from_mins(1));
            continue;
        }
        (good_rounds, pause) = (good_rounds + 1, lateness.stride(stage));
        let swept = *swept.get_or_insert(stage.now() + lateness.sweeping(world.storage.watch.has_seen_a_hold()));
        if good_rounds >= 2 && started >= swept {
            return true;
        }
    }
    stage.require(false, || format!("stuck: {}", trouble.unwrap_or_default()));
    false
}

/// Polls and audits until the last record has had its last look, and `missing` has cleared.
async fn mend(world: &World, calm: &mut Calm, calm_since: Timestamp) -> bool {
    let (stage, last_age, mut trouble) = (&world.stage, world.supply.ages.last(), None);
    // The schedule saves hours up for one look: six, or a day's from the age of a day.
    let looked = calm_since + last_age + Duration::from_hours(if last_age < Duration::from_hours(24) { 8 } else { 26 });
    for _ in 0..MOST_CALM_ROUNDS {
        stage.pause(30 * MINUTE..=last_age.as_millis() as u64 / 3).await;
        let started = stage.now();
        trouble = calm.poll(world).await.or(calm.aftercare.round(world).await);
        let over = if audit::has_open_spans(world) { looked + LONGEST_BETWEEN_LOOKS } else { looked };
        if trouble.is_none() && started >= over {
            return true;
        }
    }
    stage.require(false, || format!("stuck: {}", trouble.unwrap_or_default()));
    false
}

/// The time after the faults.
#[derive(Default)]
struct Calm {
    /// For each feed, how many runs in a row have failed.
    failures: BTreeMap<String, u32>,
    aftercare: Aftercare,
}

impl Calm {
    /// Polls each source once, and releases what is held. Gives why some feed has not caught up.
    async fn poll(&mut self, world: &World) -> Option<String> {
        let (stage, mut trouble, mut is_paused) = (&world.stage, None, false);
        for source in world.sources.iter().map(|source| &**source) {
            let Some(reply) = world.invoke(source, AMPLE, Fate::Undisturbed, false).await else {
                trouble = Some(format!("{} gives no reply", source.name()));
                continue;
            };
            let health = world.checked_health().await;
            for feed in reply.feeds {
                let failures = self.failures.entry(feed.key.clone()).or_default();
                *failures = if feed.outcome == Outcome::Failed { *failures + 1 } else { 0 };
                if !feed.key.starts_with("repair/") {
                    status::check_after_calm_run(stage, &health, &feed.key, feed.outcome, *failures);
                }
                if health.feeds.iter().any(|it| it.key == feed.key && it.flags.contains(&Flag::Held)) {
                    operator::release_hold(world, source, &feed.key).await;
                }
                is_paused |= feed.outcome == Outcome::Paused || feed.owed > 0;
                if feed.owed > 0 {
                    trouble = Some(format!("{} owes {}: {:?}", feed.key, feed.owed, feed.owed_because));
                }
                if feed.outcome != Outcome::CaughtUp {
                    trouble = Some(format!("{} is {:?}: {}", feed.key, feed.outcome, feed.error.unwrap_or_default()));
                }
            }
        }
        if is_paused {
            tokio::time::sleep(STREAMS_IDLE).await;
        }
        trouble
    }
}
