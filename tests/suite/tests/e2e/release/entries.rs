//! Loki hides a resend only if its time, labels and line are the same, and users' queries rest on them too.

use serde_json::{Value, json};
use tidemark_tests::world::Outcomes;

use super::cases::CASES;
use super::frozen::{assert_frozen, for_each};
use super::log::{Log, backlog};

#[test]
fn every_sort_of_source_gives_the_entries_that_the_release_gave() {
    for_each(CASES.iter().map(|case| case.name), |name| {
        let (world, log) = Log::alone(name);
        let count = if log.case.settings.contains("sample") { 12 } else { 3 };
        log.add(&backlog(log.case, 1..=count, world.now()));

        world.run().assert_caught_up();

        let entries = world.loki.entries().into_iter().map(|mut it| {
            // The changelog has this change. A status that tells of a failure made it a warning before.
            if name.starts_with("anomaly") && matches!(it.json()["Status"].as_str(), None | Some("Success")) {
                assert_eq!(it.metadata.insert("level".into(), "info".into()).unwrap(), "warn");
            }
            json!({"timestamp": it.timestamp.to_string(), "labels": *it.labels, "metadata": it.metadata, "line": it.line})
        });
        assert_frozen(&format!("entries/{name}.jsonl"), &entries.collect::<Vec<Value>>());
    });
}
