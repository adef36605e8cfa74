//! Big Objects, from servers that page them and from servers that do not.

use tidemark_core::engine::Outcome;
use tidemark_standins::Fault;
use tidemark_standins::salesforce::{DUMMY_ID, FieldType, Object, Record};
use tidemark_tests::world::{Outcomes, World, hours, mins, secs};

use super::faults::{BUDGET, slow_down};
use super::feed::{BIG, Feed, Kind, at, is_page, row, source};

/// With `cap` rows in each page, from a server that pages and then from one that does not.
fn both_servers(cap: usize, settings: &str) -> impl Iterator<Item = Feed> {
    [None, Some(cap)].into_iter().map(move |row_cap| {
        let feed = Feed::new(BIG, settings);
        println!("row cap: {row_cap:?}");
        feed.salesforce.configure(|settings| (settings.page_size, settings.big_object_row_cap) = (cap, row_cap));
        feed
    })
}

#[test]
fn the_known_big_objects_are_recognised_by_name() {
    let events = ["Api", "Login", "Logout", "LoginAs", "Report", "ListView", "Uri", "LightningUri"];
    let events = events.iter().chain(&["IdentityVerification"]).map(|name| format!("{name}Event"));
    let stores = ["File", "BulkApiResult", "PermissionSet", "IdentityProvider"].map(|name| format!("{name}EventStore"));
    let names: Vec<_> = events.chain(stores).collect();
    let world = World::new(&source(&format!("objects: [{}]", names.join(", "))));
    for name in &names {
        world.salesforce.insert(name, Record::at(at("11:30:00")).set("Username", &**name));
        world.salesforce.insert(name, Record::at(at("11:56:00")).set("Username", "unsettled"));
    }

    world.run().assert_caught_up();

    world.assert_shown("Username", names);
    assert!(world.salesforce.usage().queries.iter().all(|query| query.error.is_none()));
}

#[test]
fn the_threat_detection_stores_are_ordinary_despite_their_names() {
    for object in [
        "ApiAnomalyEventStore",
        "CredentialStuffingEventStore",
        "ReportAnomalyEventStore",
        "SessionHijackingEventStore",
    ] {
        let feed = Feed::new(Kind { object, ..BIG }, "");
        feed.add(row("fresh", at("11:59:59")));

        feed.run().assert_caught_up();

        feed.assert_shows(["fresh"]);
        assert!(feed.queries().iter().all(|soql| !soql.contains("DESC")), "{:?}", feed.queries());
    }
}

#[test]
fn an_unknown_big_object_fails_with_the_remedy_and_works_once_it_is_declared() {
    let mut feed = Feed::new(Kind { object: "BrandNewEvent", ..BIG }, "");
    feed.salesforce.define(Object::big("BrandNewEvent").field("Username", FieldType::String));
    let rows = feed.add_many("row", 5, at("11:30:00"), secs(0));
    feed.sources = source("objects: [{name: BrandNewEvent, timestamp_field: EventDate}]");
    feed.run().assert_failed("big_object: true");

    feed.sources = source("objects: [{name: BrandNewEvent, timestamp_field: EventDate, big_object: true}]");
    feed.run().assert_caught_up();

    feed.assert_delivered_once(rows);
}

#[test]
fn rows_that_differ_only_in_their_event_identifier_are_all_delivered() {
    for feed in both_servers(20, "") {
        for _ in 0..3 {
            feed.add(row("same", at("11:30:00.123")));
        }

        feed.run().assert_caught_up();
        feed.poll_after(hours(2));

        feed.assert_delivered_once(["same"; 3]);
        feed.assert_shown("Id", [DUMMY_ID; 3]);
        assert!(feed.queries()[0].contains("ORDER BY EventDate DESC"), "{:?}", feed.queries());
    }
}

#[test]
fn a_backlog_of_many_pages_arrives_once_though_ties_straddle_the_pages() {
    for cap in [7, 100] {
        for feed in both_servers(cap, "") {
            let mut rows = Vec::new();
            for tie in 0..60 {
                let time = at("11:10:00.007") + secs(1) * tie / 4;
                rows.extend(feed.add_many(&format!("{tie}:"), 1 + tie % 6, time, secs(0)));
            }

            feed.run().assert_caught_up();
            feed.poll_after(hours(2));

            feed.assert_delivered_once(rows);
            feed.assert_no_query_refused();
            assert_eq!(feed.late_rows(), 0);
        }
    }
}

