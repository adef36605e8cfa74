//! The settle window, and the sweep for items that surface late.

use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::api::{Edge, Item, Settings, TimeFormat};
use tidemark_standins::loki::{self, Keep};
use tidemark_tests::world::{Storage, World, hours, mins, secs};

use super::feed::{Feed, by_time, every_paging, main_paging};

fn timed_apis() -> Vec<Settings> {
    let (since, until) = (Some(Edge::Exclusive), Some(Edge::Exclusive));
    let strict = Settings { since, until, time_format: TimeFormat::EpochSeconds, ..by_time() };
    [every_paging(&by_time()), main_paging(&strict).to_vec()].concat()
}

#[test]
fn within_the_settle_window_items_stamped_before_one_that_was_seen_arrive_once() {
    for api in timed_apis() {
        let feed = Feed::new(api).with(json!({"settle_window": "30s", "sweep_after": 0}));
        let start = feed.now();
        feed.add_at(8, start + secs(8));
        assert_eq!(feed.poll_after(secs(10)), 0);
        feed.add_at(6, start + secs(6));
        feed.add_at(7, start + secs(7));

        assert_eq!([feed.poll_after(mins(1)), feed.poll_after(mins(1))], [3, 0]);

        feed.assert_delivered_once([6, 7, 8]);
    }
}

#[test]
fn with_no_settle_window_the_sweep_delivers_items_stamped_before_one_that_was_read() {
    for api in timed_apis() {
        let feed = Feed::new(api);
        let start = feed.now();
        feed.add_at(8, start + secs(8));
        assert_eq!(feed.poll_after(secs(10)), 1);
        feed.add_at(6, start + secs(6));
        feed.add_at(7, start + secs(7));

        for _ in 0..6 {
            feed.poll_after(mins(15));
        }

        feed.assert_delivered_once([6, 7, 8]);
        assert_eq!(feed.checkpoint()["late_rows"], 2);
    }
}

#[test]
fn an_item_on_the_settle_bound_arrives_once_however_the_api_treats_its_bounds() {
    for api in timed_apis() {
        let feed = Feed::new(api).with(json!({"settle_window": "1m", "sweep_after": 0}));
        feed.add(1..=5, secs(62), secs(1));

        assert_eq!([feed.poll(), feed.poll_after(secs(1)), feed.poll_after(mins(1))], [2, 1, 2]);

        feed.assert_delivered_once(1..=5);
    }
}

#[test]
fn the_sweep_sends_only_the_late_items_of_a_busy_window_and_says_what_would_have_caught_them() {
    for (storage, api) in Storage::BOTH.into_iter().cycle().zip(main_paging(&by_time())) {
        let mut feed = Feed::of(World::new("").stored_in(storage), api);
        feed.add(1..=200, mins(20), secs(5));
        let late = |id: i64| Item::new(id, feed.now() - mins(id - 190)).visible_from(feed.now() + mins(10));
        feed.api.add_all((201..=203).map(late));
        assert_eq!([feed.poll(), feed.poll_after(mins(30))], [200, 0]);
        feed.restart();

        assert_eq!([feed.poll_after(mins(35)), feed.poll_after(hours(2))], [3, 0]);

        feed.assert_delivered_once(1..=203);
        let item = feed.checkpoint();
        assert_eq!(item["late_rows"], 3);
        assert!(item["settle_window_needed"].as_u64().unwrap() >= 13 * 60, "{item}");
    }
}

#[test]
fn a_backlog_too_large_to_recall_at_once_is_swept_in_slices() {
    let feed = Feed::new(Settings { page_size: 5000, ..by_time() });
    feed.loki.configure(|it| *it = loki::Settings { keep: Keep::Hashes, ..loki::Settings::without_rate_limits() });
    let (first, step) = (feed.now() - mins(50), secs(1) / 100);
    feed.api.add_all((0..280_000).map(|id| Item::new(id, first + step * id)));
    assert_eq!(feed.poll(), 280_000);
    // One in each second, so that wherever a slice ends there is one on its edge.
    feed.api.add_all((0..2800).map(|second| Item::new(300_000 + second, first + secs(second))));

    assert_eq!([feed.poll_after(hours(2)), feed.poll_after(hours(2))], [2800, 0]);

    assert_eq!((feed.loki.received_count(), feed.loki.stored_count()), (282_800, 282_800));
}

#[test]
fn a_sweep_that_is_longer_than_a_run_is_finished_by_later_ones() {
    for api in main_paging(&by_time()) {
        let feed = Feed::new(api);
        feed.add(1..=400, mins(20), secs(1));
        feed.poll();
        feed.add(401..=410, mins(20), secs(40));
        feed.advance(mins(65));
        feed.slow_down(secs(2));

        let is_caught_up = |_: &u32| feed.begin(secs(30)).finish().feeds[0].outcome == Outcome::CaughtUp;
        let interrupted = (0..10).find(is_caught_up);

        assert!(interrupted.is_some_and(|runs| runs > 0), "{interrupted:?}");
        feed.assert_delivered_once(1..=410);
    }
}

#[test]
fn the_bounds_follow_the_apis_clock_and_not_ours() {
    for clock_skew in [mins(8), mins(-8)] {
        for until in [None, Some(Edge::Inclusive)] {
            let feed = Feed::new(Settings { clock_skew, until, ..by_time() });
            let feed = feed.with(json!({"settle_window": "5m", "sweep_after": 0}));
            let now = feed.now() + clock_skew;
            feed.add_at(1, now - mins(6));
            feed.add_at(3, now - mins(3));
            feed.poll();
            assert!(!feed.shown("id").contains(&"3".to_owned()));
            feed.add_at(2, now - mins(4));

            feed.poll_after(mins(5));

            feed.assert_delivered_once(1..=3);
        }
    }
}

#[test]
fn a_steady_stream_with_random_delays_arrives_whole_and_once() {
    for (seed, api) in (0..).zip(timed_apis()) {
        let (feed, mut random) = (Feed::new(api).with(json!({"sweep_after": "30m"})), fastrand::Rng::with_seed(seed));
        feed.api.add_all((1..=300).map(|id| {
            let time = feed.now() + secs(random.i64(0..1800));
            Item::new(id, time).visible_from(time + secs(if random.bool() { 0 } else { random.i64(0..1500) }))
        }));

        for _ in 0..16 {
            feed.poll_after(mins(5));
        }

        feed.assert_delivered_once(1..=300);
        feed.assert_no_flag();
    }
}
