//! A name in `event_types` that the org does not know.

use tidemark_core::engine::Outcome;
use tidemark_standins::salesforce::{api_error, is_describe, is_query};
use tidemark_standins::{Fault, Request, RequestExt};
use tidemark_tests::world::{Outcomes, World, days, mins};

use super::org::Org;
use crate::elf::{Files, source};

#[test]
fn a_mistyped_event_type_fails_and_names_the_real_one_and_the_others_flow() {
    for refuses_the_name in [false, true] {
        let world = World::new(&source("event_types: [Logins, API]"));
        let file = world.add_hourly("API", 3, 3);
        let names_it = move |request: &Request| {
            refuses_the_name && is_query(request) && request.param("q").is_some_and(|query| query.contains("Logins"))
        };
        let refusal =
            api_error(400, "INVALID_QUERY_FILTER_OPERATOR", "bad value for restricted picklist field: Logins");
        world.salesforce.traffic().fault_every(names_it, Fault::answer(refusal));

        for _ in 0..2 {
            let reply = world.run();
            let (mistyped, other) = (reply.feed("elf:Logins"), reply.feed("elf:API"));
            assert_eq!((mistyped.outcome, other.outcome), (Outcome::Failed, Outcome::CaughtUp));
            assert!(mistyped.error.as_ref().unwrap().contains("did you mean `Login`"), "{reply:?}");
            world.advance(mins(15));
        }

        world.assert_delivered_once(&[&file]);
    }
}

#[test]
fn a_quiet_type_stays_healthy_and_is_looked_up_once() {
    type Doubt = fn(&World);
    let cases: [(&str, Doubt); 4] = [
        ("Login, report", |_| {}),
        ("Logins", |world| world.salesforce.configure(|settings| settings.event_types.clear())),
        ("Logins", |world| drop(world.salesforce.traffic().fault_every(is_describe, Fault::status(404, "no")))),
        ("Novelty", |world| drop(world.add_hourly("Novelty", 10 * 24, 3))),
    ];
    for (names, doubt) in cases {
        let mut world = World::new(&source(&format!("event_types: [{names}]")));
        doubt(&world);
        world.poll();
        world.salesforce.traffic().clear_requests();

        for _ in 0..3 {
            world.restart();
            world.poll();
        }

        let requests = world.salesforce.traffic().requests();
        assert!(!requests.iter().any(|request| request.path.ends_with("/describe")) && world.flags().is_empty());
    }
}

#[test]
fn a_picklist_that_was_empty_is_asked_again() {
    let world = World::new(&source("event_types: [Logins]"));
    world.salesforce.configure(|settings| settings.event_types.clear());
    world.poll();
    world.salesforce.configure(|settings| settings.event_types.push("Login"));
    world.advance(days(2));

    world.run().assert_failed("`Login`");
}

#[test]
fn the_doctor_fails_a_mistyped_event_type_and_not_a_quiet_one() {
    for (names, status) in [("Logins", 1), ("Login", 0)] {
        let world = World::in_real_time(&source(&format!("event_types: [{names}]")));

        let doctor = world.cli(&["doctor"]).assert_status(status);

        assert_eq!(doctor.stdout.contains("`Login`?"), status == 1, "{}", doctor.stdout);
    }
}
