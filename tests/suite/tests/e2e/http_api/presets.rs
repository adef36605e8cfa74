//! Each preset against its vendor's quirks, with nothing configured but the URL and the token.

use serde_json::{Value, json};
use tidemark_standins::LoggedRequest;
use tidemark_standins::api::{Item, Quota, Settings, Vendor};
use tidemark_tests::world::{Outcomes, hours, mins, secs};

use super::feed::{EDGES, Feed};

fn param(request: &LoggedRequest, name: &str) -> Option<String> {
    request.query.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone())
}

#[test]
fn each_preset_delivers_a_backlog_from_its_lookback_and_then_only_news() {
    for vendor in Vendor::ALL {
        let feed = Feed::new(vendor.settings());
        feed.add_at(0, feed.now());
        feed.advance(hours(2));
        let first = feed.now() - mins(30);
        feed.add(1..=2100, mins(30), secs(1) / 4);
        assert_eq!([feed.poll(), feed.poll_after(mins(5))], [2100, 0]);
        feed.add(2101..=2110, secs(0), secs(1));

        assert_eq!([feed.poll_after(mins(5)), feed.poll_after(hours(2))], [10, 0]);

        feed.assert_delivered_once(1..=2110);
        assert_eq!(feed.loki.entries()[0].timestamp.as_millisecond(), first.as_millisecond());
        feed.assert_no_request_refused();
        feed.assert_no_flag();
    }
}

#[test]
fn each_preset_delivers_a_tie_larger_than_a_page_and_an_event_that_is_stored_late() {
    for vendor in Vendor::ALL {
        let feed = Feed::new(Settings { page_size: 25, ..vendor.settings() });
        feed.add(1..=60, secs(30), secs(0));
        feed.api.add(Item::new(61, feed.now() - mins(10)).visible_from(feed.now() + mins(7)));

        for _ in 0..6 {
            feed.poll_after(mins(5));
        }
        feed.poll_after(hours(1));

        feed.assert_delivered_once(1..=61);
    }
}

#[test]
fn each_preset_keeps_to_its_vendors_rate_limit() {
    for vendor in Vendor::ALL {
        let quota = vendor.settings().quota.map(|quota| Quota { calls: 3, window: mins(1), ..quota });
        let feed = Feed::new(Settings { page_size: 25, quota, ..vendor.settings() });
        feed.add(1..=200, mins(30), secs(1));

        assert_eq!(feed.poll(), 200);

        let is_unannounced = matches!(vendor, Vendor::Slack | Vendor::OnePassword);
        assert_eq!(feed.statuses().iter().filter(|status| **status != 200).count(), if is_unannounced { 2 } else { 0 });
    }
}

#[test]
fn a_presets_settings_can_be_overridden() {
    let feed = Feed::new(Vendor::Slack.settings()).with(json!({"query": {"limit": 7}, "lookback": "3h"}));
    feed.add(1..=20, hours(2), secs(1));

    assert_eq!(feed.poll(), 20);

    assert!(feed.requests().iter().all(|request| param(request, "limit").as_deref() == Some("7")));
}

#[test]
fn okta_resumes_from_its_link_and_so_gets_an_event_published_before_the_last() {
    let feed = Feed::new(Vendor::Okta.settings());
    assert_eq!(feed.poll(), 0);
    feed.api.traffic().clear_requests();
    feed.add_at(1, feed.now());
    assert_eq!(feed.poll_after(mins(5)), 1);
    feed.add_at(2, feed.now() - mins(50));

    assert_eq!(feed.poll_after(mins(5)), 1);

    let is_by_link = |request| param(request, "after").is_some() && param(request, "since").is_none();
    assert!(feed.requests().iter().all(is_by_link));
    feed.api.traffic().clear_requests();
    assert_eq!((feed.poll_after(mins(5)), feed.requests().len()), (0, 1));
}

#[test]
fn okta_and_1password_start_again_from_the_stored_start_when_their_cursor_is_refused() {
    for vendor in [Vendor::Okta, Vendor::OnePassword] {
        let feed = Feed::new(vendor.settings());
        feed.add(1..=5, mins(30), secs(1));
        feed.poll();
        feed.add(6..=10, secs(0), secs(1));
        feed.api.expire_cursors();

        feed.poll_after(hours(5));

        feed.assert_shows(1..=10);
        assert!(feed.checkpoint()["cursor_reset"].is_object());
    }
}

#[test]
fn github_delivers_git_events_at_their_own_time_though_they_lack_created_at() {
    let feed = Feed::new(Vendor::GitHub.settings());
    let time = feed.now() - mins(10) + secs(1) / 8;
    feed.add_at(5, time);

    assert_eq!([feed.poll(), feed.poll_after(secs(1))], [1, 0]);

    let entry = &feed.loki.entries()[0];
    assert!(entry.json()["created_at"].is_null());
    assert_eq!(entry.timestamp.as_millisecond(), time.as_millisecond());
    assert_eq!(feed.requests()[0].headers["accept"], "application/vnd.github.v3+json");
}

#[test]
fn slack_gets_the_same_bounds_with_every_page() {
    let feed = Feed::new(Settings { page_size: 25, ..Vendor::Slack.settings() });
    feed.add(1..=100, mins(30), secs(1));
    feed.slow_down(secs(2));

    assert_eq!(feed.poll(), 100);

    let bounds: Vec<_> =
        feed.requests().iter().map(|it| param(it, "oldest").zip(param(it, "latest")).unwrap()).collect();
    assert!(bounds.len() == 4 && bounds.iter().all(|pair| *pair == bounds[0]), "{bounds:?}");
}

#[test]
fn one_password_gets_a_start_time_once_and_then_only_its_cursor() {
    let feed = Feed::new(Settings { page_size: 25, ..Vendor::OnePassword.settings() });
    feed.add(1..=60, mins(30), secs(1));

    assert_eq!([feed.poll(), feed.poll_after(mins(5))], [60, 0]);

    let bodies: Vec<Value> =
        feed.requests().into_iter().map(|it| serde_json::from_slice(&it.body.unwrap()).unwrap()).collect();
    assert_eq!(bodies[0], json!({"limit": 1000, "start_time": "2026-07-01T11:00:00Z"}));
    assert!(
        bodies.len() == 4 && bodies[1..].iter().all(|body| *body == json!({"cursor": body["cursor"]})),
        "{bodies:?}"
    );
}

#[test]
fn cloudflare_loses_nothing_on_its_bounds_whichever_way_it_treats_them() {
    for (since, until) in EDGES.into_iter().flat_map(|since| EDGES.map(|until| (Some(since), Some(until)))) {
        let feed =
            Feed::new(Settings { since, until, ..Vendor::Cloudflare.settings() }).with(json!({"sweep_after": 0}));
        feed.api.add_all((0..40).map(|id| {
            let time = feed.now() + secs(id) / 2;
            Item::new(id, time).visible_from(time)
        }));

        for _ in 0..25 {
            feed.run_after(secs(1)).assert_caught_up();
        }

        feed.assert_delivered_once(0..40);
        feed.assert_no_request_refused();
    }
}