#[test]
fn a_server_that_refuses_equality_on_event_date_still_gives_every_row() {
    for feed in both_servers(20, "") {
        feed.salesforce.configure(|settings| settings.big_object_equality = false);
        let rows: Vec<_> =
            (0..30).flat_map(|n| feed.add_many(&format!("{n}:"), 3, at("11:30:00") + secs(n), secs(0))).collect();

        feed.run().assert_caught_up();

        feed.assert_delivered_once(rows);
    }
}

#[test]
fn a_few_rows_on_one_instant_get_through_a_server_that_refuses_equality_on_event_date() {
    for feed in both_servers(2000, "") {
        feed.salesforce.configure(|settings| settings.big_object_equality = false);
        let rows = feed.add_many("tied", 3, at("11:30:00.123"), secs(0));

        feed.run().assert_caught_up();

        feed.assert_delivered_once(rows);
    }
}

#[test]
fn a_tie_of_several_pages_gets_through_a_server_that_pages_but_refuses_equality_on_event_date() {
    let feed = Feed::new(BIG, "");
    feed.salesforce.configure(|settings| (settings.page_size, settings.big_object_equality) = (20, false));
    let rows = feed.add_many("tied", 70, at("11:30:00.123"), secs(0));

    feed.run().assert_caught_up();

    feed.assert_delivered_once(rows);
}

#[test]
fn of_a_hundred_rows_listed_newest_first_the_rest_follow_a_kill_after_page_one() {
    for feed in both_servers(25, "sweep_after: 0") {
        let rows = feed.add_many("row", 100, at("11:30:00"), secs(1));
        // A quick first page would wait for the second, to share its push.
        slow_down(&feed);
        let silence = feed.salesforce.traffic().fault_nth(2, is_page, Fault::never_reply());
        feed.begin(BUDGET).until(|| silence.hits() == 1 && feed.loki.stored_count() > 0).kill();
        assert!(feed.loki.stored_count() <= 25);

        feed.poll_after(mins(5));

        feed.assert_shows(rows);
    }
}

#[test]
fn a_backlog_shrinks_in_every_short_run_while_new_rows_keep_coming() {
    for feed in both_servers(50, "sweep_after: 0") {
        let mut rows = feed.add_many("old", 1500, at("11:01:00"), secs(2));
        let slow = slow_down(&feed);
        let mut unfinished_runs = 0;
        loop {
            rows.extend(feed.add_many(&format!("new {unfinished_runs}:"), 3, feed.now(), secs(0)));
            let reply = feed.begin(BUDGET).finish();
            if reply.feeds[0].outcome == Outcome::CaughtUp {
                break;
            }
            assert!(reply.assert_all(Outcome::OutOfTime).delivered() > 0 && unfinished_runs < 30, "{reply:?}");
            unfinished_runs += 1;
            feed.advance(mins(5));
        }
        slow.remove();
        feed.poll_after(mins(10));

        assert!(unfinished_runs >= 2, "the runs were not short enough to test anything");
        feed.assert_delivered_once(rows);
    }
}

#[test]
fn five_thousand_rows_arrive_though_their_total_size_is_minus_one() {
    let feed = Feed::new(BIG, "");
    let rows = feed.add_many("row", 5000, at("11:10:00"), secs(1) / 4);

    feed.run().assert_caught_up();

    feed.assert_delivered_once(rows);
}

#[test]
fn rows_that_share_their_key_and_time_all_arrive_once_though_one_is_late() {
    let feed = Feed::new(BIG, "");
    feed.add(row("first", at("11:30:00")).key(1));
    feed.add(row("second", at("11:30:00")).key(1));
    feed.add(row("late", at("11:30:00")).key(1).visible_from(at("12:30:00")));

    feed.run().assert_caught_up();
    feed.poll_after(hours(2));

    feed.assert_delivered_once(["first", "second", "late"]);
    assert_eq!(feed.late_rows(), 1);
}
