//! Rows that become visible out of order, and the settle bound that waits for them.

use jiff::Timestamp;
use tidemark_standins::salesforce::is_query;
use tidemark_standins::{Fault, any_request};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{APEX, BIG, EVENT_LOG, EVERY_KIND, Feed, Kind, LOGIN_HISTORY, OBJECTS, ORDINARY, at, row, source};

/// R1 is stamped before R2, or at the same time with a lower key, and surfaces after the first poll has seen R2.
fn out_of_order(settings: &str) -> impl Iterator<Item = Feed> {
    let cases = EVERY_KIND.into_iter().flat_map(|kind| ["12:00:00.1", "12:00:01.5"].map(|time| (kind, time)));
    cases.map(move |(kind, time)| {
        let feed = Feed::new(kind, settings);
        println!("R1 at {time}");
        feed.add(row("R2", at("12:00:01.5")).key(2));
        feed.add(row("R1", at(time)).key(1).visible_from(at("12:00:20")));
        feed.poll_at(at("12:00:10"));
        feed
    })
}

#[test]
fn with_a_settle_window_rows_that_surface_out_of_order_both_arrive_once() {
    for feed in out_of_order("settle_window: 30s, sweep_after: 0") {
        assert_eq!(feed.poll_at(at("12:01:00")).delivered(), 2);
        feed.poll_after(hours(7));

        feed.assert_delivered_once(["R1", "R2"]);
    }
}

#[test]
fn with_no_settle_window_and_no_sweep_the_row_that_surfaces_late_is_lost() {
    for feed in out_of_order("settle_window: 0, sweep_after: 0") {
        feed.poll_at(at("12:01:00"));
        feed.poll_after(hours(7));

        feed.assert_delivered_once(["R2"]);
    }
}

#[test]
fn with_no_settle_window_the_sweep_brings_the_row_that_surfaced_late_once() {
    for feed in out_of_order("settle_window: 0") {
        feed.poll_at(at("12:01:00"));
        feed.assert_shows(["R2"]);

        assert_eq!(feed.poll_after(mins(65)).delivered(), 1);
        feed.poll_after(hours(7));

        feed.assert_delivered_once(["R1", "R2"]);
        assert_eq!(feed.late_rows(), 1);
    }
}

#[test]
fn rows_stamped_06_and_07_that_appear_after_one_stamped_08_all_arrive_once_by_default() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 2h");
        feed.add(row(":08", at("12:00:08")));
        feed.poll_at(at("12:00:10") + kind.settle);
        feed.assert_shows([":08"]);
        feed.add(row(":06", at("12:00:06")));
        feed.add(row(":07", at("12:00:07")));

        for _ in 0..16 {
            feed.poll_after(mins(30));
        }

        feed.assert_delivered_once([":06", ":07", ":08"]);
    }
}

#[test]
fn a_row_waits_until_it_is_below_the_default_bound_of_its_kind() {
    for kind in [BIG, EVENT_LOG, APEX] {
        let feed = Feed::new(kind, "lookback: 2h");
        feed.add(row("before", at("11:59:59.999")));
        feed.add(row("at", at("12:00:00")));

        feed.poll_after(kind.settle);
        feed.assert_shows(["before"]);

        feed.poll_after(secs(1));
        feed.assert_delivered_once(["before", "at"]);
    }
}

#[test]
fn a_poll_in_which_every_row_is_too_new_sends_nothing_and_is_a_success() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "settle_window: 10m");
        let rows = feed.add_many("new", 5, at("11:55:00"), secs(1));

        assert_eq!(feed.poll_at(at("12:00:00")).delivered(), 0);

        assert!(feed.loki.traffic().requests().is_empty());
        assert_eq!(feed.checkpoint()["last_success"], "2026-07-01T12:00:00Z");
        feed.assert_no_flag();
        feed.poll_after(mins(10));
        feed.assert_delivered_once(rows);
    }
}

#[test]
fn a_poll_in_which_every_row_is_too_new_warns_of_nothing() {
    for kind in EVERY_KIND {
        let feed = Feed::in_real_time(kind, "settle_window: 10m");
        feed.add(row("new", feed.now() - mins(1)));

        let log = feed.cli(&["run"]).assert_status(0).stderr.to_lowercase();

        assert!(!log.contains("warn") && !log.contains("error"), "{log}");
        assert_eq!(feed.loki.received_count(), 0);
    }
}

#[test]
fn a_settle_window_longer_than_the_lookback_loses_no_row_after_the_start() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "settle_window: 2h, lookback: 10m");
        feed.add(row("inside", at("11:55:00")));

        assert_eq!(feed.poll_at(at("12:00:00")).delivered(), 0);
        feed.poll_after(hours(2));

        feed.assert_delivered_once(["inside"]);
        feed.assert_no_flag();
    }
}

