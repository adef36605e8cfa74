//! Inputs at which time, requests or reads once grew faster than the job. `tests/bench page` measures memory.

mod blobs;
mod pages;

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;
use tidemark_core::config::Config;
use tidemark_core::engine::Event;
use tidemark_core::net::Runtime;
use tidemark_core::storage::store::MemoryStore;
use tidemark_standins::api::{Item, Order, Paging, Settings};
use tidemark_standins::salesforce::csv_file;
use tidemark_tests::world::{AMPLE, Outcomes, World, days, hours, mins};

pub(crate) use self::blobs::CountedBlobs;
use crate::elf::{Files, ID, logins};
use crate::http_api::feed::{Feed, KEY, by_id, by_time};

fn counting_only(world: &World) {
    let settings = tidemark_standins::loki::Settings::without_rate_limits();
    world.loki.configure(|loki| {
        *loki = tidemark_standins::loki::Settings { keep: tidemark_standins::loki::Keep::Counts, ..settings }
    });
}

#[test]
fn an_unsorted_day_with_a_label_of_twenty_values_takes_few_pushes() {
    let values = Vec::from_iter((0..20).map(|value| format!("v{value}")));
    let world = World::new(&logins(&format!("labels: {{KIND: {values:?}}}")));
    counting_only(&world);
    let (start, padding, mut random) = (world.now() - hours(27), "x".repeat(600), fastrand::Rng::with_seed(1));
    let row = |id: u32| {
        let time = start + SignedDuration::from_millis(random.i64(0..86_400_000));
        [id.to_string(), format!("{time:.3}"), values[random.usize(..20)].clone(), padding.clone()]
    };
    world.add_text(2, csv_file(&[ID, "TIMESTAMP_DERIVED", "KIND", "MESSAGE"], (0..100_000).map(row)));

    assert_eq!(world.run().assert_caught_up().delivered(), 100_000);

    let pushes = world.loki.traffic().requests().len();
    assert!(pushes <= 5000, "{pushes}");
}

#[test]
fn the_sweep_of_an_api_that_cannot_stop_takes_as_many_requests_as_the_first_read() {
    let api = Settings { paging: Paging::Token, order: Order::NewestFirst, page_size: 5000, ..by_time() };
    let feed = Feed::new(api).with(json!({"order": "newest_first"}));
    counting_only(&feed);
    feed.api.generate(200_000, feed.now() - mins(50), SignedDuration::from_millis(10));
    assert_eq!(feed.poll(), 200_000);
    let first_read = feed.requests().len();

    assert_eq!(feed.poll_after(mins(70)), 0);

    let sweep = feed.requests().len() - first_read;
    assert!((first_read..first_read + 3).contains(&sweep), "{sweep} after {first_read}");
}

#[test]
fn a_replay_of_one_object_reads_no_other_but_for_its_feeds_flag() {
    for transforms in [json!(null), json!([{"action": "mask", "fields": ["user"]}])] {
        let mut feed = Feed::new(by_id()).with(json!({"transforms": []})).with(json!({"transforms": transforms}));
        let (blobs, runtime) =
            (Arc::new(CountedBlobs::default()), Runtime::system().with_clock(Arc::new(feed.clock().clone())));
        let app = tidemark::app(runtime).with_storage(Arc::new(MemoryStore::default()), blobs.clone());
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let config = |feed: &Feed| Config::parse("tidemark.yaml", feed.config_text().as_bytes()).unwrap();
        feed.config["loki"]["max_age"] = json!("1h");
        for id in 1..=30 {
            feed.api.add(Item::new(id, feed.now() - days(1)));
            executor.block_on(Box::pin(app.run(&config(&feed), &Event::new(KEY, None), feed.now() + AMPLE))).unwrap();
        }
        feed.config["loki"]["max_age"] = json!("2d");
        let objects = executor.block_on(app.quarantine_list(&config(&feed))).unwrap();
        assert_eq!(objects.len(), 30);
        blobs.take_reads("items/");

        let replayed =
            executor.block_on(Box::pin(app.quarantine_replay(&config(&feed), &[objects[7].id.clone()]))).unwrap();

        assert_eq!(replayed[0].delivered, 1);
        assert!(blobs.take_reads("items/") <= 3);
    }
}
