//! The shipped queries, as they stand when they are opened, against what was sent.

use serde_json::json;
use tidemark_standins::loki::Entry;
use tidemark_standins::salesforce::Record;
use tidemark_tests::world::{World, mins};

use crate::deployment::grafana::{Query, queries};
use crate::deployment::logql::Node;
use crate::elf::Files;

fn parsed(is_wanted: impl Fn(&Query) -> bool) -> Vec<Node> {
    let texts: Vec<_> = queries().into_iter().filter(is_wanted).map(|query| query.text).collect();
    assert!(!texts.is_empty());
    Node::parse_each(&texts)
}

/// Login files, LoginHistory and the monitor's lines.
fn sent(labels: serde_json::Value) -> Vec<Entry> {
    let mut world = World::in_real_time(
        "elf: {type: eventlogfile, event_types: ['*']}\nhistory: {type: eventlog_objects, objects: [LoginHistory]}",
    );
    world.config["loki"]["labels"] = labels;
    world.add_hourly("Login", 3, 4);
    world.salesforce.insert_all("LoginHistory", (0..4).map(|_| Record::at(world.now() - mins(20))));
    for source in ["elf", "history"] {
        world.invoke(source, None).unwrap();
    }
    world.deploy("tidemark-monitor", 60).invoke(json!({}));
    world.loki.entries()
}

#[test]
fn alerts_and_dashboards_follow_any_labels() {
    let names = ["job", "service_name", "app", "feed", "flags", "org_name", "status", "user", "value"];
    let entries = sent(names.into_iter().map(|name| (name, "audit")).collect());

    for query in parsed(|query| query.text.contains("\"monitor\"") || query.text.contains("\"Login\"")) {
        for selector in query.find("Selector") {
            assert!(
                entries.iter().any(|entry| selector.accepts(&entry.labels)),
                "nothing is selected by {}",
                query.text
            );
        }
        // Loki would keep the label's value, and give the field another name.
        for (name, _) in query.pairs("LabelExtractionExpression") {
            assert!(!names.contains(&name), "the label {name} hides a field in {}", query.text);
        }
    }
}

#[test]
fn no_panel_adds_up_several_sources() {
    for query in parsed(|query| query.text.contains("source=~") && query.text.contains("count_over_time")) {
        assert!(query.find("Grouping")[0].text.contains("source, event_type"), "{}", query.text);
    }
}

#[test]
fn a_resend_changes_no_figure_of_an_alert_or_of_a_feeds_health() {
    for query in parsed(|query| query.is_alert || query.text.contains("\"monitor\"")) {
        assert!(!query.counts_a_resend(), "{}", query.text);
    }
}
