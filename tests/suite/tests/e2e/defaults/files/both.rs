//! With `interval` unset, a Daily file adds the rows that the Hourly ones lacked.

use std::process::Stdio;

use serde_json::json;
use tidemark_core::engine::{Event, Outcome};
use tidemark_core::source::History;
use tidemark_standins::loki::{Keep, Settings};
use tidemark_standins::salesforce::{CsvFixture, LogFile, Replacement, api_error, is_download};
use tidemark_standins::{Ending, Fault};
use tidemark_tests::process::{ChildGuard, peak_rss_bytes};
use tidemark_tests::world::{AMPLE, Outcomes, Storage, World, days, hours, mins, secs, wait_until};

use super::org::{EVERY_TYPE, HEADERS, Org, USUAL, daily, hourly, rows_of, text, yesterday};
use crate::elf::{Files, ID, LOGIN, is_download_of, logins};

/// A world for each header that the Daily file may have.
fn each_header(sources: &str) -> impl Iterator<Item = (World, &'static [&'static str])> {
    HEADERS.into_iter().inspect(|header| println!("{header:?}")).map(move |header| (World::new(sources), header))
}

fn otherwise_spelt(text: String) -> String {
    text.replace("/home/", "/HOME/")
}

#[test]
fn a_daily_file_adds_the_ten_rows_that_hourly_ones_lacked_and_a_type_with_only_daily_files_arrives() {
    for (world, header) in each_header(EVERY_TYPE) {
        world.add_hours(12..22);
        assert_eq!(world.poll(), 100);
        let before = world.loki.entries();
        world.salesforce.add_file(daily(text(header, rows_of(12..22, 11).rev())));
        world.salesforce.add_file(LogFile::daily("Logout", yesterday(), text(header, 50..70)));

        assert_eq!((world.poll(), world.poll()), (30, 0));

        world.assert_has(rows_of(12..22, 11).chain(50..70));
        let after = world.loki.entries();
        assert!(before.iter().all(|entry| after.contains(entry)) && world.flags().is_empty());
    }
}

#[test]
fn a_first_poll_reads_hourly_files_first_and_downloads_them_once_if_the_headers_agree() {
    for storage in Storage::BOTH {
        let world = World::new(EVERY_TYPE).stored_in(storage);
        let day = daily(text(USUAL, rows_of(12..22, 11))).created(yesterday() + hours(15));
        let (day, mut expected) = (world.salesforce.add_file(day), world.add_hours(12..22));

        world.poll();

        world.assert_has(rows_of(12..22, 11));
        expected.push(day);
        assert_eq!(world.salesforce.usage().downloads, expected);
    }
}

#[test]
fn a_catch_up_over_five_days_still_compares_by_columns() {
    let world = World::new(&logins(""));
    world.add_hours(12..13);
    world.poll();
    world.salesforce.add_file(hourly(13, text(USUAL, 1300..1310)));
    // It shares its time with a row of the Hourly file.
    let rows = text(HEADERS[2], [1303].into_iter().chain(rows_of(12..14, 10))).replacen("\"1303\"", "\"9999\"", 1);
    world.salesforce.add_file(daily(rows));
    world.advance(days(5));
    let last = world.add_hourly("Login", 3, 1);

    world.poll();

    let earlier = rows_of(12..14, 10).chain([9999]).map(|row| row.to_string());
    world.assert_shown(ID, earlier.chain(last.rows.request_ids()));
}

#[test]
fn identical_rows_are_counted_as_loki_shows_them() {
    // The copies in the hour's first file, in its second, and in the Daily file.
    for (first, second, in_daily) in [(2, 0, 3), (1, 1, 2), (1, 1, 1), (2, 1, 3), (3, 0, 2)] {
        for (world, header) in each_header(EVERY_TYPE) {
            world.add_hours(12..14);
            for copies in [first, second] {
                world.salesforce.add_file(hourly(14, text(USUAL, vec![1400; copies])));
            }
            world.poll();
            world.salesforce.add_file(daily(text(header, rows_of(12..14, 10).chain(vec![1400; in_daily]))));

            world.poll();

            let expected = rows_of(12..14, 10).chain(vec![1400; in_daily.max(first)]);
            world.assert_shown(ID, expected.map(|row| row.to_string()));
        }
    }
}

