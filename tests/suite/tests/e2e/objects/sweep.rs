//! The ledger, and the second read that finds what it lacks.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::Method;
use tidemark_core::engine::Outcome;
use tidemark_standins::loki::is_push;
use tidemark_standins::{Ending, Fault, Reply, Request, RequestExt, Traffic};
use tidemark_tests::world::{Outcomes, Storage, days, hours, mins, secs};

use super::faults::{BUDGET, slow_down};
use super::feed::{ANOMALY, APEX, BIG, EVENT_LOG, EVERY_KIND, Feed, LOGIN_HISTORY, OBJECTS, at, row, source};

fn ledger_folder(feed: &Feed) -> PathBuf {
    Path::new(feed.config["quarantine"].as_str().unwrap()).join("ledger")
}

#[test]
fn a_window_is_read_again_an_hour_after_its_first_read() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 2h");
        let first_read = at("12:01:00") + kind.settle;
        feed.add(row("prompt", at("12:00:30")));
        feed.add(row("late", at("12:00:10")).visible_from(first_read + hours(1) - secs(1)));
        feed.poll_at(first_read);

        feed.poll_after(hours(1) - mins(1));
        feed.assert_shows(["prompt"]);
        feed.poll_after(mins(16));

        feed.assert_delivered_once(["prompt", "late"]);
    }
}

#[test]
fn a_backlog_is_swept_an_hour_after_it_was_read_and_not_an_hour_after_it_was_stamped() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 2d, sweep_after: 1h");
        feed.add(row("late", at("12:00:00") - days(1)).visible_from(at("12:55:00")));

        for _ in 0..10 {
            feed.poll_after(secs(0));
            feed.advance(mins(10));
        }

        feed.assert_delivered_once(["late"]);
    }
}

#[test]
fn late_rows_are_counted_with_a_settle_window_that_would_have_caught_them() {
    for kind in EVERY_KIND {
        let poll_for_two_hours = |settle: &str| {
            let feed = Feed::new(kind, &format!("settle_window: {settle}, sweep_after: 1h"));
            feed.add(row("prompt", at("12:02:00")));
            feed.add(row("late", at("12:01:00")).visible_from(at("12:13:00")));
            feed.add(row("later", at("12:03:00")).visible_from(at("12:33:00")));
            for _ in 0..30 {
                feed.poll_after(mins(5));
            }
            feed.assert_delivered_once(["prompt", "late", "later"]);
            feed
        };

        let first = poll_for_two_hours("1m");
        assert_eq!(first.late_rows(), 2);
        let needed = first.checkpoint()["settle_window_needed"].as_u64().unwrap();
        assert!((30 * 60..=80 * 60).contains(&needed), "{needed} seconds");

        assert_eq!(poll_for_two_hours(&needed.to_string()).late_rows(), 0);
    }
}

#[test]
fn a_row_that_surfaces_after_its_last_sweep_is_beyond_the_promise() {
    let feed = Feed::new(LOGIN_HISTORY, "");
    feed.add(row("prompt", at("11:59:30")));
    feed.add(row("too late", at("11:59:00")).visible_from(at("12:00:00") + days(3)));
    feed.run().assert_caught_up();

    for _ in 0..16 {
        feed.poll_after(hours(6));
    }

    feed.assert_delivered_once(["prompt"]);
}

#[test]
fn a_sweep_after_of_zero_writes_no_ledger_and_an_object_overrides_its_source() {
    for (settings, swept) in [
        ("objects: [LoginHistory], sweep_after: 0", false),
        ("objects: [{name: LoginHistory, sweep_after: 0}], sweep_after: 10m", false),
        ("objects: [{name: LoginHistory, sweep_after: 10m}], sweep_after: 0", true),
    ] {
        let mut feed = Feed::new(LOGIN_HISTORY, "");
        feed.sources = source(settings);
        feed.add(row("prompt", at("11:59:30")));
        feed.add(row("late", at("11:59:00")).visible_from(at("12:05:00")));
        feed.run().assert_caught_up();
        assert_eq!(ledger_folder(&feed).exists(), swept, "{settings}");

        assert_eq!(feed.poll_after(mins(30)).delivered(), u64::from(swept), "{settings}");
    }
}

