//! Daily files that Salesforce replaces with fuller ones.

use std::fs;
use std::path::Path;

use tidemark_standins::Fault;
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::{CsvFixture, LogFile, Replacement};
use tidemark_tests::world::{AMPLE, Outcomes, Storage, World, hours, mins};

use crate::elf::{File, Files, ID, LOGIN, csv, logins};

fn daily() -> World {
    World::new(&logins("interval: Daily"))
}

/// Replaces the file some hours on.
fn replace(world: &World, old: &File, replacement: Replacement, rows: CsvFixture) -> File {
    world.advance(hours(3));
    let file = LogFile::daily("Login", world.day(1), &rows);
    let id = world.salesforce.replace_file(&old.id, replacement, file);
    world.advance(mins(15));
    File { id, rows }
}

#[test]
fn a_replaced_file_ships_only_its_new_rows_whether_or_not_it_keeps_its_id_or_its_order() {
    let cases = [Replacement::SameId, Replacement::NewId].map(|id| [(id, false), (id, true)]).concat();
    for ((replacement, shuffled), storage) in cases.into_iter().flat_map(|case| Storage::BOTH.map(|it| (case, it))) {
        println!("{replacement:?}, shuffled: {shuffled}, {storage:?}");
        let mut world = daily().stored_in(storage);
        let mut file = world.add_daily(3000);
        assert_eq!(world.run().assert_caught_up().delivered(), 3000);
        let original = file.rows.clone();

        for (late_rows, new) in [(40, 40), (45, 5), (45, 0)] {
            let rows = original.clone().with_late_rows(late_rows);
            file = replace(&world, &file, replacement, if shuffled { rows.shuffled() } else { rows });
            world.restart();
            assert_eq!(world.run().assert_caught_up().delivered(), new);
        }

        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_further_copy_of_an_identical_row_is_a_new_row() {
    let world = daily();
    let (twin, other) = (("twin", world.day(1), ""), ("other", world.day(1), ""));
    let file = |rows: &[_]| LogFile::daily("Login", world.day(1), csv(rows));
    let id = world.salesforce.add_file(file(&[twin, twin, other]).created(world.hour(1)));
    world.run().assert_caught_up();
    world.salesforce.replace_file(&id, Replacement::NewId, file(&[twin, other, twin, twin]));
    world.advance(mins(15));

    assert_eq!(world.run().assert_caught_up().delivered(), 1);

    world.assert_shown(ID, ["twin", "twin", "twin", "other"]);
}

#[test]
fn rows_of_a_killed_run_that_loki_never_got_are_not_taken_for_delivered() {
    let world = daily();
    let old = world.add_daily(3000);
    let refusal = world.loki.traffic().fault_nth(3, is_push, Fault::lose_request());
    world.begin(AMPLE).until(|| refusal.hits() == 1).kill();
    let new = replace(&world, &old, Replacement::SameId, old.rows.clone().with_late_rows(40).shuffled());

    world.run().assert_caught_up();

    world.assert_shows(&[&new]);
}

#[test]
fn with_its_ledger_gone_a_replaced_file_is_sent_whole_and_loki_hides_the_old_rows() {
    let world = daily();
    let old = world.add_daily(300);
    world.run().assert_caught_up();
    fs::remove_dir_all(Path::new(world.config["quarantine"].as_str().unwrap()).join("ledger")).unwrap();
    let new = replace(&world, &old, Replacement::NewId, old.rows.clone().with_late_rows(40).shuffled());

    assert_eq!(world.run().assert_caught_up().delivered(), 340);

    world.assert_shows(&[&new]);
}

#[test]
fn a_rewind_sends_a_daily_file_again_despite_the_ledger() {
    let world = daily();
    let file = world.add_daily(300);
    world.run().assert_caught_up();
    world.checkpoints.set(LOGIN, "cursor", "2026-07-01T00:00:00Z");

    assert_eq!(world.run().assert_caught_up().delivered(), 300);

    world.assert_shows(&[&file]);
}
