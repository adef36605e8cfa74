//! A config or a source that has changed since causes no false alarm, and no duplicate.

use std::ops::Range;

use jiff::Timestamp;
use serde_json::json;
use tidemark_core::model::audit::Verdict;
use tidemark_tests::world::{Outcomes, World, days, hours};

use super::{Auditing, HISTORY, Judged, PEOPLE, add_logins, history, shipped};
use crate::archive::Archived;
use crate::elf::{Files, logins};
use crate::operating::lost_state::all_flags;
use crate::operating::operator::Operator;

const HASHED: &str = "transforms: [{action: hash, fields: [Browser], salt: pepper}]";

fn with_and_without_an_archive(settings: &str, test: impl Fn(World, Range<Timestamp>)) {
    for has_archive in [false, true] {
        println!("with an archive: {has_archive}");
        let (world, span) = shipped(|world| {
            world.sources = history(settings);
            has_archive.then(|| world.add_archive());
        });
        test(world, span);
    }
}

/// By hand, and on the schedule through both its ages.
#[track_caller]
fn assert_no_alarm(world: &World, span: &Range<Timestamp>, verdict: Verdict) {
    let sent = world.loki.accepted_count();
    world.repair(span).has(verdict);
    for pause in [hours(1), hours(6), days(2)] {
        world.advance(pause);
        assert!(world.live_through(1).is_empty());
    }
    assert_eq!((all_flags(world), world.loki.accepted_count()), (vec![], sent));
}

#[test]
fn a_changed_transform() {
    for (before, after) in [("", HASHED), (HASHED, ""), (HASHED, &HASHED.replace("pepper", "salt"))] {
        with_and_without_an_archive(before, |mut world, span| {
            world.sources = history(after);

            world.audit(&span).because("4 records: shipped under other settings");

            assert_no_alarm(&world, &span, Verdict::Unchecked);
        });
    }
}

#[test]
fn a_filter_or_a_sample_that_was_lifted() {
    for before in ["transforms: [{action: drop_row, match: {Browser: 'bob*'}}]", "sample: 0.01"] {
        with_and_without_an_archive(before, |mut world, span| {
            world.sources = history("");

            world.audit(&span).because("earlier settings may have left them out");

            assert_no_alarm(&world, &span, Verdict::Unchecked);
        });
    }
}

#[test]
fn changed_labels_metadata_or_slots_do_not_even_cost_the_verdict() {
    let changes: [fn(&mut World); 4] = [
        |world| world.config["loki"]["labels"] = json!({"env": "prod", "job": "other"}),
        |world| world.config["loki"]["slots"] = json!(200),
        |world| world.sources = history("labels: {Browser: [ann-1]}"),
        |world| world.sources = history("metadata_fields: [Browser]"),
    ];
    for change in changes {
        with_and_without_an_archive("", |mut world, span| {
            change(&mut world);

            assert_no_alarm(&world, &span, Verdict::Complete);
        });
    }
}

#[test]
fn a_loss_from_before_a_changed_transform_is_found_and_waits_for_a_person() {
    with_and_without_an_archive("", |mut world, span| {
        world.lose(&["bob-2"]);
        world.sources = history(HASHED);

        let found = world.live_through(3).remove(0).has(Verdict::Missing).because("from before the present settings");
        assert_eq!((found.counts.missing, world.loki.stored_count()), (1, 3));
        world.repair(&span).has(Verdict::Repaired);

        assert_eq!(world.loki.stored_count(), 4);
        assert!(!world.shown("Browser").contains(&"bob-2".to_owned()), "it is sent as the present settings say");
    });
}

#[test]
fn spans_after_a_change_are_complete_again() {
    let (mut world, _) = shipped(|_| {});
    world.sources = history(HASHED);
    world.live_through(3);
    let span = world.last_hours(1);
    add_logins(&world, 1, &PEOPLE);
    world.poll_and_settle();

    world.audit(&span).is("complete: source 4, loki 4");
}

#[test]
fn a_record_that_the_source_has_edited() {
    for has_archive in [false, true] {
        let mut world = World::new(&history(""));
        has_archive.then(|| world.add_archive());
        let (span, ids) = (world.last_hours(4), add_logins(&world, 3, &PEOPLE));
        world.poll_and_settle();

        world.salesforce.update("LoginHistory", &ids[1], "Browser", "edited");

        world.audit(&span).because("1 record: delivered with another content");
        assert_no_alarm(&world, &span, Verdict::Unchecked);
    }
}

#[test]
fn a_record_that_the_source_has_deleted_is_still_mended_from_the_archive() {
    let mut world = World::new(&history(""));
    world.add_archive();
    let (span, ids) = (world.last_hours(4), add_logins(&world, 3, &PEOPLE));
    world.poll_and_settle();
    world.salesforce.delete("LoginHistory", &ids[1]);
    assert_no_alarm(&world, &span, Verdict::Complete);
    world.lose(&["bob-2"]);

    world.repair(&span).has(Verdict::Repaired).because("taken from the archive");

    world.assert_shown("Browser", PEOPLE);
}

