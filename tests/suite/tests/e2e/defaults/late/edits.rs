//! A cursor that is set by hand keeps the sweeps of what lies below it.

use jiff::Timestamp;
use serde_json::json;
use tidemark_tests::world::{days, hours, mins, secs};

use super::feed::{Feed, Kind, MAIN_KINDS, ORDINARY};

/// Ten hours of rows, each hour's numbered by it, and one that is still to surface.
fn after_ten_hours(feed: Feed) -> (Feed, Timestamp) {
    let start = feed.now();
    feed.add_many(0..9, start + mins(1), hours(1));
    feed.add(100, start + mins(30), hours(30));
    feed.poll_for(hours(10), hours(1));
    (feed, start)
}

fn set(feed: &Feed, cursor: &str) {
    feed.call(async |app, config| app.state_set(config, &feed.key(), cursor).await.unwrap());
}

#[test]
fn a_rewind_to_a_bare_time_sends_only_what_follows_it_again_and_keeps_the_sweeps_before_it() {
    for kind in MAIN_KINDS {
        for is_by_command in [true, false] {
            let (feed, start) = after_ten_hours(Feed::new(kind));
            let time = (start + hours(7)).to_string();
            if is_by_command {
                set(&feed, &time)
            } else {
                feed.checkpoints.set(&feed.key(), "cursor", time)
            }

            assert_eq!(feed.poll_after(secs(0)), 2);
            feed.poll_for(days(3), hours(3));

            feed.assert_shown(feed.field(), (0..9).chain([100]).map(|number| number.to_string()));
            assert_eq!((feed.loki.accepted_count(), feed.checkpoint()["late_rows"].as_u64()), (12, Some(1)));
            feed.assert_no_flag();
        }
    }
}

#[test]
fn a_move_forward_passes_over_what_lies_between_and_keeps_the_sweeps_before_it() {
    for kind in MAIN_KINDS {
        let (feed, start) = after_ten_hours(Feed::new(kind));
        feed.add(200, start + hours(11), secs(0));
        feed.add(201, start + hours(13), secs(0));
        feed.advance(hours(5));
        set(&feed, &(start + hours(12)).to_string());

        feed.poll_for(days(3), hours(3));

        feed.assert_delivered_once((0..9).chain([100, 201]));
        feed.assert_no_flag();
    }
}

#[test]
fn a_whole_cursor_from_before_another_edit_raises_no_gap_and_sends_nothing_below_it_again() {
    for kind in [ORDINARY, Kind::ByToken] {
        let (feed, start) = after_ten_hours(Feed::new(kind));
        let saved = feed.checkpoints.cursor(&feed.key()).to_string();
        set(&feed, &(start + hours(9)).to_string());
        feed.poll_for(hours(2), hours(1));
        set(&feed, &saved);

        feed.poll_for(days(3), hours(3));

        feed.assert_delivered_once((0..9).chain([100]));
        feed.assert_no_flag();
    }
}

#[test]
fn a_cursor_that_names_an_empty_sweep_gives_up_those_that_wait() {
    let (feed, start) = after_ten_hours(Feed::new(ORDINARY));
    let mark = start + hours(10);
    set(&feed, &json!({"last_ts": mark, "sweep": {"through": mark}}).to_string());

    feed.poll_for(days(3), hours(6));

    feed.assert_delivered_once(0..9);
}
