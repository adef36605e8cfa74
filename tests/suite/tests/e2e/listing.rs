//! Which files a poll takes up, and when.

use tidemark_standins::Fault;
use tidemark_standins::salesforce::{
    CsvFixture, LogFile, Replacement, api_error, is_next_page, is_query, log_file_id, maintenance_page,
};
use tidemark_tests::world::{Outcomes, Storage, World, days, hours, mins, secs};

use crate::elf::{File, Files, LOGIN, logins, source};

#[test]
fn a_second_poll_with_nothing_new_sends_nothing() {
    let mut world = World::new(&logins(""));
    let file = world.add_hourly_with("Login", 3, 10, |file| file.created(world.now() - mins(6)));
    world.run().assert_caught_up();

    for pause in [secs(0), mins(15), mins(44), secs(1), mins(1), hours(2)] {
        world.advance(pause);
        world.restart();
        world.run().assert_caught_up();
    }

    world.assert_delivered_once(&[&file]);
    assert_eq!((world.loki.pushes().len(), world.salesforce.usage().downloads.len()), (1, 1));
}

#[test]
fn a_new_feed_starts_a_day_back_by_created_date() {
    let world = World::new(&logins(""));
    world.add_hourly_with("Login", 26, 3, |file| file.created(world.now() - days(1) - secs(1)));
    let inside = world.add_hourly_with("Login", 40, 3, |file| file.created(world.now() - days(1)));

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&inside]);
}