#[test]
fn every_query_of_a_poll_stays_below_one_bound_that_salesforces_clock_gave() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "settle_window: 2m");
        feed.salesforce.configure(|settings| {
            (settings.clock_skew, settings.page_size) = (mins(7), 10);
            (settings.big_object_row_cap, settings.event_log_row_cap) = (Some(10), Some(10));
        });
        let settled = feed.add_many("settled", 40, at("12:04:20"), secs(1));
        feed.add_many("new", 40, at("12:05:00"), secs(1));
        let clock = feed.clock().clone();
        feed.salesforce.traffic().fault_every(is_query, Fault::alter(move |_| clock.advance(secs(3))));

        feed.run().assert_caught_up();

        feed.assert_delivered_once(settled);
        let queries = feed.queries();
        assert!(queries.iter().any(|soql| feed.bounds(soql, &["<"]) == [at("12:05:00")]), "{queries:#?}");
        for soql in queries {
            let is_below = |bound: &Timestamp| *bound < at("12:05:00");
            let inclusive = feed.bounds(&soql, &["=", "<="]).iter().any(is_below);
            assert!(inclusive || feed.bounds(&soql, &["<"]).iter().any(|&bound| bound <= at("12:05:00")), "{soql}");
        }
    }
}

#[test]
fn by_default_an_ordinary_object_is_read_with_no_upper_bound() {
    for kind in ORDINARY {
        let feed = Feed::new(kind, "");
        feed.add(row("this instant", at("12:00:00")));

        feed.poll_at(at("12:00:00"));
        feed.assert_shows(["this instant"]);
        feed.poll_after(mins(5));

        feed.assert_delivered_once(["this instant"]);
        let queries = feed.queries();
        assert!(!queries.is_empty() && queries.iter().all(|soql| !soql.contains('<')), "{queries:#?}");
    }
}

#[test]
fn an_explicit_zero_stays_zero_and_an_object_overrides_its_source() {
    for kind @ Kind { object, .. } in OBJECTS {
        for (on_source, on_object, arrives) in [("", "0", true), ("2h", "0", true), ("0", "2m", false)] {
            let mut feed = Feed::new(kind, "");
            let on_source = if on_source.is_empty() { String::new() } else { format!("settle_window: {on_source}") };
            feed.sources = source(&format!("objects: [{{name: {object}, settle_window: {on_object}}}], {on_source}"));
            feed.add(row("recent", at("11:59:58")));

            assert_eq!(feed.run().assert_caught_up().delivered(), u64::from(arrives), "{}", feed.sources);
        }
    }
}

#[test]
fn nothing_is_lost_when_salesforces_clock_is_ten_minutes_ahead_or_behind() {
    for (kind, skew) in EVERY_KIND.into_iter().flat_map(|kind| [(kind, mins(10)), (kind, mins(-10))]) {
        // With no sweep to make up for it, a bound from the wrong clock would lose rows.
        let feed = Feed::new(kind, "settle_window: 1m, sweep_after: 0");
        feed.salesforce.configure(|settings| settings.clock_skew = skew);
        let mut expected = Vec::new();
        for minute in 0..15 {
            let (mark, time) = (format!("minute {minute}"), feed.salesforce.now() - secs(5));
            feed.add(row(&mark, time).visible_from(time + secs(50)));
            expected.push(mark);
            feed.poll_after(secs(30));
            feed.poll_after(secs(30));
        }

        feed.assert_delivered_once(expected);
        feed.assert_no_flag();
    }
}

#[test]
fn the_sweep_loses_nothing_under_a_skewed_clock() {
    for (kind, skew) in EVERY_KIND.into_iter().flat_map(|kind| [(kind, mins(10)), (kind, mins(-10))]) {
        let feed = Feed::new(kind, "settle_window: 0, sweep_after: 15m");
        feed.salesforce.configure(|settings| settings.clock_skew = skew);
        let now = feed.salesforce.now();
        feed.add(row("prompt", now - secs(2)));
        feed.add(row("late", now - secs(3)).visible_from(now + mins(14)));

        for _ in 0..30 {
            feed.poll_after(secs(0));
            feed.advance(mins(1));
        }

        feed.assert_delivered_once(["prompt", "late"]);
        feed.assert_no_flag();
    }
}

#[test]
fn a_poll_that_cannot_read_salesforces_clock_fails_instead_of_using_ours() {
    let feed = Feed::new(LOGIN_HISTORY, "settle_window: 1m");
    feed.add(row("A", at("11:30:00")));
    feed.salesforce.traffic().fault_every(any_request, Fault::alter(|reply| drop(reply.headers.remove("date"))));

    feed.run().assert_failed("Date header");

    assert_eq!(feed.loki.received_count(), 0);
}
