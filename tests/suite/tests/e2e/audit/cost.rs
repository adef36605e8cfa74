//! The calls of a day of the schedule, as `docs/audit.md` gives them.

use tidemark_standins::salesforce::{CsvFixture, LogFile, Record};
use tidemark_tests::world::{Outcomes, World, hours};

use super::Auditing;
use crate::elf::{Files, source};

/// Of the fourth day: the calls to Salesforce, and the queries to Loki. `add` gives each hour its records.
fn daily_cost(sources: &str, add: impl Fn(&World)) -> (u64, usize) {
    let (world, mut cost) = (World::new(sources), (0, 0));
    for hour in 0..4 * 24 {
        add(&world);
        world.advance(hours(1));
        world.run().assert_caught_up();
        world.salesforce.reset_usage();
        let (queries, audit) = (world.loki.queries().len(), world.audit_as_due());
        assert!(audit.feeds.iter().all(|feed| feed.counts.missing == 0), "{audit:#?}");
        if hour >= 3 * 24 {
            cost = (cost.0 + world.salesforce.usage().api_calls, cost.1 + world.loki.queries().len() - queries);
        }
    }
    cost
}

#[test]
fn an_object_with_a_row_in_every_hour() {
    let costs = ["LoginHistory", "LoginEvent"].map(|object| {
        let sources = format!("sf: {{type: eventlog_objects, objects: [{object}]}}");
        daily_cost(&sources, |world| _ = world.salesforce.insert(object, Record::at(world.now())))
    });

    assert_eq!(costs, [(96, 24 + 48); 2]);
}

#[test]
fn event_types_with_a_file_in_every_hour_and_a_daily_file() {
    let cost = |types: &[&str]| {
        daily_cost(&source("event_types: ['*']"), |world| {
            for event_type in types {
                world.add_fresh(event_type, 2, 1);
                if world.hour(6) == world.day(0) {
                    let rows = CsvFixture::new(event_type, world.day(1) + hours(23), hours(1), 1);
                    world.salesforce.add_file(LogFile::daily(event_type, world.day(1), rows));
                }
            }
        })
    };

    assert_eq!([cost(&["Login"]), cost(&["Login", "API"])], [(25 + 49, 24 + 25), (25 + 2 * 49, 24 + 2 * 25)]);
}
