//! `api_reserve`: polling pauses before an org's daily quota is used up.

use serde_json::{Value, json};
use tidemark_core::engine::Outcome;
use tidemark_core::operate::Flag;
use tidemark_standins::salesforce::{self, ApexLog, Record};
use tidemark_tests::world::{Outcomes, World, hours, mins};

use super::operator::{Operator, Says};
use crate::elf::{Files, LOGIN, logins};

/// The org has 1,000 calls a day, of which others have used `used`.
fn limit(world: &mut World, reserve: Value, used: u64) {
    world.config["orgs"]["prod"]["api_reserve"] = reserve;
    world.salesforce.configure(|settings| (settings.daily_api_limit, settings.api_calls_by_others) = (1000, used));
}

#[test]
fn a_poll_stops_at_the_reserve_and_resumes_with_nothing_lost_skipped_or_repeated() {
    for reserve in [json!(200), json!("20%")] {
        let mut world = World::new(&logins("skip_after_failures: 1, skip_after: 0"));
        let files: Vec<_> = (3..13).map(|hours_ago| world.add_hourly("Login", hours_ago, 5)).collect();
        limit(&mut world, reserve, 795);

        assert_eq!(world.run().assert_all(Outcome::Paused).delivered(), 20);
        assert_eq!(world.salesforce.usage().api_calls, 5);
        for calls in 6..10 {
            world.advance(mins(5));
            assert_eq!(world.run().assert_all(Outcome::Paused).delivered(), 0);
            assert_eq!((world.salesforce.usage().api_calls, world.flags(LOGIN)), (calls, vec![Flag::Paused]));
        }

        world.salesforce.restore_quota();
        world.run().assert_caught_up();
        world.assert_delivered_once(&files.iter().collect::<Vec<_>>());
        assert_eq!(world.flags(LOGIN), []);
    }
}

#[test]
fn wildcards_objects_and_apex_logs_pause_too_and_lose_nothing() {
    for settings in [
        "eventlogfile, event_types: ['*']",
        "eventlog_objects, objects: [SetupAuditTrail]",
        "eventlog_objects, objects: [LoginEvent]",
        "apexlog",
    ] {
        println!("{settings}");
        let mut world = World::new(&format!("only: {{type: {settings}}}"));
        let time = world.now() - mins(30);
        world.add_hourly("Login", 3, 1);
        world.salesforce.add_apex_log(ApexLog::new(time, "text"));
        for object in ["SetupAuditTrail", "LoginEvent"] {
            world.salesforce.insert(object, Record::at(time));
        }
        limit(&mut world, json!(200), 900);

        for _ in 0..3 {
            world.salesforce.reset_usage();
            assert!(world.run().feeds.iter().any(|feed| feed.outcome == Outcome::Paused));
            assert_eq!(world.salesforce.usage().api_calls, 1);
            assert!(world.health().feeds.iter().any(|feed| feed.flags.contains(&Flag::Paused)));
            world.advance(hours(1));
        }

        world.salesforce.restore_quota();
        world.run().assert_caught_up();
        assert_eq!((world.loki.accepted_count(), world.health().healthy), (1, true));
    }
}

#[test]
fn one_orgs_pause_is_shown_by_status_and_stops_no_other_org() {
    let mut world = World::in_real_time("elf: {type: eventlogfile, org: prod, event_types: [Login]}");
    world.sources += "\ntrial: {type: eventlogfile, org: sandbox, event_types: [Login]}";
    world.add_org("sandbox", salesforce::Settings::org(2));
    world.add_hourly("Login", 3, 5);
    limit(&mut world, json!("20%"), 900);

    world.cli(&["run"]).assert_status(0).says(&["elf:Login paused", "trial:Login caught_up"]);

    world.cli(&["status"]).assert_status(1).says(&["elf:Login: paused the org has used 901 of 1000", "keeps 200"]);
}

#[test]
fn a_reserve_that_is_no_count_or_share_is_a_config_error() {
    let mut world = World::in_real_time(&logins(""));
    for reserve in [json!("100%"), json!(-5), json!("plenty")] {
        limit(&mut world, reserve, 0);
        world.cli(&["check"]).assert_status(2).says(&["neither a count of calls nor a share"]);
    }
}