#[test]
fn hourly_files_of_one_day_may_differ_in_their_columns() {
    for (world, header) in each_header(EVERY_TYPE) {
        for (hour, header) in (12..).zip(HEADERS) {
            world.salesforce.add_file(hourly(hour, text(header, rows_of(hour..hour + 1, 10))));
        }
        world.poll();
        world.salesforce.add_file(daily(text(header, rows_of(12..16, 11))));

        world.poll();

        world.assert_has(rows_of(12..16, 11));
    }
}

#[test]
fn a_row_with_no_time_is_matched_too_and_its_metadata_says_so() {
    let world = World::new(EVERY_TYPE);
    let timeless = |text: String| text.replace("2026-06-30T12:00:03.000Z", "");
    world.salesforce.add_file(hourly(12, timeless(text(USUAL, 1200..1210))));
    world.poll();
    world.salesforce.add_file(daily(timeless(text(USUAL, 1200..1211))));

    world.poll();

    world.assert_has(1200..1211);
    let marked = world.loki.entries().into_iter().filter(|entry| entry.metadata.contains_key("timestamp_missing"));
    assert_eq!(marked.map(|entry| entry.json()[ID].clone()).collect::<Vec<_>>(), ["1203"]);
}

#[test]
fn a_saved_files_row_with_no_time_says_so() {
    let world = World::in_real_time(EVERY_TYPE);
    let time = world.hour(2);
    let file = world.write("saved.csv", format!("EVENT_TYPE,TIMESTAMP_DERIVED\nLogin,{time}\nLogin,\n"));

    world.cli(&["ship", file.to_str().unwrap()]).assert_status(0);

    let entries = world.loki.entries();
    assert_eq!(entries.len(), 2);
    for entry in entries {
        assert_eq!(entry.metadata.contains_key("timestamp_missing"), entry.json()["TIMESTAMP_DERIVED"] == "");
    }
}

#[test]
fn a_replaced_daily_file_adds_only_its_new_rows() {
    for replacement in [Replacement::SameId, Replacement::NewId] {
        for (world, header) in each_header(EVERY_TYPE) {
            world.add_hours(12..16);
            let id = world.salesforce.add_file(daily(text(header, rows_of(12..16, 11))));
            world.poll();
            world.advance(days(2));
            let rows = || rows_of(12..16, 12).chain([1200]).rev();
            world.salesforce.replace_file(&id, replacement, daily(text(header, rows())));

            assert_eq!(world.poll(), 5);

            world.assert_has(rows());
            assert!(world.flags().is_empty());
        }
    }
}

#[test]
fn an_hourly_file_that_comes_after_the_daily_one_adds_only_what_that_lacked() {
    for (world, header) in each_header(EVERY_TYPE) {
        world.add_hours(12..14);
        let id = world.salesforce.add_file(daily(text(header, rows_of(12..15, 10))));
        world.poll();
        world.salesforce.add_file(hourly(14, text(USUAL, 1400..1412)));
        world.salesforce.add_file(hourly(15, text(USUAL, 1500..1510)));
        assert_eq!(world.poll(), 12);
        let rows = || rows_of(12..16, 10).chain(1410..1413);
        world.salesforce.replace_file(&id, Replacement::NewId, daily(text(header, rows())));

        assert_eq!(world.poll(), 1);

        world.assert_has(rows());
    }
}

#[test]
fn the_daily_file_supplies_an_hourly_file_that_is_failing_which_then_adds_nothing() {
    for (world, header) in each_header(EVERY_TYPE) {
        world.salesforce.configure(|settings| settings.gzip = false);
        let ids = world.add_hours(12..15);
        let cut = world.salesforce.traffic().fault_every(is_download_of(&ids[1]), Fault::cut_after(400));
        world.run().assert_failed(&ids[1]);
        world.salesforce.add_file(daily(text(header, rows_of(12..15, 11))));

        // Under another header it waits, since Loki would not hide a row that a killed run had sent.
        for _ in 0..if header == USUAL { 1 } else { 49 } {
            assert!(world.loki.stored_count() < 30);
            world.advance(mins(15));
            world.run().assert_failed(&ids[1]);
        }
        world.assert_has(rows_of(12..15, 11));
        cut.remove();

        assert_eq!(world.poll(), 0);
    }
}

