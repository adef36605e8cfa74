//! The rules and the dashboards as Grafana Cloud takes them, and within its limits.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use tidemark_core::model::time::parse_duration;
use tidemark_tests::aws::Aws;

use super::applied::{embedded, list, text};
use super::grafana::{queries, read};
use super::logql::Node;
use super::tofu::Tofu;
use super::tools::in_checkout;

const HEAD: &str =
    "# Generated from alerts.json, for Loki's ruler: UPDATE_DOCS=1 tests/run --test e2e deployment::cloud\n";
/// Labels with few values. A feed is an event type, an object, a topic or a stream.
const BOUNDED: &str = "job org org_name source event_type outcome feed flags tm_feed tm_flags tm_org_name tm_kind \
    tm_exception tm_status tm_tls tm_api tm_method";

fn groups() -> Vec<Value> {
    let of_file = |name: &str| {
        let file = fs::read_to_string(in_checkout("infra/grafana").join(name)).unwrap();
        serde_saphyr::from_str::<Value>(&file).unwrap()["groups"].as_array().unwrap().clone()
    };
    ["alerts.yaml", "detections.yaml"].map(of_file).concat()
}

#[test]
fn the_rulers_alerts_are_those_of_the_provisioning_file() {
    let group = &read(in_checkout("infra/grafana/alerts.json"))["groups"][0];
    let rules = list(&group["rules"]).into_iter().map(|rule| {
        let above = &rule["data"][1]["model"]["conditions"][0]["evaluator"]["params"][0];
        let expr = format!("{} > {above}", text(&rule["data"][0]["model"]["expr"]));
        let [title, wait, labels, annotations] = ["title", "for", "labels", "annotations"].map(|key| &rule[key]);
        format!("      - alert: {title}\n        expr: |-\n          {expr}\n        for: {wait}\n        labels: {labels}\n        annotations: {annotations}\n")
    });
    let (name, interval, rules) = (text(&group["name"]), text(&group["interval"]), String::from_iter(rules));
    let expected = format!("{HEAD}groups:\n  - name: {name}\n    interval: {interval}\n    rules:\n{rules}");

    let path = in_checkout("infra/grafana/alerts.yaml");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == expected, "alerts.yaml has drifted; its first line says what to run");
}

#[test]
fn the_submodule_plans_every_dashboard_and_rule() {
    let tofu = Tofu::new("cloud", &Aws::connect());
    let root = r#"
terraform {
  required_providers { grafana = { source = "grafana/grafana" } }
}
provider "grafana" {
  url  = "http://127.0.0.1:1"
  auth = "token"
}
module "grafana" {
  source        = "../infra/grafana"
  loki_uid      = "grafanacloud-logs"
  contact_point = "security"
  left_out      = ["LargeExport"]
}"#;
    tofu.write("cloud/main.tf", root);
    tofu.succeed(&["get"]);

    let planned = tofu.plan();

    let dashboards = Vec::from_iter(planned.all("grafana_dashboard").iter().map(|it| embedded(&it["config_json"])));
    assert_eq!(dashboards.len(), 5);
    assert!(dashboards.iter().all(|it| it["templating"]["list"][0]["current"]["value"] == "grafanacloud-logs"));
    for group in groups() {
        let installed = planned.find("grafana_rule_group", "name", text(&group["name"]));
        assert_eq!(installed["interval_seconds"], parse_duration(text(&group["interval"])).unwrap().as_secs());
        let wanted = list(&group["rules"]).into_iter().filter(|rule| rule["alert"] != "LargeExport");
        let made = list(&installed["rule"]).into_iter().inspect(|rule| {
            assert!(!rule["annotations"].to_string().contains("$value "), "{rule}");
            assert!(rule["data"][0]["relative_time_range"][0]["from"].as_u64() >= Some(900), "{rule}");
        });
        assert_eq!(
            Vec::from_iter(made.map(|rule| json!([rule["name"], embedded(&rule["data"][0]["model"])["expr"]]))),
            Vec::from_iter(wanted.map(|rule| json!([rule["alert"], rule["expr"]])))
        );
    }
}

/// Cloud lets queries read 100 times what is sent. The rest is for the audit and for people.
#[test]
fn the_rules_read_no_stream_more_than_ninety_times() {
    let (mut queries, mut intervals) = (Vec::new(), Vec::new());
    for group in groups() {
        for rule in list(&group["rules"]) {
            queries.push(text(&rule["expr"]).to_owned());
            intervals.push(parse_duration(text(&group["interval"])).unwrap());
        }
    }
    let rules = Node::parse_each(&queries);
    assert!(rules.iter().all(Node::is_valid));

    let of_objects = ["SetupAuditTrail", "LoginEvent", "ApiEvent", "PermissionSetEventStore", "ApiAnomalyEventStore"];
    let others = [("monitor", "health"), ("http", "okta"), ("eventlogfile", "Login"), ("pubsub", "ApiAnomalyEvent")];
    for (source, event_type) in of_objects.map(|it| ("eventlog_objects", it)).into_iter().chain(others) {
        let labels = BTreeMap::from([("source".into(), source.into()), ("event_type".into(), event_type.into())]);
        let times = rules.iter().zip(&intervals).flat_map(|(rule, interval)| {
            let reads =
                rule.find("RangeAggregationExpr").into_iter().filter(|it| it.find("Selector")[0].accepts(&labels));
            reads.map(|read| parse_duration(&read.find("Duration")[0].text).unwrap().div_duration_f64(*interval))
        });
        let times: f64 = times.sum();
        assert!((1.0..=90.0).contains(&times), "{event_type} is read {times} times");
    }
}

#[test]
fn a_panel_that_groups_by_a_person_or_an_address_gives_only_the_top() {
    let texts = Vec::from_iter(queries().into_iter().map(|query| query.text));
    for query in Node::parse_each(&texts) {
        let mut labels = query.find("Grouping").into_iter().flat_map(|grouping| grouping.find("Identifier"));
        let is_bounded = labels.all(|label| BOUNDED.split_whitespace().any(|it| it == label.text));
        assert!(is_bounded || ["topk(15, ", "topk(50, "].iter().any(|it| query.text.starts_with(it)), "{}", query.text);
    }
}
