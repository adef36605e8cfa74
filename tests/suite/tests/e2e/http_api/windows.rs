//! An API that limits the length of a window.

use serde_json::json;
use tidemark_standins::api::{Item, Quirks, Settings, TimeFormat};
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use super::feed::{EDGES, Feed, by_time, main_paging, terse};

#[test]
fn a_cursor_older_than_the_longest_window_needs_max_span_and_the_error_says_so() {
    for (edge, time_format) in EDGES.into_iter().zip([TimeFormat::Rfc3339, TimeFormat::EpochSeconds]) {
        let quirks = Quirks { max_span: Some(days(1)), ..Quirks::default() };
        for api in
            main_paging(&terse(Settings { since: Some(edge), until: Some(edge), time_format, quirks, ..by_time() }))
        {
            let feed = Feed::new(api);
            feed.poll();
            feed.advance(days(3));
            // None on the second day, and one on each second about the first window's end.
            feed.add(1..=60, hours(70), mins(10));
            feed.add(61..=80, hours(49) + secs(10), secs(1));
            feed.add(81..=120, hours(10), mins(10));
            feed.run().assert_failed("`watermark.max_span`");
            feed.api.traffic().clear_requests();

            let feed = feed.with(json!({"watermark": {"max_span": "1d"}}));

            assert_eq!(feed.poll(), 120);
            feed.api.add_all([65, 30, 5].map(|age| Item::new(200 + age, feed.now() - hours(age))));
            assert_eq!([feed.poll_after(hours(2)), feed.poll_after(hours(2))], [3, 0]);
            feed.assert_delivered_once((1..=120).chain([205, 230, 265]));
            feed.assert_no_request_refused();
        }
    }
}
