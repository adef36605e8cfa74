//! Compares the alarms and the CloudWatch dashboard with the metrics that the monitor printed.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tidemark_core::operate::Flag;

use super::applied::{Applied, embedded, list, text};

/// The namespace, the name, and then each dimension with its value, as a dashboard writes it.
type Metric = Vec<String>;

fn emitted(log: &str) -> BTreeSet<Metric> {
    let mut metrics = BTreeSet::new();
    for event in log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        for directive in list(&event["_aws"]["CloudWatchMetrics"]) {
            for (dimensions, metric) in list(&directive["Dimensions"])
                .into_iter()
                .flat_map(|set| list(&directive["Metrics"]).into_iter().map(move |metric| (set, metric)))
            {
                let pairs = list(dimensions).into_iter().flat_map(|name| [name, &event[text(name)]]);
                metrics.insert(owned([&directive["Namespace"], &metric["Name"]].into_iter().chain(pairs)));
            }
        }
    }
    // Each of these is sent only while it is raised, beside the heartbeat.
    let namespace = metrics.iter().find(|metric: &&Metric| metric[1] == "Heartbeat").unwrap()[0].clone();
    let flags = BTreeSet::from_iter(Flag::ALL.iter().map(|flag| vec![namespace.clone(), format!("Flag{flag:?}")]));
    assert!(!flags.is_disjoint(&metrics), "no flag was raised");
    &metrics | &flags
}

fn of_lambda(applied: &Applied, names: &[&str]) -> BTreeSet<Metric> {
    let functions = applied.all("aws_lambda_function").into_iter().map(|function| text(&function["function_name"]));
    let metric = |name, function| ["AWS/Lambda", name, "FunctionName", function].map(str::to_owned).into();
    functions.flat_map(|function| names.iter().map(move |name| metric(name, function))).collect()
}

fn owned<'a>(parts: impl IntoIterator<Item = &'a Value>) -> Metric {
    parts.into_iter().map(|part| text(part).to_owned()).collect()
}

/// There is one alarm for each flag, for the heartbeat and for each function's errors and dropped ticks, and no other.
pub(super) fn assert_alarms_match(applied: &Applied, monitor_log: &str) {
    let mut watched = BTreeSet::new();
    for alarm in applied.all("aws_cloudwatch_metric_alarm") {
        let dimensions = alarm["dimensions"].as_object().into_iter().flatten();
        let dimensions = dimensions.flat_map(|(name, value)| [name.clone(), text(value).to_owned()]);
        watched.insert(owned([&alarm["namespace"], &alarm["metric_name"]]).into_iter().chain(dimensions).collect());

        assert_eq!(alarm["alarm_actions"], json!([applied.only("aws_sns_topic")["arn"]]));
        let rule = json!([alarm["comparison_operator"], alarm["threshold"], alarm["treat_missing_data"]]);
        if alarm["metric_name"] == "Heartbeat" {
            assert_eq!(rule, json!(["LessThanThreshold", 1, "breaching"]));
        } else {
            let without_data = if alarm["metric_name"] == "Errors" { "ignore" } else { "notBreaching" };
            assert_eq!(rule, json!(["GreaterThanThreshold", 0, without_data]));
        }
    }
    let of_deployment = emitted(monitor_log).into_iter().filter(|metric| metric.len() == 2);
    let mut of_functions = of_lambda(applied, &["AsyncEventsDropped", "Errors"]);
    of_functions.retain(|metric| metric[1] == "Errors" || metric[3] != "tidemark-monitor");
    assert_eq!(watched, of_deployment.chain(of_functions).collect::<BTreeSet<Metric>>());
}

pub(super) fn assert_dashboard_matches(applied: &Applied, monitor_log: &str) {
    let known = &emitted(monitor_log) | &of_lambda(applied, &["Duration", "Errors", "Invocations", "Throttles"]);
    let body = embedded(&applied.only("aws_cloudwatch_dashboard")["dashboard_body"]);
    let rows = list(&body["widgets"]).into_iter().flat_map(|widget| list(&widget["properties"]["metrics"]));
    let drawn: BTreeSet<_> = rows.map(|row| owned(list(row))).collect();

    for name in ["StalenessSeconds", "Owed", "FlagOwed", "FlagChainBroken", "FlagMissing"] {
        assert!(drawn.iter().any(|metric| metric[1] == name), "{name}: {body}");
    }
    assert_eq!(&drawn - &known, BTreeSet::new(), "these are drawn but never emitted");
}