#[test]
fn the_daily_file_supplies_the_rest_of_an_hourly_file_that_was_skipped() {
    for (world, header) in each_header(EVERY_TYPE) {
        world.add_hours(12..14);
        world.salesforce.add_file(hourly(14, text(USUAL, 1400..1404) + "\"no closing quote"));
        for _ in 0..40 {
            world.advance(mins(15));
            world.run();
        }
        assert_eq!(world.flags(), ["pages_skipped"]);
        world.salesforce.add_file(daily(text(header, rows_of(12..15, 10))));

        assert_eq!(world.poll(), 6);

        world.assert_has(rows_of(12..15, 10));
    }
}

#[test]
fn hourly_files_that_the_org_has_removed_are_still_not_sent_again() {
    for (world, header) in each_header(EVERY_TYPE) {
        let ids = world.add_hours(12..16);
        world.poll();
        ids[..3].iter().for_each(|id| world.salesforce.delete_file(id));
        world.salesforce.add_file(daily(text(header, rows_of(12..16, 11))));

        world.poll();

        world.assert_has(rows_of(12..16, 11));
    }
}

#[test]
fn where_only_times_are_left_to_go_by_a_row_is_repeated_and_not_lost() {
    let world = World::new(EVERY_TYPE);
    let ids = world.add_hours(12..13);
    world.poll();
    world.salesforce.delete_file(&ids[0]);
    let rows = text(HEADERS[2], [1203].into_iter().chain(1200..1210)).replacen("\"1203\"", "\"9999\"", 1);
    world.salesforce.add_file(daily(rows));

    world.poll();

    world.assert_has((1200..1210).chain([1203, 9999]));
}

#[test]
fn a_new_feeds_daily_file_brings_the_hours_whose_files_lie_before_its_start() {
    for (world, header) in each_header(EVERY_TYPE) {
        world.add_hours(6..14);
        world.salesforce.add_file(daily(text(header, rows_of(6..14, 11))));

        world.poll();

        world.assert_has(rows_of(6..14, 11));
    }
}

#[test]
fn a_daily_file_that_is_spelt_otherwise_fails_sends_nothing_and_holds_up_no_hourly_file() {
    for remedy in ["interval: Hourly", "transforms: [{action: drop_field, fields: [URI]}]"] {
        let mut world = World::new(&logins(""));
        world.add_hours(12..22);
        world.poll();
        // Two rows happen to match.
        let day = otherwise_spelt(text(USUAL, rows_of(12..22, 11))).replacen("/HOME/", "/home/", 2);
        let id = world.salesforce.add_file(daily(day));

        for _ in 0..6 {
            world.advance(hours(2));
            world.run().assert_failed("matches almost none").assert_failed("`interval: Hourly`");
        }
        assert_eq!(world.salesforce.usage().downloads.iter().filter(|download| **download == id).count(), 1);
        world.salesforce.add_file(hourly(22, text(USUAL, 2200..2210)));
        world.advance(mins(15));
        assert_eq!(world.run().assert_failed(&id).delivered(), 10);
        world.sources = logins(remedy);
        world.poll();

        let lacked = (12..22).map(|hour| hour * 100 + 10).filter(|_| remedy.contains("drop_field"));
        world.assert_has(rows_of(12..23, 10).chain(lacked));
    }
}

#[test]
fn a_month_of_daily_files_that_are_spelt_otherwise_stops_no_hourly_file() {
    let world = World::new(&logins(""));
    let mut files = Vec::new();
    for _ in 0..30 {
        let file = world.add_fresh("Login", 3, 10);
        let day = String::from_utf8(file.rows.body().to_bytes().to_vec()).unwrap().replace("Standard", "S");
        world.salesforce.add_file(LogFile::daily("Login", world.day(0), day));
        files.push(file);
        for _ in 0..4 {
            world.advance(hours(6));
            world.run().assert_failed("matches almost none");
        }
    }

    world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
    assert!(world.flags().contains(&json!("pages_skipped")) && !world.quarantine.objects().is_empty());
}

#[test]
fn a_few_late_rows_that_the_daily_file_lacks_do_not_fail_it_but_a_few_that_it_spells_otherwise_do() {
    for (rows, is_sound) in [(text(USUAL, 1300..1320), true), (otherwise_spelt(text(USUAL, 1200..1220)), false)] {
        let world = World::new(&logins(""));
        world.salesforce.add_file(hourly(12, text(USUAL, 1200..1203)));
        world.salesforce.add_file(daily(rows));
        world.advance(mins(15));

        world.run().assert_all(if is_sound { Outcome::CaughtUp } else { Outcome::Failed });

        world.assert_has((1200..1203).chain((1300..1320).filter(|_| is_sound)));
    }
}

