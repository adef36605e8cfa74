//! Sources of type `http`.

use jiff::Timestamp;
use serde_json::json;
use tidemark_core::engine::Outcome;
use tidemark_standins::Fault;
use tidemark_standins::api::{Edge, Item, Order, Paging, Quirks, Settings, Vendor, is_listing};
use tidemark_tests::world::{AMPLE, Outcomes, Storage, World, days, hours, mins, secs};

use super::{COMPLETE, Says, assert_no_backfill_is_flagged, assert_nothing_sent_or_stored, backfill};
use crate::http_api::feed::{EDGES, Feed, KEY, by_id, by_time, by_token, every_paging, main_paging, terse};

fn range(world: &World) -> (Timestamp, Timestamp) {
    (world.now() - hours(60), world.now() - hours(30))
}

fn add_stored_at_once(feed: &Feed, items: impl IntoIterator<Item = (i32, Timestamp)>) {
    feed.api.add_all(items.into_iter().map(|(id, time)| Item::new(id, time).visible_from(time)));
}

/// The items 101 to 160 lie in the range, the first and the last on its very edges. As many lie on either side.
fn add_around(feed: &Feed, (from, to): (Timestamp, Timestamp)) {
    add_stored_at_once(feed, (41..=100).map(|id| (id, from - secs(1) * (101 - id))));
    add_stored_at_once(feed, (101..=159).map(|id| (id, from + mins(1) * (id - 101))));
    add_stored_at_once(feed, (160..=220).map(|id| (id, to + secs(1) * (id - 161))));
}

fn presets() -> impl Iterator<Item = Settings> {
    Vendor::ALL.into_iter().map(|vendor| Settings { page_size: 25, ..vendor.settings() })
}

#[test]
fn every_style_of_api_gives_exactly_the_range_and_a_second_backfill_sends_nothing() {
    let bounded = EDGES.map(|edge| Settings { since: Some(edge), until: Some(edge), ..by_time() });
    let styles = [every_paging(&by_time()), every_paging(&by_id()), bounded.iter().flat_map(main_paging).collect()];
    for settings in styles.concat().into_iter().chain(presets()) {
        let feed = Feed::new(settings);
        let range = range(&feed);
        add_around(&feed, range);

        for expected in [60, 0] {
            assert_eq!(backfill(&feed, range, AMPLE).assert_caught_up().delivered(), expected);
        }

        feed.assert_delivered_once(101..=160);
        feed.assert_no_request_refused();
        assert!(feed.checkpoint().is_null());
        assert_no_backfill_is_flagged(&feed);
    }
}

#[test]
fn entries_are_identical_to_live_ones_and_the_live_checkpoint_stays() {
    let hiding = json!({"transforms": [{"action": "mask", "fields": ["id"]}]});
    let generic = [by_time(), by_id()].map(|api| Settings { paging: Paging::LinkHeader, ..api });
    let changed =
        generic.iter().flat_map(|api| [json!({"id_field": null}), hiding.clone()].map(|it| (api.clone(), it)));
    for (settings, keys) in presets().chain(generic.clone()).map(|api| (api, json!({}))).chain(changed) {
        let lookback = (settings.vendor.is_some() || settings.position != by_id().position).then_some("3d");
        let feed = Feed::new(settings).with(keys).with(json!({"lookback": lookback}));
        let range = range(&feed);
        add_around(&feed, range);
        assert_eq!(feed.poll(), 180);
        let (entries, checkpoint) = (feed.loki.entries(), feed.checkpoint());

        assert_eq!(backfill(&feed, range, AMPLE).assert_caught_up().delivered(), 60);

        assert!(feed.loki.entries() == entries && feed.loki.accepted_count() == 240, "{}", feed.sources);
        assert_eq!(feed.checkpoint(), checkpoint);
    }
}

#[test]
fn a_backfill_that_keeps_running_out_of_time_gets_there_and_is_not_caught_up_before() {
    for settings in main_paging(&by_time()).into_iter().chain(main_paging(&by_id())).chain(presets()) {
        let feed = Feed::new(Settings { page_size: 10, ..settings });
        let range = range(&feed);
        add_around(&feed, range);
        feed.slow_down(secs(10));

        let reports = (0..30).map(|_| backfill(&feed, range, mins(1)).feeds.remove(0));
        let unfinished: Vec<_> = reports.take_while(|report| report.outcome != Outcome::CaughtUp).collect();

        let ran_out = unfinished.iter().all(|report| report.outcome == Outcome::OutOfTime);
        assert!(ran_out && (1..30).contains(&unfinished.len()), "{unfinished:?}");
        feed.assert_shows(101..=160);
        // A reply moves the clock while a push may be under way, and one that the deadline cuts is sent again.
        assert!(feed.loki.accepted_count() <= 60 + 10 * unfinished.len() as u64);
    }
}

