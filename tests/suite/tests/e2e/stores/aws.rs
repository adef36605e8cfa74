//! AWS's services when they throttle, conflict or hang.

use std::sync::{Arc, OnceLock};

use jiff::SignedDuration;
use serde_json::{Value, json};
use tidemark_standins::salesforce::LogFile;
use tidemark_standins::{Ending, Fault, Hook, Reply, Request, Traffic, any_request};
use tidemark_tests::aws::{Aws, dynamodb_error, is_call, s3_conflict};
use tidemark_tests::world::{Checkpoints, Outcomes, Storage, World, days, mins, secs};

use crate::elf::{Files, ID, LOGIN, csv, logins, source};

fn tapped(sources: &str) -> (World, Arc<Traffic>) {
    let mut world = World::new(sources).stored_in(Storage::Aws);
    let aws = world.tap_aws();
    (world, aws)
}

/// Throttles an action for `length`, from its next call on.
fn throttle(
    world: &World,
    aws: &Traffic,
    (action, code): (&'static str, &'static str),
    length: SignedDuration,
) -> Hook {
    let (clock, since) = (world.clock().clone(), OnceLock::new());
    aws.intercept(move |request| {
        let is_throttled = is_call(action)(request) && clock.now() < *since.get_or_init(|| clock.now()) + length;
        is_throttled.then(|| dynamodb_error(code, "slow down"))
    })
}

/// Never answers, and lets three seconds pass.
fn hang(world: &World) -> Fault {
    let clock = world.clock().clone();
    Fault::alter(move |reply| {
        reply.ending = Ending::Silent;
        clock.advance(secs(3));
    })
}