#[test]
fn turning_the_sweep_on_later_sends_nothing_again_and_raises_no_flag() {
    for kind in EVERY_KIND {
        let mut feed = Feed::new(kind, "lookback: 3h, sweep_after: 0");
        let rows = feed.add_many("row", 5, at("10:30:00"), secs(1));
        feed.run().assert_caught_up();
        feed.configure("lookback: 3h");

        for _ in 0..3 {
            feed.poll_after(hours(4));
        }

        feed.assert_delivered_once(rows);
        feed.assert_no_flag();
    }
}

#[test]
fn a_sweep_of_an_ordinary_object_reads_keys_and_fetches_only_what_is_missing() {
    let feed = Feed::new(LOGIN_HISTORY, "");
    let mut rows = feed.add_many("row", 500, at("11:30:00"), secs(1));
    feed.run().assert_caught_up();
    rows.extend(feed.add_many("late", 2, at("11:31:00"), mins(3)));
    let bodies = Arc::new(parking_lot::Mutex::new(String::new()));
    let seen = bodies.clone();
    feed.salesforce.traffic().intercept(move |_| {
        let seen = seen.clone();
        Some(Fault::alter(move |reply| seen.lock().push_str(&reply.body_text())))
    });

    feed.poll_after(hours(2));

    feed.assert_delivered_once(rows);
    assert_eq!(bodies.lock().matches(r#""Browser":"#).count(), 2, "whole rows that were fetched");
}

#[test]
fn thousands_of_late_rows_arrive_once_across_short_runs() {
    for kind in OBJECTS {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.salesforce.configure(|settings| settings.page_size = 200);
        let mut rows = feed.add_many("prompt", 1500, at("10:00:00"), secs(1));
        feed.run().assert_caught_up();
        rows.extend(feed.add_many("late", 3000, at("10:00:00"), secs(1) / 2));
        feed.advance(hours(7));
        slow_down(&feed);

        for _ in 0..12 {
            let reply = feed.begin(BUDGET).finish();
            assert_ne!(reply.feeds[0].outcome, Outcome::Failed, "{reply:?}");
        }

        feed.assert_delivered_once(rows);
        feed.assert_no_query_refused();
        assert_eq!(feed.late_rows(), 3000);
    }
}

#[test]
fn the_sweep_never_reaches_below_where_the_feed_started() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 90m");
        feed.add(row("before the start", at("10:29:59")));
        feed.add(row("at the start", at("10:30:00")).visible_from(at("12:10:00")));

        feed.run().assert_caught_up();
        feed.poll_after(hours(7));

        feed.assert_delivered_once(["at the start"]);
    }
}

#[test]
fn a_ledger_that_expired_before_its_sweep_raises_gap_and_the_feed_goes_on() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 3h");
        feed.add(row("first", at("10:30:00")));
        feed.run().assert_caught_up();
        fs::remove_dir_all(ledger_folder(&feed)).unwrap();
        feed.add(row("second", at("12:30:00")));

        feed.poll_after(hours(7));

        assert!(feed.checkpoint()["gap"].is_object(), "{}", feed.checkpoint());
        feed.assert_shows(["first", "second"]);
        assert_eq!(feed.late_rows(), 0);
    }
}

#[test]
fn a_quiet_feed_raises_no_gap_and_its_checkpoint_does_not_grow_in_a_day_of_polls() {
    let feed = Feed::new(EVENT_LOG, "every: 1m");
    let sizes = (0..300).map(|_| {
        feed.poll_after(mins(5));
        feed.checkpoint().to_string().len()
    });

    let largest = sizes.max().unwrap();

    assert!(largest < 16 * 1024, "{largest} bytes");
    feed.assert_no_flag();
}

/// Where a run is killed, on its way from a delivery to its commit.
#[derive(Clone, Copy, Debug)]
enum Point {
    AfterDelivery,
    BeforeLedger,
    AfterLedger,
    BeforeCommit,
}

