//! Polls that stop for longer than the API keeps its items.

use serde_json::json;
use tidemark_standins::api::Vendor;
use tidemark_tests::world::{Outcomes, days, hours, mins, secs};

use crate::http_api::feed::{Feed, by_id, by_time, by_token};

fn has_gap(feed: &Feed) -> bool {
    feed.checkpoint()["gap"].is_object()
}

#[test]
fn ten_days_without_a_poll_of_github_raise_gap_and_all_that_is_left_follows() {
    let feed = Feed::new(Vendor::GitHub.settings());
    feed.poll();
    feed.advance(days(10));
    // Every fifth is a Git event.
    feed.add(1..=10, days(9), secs(1));
    feed.add(11..=20, days(1), secs(1));

    feed.poll();

    assert!(has_gap(&feed));
    feed.assert_shows(11..=20);
    assert_eq!(feed.quarantine.values("_document_id"), ["1", "2", "3", "4", "6", "7", "8", "9"], "too old for Loki");
}

#[test]
fn github_without_git_events_keeps_its_items_for_half_a_year() {
    for is_in_url in [false, true] {
        let feed = Feed::new(Vendor::GitHub.settings());
        let url = format!("{}{}?include=web", feed.server.url(), Vendor::GitHub.path());
        let feed = feed.with(if is_in_url { json!({"url": url}) } else { json!({"query": {"include": "web"}}) });
        feed.poll();

        feed.poll_after(days(10));
        assert!(!has_gap(&feed));

        feed.poll_after(days(190));
        assert!(has_gap(&feed));
    }
}

#[test]
fn a_pause_beyond_the_retention_of_a_preset_with_an_opaque_mark_raises_gap() {
    for (vendor, kept) in [(Vendor::Okta, 90), (Vendor::OnePassword, 120)] {
        for is_token_refused in [false, true] {
            let feed = Feed::new(vendor.settings());
            feed.poll();
            feed.poll_after(days(kept - 1));
            assert!(!has_gap(&feed));
            feed.add(1..=5, secs(0), secs(0));
            feed.advance(days(kept + 10));
            feed.add(6..=9, mins(1), secs(1));
            if is_token_refused {
                feed.api.expire_cursors();
            }

            feed.poll();

            assert!(has_gap(&feed));
            feed.assert_delivered_once(6..=9);
        }
    }
}

#[test]
fn retention_holds_for_any_type_of_mark_and_a_quiet_feed_has_no_gap() {
    for api in [by_id(), by_time(), by_token()] {
        let feed = Feed::new(api).with(json!({"retention": "3d"}));
        feed.add(1..=3, mins(5), secs(1));
        for _ in 0..10 {
            feed.poll_after(hours(12));
        }
        feed.assert_no_flag();

        feed.run_after(days(4)).assert_caught_up();

        assert!(has_gap(&feed));
    }
}

#[test]
fn a_preset_that_is_quiet_and_polled_all_along_has_no_gap() {
    for vendor in Vendor::ALL {
        let feed = Feed::new(vendor.settings());
        feed.add(1..=3, mins(5), secs(1));
        feed.poll();

        for _ in 0..26 {
            feed.poll_after(days(5));
        }

        feed.assert_no_flag();
    }
}
