//! Files that surface long after their CreatedDate.

use tidemark_tests::world::{Storage, World, days, hours, mins};

use super::org::{EVERY_TYPE, Org};
use crate::elf::{File, Files, LOGIN};

#[test]
fn a_file_that_surfaces_four_hours_or_nearly_three_days_late_arrives_once_even_of_a_new_type() {
    for late in [hours(4), hours(71)] {
        let world = World::new(EVERY_TYPE);
        let mut files = vec![world.add_hourly("Login", 3, 3)];
        let surfaces = world.now() + late;
        files.extend(["Login", "Report"].map(|it| world.add_hourly_with(it, 2, 3, |file| file.visible_from(surfaces))));

        for _ in 0..80 {
            world.poll();
            world.advance(mins(45));
        }

        world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
        assert!(world.flags().is_empty());
    }
}

#[test]
fn late_and_expired_files_among_hundreds_send_none_of_the_others_again() {
    let world = World::new(EVERY_TYPE);
    let created = world.now() - mins(30);
    let add = |hours_ago| world.add_hourly_with("Login", hours_ago, 1, |file| file.created(created));
    let mut files: Vec<File> = (2..122).map(add).collect();
    world.poll();
    let size = world.checkpoints.get(LOGIN).to_string().len();

    files.extend((122..130).map(add));
    world.salesforce.delete_file(&files[0].id);

    assert_eq!((world.poll(), world.poll()), (8, 0));
    world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
    assert!(size < 3300, "{size} bytes");
}

#[test]
fn an_idle_poll_over_three_days_of_files_makes_one_api_call_and_does_not_read_the_ledger() {
    let mut world = World::new(EVERY_TYPE).stored_in(Storage::Aws);
    let calls = world.tap_aws();
    for _ in 0..3 {
        (2..24).for_each(|hours_ago| drop(world.add_hourly("Login", hours_ago, 1)));
        assert_eq!(world.poll(), 22);
        world.advance(days(1) - mins(15));
    }
    world.poll();
    world.salesforce.reset_usage();
    calls.clear_requests();

    for _ in 0..8 {
        world.poll();
    }

    assert_eq!(world.salesforce.usage().api_calls, 8);
    assert!(calls.requests().iter().all(|request| request.headers.contains_key("x-amz-target")), "S3 was called");
}
