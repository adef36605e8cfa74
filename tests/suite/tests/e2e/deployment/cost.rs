//! The audit's requests, as `docs/cost.md` counts them.

use std::collections::BTreeMap;

use serde_json::json;
use tidemark_standins::salesforce::Record;
use tidemark_tests::aws::Aws;
use tidemark_tests::world::{AMPLE, Storage, World, hours, mins};

const SOURCE: &str = "history: {type: eventlog_objects, objects: [LoginHistory]}";

/// The requests of one run, by kind, for a feed that has had a record in each hour since before the oldest age.
fn requests_of_a_run(mut world: World) -> BTreeMap<String, u32> {
    let traffic = world.tap_aws();
    for hour in 0..56 {
        world.advance(hours(1));
        world.salesforce.insert("LoginHistory", Record::at(world.now() - mins(15)));
        world.run();
        traffic.clear_requests();
        // The first catches up.
        if hour >= 54 {
            let deadline = world.now() + AMPLE;
            world.call(async |app, config| Box::pin(app.audit_as_due(config, &["history"], deadline)).await).unwrap();
        }
    }
    let mut counts = BTreeMap::new();
    for request in traffic.requests() {
        let kind = match request.headers.get("x-amz-target").and_then(|it| it.to_str().unwrap().split_once('.')) {
            Some((_, action)) => action,
            None if request.query.iter().any(|(name, _)| name == "list-type") => "LIST",
            None => request.method.as_str(),
        };
        *counts.entry(kind.to_owned()).or_default() += 1;
    }
    counts
}

#[test]
fn a_run_that_finds_nothing_missing_makes_the_requests_that_are_counted() {
    let counts = requests_of_a_run(World::new(SOURCE).stored_in(Storage::Aws));

    // The POST asks STS who it is.
    assert_eq!(json!(counts), json!({"Scan": 1, "BatchGetItem": 3, "PutItem": 1, "PUT": 1, "POST": 1}));
}

#[test]
fn an_archive_adds_only_reads() {
    let (mut world, aws) = (World::new(SOURCE).stored_in(Storage::Aws), Aws::connect());
    let url = format!("s3://{}", aws.create_bucket().name());
    world.config["archive"] = json!({"url": url, "kms_key": aws.create_signing_key()});

    let mut counts = requests_of_a_run(world);

    let gets = counts.remove("GET").unwrap();
    assert!(gets <= 32, "{gets}");
    let rest = json!({"Scan": 1, "BatchGetItem": 3, "PutItem": 1, "PUT": 1, "POST": 1, "LIST": 1, "GetPublicKey": 1});
    assert_eq!(json!(counts), rest);
}
