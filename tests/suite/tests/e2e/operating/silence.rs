//! `expect_every`.

use serde_json::Value;
use tidemark_core::operate::Flag;
use tidemark_tests::world::{Outcomes, World, hours, mins};

use super::lost_state::all_flags;
use super::operator::{Operator, Says};
use crate::elf::{Files, LOGIN, logins, source};

fn flags_after(world: &World, pause: jiff::SignedDuration) -> Vec<Flag> {
    world.advance(pause);
    world.run().assert_caught_up();
    all_flags(world)
}

#[test]
fn a_source_is_silent_once_none_of_its_feeds_has_delivered_for_that_long() {
    let world = World::new(&source("event_types: [API, Login], expect_every: 6h"));
    assert_eq!([flags_after(&world, hours(0)), flags_after(&world, hours(5))], [[], []]);
    assert_eq!(flags_after(&world, hours(1)), [Flag::Silent], "it counts from the first run");

    world.add_hourly("Login", 3, 1);
    assert_eq!([flags_after(&world, mins(1)), flags_after(&world, hours(5))], [[], []]);

    assert_eq!(flags_after(&world, hours(2)), [Flag::Silent]);
    assert!(world.health_of(LOGIN).causes[&Flag::Silent].contains("nothing for 7h"));
}

#[test]
fn without_the_key_a_quiet_source_is_well() {
    let world = World::new(&logins(""));
    assert_eq!([flags_after(&world, hours(0)), flags_after(&world, hours(20))], [[], []]);
}

#[test]
fn a_checkpoint_that_does_not_say_when_it_delivered_counts_from_its_last_turn() {
    let world = World::new(&logins("expect_every: 6h"));
    world.add_hourly("Login", 3, 1);
    flags_after(&world, hours(0));
    flags_after(&world, hours(10));
    world.checkpoints.set(LOGIN, "last_delivered", Value::Null);

    assert_eq!([all_flags(&world), flags_after(&world, hours(5))], [[], []]);
    assert_eq!(flags_after(&world, hours(1)), [Flag::Silent]);
}

#[test]
fn it_cannot_be_shorter_than_the_schedule() {
    World::new(&logins("expect_every: 1m"))
        .cli(&["check"])
        .assert_status(2)
        .says(&["elf.expect_every", "shorter than"]);
}