#[test]
fn a_run_outlasts_six_seconds_of_throttling_at_any_call_and_gives_the_lease_back() {
    for call in [
        ("PutItem", "ProvisionedThroughputExceededException"),
        ("UpdateItem", "ThrottlingException"),
        ("BatchGetItem", "RequestLimitExceeded"),
    ] {
        let (world, aws) = tapped(&source("event_types: [Login, API]"));
        let file = world.add_hourly("Login", 3, 10);
        let throttling = throttle(&world, &aws, call, secs(6));

        world.begin(mins(7)).finish().assert_caught_up();

        assert!(throttling.hits() > 3, "{call:?}");
        assert_eq!(world.checkpoints.get(LOGIN)["lease_owner"], Value::Null);
        assert_eq!(world.run().assert_caught_up().delivered(), 0);
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn throttling_that_outlasts_the_run_ends_it_in_time_and_names_the_remedy() {
    let (world, aws) = tapped(&logins(""));
    let deadline = world.now() + secs(10);
    throttle(&world, &aws, ("PutItem", "ThrottlingException"), mins(1));

    let error = world.begin(secs(10)).try_finish().unwrap_err();

    assert!(error.to_string().contains("capacity"), "{error}");
    assert!((deadline - secs(2)..deadline).contains(&world.now()), "{}", world.now());
}

#[test]
fn a_commit_that_is_refused_for_good_still_frees_the_lease_and_stores_why() {
    let (world, aws) = tapped(&logins(""));
    let file = world.add_hourly("Login", 3, 10);
    let too_large = dynamodb_error("ValidationException", "Item size has exceeded the maximum allowed size");
    aws.fault_next(1, is_call("PutItem"), too_large);

    world.run().assert_failed("400 KB");

    let item = world.checkpoints.get(LOGIN);
    assert!(item["lease_owner"].is_null() && item["cursor"].is_null() && item["consecutive_failures"] == 1, "{item}");
    assert!(item["last_error"].as_str().unwrap().contains("400 KB"), "{item}");
    world.run().assert_caught_up();
    world.assert_shows(&[&file]);
}

#[test]
fn the_monitor_and_the_state_commands_outlast_throttling() {
    let (world, aws) = tapped(&logins(""));
    world.run().assert_caught_up();
    let hooks = ["Scan", "PutItem"].map(|action| throttle(&world, &aws, (action, "ThrottlingException"), secs(6)));

    world.call(async |app, config| app.state_set(config, LOGIN, "2026-07-01T00:00:00Z").await).unwrap();
    throttle(&world, &aws, ("Scan", "ThrottlingException"), secs(6));

    assert!(world.call(async |app, config| app.health(config).await).unwrap().healthy);
    assert!(hooks.iter().all(|hook| hook.hits() > 3));
    assert_eq!(world.checkpoints.cursor(LOGIN)["last_created"], "2026-07-01T00:00:00Z");
}

#[test]
fn keys_that_stay_unprocessed_are_asked_for_after_pauses_and_not_for_ever() {
    let (world, aws) = tapped(&logins(""));
    let Checkpoints::Table(table) = &world.checkpoints else { unreachable!() };
    let keys = json!({table.name(): {"Keys": [{"pk": {"S": LOGIN}}]}});
    let unprocessed = Fault::answer(Reply::json(200, &json!({"Responses": {}, "UnprocessedKeys": keys})));
    let set = || world.call(async |app, config| app.state_set(config, LOGIN, "2026-07-01T00:00:00Z").await);

    aws.fault_next(5, is_call("BatchGetItem"), unprocessed.clone());
    set().unwrap();
    let for_ever = aws.fault_every(is_call("BatchGetItem"), unprocessed);

    assert!(set().unwrap_err().to_string().contains("unprocessed"));
    assert!(for_ever.hits() < 60, "{} calls", for_ever.hits());
}

#[test]
fn an_empty_200_is_neither_a_new_checkpoint_nor_an_empty_table() {
    let (world, aws) = tapped(&logins(""));
    world.add_hourly("Login", 3, 10);
    aws.fault_every(any_request, Fault::answer(Reply::empty(200)));

    let errors =
        [world.invoke("elf", None).unwrap_err(), world.call(async |app, it| app.health(it).await).unwrap_err()];

    assert!(errors.iter().all(|error| error.to_string().contains("not DynamoDB's")), "{errors:?}");
    world.assert_shows(&[]);
}

#[test]
fn a_conflict_in_s3_is_tried_again() {
    let (world, aws) = tapped(&logins(""));
    world.add_text(3, csv(&[("ancient", world.now() - days(9), "")]));
    let conflicts = aws.fault_next(4, |request: &Request| request.method() == "PUT", s3_conflict());

    assert_eq!(world.run().assert_caught_up().quarantined(), 1);

    assert_eq!((conflicts.hits(), world.quarantine.values(ID)), (4, vec!["ancient".to_owned()]));
}

#[test]
fn a_read_of_a_secret_that_hangs_is_tried_again_inside_a_short_run() {
    for (kind, action) in [("aws-sm", "GetSecretValue"), ("aws-ssm", "GetParameter")] {
        let (mut world, aws) = tapped(&logins(""));
        let (file, secret) = (world.add_hourly("Login", 3, 3), world.salesforce.settings().client_secret);
        let moto = Aws::connect();
        let name = if kind == "aws-sm" { moto.create_secret(&secret) } else { moto.create_parameter(&secret) };
        world.config["orgs"]["prod"]["client_secret"] = json!(format!("${{{kind}:{name}}}"));
        let hung = aws.fault_next(1, is_call(action), hang(&world));

        world.begin(secs(10)).finish().assert_caught_up();

        assert_eq!(hung.hits(), 1);
        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_read_of_the_config_that_hangs_is_tried_again_and_given_up_in_time() {
    let (world, aws) = tapped(&logins(""));
    let bucket = Aws::connect().create_bucket();
    bucket.put("tidemark.yaml", world.config_text());
    let origin = format!("s3://{}/tidemark.yaml", bucket.name());
    let load = |budget| world.call(async |app, _| app.load_config_by(&origin, world.now() + budget).await.map(drop));

    aws.fault_next(1, any_request, hang(&world));
    load(secs(10)).unwrap();
    aws.fault_every(any_request, hang(&world));

    assert!(load(secs(6)).unwrap_err().to_string().contains("before the deadline"));
}

#[test]
fn a_secret_that_is_slower_than_the_first_try_is_read_by_the_next() {
    let (mut world, aws) = tapped(&logins(""));
    let name = Aws::connect().create_secret(&world.salesforce.settings().client_secret);
    world.config["orgs"]["prod"]["client_secret"] = json!(format!("${{aws-sm:{name}}}"));
    let clock = world.clock().clone();
    let slow = aws.fault_every(is_call("GetSecretValue"), Fault::alter(move |_| clock.advance(secs(4))));

    world.run().assert_caught_up();

    assert!(slow.hits() <= 2);
}

#[test]
fn a_200_that_is_not_s3s_stores_nothing() {
    let (world, aws) = tapped(&logins(""));
    let rows = csv(&[("old", world.now() - days(30), "")]);
    world.salesforce.add_file(LogFile::hourly("Login", world.hour(3), rows).created(world.hour(1)));
    let filter = aws.fault_every(|request| request.method() == "PUT", Fault::answer(Reply::empty(200)));
    world.run().assert_failed("no ETag");
    filter.remove();

    assert_eq!(world.run().assert_caught_up().quarantined(), 1);

    assert_eq!(world.quarantine.objects().len(), 1);
}