#[test]
fn a_log_in_order_of_arrival_is_read_until_two_days_past_the_range_and_no_further() {
    let in_order = [Vendor::Okta.settings(), Vendor::OnePassword.settings(), by_id()];
    for settings in in_order.map(|api| Settings { page_size: 25, ..api }) {
        let feed = Feed::new(settings);
        let (from, to) = (feed.now() - days(6), feed.now() - days(5));
        add_stored_at_once(&feed, [(1, from)]);
        add_stored_at_once(&feed, (2..=199).map(|id| (id, to + mins(1) * id)));
        feed.api.add(Item::new(200, to - secs(1)).visible_from(to + hours(47)));
        add_stored_at_once(&feed, (201..=2000).map(|id| (id, to + days(2) + mins(1) * id)));

        backfill(&feed, (from, to), AMPLE).assert_caught_up();

        feed.assert_delivered_once([1, 200]);
        assert!(feed.requests().len() <= 16, "{} requests", feed.requests().len());
    }
}

#[test]
fn an_item_from_the_future_and_a_long_silence_hold_no_backfill_by_time() {
    for settings in main_paging(&by_time()) {
        let feed = Feed::new(settings).with(json!({"watermark": {"max_jump": "1h"}}));
        let (from, to) = range(&feed);
        add_stored_at_once(&feed, [(1, from + hours(5)), (2, to - hours(5))]);
        feed.api.add(Item::new(3, feed.now() + days(900)).visible_from(from));

        backfill(&feed, (from, to), AMPLE).assert_caught_up();

        feed.assert_delivered_once(1..=2);
    }
}

#[test]
fn windows_keep_to_max_span() {
    let quirks = Quirks { max_span: Some(hours(4)), ..Quirks::default() };
    for settings in main_paging(&Settings { until: Some(Edge::Exclusive), quirks, ..by_time() }) {
        let feed = Feed::new(settings).with(json!({"watermark": {"max_span": "4h"}}));
        let range = range(&feed);
        add_around(&feed, range);

        backfill(&feed, range, AMPLE).assert_caught_up();

        feed.assert_delivered_once(101..=160);
        feed.assert_no_request_refused();
    }
}

#[test]
fn a_tie_that_may_be_more_than_a_page_holds_is_not_taken_for_the_end() {
    let feed = Feed::new(terse(Settings { until: Some(Edge::Exclusive), page_size: 7, ..by_time() }));
    let range = range(&feed);
    add_stored_at_once(&feed, (1..=9).map(|id| (id, range.1 - mins(1))));

    backfill(&feed, range, AMPLE).assert_failed("some may be hidden");
}

#[test]
fn an_empty_reply_is_not_taken_for_the_end() {
    for settings in [Vendor::GitHub.settings(), Vendor::Okta.settings()] {
        let feed = Feed::in_real_time(Storage::Folders, settings);
        add_stored_at_once(&feed, [(1, feed.now() - hours(5))]);
        let mute = feed.api.traffic().fault_every(is_listing, Fault::status(200, ""));

        let failed = feed.cli(&["backfill", KEY, "--from", "1d"]).assert_status(1).says(&["records may be unread"]);
        mute.remove();

        assert!(!failed.stdout.contains(COMPLETE));
        feed.cli(&["backfill", KEY, "--from", "1d"]).assert_status(0).says(&["Resuming", "1 delivered", COMPLETE]);
    }
}

#[test]
fn an_api_that_is_asked_by_number_needs_scan_and_is_read_from_before_its_start() {
    let feed = Feed::in_real_time(Storage::Folders, by_id()).with(json!({"watermark": {"start": 500}}));
    add_stored_at_once(&feed, [(1, 50), (2, 20), (501, 1)].map(|(id, age)| (id, feed.now() - hours(age))));
    let command = ["backfill", KEY, "--from", "1d", "--to", "2h", "--scan"];

    feed.cli(&command[..6]).assert_status(2).says(&["not asked by a time", "add --scan"]);
    feed.cli(&command).assert_status(0).says(&[COMPLETE]);

    feed.assert_delivered_once([2]);
}

