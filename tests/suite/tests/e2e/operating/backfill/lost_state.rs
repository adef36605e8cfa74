//! What a backfill has set aside keeps its flag when the table is lost.

use tidemark_core::operate::Flag;
use tidemark_standins::{Fault, Request};
use tidemark_tests::world::{AMPLE, Outcomes, Storage, World, days};

use super::{Operator, backfill};
use crate::elf::{Files, logins};

/// Gives the key of a backfill that has lost its checkpoint, and has since been refused a look at its quarantine.
fn lose_the_table_and_fail_once(world: &mut World) -> (String, impl Fn(&World) + use<>) {
    world.add_hourly("Login", 9 * 24, 5);
    let range = (world.now() - days(10), world.now() - days(1));
    let key = backfill(world, range, AMPLE).feeds.remove(0).key;
    assert_eq!(world.flags(&key), [Flag::Quarantined]);
    world.checkpoints.replace_all(&[]);
    let is_a_listing = |request: &Request| request.uri().query().is_some_and(|query| query.contains("items"));
    let denial = world.tap_aws().fault_every(is_a_listing, Fault::status(403, ""));

    backfill(world, range, AMPLE).assert_failed("cannot use s3://");

    denial.remove();
    assert_eq!(world.flags(&key), [Flag::Quarantined]);
    (key, move |world| _ = backfill(world, range, AMPLE).assert_caught_up())
}

#[test]
fn a_backfill_that_could_not_list_its_quarantine_hides_no_flag_and_goes_on_later() {
    let mut world = World::new(&logins("")).stored_in(Storage::Aws);
    let (key, go_on) = lose_the_table_and_fail_once(&mut world);

    go_on(&world);

    assert_eq!(world.flags(&key), [Flag::Quarantined]);
}

#[test]
fn that_flag_is_cleared_by_an_ack() {
    let mut world = World::new(&logins("")).stored_in(Storage::Aws);
    let (key, _) = lose_the_table_and_fail_once(&mut world);

    assert_eq!(world.ack(&key), ["quarantined"]);

    assert!(world.health().feeds.iter().all(|feed| feed.key != key));
}

#[test]
fn that_flag_outlasts_a_delete() {
    let mut world = World::new(&logins("")).stored_in(Storage::Aws);
    let (key, _) = lose_the_table_and_fail_once(&mut world);

    world.call(async |app, config| app.state_delete(config, &key).await).unwrap();

    assert_eq!(world.flags(&key), [Flag::Quarantined]);
}
