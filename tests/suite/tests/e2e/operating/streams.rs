//! Loki's limit on active streams, which a catch-up over many hours would reach.

use serde_json::json;
use tidemark_core::engine::{Event, Outcome, Reply};
use tidemark_core::operate::Flag;
use tidemark_core::source::History;
use tidemark_standins::loki::{Keep, Settings};
use tidemark_standins::salesforce::LogFile;
use tidemark_tests::world::{AMPLE, Outcomes, Storage, World, days, hours, mins, secs};

use super::operator::Operator;
use crate::elf::{File, Files, LOGIN, csv, logins, source};

/// A file of one row for each of these types, in each of 20 hours.
fn add_backlog(world: &World, event_types: &[&str]) -> Vec<File> {
    event_types.iter().flat_map(|name| (3..23).map(move |hours_ago| world.add_hourly(name, hours_ago, 1))).collect()
}

fn is_done(reply: &Reply) -> bool {
    reply.feeds.iter().all(|feed| feed.outcome == Outcome::CaughtUp)
}

#[test]
fn a_429_for_too_many_streams_ends_the_run_at_once_and_later_runs_deliver_all() {
    let world = World::new(&logins(""));
    world.loki.configure(|settings| settings.max_streams = 16);
    let (files, start) = (add_backlog(&world, &["Login"]), world.now());

    world.run().assert_failed("429").assert_failed("`loki.slots`").assert_failed("max_global_streams_per_user");

    assert!(world.now() < start + secs(10) && world.quarantine.objects().is_empty());
    world.advance(mins(31));
    world.run().assert_caught_up();
    world.assert_shows(&files.iter().collect::<Vec<_>>());
}

#[test]
fn a_catch_up_stays_under_its_limit_across_feeds_and_runs() {
    for storage in Storage::BOTH {
        let mut world = World::new(&source("event_types: [API, Login, Logout], lookback: 2d")).stored_in(storage);
        world.config["loki"]["max_catch_up_streams"] = json!(25);
        let files = add_backlog(&world, &["API", "Login", "Logout"]);

        let first = world.run();
        let paused = first.feeds.iter().find(|feed| feed.outcome == Outcome::Paused).unwrap();
        assert!(paused.error.as_ref().unwrap().contains("go on at 2026-07-01T12:31:00Z"), "{paused:?}");
        assert_eq!(world.flags(&paused.key), [Flag::Paused]);
        let has_ended = (0..20).any(|_| {
            world.advance(mins(11));
            let reply = world.run();
            assert!(world.loki.active_streams() <= 25, "{} streams", world.loki.active_streams());
            is_done(&reply)
        });

        assert!(has_ended && world.health().healthy);
        world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
    }
}

#[test]
fn by_default_a_backfill_of_a_week_and_31_types_never_meets_a_default_lokis_limit() {
    let world = World::new(&source("event_types: ['*']"));
    world.loki.configure(|settings| *settings = Settings { keep: Keep::Hashes, ..Settings::without_rate_limits() });
    for (event_type, first) in (0..31).flat_map(|number| (0..11).map(move |file| (format!("Type{number}"), file * 15)))
    {
        let rows: Vec<_> = (first..first + 15).map(|hours_ago| ("a", world.hour(hours_ago + 1), "")).collect();
        let file = LogFile::hourly(&event_type, world.hour(first + 15), csv(&rows));
        world.salesforce.add_file(file.created(world.hour(first + 1)));
    }
    let history = History::new(world.now() - days(7), Some(world.now())).unwrap();
    let backfill = || {
        let (event, deadline) = (Event::new("elf", None), world.now() + AMPLE);
        world.call(async |app, config| app.backfill(config, &event, history, deadline).await).unwrap()
    };

    assert!(!is_done(&backfill()) && !is_done(&backfill()));
    assert!((3500..=4000).contains(&world.loki.active_streams()), "{} streams", world.loki.active_streams());
    let is_shown =
        || world.health().feeds.iter().any(|feed| feed.key.starts_with("backfill/") && feed.flags == [Flag::Paused]);
    assert!(is_shown());
    world.advance(mins(32));
    backfill().assert_caught_up();
    assert!(!is_shown());

    assert_eq!(world.loki.stored_count(), 31 * 165);
    assert!(world.loki.pushes().iter().all(|push| push.status == 204));
}

#[test]
fn a_feed_that_keeps_up_is_never_paused_but_one_that_is_rewound_is() {
    let mut world = World::new(&logins(""));
    world.config["loki"]["max_catch_up_streams"] = json!(10);
    world.run().assert_caught_up();
    (3..23).for_each(|hours_ago| drop(world.add_fresh("Login", hours_ago, 1)));
    world.advance(mins(15));

    assert_eq!(world.run().assert_caught_up().delivered(), 20);

    world.checkpoints.set(LOGIN, "cursor", (world.now() - hours(1)).to_string());
    world.run().assert_all(Outcome::Paused);
}