#[test]
fn an_hourly_file_waits_five_minutes_by_the_orgs_clock_however_far_off_ours_is() {
    for skew in [secs(0), mins(40), mins(-40)] {
        let world = World::new(&logins(""));
        world.salesforce.configure(|settings| settings.clock_skew = skew);
        let file = world.add_fresh("Login", 3, 3);

        world.advance(mins(5) - secs(1));
        assert_eq!(world.run().assert_caught_up().delivered(), 0, "{skew}");
        world.advance(secs(2));
        world.run().assert_caught_up();

        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_daily_file_is_read_at_once_unless_a_settle_window_is_set() {
    for (settings, at_once) in [("interval: Daily", 3), ("interval: Daily, settle_window: 20m", 0)] {
        let world = World::new(&logins(settings));
        let rows = CsvFixture::new("Login", world.day(1), days(1), 3);
        let file = File { id: world.salesforce.add_file(LogFile::daily("Login", world.day(1), &rows)), rows };

        assert_eq!(world.run().assert_caught_up().delivered(), at_once);
        world.advance(mins(21));
        world.run().assert_caught_up();

        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn each_interval_reads_only_its_own_files() {
    for interval in ["Hourly", "Daily"] {
        let world = World::new(&logins(&format!("interval: {interval}")));
        let (hourly, daily) = (world.add_hourly("Login", 3, 3), world.add_daily(3));

        world.run().assert_caught_up();

        world.assert_delivered_once(&[if interval == "Hourly" { &hourly } else { &daily }]);
    }
}

#[test]
fn a_daily_file_that_is_created_44_hours_after_its_log_date_is_delivered() {
    let world = World::new(&logins("interval: Daily"));
    let rows = CsvFixture::new("Login", world.day(0), days(1), 50);
    let late = LogFile::daily("Login", world.day(0), &rows).created(world.day(0) + hours(44));
    let file = File { id: world.salesforce.add_file(late), rows };

    for _ in 0..10 {
        world.run().assert_caught_up();
        world.advance(hours(4));
    }

    world.assert_delivered_once(&[&file]);
}

#[test]
fn an_hours_file_that_is_created_after_the_next_hours_is_delivered() {
    let world = World::new(&logins(""));
    let eleven = world.add_fresh("Login", 1, 10);
    world.advance(mins(15));
    world.run().assert_caught_up();
    let ten = world.add_fresh("Login", 2, 10);
    world.advance(mins(15));

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&ten, &eleven]);
}

#[test]
fn a_file_that_surfaces_in_the_second_of_a_shipped_one_with_a_lower_id_arrives() {
    for (settings, interval) in [("", LogFile::hourly as fn(_, _, _) -> _), ("interval: Daily", LogFile::daily)] {
        let world = World::new(&logins(settings));
        let add = |number: u32, visible_from| {
            let start = world.day(number.into());
            let rows = CsvFixture::new("Login", start, hours(1), 5);
            let file = interval("Login", start, rows.body()).id(log_file_id(number)).created(world.now());
            File { id: world.salesforce.add_file(file.visible_from(visible_from)), rows }
        };
        let (shipped, late) = (add(2, world.now()), add(1, world.now() + mins(20)));
        world.run().assert_caught_up();
        world.advance(mins(15));
        world.run().assert_caught_up();
        world.assert_shows(&[&shipped]);
        world.advance(mins(15));

        world.run().assert_caught_up();

        world.assert_delivered_once(&[&shipped, &late]);
    }
}

#[test]
fn files_that_surface_behind_the_cursor_arrive_once() {
    let world = World::new(&logins(""));
    let minute = |minute| world.hour(0) + mins(minute);
    let read = world.add_hourly_with("Login", 3, 5, |file| file.created(minute(8)));
    let late = [6, 7].map(|at| world.add_hourly_with("Login", at, 5, |file| file.created(minute(at)).hidden()));
    world.advance(mins(15));
    assert_eq!(world.run().delivered(), 5);
    late.iter().for_each(|file| world.salesforce.reveal_file(&file.id));

    for _ in 0..6 {
        world.advance(mins(15));
        world.run().assert_caught_up();
    }

    world.assert_delivered_once(&[&read, &late[0], &late[1]]);
}

#[test]
fn five_hundred_files_in_one_second_grow_neither_checkpoint_nor_query_and_hide_no_late_one() {
    let world = World::new(&logins("")).stored_in(Storage::Aws);
    let add = |number: u32| {
        let rows = CsvFixture::new("Login", world.hour(3), hours(1), 1).seed(number.into());
        let file = LogFile::hourly("Login", world.hour(3), &rows).id(log_file_id(number));
        File { id: world.salesforce.add_file(file.created(world.hour(0) - mins(10))), rows }
    };
    let mut files: Vec<File> = (0..500).map(|number| add(number * 2)).collect();

    for _ in 0..2 {
        world.run().assert_caught_up();
        world.advance(mins(10));
        world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
    }
    files.push(add(301));
    world.run().assert_caught_up();

    world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
    assert_eq!(world.run().assert_caught_up().delivered(), 0);
    let size = world.checkpoints.get(LOGIN).to_string().len();
    assert!(size < 16_000, "{size} bytes");
    let queries = world.salesforce.usage().queries;
    assert!(queries.iter().all(|query| query.soql.len() == queries[0].soql.len()), "{queries:?}");
}

#[test]
fn a_replaced_daily_file_adds_its_new_rows_and_leaves_the_old_entries_as_they_were() {
    for replacement in [Replacement::SameId, Replacement::NewId] {
        let world = World::new(&logins("interval: Daily"));
        let old = world.add_daily(200);
        world.run().assert_caught_up();
        let before = world.loki.entries();
        world.advance(hours(9));
        let rows = old.rows.clone().with_late_rows(30).shuffled();
        let id = world.salesforce.replace_file(&old.id, replacement, LogFile::daily("Login", world.day(1), &rows));

        world.run().assert_caught_up();

        world.assert_shows(&[&File { id, rows }]);
        let after = world.loki.entries();
        assert!(before.iter().all(|entry| after.contains(entry)));
    }
}

#[test]
fn the_listing_is_followed_to_its_last_page_however_short_the_pages() {
    for short_pages in [false, true] {
        let world = World::new(&logins(""));
        world.salesforce.configure(|settings| (settings.page_size, settings.short_pages) = (5, short_pages));
        let files: Vec<File> = (2..20).map(|hours_ago| world.add_hourly("Login", hours_ago, 2)).collect();

        world.run().assert_caught_up();

        world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
    }
}

#[test]
fn a_listing_that_breaks_off_on_its_second_page_loses_no_file() {
    let world = World::new(&logins(""));
    world.salesforce.configure(|settings| settings.page_size = 2);
    let files = [7, 6, 5, 4, 3].map(|hours_ago| world.add_hourly("Login", hours_ago, 2));
    let org = world.salesforce.clone();
    world.salesforce.traffic().before_nth(1, is_next_page, move || org.expire_locators());

    world.run().assert_failed("INVALID_QUERY_LOCATOR");
    world.run().assert_caught_up();

    world.assert_delivered_once(&files.each_ref());
}

#[test]
fn an_org_with_no_interval_field_serves_daily_files_and_says_that_it_has_no_hourly_ones() {
    let mut world = World::new(&logins("interval: Hourly"));
    world.salesforce.configure(|settings| settings.hourly_files = false);
    let file = world.add_daily(10);

    world.run().assert_failed("has no hourly files");
    world.sources = logins("interval: Daily");
    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
    world.salesforce.reset_usage();
    world.run().assert_caught_up();
    assert_eq!(world.salesforce.usage().api_calls, 1);
}

#[test]
fn one_503_from_the_listing_is_tried_again_within_the_poll() {
    let world = World::new(&logins(""));
    let file = world.add_hourly("Login", 3, 3);
    world.salesforce.traffic().fault_next(1, is_query, Fault::answer(maintenance_page(503)));

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
}

#[test]
fn a_file_listed_with_no_created_date_is_flagged_and_read_once_and_the_rest_flow() {
    for sources in [logins(""), source("")] {
        let world = World::new(&sources);
        let files = [3, 2, 1].map(|hours_ago| world.add_hourly("Login", hours_ago + 1, 3));
        world.salesforce.blank("EventLogFile", &files[2].id, "CreatedDate");

        assert_eq!(world.run().assert_caught_up().quarantined(), 1);
        assert_eq!(world.run().assert_caught_up().quarantined(), 0);

        world.assert_delivered_once(&files.each_ref());
        assert!(world.quarantine.objects()[0]["bytes"].as_str().unwrap().contains(&files[2].id));
    }
}

#[test]
fn no_field_that_the_listing_can_do_without_fails_it() {
    let world = World::new(&logins(""));
    let file = world.add_hourly("Login", 3, 3);
    let odd = Fault::alter(|reply| {
        let mut body: serde_json::Value = serde_json::from_str(&reply.body_text()).unwrap();
        body["totalSize"] = (-1).into();
        (body["records"][0]["LogDate"], body["records"][0]["LogFileLength"]) = ("".into(), "unknown".into());
        reply.body = body.to_string().into();
    });
    world.salesforce.traffic().fault_every(is_query, odd);

    world.run().assert_caught_up();

    world.assert_delivered_once(&[&file]);
}

#[test]
fn a_listing_that_is_too_heavy_is_made_in_shorter_spans_or_fails_with_the_key() {
    let world = World::new(&logins(""));
    let files: Vec<_> = (2..22).map(|hours_ago| world.add_hourly("Login", hours_ago, 1)).collect();
    let refusal = Fault::answer(api_error(400, "OPERATION_TOO_LARGE", "too many"));
    let outage = world.salesforce.traffic().fault_every(is_query, refusal.clone());
    world.run().assert_failed("`event_types`");
    outage.remove();
    world.salesforce.traffic().fault_next(3, is_query, refusal);

    world.run().assert_caught_up();

    world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
}
