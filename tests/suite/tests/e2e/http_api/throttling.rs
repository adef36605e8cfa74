//! `Retry-After`, and headers that announce a rate limit.

use jiff::SignedDuration;
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::api::{Paging, Quota, QuotaHeaders, Settings, is_listing};
use tidemark_standins::{Fault, Reply};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{Feed, by_id, by_time};

const ANNOUNCED: [(QuotaHeaders, u16); 3] =
    [(QuotaHeaders::Okta, 429), (QuotaHeaders::GitHub, 403), (QuotaHeaders::Cloudflare, 429)];

/// Eight pages, and three calls in each window.
fn limited((headers, status): (QuotaHeaders, u16), window: SignedDuration, clock_skew: SignedDuration) -> Feed {
    println!("{headers:?}");
    let quota = Some(Quota { calls: 3, window, status, headers });
    let feed = Feed::new(Settings { quota, clock_skew, paging: Paging::Token, ..by_id() });
    feed.add(1..=200, mins(30), secs(1));
    feed
}

#[test]
fn retry_after_is_waited_out_as_seconds_or_as_a_date_on_the_apis_clock() {
    for headers in [QuotaHeaders::RetryAfter, QuotaHeaders::RetryAfterDate] {
        for skew in [mins(-3), mins(3)] {
            let feed = limited((headers, 429), mins(1), skew);
            let start = feed.now();

            assert_eq!(feed.poll(), 200);

            assert_eq!(feed.statuses(), [200, 200, 200, 429, 200, 200, 200, 429, 200, 200]);
            assert!(feed.now() < start + mins(3));
        }
    }
}

#[test]
fn headers_that_say_no_call_is_left_pause_the_run_before_it_is_refused() {
    for dialect in ANNOUNCED {
        for skew in [mins(-3), mins(3)] {
            let feed = limited(dialect, mins(1), skew);
            let start = feed.now();

            assert_eq!(feed.poll(), 200);

            feed.assert_no_request_refused();
            assert!(feed.now() < start + mins(3));
        }
    }
}

#[test]
fn a_quota_that_another_client_used_up_is_waited_for_whether_it_says_403_or_429() {
    for dialect in ANNOUNCED {
        let feed = limited(dialect, mins(1), mins(0));
        for _ in 0..3 {
            let request = http::Request::get("/v1/events").body(Default::default()).unwrap();
            assert_eq!(tidemark_standins::Service::handle(&feed.api, request).status, 200);
        }

        assert_eq!(feed.poll(), 200);

        assert_eq!(feed.statuses().iter().filter(|status| **status != 200).collect::<Vec<_>>(), [&dialect.1]);
    }
}

#[test]
fn a_wait_that_is_longer_than_the_run_ends_it_at_once_with_its_progress_kept() {
    for dialect in ANNOUNCED.into_iter().chain([(QuotaHeaders::RetryAfter, 429)]) {
        let feed = limited(dialect, hours(1), mins(0));
        let start = feed.now();

        let first = feed.run();

        assert_ne!(first.feeds[0].outcome, Outcome::CaughtUp);
        assert!(feed.now() < start + mins(1) && feed.requests().len() <= 4);
        assert_eq!([first.delivered(), feed.run_after(hours(1)).delivered(), feed.poll_after(hours(1))], [75, 75, 50]);
        feed.assert_delivered_once(1..=200);
    }
}

#[test]
fn a_403_that_names_no_wait_is_not_tried_again() {
    let feed = Feed::new(by_id());
    let forbidden = Reply::text(403, "missing scope").with_header("x-ratelimit-remaining", "1749");
    feed.api.traffic().fault_every(is_listing, Fault::answer(forbidden.with_header("x-ratelimit-reset", "1782910800")));

    feed.run().assert_failed("missing scope");

    assert_eq!(feed.statuses(), [403]);
}

#[test]
fn endless_429s_with_a_useless_retry_after_fail_the_run_after_a_few_tries() {
    for wait in ["0", "-5", "soon", "1e99"] {
        let feed = Feed::new(by_id());
        let throttled = Reply::text(429, "slow down").with_header("retry-after", wait);
        feed.api.traffic().fault_every(is_listing, Fault::answer(throttled));

        feed.run().assert_failed("429");

        assert!(feed.requests().len() <= 10);
    }
}

fn secondary_limit(status: u16) -> Reply {
    let body = json!({"message": "You have exceeded a secondary rate limit. Please wait a few minutes."});
    Reply::json(status, &body)
        .with_header("x-ratelimit-remaining", "1749")
        .with_header("x-ratelimit-reset", "1782910800")
}

fn gaps_between_requests(feed: &Feed) -> Vec<SignedDuration> {
    feed.requests().windows(2).map(|pair| pair[1].at.duration_since(pair[0].at)).collect()
}

#[test]
fn a_secondary_rate_limit_is_waited_out_for_a_minute_and_then_for_longer() {
    for status in [403, 429] {
        let feed = Feed::new(by_id());
        feed.add(1..=5, mins(30), secs(1));
        feed.api.traffic().fault_next(2, is_listing, Fault::answer(secondary_limit(status)));

        assert_eq!(feed.poll(), 5);

        assert_eq!(gaps_between_requests(&feed)[..2], [secs(60), secs(90)]);
    }
}

#[test]
fn a_secondary_rate_limit_that_outlasts_the_run_ends_it_and_blames_no_token() {
    for settings in [by_id(), by_time()] {
        let feed = Feed::new(settings);
        feed.api.traffic().fault_every(is_listing, Fault::answer(secondary_limit(403)));

        let error = feed.begin(secs(50)).finish().feeds.remove(0).error.unwrap();

        assert!(error.contains("rate limit") && !error.contains("credentials"), "{error}");
        assert_eq!(feed.statuses(), [403]);
    }
}

#[test]
fn a_wait_may_be_a_fraction_an_iso_time_or_a_reset_header_alone() {
    for (name, value, wait) in [
        ("retry-after", "2.5", SignedDuration::from_millis(2500)),
        ("retry-after", "2026-07-01T12:00:40Z", secs(40)),
        ("x-ratelimit-reset", "2026-07-01T12:01Z", secs(60)),
        ("x-rate-limit-reset", "2026-07-01T12:00:40.0000000Z", secs(40)),
        ("ratelimit-reset", "40", secs(40)),
    ] {
        let feed = Feed::new(by_id());
        feed.add(1..=5, mins(30), secs(1));
        feed.api.traffic().fault_next(1, is_listing, Fault::answer(Reply::text(429, "").with_header(name, value)));

        assert_eq!(feed.poll(), 5);

        assert_eq!(gaps_between_requests(&feed)[0], wait, "{name}: {value}");
    }
}