#[test]
fn files_that_have_expired() {
    for has_archive in [false, true] {
        let mut world = World::new(&logins(""));
        has_archive.then(|| world.add_archive());
        let (span, file) = (world.last_hours(4), world.add_hourly("Login", 3, 5));
        world.poll_and_settle();

        world.salesforce.delete_file(&file.id);

        world.audit(&span).because("the source gives nothing of a time of which records were delivered");
        assert_no_alarm(&world, &span, Verdict::Unchecked);
    }
}

#[test]
fn an_archive_or_a_loki_that_was_added_later() {
    let (mut world, span) = shipped(|_| {});
    world.add_archive();
    world.audit(&span).because("before a destination was added");
    assert_no_alarm(&world, &span, Verdict::Unchecked);

    let mut loki = json!(null);
    let (mut world, span) = shipped(|world| {
        world.add_archive();
        loki = world.config["loki"].take();
    });
    world.config["loki"] = loki;
    world.poll_and_settle();
    let verdict = if world.loki.stored_count() == 0 { Verdict::Unchecked } else { Verdict::Complete };
    assert_no_alarm(&world, &span, verdict);
}

#[test]
fn a_renamed_source_keeps_its_flag_and_its_past() {
    let (mut world, span) = shipped(Archived::add_archive);
    world.lose(&["bob-2"]);
    world.audit(&span).has(Verdict::Missing);
    world.sources = world.sources.replacen("sf:", "crm:", 1);

    world.call(async |app, config| app.state_rename(config, "sf", "crm").await).unwrap();

    world.run().assert_caught_up();
    assert_eq!(Vec::from_iter(world.health().feeds.into_iter().map(|it| it.key)), [HISTORY.replace("sf", "crm")]);
    assert_eq!(all_flags(&world), [tidemark_core::operate::Flag::Missing]);
    world.repair(&span).is("repaired: source 4, archive 4, loki 3, missing 1, repaired 1");
    world.poll_and_settle();
    assert_no_alarm(&world, &span, Verdict::Complete);
}

#[test]
fn what_a_repair_has_archived_is_found_after_its_checkpoint_was_lost_and_the_source_renamed() {
    let (mut world, span) = shipped(Archived::add_archive);
    add_logins(&world, 5, &["late-5"]);
    world.repair(&span).has(Verdict::Repaired);
    let mut items = world.checkpoints.backup();
    items.retain(|item| item["pk"] != format!("repair/{HISTORY}"));
    world.checkpoints.replace_all(&items);
    world.sources = world.sources.replacen("sf:", "crm:", 1);

    world.call(async |app, config| app.state_rename(config, "sf", "crm").await).unwrap();

    world.poll_and_settle();
    world.audit(&span).is("complete: source 5, archive 5, loki 5");
}

#[test]
fn a_repair_whose_checkpoint_is_lost_still_gets_its_time_to_show() {
    let (world, span) = shipped(|_| {});
    world.lose(&["bob-2"]);
    world.repair(&span).has(Verdict::Repaired);
    let mut items = world.checkpoints.backup();
    items.retain(|item| item["pk"] != format!("repair/{HISTORY}"));
    world.checkpoints.replace_all(&items);

    world.audit(&span).has(Verdict::Pending).because("not shown by Loki yet");
}

#[test]
fn an_hour_that_has_not_settled_by_the_clock_of_the_source_is_pending() {
    let (world, span) = shipped(|_| {});
    let span = span.start..world.hour(1);
    world.audit(&span).has(Verdict::Complete);

    world.salesforce.configure(|settings| settings.clock_skew = -hours(2));

    world.audit(&span).has(Verdict::Pending);
}

#[test]
fn a_changed_filter_is_no_excuse_for_what_the_archive_has() {
    let (mut world, span) = shipped(Archived::add_archive);
    world.lose(&["bob-2"]);
    world.sources = history("transforms: [{action: drop_row, match: {Browser: nobody}}]");

    world.repair(&span).has(Verdict::Repaired);

    world.assert_shown("Browser", PEOPLE);
}

#[test]
fn a_feed_that_starts_afresh_does_not_turn_a_loss_into_a_record_that_was_left_out() {
    for (is_known, verdict) in [(true, Verdict::Missing), (false, Verdict::Unchecked)] {
        let (world, span) = shipped(|_| {});
        world.lose(&["bob-2"]);
        is_known.then(|| world.audit(&span));
        world.advance(days(1));
        world.call(async |app, config| app.state_delete(config, HISTORY).await).unwrap();
        world.poll_and_settle();

        world.audit(&span).has(verdict);
    }
}
