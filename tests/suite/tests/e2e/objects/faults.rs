//! Salesforce and Loki misbehaving in the middle of a poll.

use jiff::SignedDuration;
use tidemark_core::engine::Outcome;
use tidemark_standins::loki::is_push;
use tidemark_standins::salesforce::{Record, api_error, is_describe, is_next_page, is_query, maintenance_page};
use tidemark_standins::{Fault, Hook, Request};
use tidemark_tests::world::{Outcomes, World, days, hours, mins, secs};

use super::feed::{EVERY_KIND, Feed, LOGIN_HISTORY, OBJECTS, at, is_page, row, source};

/// Enough for about ten requests to an org that [`slow_down`] has slowed.
pub(super) const BUDGET: SignedDuration = secs(60);

/// Makes each page of a query take five seconds.
pub(super) fn slow_down(world: &World) -> Hook {
    let clock = world.clock().clone();
    world.salesforce.traffic().fault_every(is_page, Fault::alter(move |_| clock.advance(secs(5))))
}

/// Each kind of feed, with three pages of settled rows.
pub(super) fn with_three_pages() -> impl Iterator<Item = (Feed, Vec<String>)> {
    EVERY_KIND.into_iter().map(|kind| {
        let feed = Feed::new(kind, "lookback: 3h, sweep_after: 0");
        feed.salesforce.configure(|settings| settings.page_size = 10);
        let rows = feed.add_many("row", 30, at("10:30:00"), secs(1) / 2);
        (feed, rows)
    })
}

#[test]
fn a_query_that_times_out_halves_its_window() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 8h");
        feed.salesforce.configure(|settings| settings.widest_query = Some(mins(50)));
        let mut rows = feed.add_many("row", 48, at("04:00:00"), mins(10));
        feed.add(row("late", at("10:55:00")).visible_from(at("12:30:00")));
        rows.push("late".to_owned());

        feed.run().assert_caught_up();

        let spans = feed.queries().into_iter().map(|soql| {
            let to = feed.bounds(&soql, &["<", "<="]).pop().unwrap_or(at("12:00:00"));
            to.duration_since(feed.bounds(&soql, &[">", ">="])[0]).as_secs()
        });
        let spans: Vec<_> = spans.collect();
        assert!(spans[..4].windows(2).all(|pair| (pair[0] / 2 - pair[1]).abs() <= 1), "{spans:?}");
        feed.poll_after(hours(7));
        feed.assert_delivered_once(rows);
        feed.assert_no_flag();
    }
}

#[test]
fn queries_that_each_take_two_minutes_to_time_out_still_get_narrow_enough_over_several_runs() {
    for kind in OBJECTS {
        let feed = Feed::new(kind, "lookback: 2d, sweep_after: 0");
        feed.salesforce.configure(|settings| settings.widest_query = Some(hours(2)));
        let rows = feed.add_many("row", 40, feed.now() - days(2) + hours(1), hours(1));
        let clock = feed.clock().clone();
        let slow = move |reply: &mut tidemark_standins::Reply| clock.advance(mins((reply.status == 400).into()) * 2);
        feed.salesforce.traffic().fault_every(is_query, Fault::alter(slow));

        let caught_up = (0..40).any(|_| feed.begin(mins(5)).finish().feeds[0].outcome == Outcome::CaughtUp);

        assert!(caught_up, "{}", feed.checkpoint());
        // The clock can leap past the deadline with a push in flight, which is then sent again as after a kill.
        feed.assert_shows(rows);
    }
}

#[test]
fn a_query_that_times_out_however_narrow_fails_and_passes_nothing() {
    for (feed, rows) in with_three_pages() {
        let timeout = Fault::answer(api_error(400, "QUERY_TIMEOUT", "Your query request was running for too long."));
        let outage = feed.salesforce.traffic().fault_every(is_query, timeout);
        feed.run().assert_failed("QUERY_TIMEOUT");
        assert!(outage.hits() < 40, "{} queries", outage.hits());
        outage.remove();

        feed.run().assert_caught_up();

        feed.assert_delivered_once(rows);
    }
}

