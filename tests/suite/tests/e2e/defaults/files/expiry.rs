//! Polls that stop for longer than the org keeps its files.

use jiff::SignedDuration;
use tidemark_standins::salesforce::{LogFile, Replacement};
use tidemark_tests::world::{World, days, hours};

use super::org::{EVERY_TYPE, Org, USUAL, daily, text};
use crate::elf::{Files, LOGIN, logins};

fn keeping(retention: SignedDuration, sources: &str) -> World {
    let world = World::new(sources);
    world.salesforce.configure(|settings| settings.file_retention = Some(retention));
    world
}

/// Lets time pass with no poll, and a file every six hours.
fn stop_for(world: &World, length: SignedDuration) {
    for _ in 0..length.as_hours() / 6 {
        world.advance(hours(6));
        world.add_fresh("Login", 3, 2);
    }
}

#[test]
fn four_days_without_a_poll_in_an_org_that_keeps_one_raise_gap() {
    for sources in [EVERY_TYPE.to_owned(), logins("")] {
        let world = keeping(days(1), &sources);
        world.add_hourly("Login", 3, 2);
        world.poll();
        stop_for(&world, days(4));

        assert_eq!((world.poll(), world.poll()), (8, 0));

        assert!(world.checkpoints.get(LOGIN)["gap"].is_object() && world.flags().iter().all(|flag| flag == "gap"));
    }
}

#[test]
fn an_outage_that_the_orgs_retention_covers_raises_none() {
    for (retention, outage) in [(days(1), hours(18)), (days(30), days(4))] {
        let world = keeping(retention, EVERY_TYPE);
        stop_for(&world, days(3));
        world.poll();
        stop_for(&world, outage);

        assert_eq!(world.poll(), outage.as_hours() as u64 / 3);

        assert!(world.flags().is_empty());
    }
}

#[test]
fn a_young_or_a_quiet_org_raises_none() {
    for quiet_for in [None, Some(days(1)), Some(days(28))] {
        let world = keeping(days(30), &logins(""));
        if let Some(length) = quiet_for {
            world.add_hourly("Login", 3, 2);
            world.poll();
            world.advance(length);
        }
        world.poll();
        world.advance(days(4));
        world.add_hourly("Login", 3, 2);

        assert_eq!(world.poll(), 2);

        assert!(world.flags().is_empty(), "{quiet_for:?}");
    }
}

#[test]
fn a_daily_file_that_was_replaced_is_not_taken_for_expired() {
    let world = World::new(EVERY_TYPE);
    let id = world.salesforce.add_file(daily(text(USUAL, 0..5)));
    world.poll();
    world.advance(days(4));
    world.salesforce.replace_file(&id, Replacement::NewId, daily(text(USUAL, 0..6)));

    world.poll();

    world.assert_has(0..6);
    assert!(world.flags().is_empty());
}

#[test]
fn with_no_file_before_the_stop_an_oldest_file_of_about_a_day_raises_gap() {
    let world = keeping(days(1), &logins(""));
    world.poll();
    stop_for(&world, days(4));

    world.poll();

    assert_eq!(world.flags(), ["gap"]);
}

#[test]
fn a_stop_that_is_shorter_than_the_org_was_seen_to_keep_a_file_raises_none() {
    let world = keeping(days(3), EVERY_TYPE);
    world.add_fresh("Login", 3, 2);
    for pause in [0, 60] {
        world.advance(hours(pause));
        world.poll();
    }
    world.advance(hours(30));
    world.add_hourly("Login", 3, 2);

    assert_eq!(world.poll(), 2);

    assert!(world.flags().is_empty());
}

#[test]
fn a_stop_of_over_a_day_that_misses_no_daily_file_raises_none() {
    let world = keeping(days(1), EVERY_TYPE);
    world.salesforce.add_file(daily(text(USUAL, 0..5)));
    world.poll();
    world.advance(hours(26));
    world.salesforce.add_file(LogFile::daily("Login", world.day(1), text(USUAL, 2400..2405)));

    assert_eq!(world.poll(), 5);

    assert!(world.flags().is_empty());
}
