//! Sweeps that reach for more than the source keeps, or gives at once.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tidemark_standins::{Fault, Hook, RequestExt};
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use super::feed::{BIG, Feed, Kind, ORDINARY};

fn refuse_older_than(feed: &Feed, age: SignedDuration) -> Hook {
    let clock = feed.clock().clone();
    feed.traffic().intercept(move |request| {
        let since: Timestamp = request.param("since")?.parse().ok()?;
        (since < clock.now() - age).then(|| Fault::status(400, "`since` is too far back"))
    })
}

fn refusals(feed: &Feed) -> usize {
    feed.traffic().requests().iter().filter(|request| request.status != 200).count()
}

#[test]
fn an_api_that_refuses_an_old_since_is_swept_as_late_as_it_allows() {
    for kind in [Kind::ByMark, Kind::ByToken, Kind::OpenEnded] {
        for (keys, most_refusals) in [(json!({}), 16), (json!({"retention": "1d"}), 0)] {
            let feed = Feed::with(kind, keys);
            refuse_older_than(&feed, days(1));
            feed.add_many(0..40, feed.now(), hours(2));
            feed.add(100, feed.now() + hours(60), hours(16));

            feed.poll_for(days(4), hours(1));

            feed.assert_delivered_once((0..40).chain([100]));
            feed.assert_no_flag();
            assert!(refusals(&feed) <= most_refusals, "{} refusals", refusals(&feed));
        }
    }
}

#[test]
fn a_limit_that_is_lifted_is_forgotten() {
    let feed = Feed::new(Kind::ByToken);
    let limit = refuse_older_than(&feed, days(1));
    feed.poll_for(days(3), hours(2));
    limit.remove();
    feed.add(1, feed.now() + days(1), days(2));

    feed.poll_for(days(4), hours(2));

    feed.assert_delivered_once([1]);
}

#[test]
fn an_api_that_refuses_a_long_span_is_swept_in_shorter_ones() {
    let named = json!({"watermark": {"type": "timestamp", "param": "since", "until_param": "until", "max_span": "3h"}});
    for kind in [Kind::ByToken, Kind::ByMark] {
        for (keys, most_refusals) in [(json!({}), 12), (named.clone(), 0)] {
            let feed = Feed::with(kind, keys);
            feed.api().configure(|settings| settings.quirks.max_span = Some(hours(3)));
            feed.add_many(0..100, feed.now(), mins(40));
            feed.add(100, feed.now() + mins(50), hours(4));
            feed.add(101, feed.now() + mins(55), hours(40));

            feed.poll_for(days(3), mins(30));

            feed.assert_delivered_once(0..102);
            feed.assert_no_flag();
            assert!(refusals(&feed) <= most_refusals, "{} refusals", refusals(&feed));
        }
    }
}

#[test]
fn a_refusal_that_passes_fails_the_poll_and_gives_up_no_sweep() {
    for count in [1, 2, 3] {
        let feed = Feed::new(Kind::ByToken);
        let start = feed.now();
        feed.add(1, start - mins(30), hours(40));
        feed.poll_for(hours(47), hours(1));
        let is_old = move |request: &tidemark_standins::Request| {
            request.param("since").is_some_and(|since| since.parse::<Timestamp>().unwrap() < start)
        };
        feed.traffic().fault_next(count, is_old, Fault::status(400, "try later"));

        feed.advance(hours(14));
        feed.run().assert_failed("try later");
        feed.poll_after(mins(5));

        feed.assert_delivered_once([1]);
    }
}

#[test]
fn apex_logs_that_are_gone_by_their_last_sweep_raise_no_gap() {
    let feed = Feed::new(Kind::ApexLogs);
    let log = tidemark_standins::salesforce::ApexLog::new(feed.now(), r#"{"number":1}"#);
    let id = feed.salesforce.add_apex_log(log);
    feed.poll_for(days(1), hours(2));
    feed.salesforce.delete("ApexLog", &id);

    feed.poll_for(days(2), hours(2));

    feed.assert_delivered_once([1]);
    feed.assert_no_flag();
}

#[test]
fn a_merged_window_that_times_out_is_narrowed_over_several_short_runs() {
    for kind in [ORDINARY, BIG] {
        let feed = Feed::new(kind);
        feed.add_many(0..12, feed.now() - mins(50), mins(30));
        feed.add(12, feed.now() + mins(15), hours(40));
        feed.poll_for(hours(48), mins(30));
        feed.salesforce.configure(|settings| settings.widest_query = Some(mins(70)));
        let clock = feed.clock().clone();
        let slowly = Fault::alter(move |reply| clock.advance(secs(if reply.status == 200 { 0 } else { 40 })));
        feed.traffic().fault_every(tidemark_standins::salesforce::is_query, slowly);

        for _ in 0..60 {
            feed.advance(mins(10));
            feed.begin(mins(1)).finish();
        }

        assert!(feed.shows(12), "{}", feed.checkpoint());
    }
}