#[test]
fn a_401_on_the_query_or_on_page_two_costs_one_new_login() {
    for stage in [is_query, is_next_page] {
        for (feed, rows) in with_three_pages() {
            let org = feed.salesforce.clone();
            feed.salesforce.traffic().before_nth(1, stage, move || org.expire_tokens());

            feed.run().assert_caught_up();

            feed.assert_delivered_once(rows);
            assert_eq!(feed.salesforce.usage().logins, 2);
        }
    }
}

#[test]
fn an_html_page_fails_the_poll_says_so_and_loses_nothing() {
    for (stage, status) in [(is_query as fn(&Request) -> bool, 503), (is_query, 200), (is_next_page, 200)] {
        for (feed, rows) in with_three_pages() {
            let outage = feed.salesforce.traffic().fault_every(stage, Fault::answer(maintenance_page(status)));
            feed.run().assert_failed("HTML");
            outage.remove();

            feed.poll_after(hours(4));

            feed.assert_shows(rows);
            feed.assert_no_flag();
        }
    }
}

#[test]
fn an_html_page_in_place_of_describe_fails_the_poll_and_the_start_does_not_slide() {
    for status in [503, 200] {
        let feed = Feed::new(LOGIN_HISTORY, "");
        feed.add(row("A", at("11:30:00")));
        let outage = feed.salesforce.traffic().fault_every(is_describe, Fault::answer(maintenance_page(status)));
        feed.run().assert_failed("HTML");
        outage.remove();

        feed.poll_after(hours(4));

        feed.assert_delivered_once(["A"]);
    }
}

#[test]
fn a_locator_that_expires_in_mid_query_loses_nothing() {
    for (feed, rows) in with_three_pages() {
        let org = feed.salesforce.clone();
        let expiry = feed.salesforce.traffic().before_nth(2, is_next_page, move || org.expire_locators());

        feed.run();
        feed.run().assert_caught_up();

        assert_eq!(expiry.hits(), 1);
        feed.assert_shows(rows);
    }
}

#[test]
fn a_page_that_is_cut_off_loses_nothing() {
    for (feed, rows) in with_three_pages() {
        let cut = feed.salesforce.traffic().fault_next(1, is_next_page, Fault::cut_after(300));

        feed.run().assert_caught_up();

        assert_eq!(cut.hits(), 1);
        feed.assert_delivered_once(rows);
    }
}

#[test]
fn when_the_second_of_three_pushes_fails_the_cursor_stays_before_it() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 5h, sweep_after: 0");
        // Each hour is a stream of its own, and so a push of its own.
        let rows = feed.add_many("row", 3, at("08:30:00"), hours(1));
        let refusal = feed.loki.traffic().fault_nth(2, is_push, Fault::status(401, "no"));
        feed.run().assert_failed("401");
        assert_eq!(refusal.hits(), 1);

        feed.run().assert_caught_up();

        feed.assert_shows(rows);
    }
}

#[test]
fn a_row_that_loki_can_never_take_is_quarantined_once_and_later_rows_flow() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 9d");
        feed.add(row("ancient", feed.now() - days(8)));
        feed.add(row("current", at("10:00:00")));

        assert_eq!(feed.run().assert_caught_up().quarantined(), 1);
        feed.poll_after(hours(7));

        feed.assert_delivered_once(["current"]);
        assert_eq!(feed.quarantine.values(kind.mark), ["ancient"]);
        assert_eq!((feed.checkpoint()["quarantined"].as_u64(), feed.late_rows()), (Some(1), 0));
    }
}

#[test]
fn one_objects_failure_does_not_touch_another() {
    let world = World::new(&source("objects: [Missing__c, LoginHistory]"));
    let id = world.salesforce.insert("LoginHistory", Record::at(at("11:30:00")));

    let reply = world.run();

    assert_eq!(reply.feed("audit:Missing__c").outcome, Outcome::Failed);
    assert_eq!(reply.feed("audit:LoginHistory").outcome, Outcome::CaughtUp);
    world.assert_shown("Id", [id]);
}
