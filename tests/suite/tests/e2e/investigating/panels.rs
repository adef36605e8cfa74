//! The panels of common fields, evaluated over what was sent.

use std::collections::BTreeMap;

use tidemark_tests::world::{World, mins};

use super::{ANN, okta_event, ship_json, week};
use crate::deployment::grafana::panel;
use crate::deployment::logql::Node;

fn with_okta() -> World {
    let world = week("", |_| {});
    let event = |action, result| okta_event(world.now() - mins(2), "00u1", "ann@example.com", action, result);
    let others = [event("user.session.start", "CHALLENGE"), event("user.account.update_password", "FAILURE")];
    ship_json(&world, &["okta"], &[&others[..], &[event("user.session.start", "FAILURE")]].concat());
    world
}

fn by_event_type(world: &World, query: String) -> Vec<String> {
    let mut counts = BTreeMap::<String, u64>::new();
    for (labels, count) in Node::parse_each(&[query])[0].evaluate(&world.loki.entries(), world.now()) {
        *counts.entry(labels["event_type"].clone()).or_default() += count;
    }
    counts.iter().map(|(event_type, count)| format!("{event_type} {count}")).collect()
}

#[test]
fn failed_logins_are_counted_for_each_log_and_no_prompt_is_one() {
    let world = with_okta();
    for title in ["Failed logins", "Failed logins by user", "Failed logins by address"] {
        let counts = by_event_type(&world, panel("tidemark-logins", title, &[]));
        assert_eq!(counts, ["Login 1", "LoginHistory 1", "okta 1"], "{title}");
    }
    assert_eq!(by_event_type(&world, panel("tidemark-logins", "Logins", &[])), ["Login 2", "LoginHistory 1", "okta 1"]);
}

#[test]
fn investigate_finds_a_user_or_an_address_in_every_log_and_nobody_until_one_is_typed() {
    let world = with_okta();
    let found = |title, typed: &[(&str, &str)]| by_event_type(&world, panel("tidemark-investigate", title, typed));
    let ann = [("who", "ANN@example.com"), ("also", ANN)];

    for title in ["Names and ids", "Actions"] {
        assert_eq!(found(title, &ann), ["Login 1", "LoginHistory 1", "ReportExport 1", "SetupAuditTrail 1", "okta 3"]);
        assert!(found(title, &[]).is_empty() && found(title, &[("who", ".*")]).is_empty());
    }
    assert_eq!(found("Timeline", &ann), ["okta 3"]);
    assert_eq!(found("Failures", &ann), ["LoginHistory 1", "okta 2"]);
    assert_eq!(found("Addresses", &[("who", "203.0.113.7")]), ["Login 2", "LoginHistory 1"]);
}