#[test]
fn an_org_without_hourly_files_just_works() {
    for has_interval_field in [false, true] {
        let world = World::new(EVERY_TYPE);
        world.salesforce.configure(|settings| settings.hourly_files = has_interval_field);
        world.salesforce.add_file(daily(text(USUAL, 0..30)));
        world.poll();
        world.salesforce.reset_usage();

        world.poll();

        world.assert_has(0..30);
        assert_eq!(world.salesforce.usage().api_calls, 1);
    }
}

#[test]
fn a_row_that_was_dropped_or_sampled_out_is_counted_once_and_stays_out() {
    let settings = "event_types: [{name: Login, sample: 0.5}], transforms: [{action: drop_row, match: {URI: '*3'}}]";
    for (world, header) in each_header(&format!("elf: {{type: eventlogfile, {settings}}}")) {
        world.add_hours(12..16);
        let (delivered, before) = (world.poll(), world.checkpoints.get(LOGIN));
        world.salesforce.add_file(daily(text(header, rows_of(12..16, 10))));

        assert_eq!(world.poll(), 0);

        let after = world.checkpoints.get(LOGIN);
        assert_eq!((&after["dropped"], &after["sampled_out"]), (&json!(4), &json!(36 - delivered)), "{before}");
    }
}

#[test]
fn an_edit_of_the_transforms_in_the_middle_of_a_day_repeats_no_row() {
    let hashed = |salt: &str| logins(&format!("transforms: [{{action: hash, fields: [USER_NAME], salt: {salt}}}]"));
    for before in [logins(""), hashed("the-old-salt")] {
        let mut world = World::new(&before);
        world.add_hours(12..14);
        world.poll();
        world.sources = hashed("the-new-salt");
        world.add_hours(14..16);
        world.poll();
        world.salesforce.add_file(daily(text(USUAL, rows_of(12..16, 11))));

        assert_eq!(world.poll(), 4);

        world.assert_has(rows_of(12..16, 11));
    }
}

#[test]
fn a_day_that_takes_several_runs_to_compare_makes_progress_in_each() {
    let world = World::new(&logins(""));
    world.add_hours(12..22);
    world.poll();
    world.salesforce.add_file(daily(text(HEADERS[2], rows_of(12..22, 11))));
    world.advance(mins(15));
    let clock = world.clock().clone();
    let too_slow = Fault::alter(move |reply| {
        reply.ending = Ending::Silent;
        clock.advance(secs(46));
    });

    let mut runs = 0;
    while world.loki.stored_count() < 110 {
        let hook = world.salesforce.traffic().fault_nth(4, is_download, too_slow.clone());
        let reply = world.begin(mins(1)).finish();
        hook.remove();
        runs += 1;
        assert!(reply.feeds[0].error.is_none() && runs < 10, "{reply:?}");
    }

    world.assert_has(rows_of(12..22, 11));
    assert!(runs > 4);
}

#[test]
fn a_daily_file_waits_while_an_hourly_one_cannot_be_downloaded_again() {
    let world = World::new(&logins(""));
    let ids = world.add_hours(12..14);
    world.poll();
    world.salesforce.add_file(daily(text(HEADERS[2], rows_of(12..14, 11))));
    let refusal = Fault::answer(api_error(503, "SERVER_UNAVAILABLE", "later"));
    let outage = world.salesforce.traffic().fault_every(is_download_of(&ids[1]), refusal);
    world.advance(mins(15));

    world.run().assert_failed("cannot be compared");
    outage.remove();
    world.poll();

    world.assert_has(rows_of(12..14, 11));
}

#[test]
fn a_backfill_gets_what_the_hourly_files_of_its_range_lacked_and_its_estimate_counts_both_kinds() {
    let world = World::new(&logins(""));
    world.add_hours(2..8);
    world.salesforce.add_file(daily(text(USUAL, rows_of(2..8, 11).rev())));
    world.advance(mins(15));
    let history = History::new(yesterday() + hours(4), Some(yesterday() + hours(6))).unwrap();
    let (estimates, _) = world.call(async |app, config| app.estimate(config, "elf", history).await).unwrap();
    world.salesforce.reset_usage();

    let (event, deadline) = (Event::new("elf", None), world.now() + AMPLE);
    world.call(async |app, config| app.backfill(config, &event, history, deadline).await).unwrap().assert_caught_up();

    world.assert_has(rows_of(4..6, 11));
    let estimates = estimates.unwrap();
    let calls: u64 = estimates.iter().filter_map(|estimate| estimate.api_calls).sum();
    assert_eq!((estimates[0].files, calls), (Some(3), world.salesforce.usage().api_calls));
}