#[test]
fn a_scan_that_gets_the_newest_first_does_not_take_them_for_the_end_of_its_range() {
    let by_mark = Settings { paging: Paging::None, ..by_id() };
    for (settings, keys) in
        [(by_mark, json!({"paging": {"type": "watermark"}})), (by_id(), json!({"order": "oldest_first"}))]
    {
        let feed =
            Feed::in_real_time(Storage::Folders, Settings { order: Order::NewestFirst, page_size: 120, ..settings });
        let feed = feed.with(keys);
        add_stored_at_once(&feed, (1..=500).map(|id| (id, feed.now() - hours(if id == 1 { 130 } else { 1 }))));

        let finished = feed.cli(&["backfill", KEY, "--from", "6d", "--to", "5d", "--scan"]);

        assert_eq!(finished.stdout.contains(COMPLETE), feed.loki.stored_count() == 1, "{}", finished.stdout);
    }
}

#[test]
fn a_wild_id_holds_a_scan_until_it_is_confirmed() {
    let feed = Feed::in_real_time(Storage::Folders, by_id());
    add_stored_at_once(&feed, (1..=30).chain([999_999]).map(|id| (id, feed.now() - hours(5))));
    let command = ["backfill", KEY, "--from", "1d", "--scan"];

    feed.cli(&command).assert_status(1).says(&["held", "tidemark state confirm backfill/crm/"]);
    feed.cli(&["state", "confirm", "backfill/*"]).assert_status(0);

    feed.cli(&command).assert_status(0).says(&["Resuming", COMPLETE]);
    feed.assert_delivered_once((1..=30).chain([999_999]));
}

#[test]
fn an_api_in_which_no_range_can_be_found_is_refused_with_the_cause_and_the_remedy() {
    for (settings, keys, remedy) in [
        (by_token(), json!({}), "set `watermark.start_param`"),
        (by_id(), json!({"timestamp_field": null}), "set `timestamp_field`"),
    ] {
        let feed = Feed::in_real_time(Storage::Folders, settings).with(keys);
        for flag in ["--scan", "--dry-run"] {
            let refused = feed.cli(&["backfill", KEY, "--from", "1d", flag]).assert_status(2);
            refused.says(&["cannot be backfilled", remedy, "tidemark state set crm"]);
        }
        assert!(feed.requests().is_empty());
    }
}

#[test]
fn a_range_from_before_the_retention_is_told_of_and_is_no_incident() {
    let feed = Feed::in_real_time(Storage::Folders, Vendor::Okta.settings());
    add_stored_at_once(&feed, [(1, feed.now() - hours(5))]);
    let told = ["as little as 90d", "may be gone"];

    feed.cli(&["backfill", KEY, "--from", "100d", "--dry-run"]).assert_status(0).says(&told);
    feed.cli(&["backfill", KEY, "--from", "100d"]).assert_status(0).says(&told).says(&["1 delivered", COMPLETE]);

    assert!(!feed.cli(&["backfill", KEY, "--from", "80d"]).stdout.contains("may be gone"));
    assert_no_backfill_is_flagged(&feed);
}

#[test]
fn a_dry_run_counts_a_short_range_whole_and_says_that_it_has_not_counted_a_long_one() {
    let newest_first = Settings { paging: Paging::Token, order: Order::NewestFirst, ..by_time() };
    for settings in [Vendor::Okta.settings(), by_time(), newest_first] {
        let feed = Feed::in_real_time(Storage::Folders, Settings { page_size: 25, ..settings });
        let (now, command) = (feed.now(), ["backfill", KEY, "--from", "10d", "--to", "2h", "--dry-run"]);
        add_stored_at_once(
            &feed,
            [(1, 300), (2, 200), (3, 50), (4, 40), (5, 1)].map(|(id, age)| (id, now - hours(age))),
        );

        feed.cli(&command).assert_status(0).says(&["total - - 3 - 1 ", "cannot tell beforehand: bytes, API calls"]);
        add_stored_at_once(&feed, (10..3000).map(|id| (id, now - hours(30) + secs(1) * id)));
        feed.api.traffic().clear_requests();
        feed.cli(&command).assert_status(0).says(&["+ - ", "crm is not counted in full", "would go to the quarantine"]);

        assert!(feed.requests().len() <= 25);
        assert_nothing_sent_or_stored(&feed);
    }
}

#[test]
fn a_dry_run_fails_where_the_backfill_would() {
    let feed = Feed::in_real_time(Storage::Folders, by_time());
    feed.api.traffic().fault_every(is_listing, Fault::status(403, "not for you"));

    feed.cli(&["backfill", KEY, "--from", "1d", "--dry-run"]).assert_status(1).says(&["403"]);
}
