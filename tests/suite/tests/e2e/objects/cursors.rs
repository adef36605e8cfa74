//! Cursors that a person has edited, or that have gone bad.

use serde_json::{Value, json};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{APEX, EVERY_KIND, Feed, LOGIN_HISTORY, at, row};

fn unusable_cursors() -> [Value; 11] {
    [
        json!("[1]"),
        json!([1]),
        json!(""),
        json!(7),
        json!(r#"{"last_ts":"junk"}"#),
        json!(r#"{"last_created":"2026-07-01T00:00:00Z"}"#),
        json!(r#"{"last_ts":"2026-07-01T0"#),
        json!(r#"{"last_ts":"2026-07-01T00:00:00Z","resume":["junk"]}"#),
        json!(r#"{"last_ts":"2026-07-01T00:00:00Z","sweep":{"through":"junk"}}"#),
        json!("2026-07-01T00:00:00Z OR Id != null"),
        json!("2026-07-02T00:00:00Z"),
    ]
}

#[track_caller]
fn assert_was_reset(feed: &Feed) {
    assert!(feed.checkpoint()["cursor_reset"]["detail"].is_string(), "{}", feed.checkpoint());
    feed.assert_no_query_refused();
    assert!(feed.queries().iter().all(|soql| !soql.contains("junk") && !soql.contains("!=")), "{:?}", feed.queries());
}

#[test]
fn a_feed_resumes_at_a_bare_or_quoted_time_and_its_sweep_starts_there() {
    for cursor in ["2026-07-01T09:00:00Z", "\"2026-07-01T09:00:00Z\"", " 2026-07-01T11:00:00+02:00\n"] {
        for kind in EVERY_KIND {
            let feed = Feed::new(kind, "");
            for (mark, time) in [("before", "08:59:59"), ("at", "09:00:00"), ("after", "10:00:00")] {
                feed.add(row(mark, at(time)));
            }
            feed.checkpoints.set(&feed.key(), "cursor", cursor);

            feed.run().assert_caught_up();
            feed.poll_after(hours(7));

            feed.assert_delivered_once(["at", "after"]);
            feed.assert_no_flag();
        }
    }
}

#[test]
fn a_rewind_sends_again_what_the_ledger_has_and_loki_hides_it() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "lookback: 3h");
        let rows = feed.add_many("row", 30, at("10:00:00"), secs(1));
        feed.run().assert_caught_up();
        feed.checkpoints.set(&feed.key(), "cursor", "2026-07-01T10:00:10Z");

        assert_eq!(feed.poll_after(mins(5)).delivered(), 20);
        assert_eq!(feed.poll_after(hours(7)).delivered(), 0);

        feed.assert_shows(rows);
        feed.assert_no_flag();
    }
}

#[test]
fn rows_that_an_operator_moves_the_cursor_past_are_not_brought_back_by_the_sweep() {
    for kind in EVERY_KIND {
        let feed = Feed::new(kind, "");
        feed.run().assert_caught_up();
        feed.add(row("unwanted", at("12:10:00")));
        feed.add(row("wanted", at("12:30:00")));
        feed.checkpoints.set(&feed.key(), "cursor", "2026-07-01T12:20:00Z");

        feed.poll_after(hours(2));
        feed.poll_after(hours(7));

        feed.assert_delivered_once(["wanted"]);
    }
}

#[test]
fn an_unusable_cursor_falls_back_to_the_last_good_one() {
    for kind in EVERY_KIND {
        for cursor in unusable_cursors() {
            println!("{cursor}");
            let feed = Feed::new(kind, "lookback: 3h");
            feed.add(row("shipped", at("10:00:00")));
            feed.run().assert_caught_up();
            feed.add(row("new", at("12:10:00")));
            feed.checkpoints.set(&feed.key(), "cursor", cursor);

            feed.poll_after(hours(4));

            feed.assert_delivered_once(["shipped", "new"]);
            assert_was_reset(&feed);
        }
    }
}

#[test]
fn an_unusable_cursor_with_no_good_one_falls_back_to_the_configured_start() {
    for kind in EVERY_KIND {
        for cursor in unusable_cursors() {
            println!("{cursor}");
            let feed = Feed::new(kind, "lookback: 3h");
            feed.add(row("too old", at("08:59:00")));
            feed.add(row("inside", at("09:01:00")));
            feed.checkpoints.set(&feed.key(), "cursor", cursor);

            feed.run().assert_caught_up();

            feed.assert_delivered_once(["inside"]);
            assert_was_reset(&feed);
        }
    }
}

#[test]
fn a_key_that_was_edited_into_junk_reaches_no_query_and_loses_no_row() {
    for kind in [LOGIN_HISTORY, APEX] {
        let feed = Feed::new(kind, "");
        let rows = feed.add_many("row", 5, at("11:00:00"), secs(0));
        let cursor = json!({"last_ts": "2026-07-01T11:00:00Z", "resume": "z' OR Id != 'junk"});
        feed.checkpoints.set(&feed.key(), "cursor", cursor.to_string());

        feed.run().assert_caught_up();

        feed.assert_delivered_once(rows);
        assert!(feed.queries().iter().all(|soql| !soql.contains("junk")), "{:?}", feed.queries());
    }
}
