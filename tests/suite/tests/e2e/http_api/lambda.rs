//! The real function binary, under AWS's emulator.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tidemark_standins::Fault;
use tidemark_standins::api::{Order, Paging, Settings, Vendor, is_listing};
use tidemark_standins::loki::{self, Keep};
use tidemark_tests::process::peak_rss_bytes;
use tidemark_tests::world::{Storage, mins, secs, wait_until};

use super::feed::{Feed, KEY, by_id, by_time, oauth2};

const FUNCTION: &str = "tidemark-http";

fn event() -> Value {
    json!({"source": KEY})
}

fn caught_up(delivered: u64) -> Value {
    let feed = json!({"key": KEY, "outcome": "caught_up", "delivered": delivered, "quarantined": 0, "error": null});
    json!({"source": KEY, "feeds": [feed]})
}

#[test]
fn the_function_delivers_and_a_second_invocation_sends_nothing() {
    for (api, logins) in [(Settings { auth: oauth2(false), ..by_time() }, 1), (Vendor::Okta.settings(), 0)] {
        let feed = Feed::in_real_time(Storage::Aws, api);
        feed.add(1..=60, mins(30), secs(1));
        let function = feed.deploy(FUNCTION, 120);

        for delivered in [60, 0] {
            assert_eq!(function.invoke(event()), caught_up(delivered));
        }

        feed.assert_delivered_once(1..=60);
        assert_eq!(feed.api.access_tokens().len(), logins);
    }
}

#[test]
fn cold_functions_keep_a_feed_held_and_send_its_wild_record_once() {
    let feed = Feed::in_real_time(Storage::Aws, by_id());
    for (id, outcome) in [(100, "caught_up"), (999_999_999, "held"), (101, "held")] {
        feed.add_at(id, feed.now());

        let reply = feed.deploy(FUNCTION, 120).invoke(event());

        assert_eq!((&reply["feeds"][0]["outcome"], &reply["feeds"][0]["delivered"]), (&json!(outcome), &json!(1)));
    }
    feed.assert_delivered_once([100, 101, 999_999_999]);
}

#[test]
fn sigkill_of_the_function_inside_a_newest_first_pass_loses_nothing() {
    let feed =
        Feed::in_real_time(Storage::Aws, Settings { paging: Paging::Token, order: Order::NewestFirst, ..by_time() });
    feed.add(1..=100, mins(30), secs(1));
    // Quick pages would wait for the next, to share its push.
    feed.api.traffic().fault_nth(2, is_listing, Fault::delay(Duration::from_secs(1)));
    let silence = feed.api.traffic().fault_nth(3, is_listing, Fault::never_reply());
    let function = feed.deploy(FUNCTION, 200);

    let killed = thread::scope(|scope| {
        let invocation = scope.spawn(|| function.invoke(event()));
        wait_until("a page is committed", || silence.hits() == 1 && feed.checkpoints.cursor(KEY)["pass"].is_object());
        function.kill_function();
        invocation.join().unwrap()
    });

    assert_eq!(killed["errorType"], "Runtime.ExitError", "{killed}");
    // Spares the test the minutes that are left of the lease.
    feed.checkpoints.set(KEY, "lease_until", feed.now().as_millisecond() - 1);
    // The kill may fall before the second page's commit or after it.
    let reply = function.invoke(event());
    assert!([caught_up(50), caught_up(75)].contains(&reply), "{reply}");
    feed.assert_shows(1..=100);
}

#[test]
fn a_backlog_of_200_000_items_is_delivered_within_128_mb() {
    let feed = Feed::in_real_time(Storage::Aws, Settings { page_size: 5000, ..by_time() });
    feed.loki.configure(|it| *it = loki::Settings { keep: Keep::Hashes, ..loki::Settings::without_rate_limits() });
    feed.api.generate(200_000, feed.now() - mins(50), secs(1) / 100);
    let function = feed.deploy(FUNCTION, 900);

    assert_eq!(function.invoke(event()), caught_up(200_000));

    assert_eq!(feed.loki.stored_count(), 200_000);
    let peak = peak_rss_bytes(function.function_pid().unwrap()).unwrap();
    assert!(peak < 128_000_000, "{peak} bytes were resident");
}