/// Makes the run hang at `point`, once it has pushed something. The flag is raised when it is there.
fn hang_at(point: Point, feed: &Feed, aws: &Traffic) -> Arc<AtomicBool> {
    let pushed = Arc::new(AtomicBool::new(false));
    let note = pushed.clone();
    feed.loki.traffic().before_nth(1, is_push, move || note.store(true, Ordering::SeqCst));
    let has_written_ledger = Arc::new(AtomicBool::new(false));
    let is_next = move |request: &Request| {
        let is_ledger = request.method() == Method::PUT && request.path().contains("/ledger/");
        let is_commit = request.header("x-amz-target").is_some_and(|target| !target.ends_with("GetItem"));
        pushed.load(Ordering::SeqCst)
            && match point {
                Point::BeforeCommit => has_written_ledger.fetch_or(is_ledger, Ordering::SeqCst) && is_commit,
                _ => is_ledger,
            }
    };
    let hangs = Arc::new(AtomicBool::new(false));
    let raise = hangs.clone();
    let hang = Fault::alter(move |reply| {
        reply.ending = Ending::Silent;
        raise.store(true, Ordering::SeqCst);
    });
    match point {
        Point::AfterDelivery => feed.loki.traffic().fault_next(1, is_push, hang),
        Point::AfterLedger => aws.fault_next(1, is_next, hang),
        Point::BeforeLedger | Point::BeforeCommit => {
            aws.fault_next(1, is_next.clone(), hang);
            // Answered in AWS's place, so that the write has no effect.
            aws.fault_next(1, is_next, Fault::status(500, ""))
        }
    };
    hangs
}

/// R2 is read first and R1 is found by the sweep. `kill_the_sweep` says which of those two runs is killed.
fn killed_at_each_point(kill_the_sweep: bool) {
    for point in [Point::AfterDelivery, Point::BeforeLedger, Point::AfterLedger, Point::BeforeCommit] {
        for kind in [LOGIN_HISTORY, BIG, EVENT_LOG, APEX] {
            println!("{point:?}");
            let mut feed = Feed::stored_in(Storage::Aws, kind, "settle_window: 0, sweep_after: 1h");
            let aws = feed.tap_aws();
            feed.add(row("R2", at("12:00:01.5")));
            feed.add(row("R1", at("12:00:00.1")).visible_from(at("12:10:00")));
            feed.advance(secs(10));
            if kill_the_sweep {
                feed.run().assert_caught_up();
                feed.advance(mins(80));
            }
            let hang = hang_at(point, &feed, &aws);
            feed.begin(BUDGET).until(|| hang.load(Ordering::SeqCst)).kill();

            for pause in [mins(2), mins(80), mins(80)] {
                feed.poll_after(pause);
            }

            feed.assert_shows(["R1", "R2"]);
            feed.assert_no_flag();
            assert!(feed.loki.accepted_count() <= 3, "only what the killed run sent may be sent again");
            // The count is stored before the ledger, so a kill between the two repeats it and cannot lose it.
            let is_counted_twice = kill_the_sweep && matches!(point, Point::BeforeLedger);
            assert_eq!(feed.late_rows(), if is_counted_twice { 2 } else { 1 });
        }
    }
}

#[test]
fn a_kill_between_the_delivery_the_ledger_and_the_commit_of_a_first_read_loses_nothing() {
    killed_at_each_point(false);
}

#[test]
fn a_kill_between_the_delivery_the_ledger_and_the_commit_of_a_sweep_loses_nothing() {
    killed_at_each_point(true);
}

#[test]
fn a_ledger_that_cannot_be_written_holds_the_cursor() {
    let mut feed = Feed::stored_in(Storage::Aws, LOGIN_HISTORY, "");
    let aws = feed.tap_aws();
    feed.add(row("A", at("11:30:00")));
    let denial = Reply::new(403, "application/xml", "<Error><Code>AccessDenied</Code><Message>no</Message></Error>");
    let outage = aws.fault_every(|request| request.method() == Method::PUT, Fault::answer(denial));
    feed.run().assert_failed("AccessDenied");
    outage.remove();

    assert_eq!(feed.poll_after(mins(5)).delivered(), 1);
    feed.poll_after(hours(2));

    feed.assert_shows(["A"]);
    assert_eq!(feed.late_rows(), 0);
}

#[test]
fn a_cursor_that_is_set_inside_a_second_still_sweeps_the_start_of_that_second() {
    let feed = Feed::new(ANOMALY, "");
    feed.add(row("prompt", at("11:50:00.512")));
    feed.add(row("late", at("11:50:00.100")).visible_from(at("12:20:00")));
    feed.run().assert_caught_up();
    let key = format!("audit:{}", ANOMALY.object);
    let cursor = feed.checkpoints.cursor(&key).to_string();
    feed.call(async |app, config| app.state_set(config, &key, &cursor).await.unwrap());

    feed.poll_after(mins(61));
    feed.poll_after(mins(61));

    feed.assert_shows(["prompt", "late"]);
}