#[test]
fn a_day_of_100_mb_is_compared_within_80_mb() {
    let world = World::in_real_time(&logins(""));
    world.loki.configure(|settings| *settings = Settings { keep: Keep::Counts, ..Settings::without_rate_limits() });
    let (day, created) = (world.day(2), world.hour(2));
    let rows = CsvFixture::new("Login", day, hours(1), 240_000);
    world.salesforce.add_file(LogFile::hourly("Login", day, &rows).created(created));
    world.salesforce.add_file(LogFile::daily("Login", day, rows.with_late_rows(100).shuffled()).created(created));
    let (mut child, mut peak) = (ChildGuard::spawn(world.command(&["run"]).stdout(Stdio::null())), 0);

    // In steps, since the whole may outlast one wait on a busy machine.
    for rows in [60_000, 120_000, 180_000, 240_000, 240_025, 240_050, 240_075, 240_100] {
        wait_until("more rows arrive", || {
            peak = peak_rss_bytes(child.id()).unwrap_or(peak);
            world.loki.stored_count() >= rows
        });
    }

    println!("peak RSS: {peak} bytes");
    assert!(child.wait().unwrap().success());
    assert_eq!(world.loki.accepted_count(), 240_100);
    assert!((1..80_000_000).contains(&peak), "{peak} bytes were resident");
}

#[test]
fn a_replacement_with_another_header_adds_only_its_new_rows() {
    for (settings, hours) in [("", 12..14), ("", 0..0), ("interval: Daily", 0..0)] {
        for (world, header) in each_header(&logins(settings)) {
            world.add_hours(hours.clone());
            let id = world.salesforce.add_file(daily(text(USUAL, rows_of(12..15, 10))));
            world.poll();
            world.salesforce.replace_file(&id, Replacement::NewId, daily(text(header, rows_of(12..15, 11))));

            world.poll();

            world.assert_has(rows_of(12..15, 11));
        }
    }
}

#[test]
fn an_hourly_file_that_comes_after_the_daily_one_and_is_spelt_otherwise_fails_and_sends_nothing() {
    for (world, header) in each_header(&logins("")).take(3) {
        world.salesforce.add_file(daily(text(header, rows_of(12..14, 4))));
        world.poll();
        world.salesforce.add_file(hourly(12, otherwise_spelt(text(USUAL, 1200..1204))));
        world.salesforce.add_file(hourly(15, text(USUAL, 1500..1504)));
        world.advance(mins(15));

        world.run().assert_failed("matches almost none");

        world.assert_has(rows_of(12..14, 4).chain(1500..1504));
    }
}

#[test]
fn a_shifted_row_of_the_daily_file_does_not_pass_for_another_of_its_time() {
    let hiding = "transforms: [{action: drop_field, fields: [USER_NAME]}]";
    for (mut world, header) in each_header(&logins(hiding)) {
        world.config["quarantine_key"] = json!("a-long-and-random-key-for-the-quarantine");
        let with_shifted = |header: &[&str], names: &[&str]| {
            let row = text(header, [1230]).lines().nth(1).unwrap().to_owned();
            text(header, rows_of(12..13, 10)) + &String::from_iter(names.iter().map(|name| format!("{row},{name}\n")))
        };
        world.salesforce.add_file(hourly(12, with_shifted(USUAL, &["first"])).created(yesterday() + hours(14)));
        world.poll();
        world.salesforce.add_file(daily(with_shifted(header, &["second", "first"])));

        world.poll();

        let kept = world.call(async |app, config| {
            let mut kept = Vec::new();
            for object in app.quarantine_list(config).await.unwrap() {
                kept.extend(app.quarantine_show(config, &object.id, true).await.unwrap());
            }
            String::from_utf8(kept).unwrap()
        });
        assert!(kept.contains("first") && kept.contains("second"), "{kept}");
        world.assert_has(rows_of(12..13, 10));
    }
}
