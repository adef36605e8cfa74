//! Every query of the dashboards and the alert rules, against what Tidemark really sends.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::{Value, json};
use tidemark_core::operate::Flag;
use tidemark_core::shape::COMMON_FIELDS;
use tidemark_tests::world::World;

use super::applied::{list, text};
use super::logql::Node;
use super::tools::in_checkout;
use crate::elf::{Files, source};

/// Salesforce's columns, of those event types and columns that the dashboards use.
const COLUMNS: &str = include_str!("columns.json");

#[derive(Default)]
struct Stream {
    labels: BTreeSet<String>,
    fields: BTreeSet<String>,
}

/// By `source` and `event_type`.
struct Sent(BTreeMap<(String, String), Stream>);

impl Sent {
    /// Ships one file of each event type, and runs the monitor.
    fn observe() -> Self {
        let columns: BTreeMap<String, BTreeSet<String>> = serde_json::from_str(COLUMNS).unwrap();
        let mut world = World::in_real_time(&source("event_types: ['*']"));
        world.config["archive"] = json!({"url": world.folder().join("archive")});
        columns.keys().for_each(|event_type| drop(world.add_hourly(event_type, 3, 1)));
        world.run();
        world.deploy("tidemark-monitor", 60).invoke(json!({}));

        let mut streams = BTreeMap::<_, Stream>::new();
        for entry in world.loki.entries() {
            let [source, event_type] = ["source", "event_type"].map(|name| entry.label(name).unwrap().to_owned());
            let in_line = || entry.json().as_object().unwrap().keys().cloned().collect();
            let fields = columns.get(&event_type).cloned().unwrap_or_else(in_line);
            let stream = streams.entry((source, event_type)).or_default();
            stream.labels.extend(entry.labels.keys().cloned());
            stream.fields.extend(fields);
        }
        Self(streams)
    }

    /// What is wrong with a query and the legend or summary that goes with it.
    fn fault(&self, query: &Node, caption: &str) -> Result<(), String> {
        let require = |holds: bool, fault: String| if holds { Ok(()) } else { Err(fault) };
        require(query.is_valid(), "it does not parse".into())?;
        require(!query.keeps_stream_labels(), "it keeps `slot`".into())?;

        let extracted = query.pairs("LabelExtractionExpression");
        let made = extracted.iter().copied().chain(query.pairs("LabelFormatMatcher"));
        let mut known: BTreeSet<_> = made.map(|(label, _)| label).chain(["__error__", "__line__"]).collect();
        known.extend(COMMON_FIELDS);
        for selector in query.find("Selector") {
            let matchers: BTreeMap<_, _> = selector.pairs("Matcher").into_iter().collect();
            let is_selected = |(source, event_type): &(String, String)| {
                matchers.get("event_type").is_none_or(|wanted| wanted == event_type && matchers["source"] == source)
            };
            let streams: Vec<_> = self.0.iter().filter(|(key, _)| is_selected(key)).map(|(_, it)| it).collect();
            require(!streams.is_empty(), "it selects no stream".into())?;
            // This also matches a stream that lacks the label.
            let is_optional = |label: &str| matchers.get(label) == Some(&".*");
            let has = |label: &str| is_optional(label) || streams.iter().all(|stream| stream.labels.contains(label));
            matchers.keys().try_for_each(|label| require(has(label), format!("no stream has the label {label}")))?;
            for (label, field) in &extracted {
                require(streams.iter().all(|it| it.fields.contains(*field)), format!("there is no column {field}"))?;
                // Loki would rename it.
                require(!has(label), format!("{label} is already a label"))?;
                require(label.starts_with("tm_"), format!("a user's label may be named {label}"))?;
            }
            known.extend(streams[0].labels.iter().map(String::as_str).filter(|label| *label != "slot" && has(label)));
        }

        let templates = query.find("LineFormatExpr").into_iter().flat_map(|node| placeholders(&node.text));
        for label in query.find("Identifier").into_iter().map(|node| node.text.as_str()).chain(templates) {
            require(known.contains(label), format!("{label} is not a label to use"))?;
        }
        let grouped: Vec<_> = query.find("Grouping").into_iter().flat_map(|it| it.find("Identifier")).collect();
        placeholders(caption).try_for_each(|label| {
            require(grouped.iter().any(|it| it.text == label), format!("the result has no label {label}"))
        })
    }
}

/// The labels in `{{a}}`, `{{.a}}` and `{{ $labels.a }}`.
fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    template.split("{{").skip(1).map(|rest| rest.split("}}").next().unwrap().rsplit('.').next().unwrap().trim())
}

pub(super) fn read(path: impl AsRef<std::path::Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn dashboards() -> Vec<Value> {
    fs::read_dir(in_checkout("infra/grafana/dashboards")).unwrap().map(|entry| read(entry.unwrap().path())).collect()
}

fn rules() -> Vec<Value> {
    list(&read(in_checkout("infra/grafana/alerts.json"))["groups"][0]["rules"]).into_iter().cloned().collect()
}

/// A target's query, with Grafana's variables filled in, and the dashboard's as they are when it is opened.
fn filled(dashboard: &Value, target: &Value, typed: &[(&str, &str)]) -> String {
    let mut query = text(&target["expr"]).to_owned();
    for variable in list(&dashboard["templating"]["list"]).into_iter().filter(|it| it["type"] == "textbox") {
        let name = text(&variable["name"]);
        let value = typed.iter().find(|(own, _)| *own == name).map_or("", |(_, value)| value);
        query = query.replace(&format!("${{{name}:regex}}"), &regex::escape(value));
    }
    let own = list(&dashboard["templating"]["list"]).into_iter().filter(|it| it["type"] == "query").map(|variable| {
        let chosen = &variable["current"]["value"];
        (text(&variable["name"]), text(if chosen == "$__all" { &variable["allValue"] } else { chosen }))
    });
    let variables = own.chain([("__interval", "5m"), ("__range", "24h")]);
    variables.fold(query, |query, (name, value)| query.replace(&format!("${name}"), value))
}

/// The query of the first panel with this title, once something is `typed` into the dashboard's boxes.
pub(crate) fn panel(uid: &str, title: &str, typed: &[(&str, &str)]) -> String {
    let dashboard = dashboards().into_iter().find(|dashboard| dashboard["uid"] == uid).unwrap();
    let panel = list(&dashboard["panels"]).into_iter().find(|panel| panel["title"] == title).unwrap();
    filled(&dashboard, &panel["targets"][0], typed)
}

pub(crate) struct Query {
    pub text: String,
    pub is_alert: bool,
    /// The legend or the summary.
    caption: String,
}

/// Every query of the dashboards and the rules.
pub(crate) fn queries() -> Vec<Query> {
    let mut queries = Vec::new();
    let mut add = |text: String, caption: &Value, is_alert| {
        assert!(!text.replace("$`", "").contains('$'), "an undefined variable is in {text}");
        queries.push(Query { text, is_alert, caption: caption.as_str().unwrap_or_default().to_owned() });
    };
    for dashboard in dashboards() {
        let targets = list(&dashboard["panels"]).into_iter().flat_map(|panel| list(&panel["targets"]));
        targets.for_each(|target| add(filled(&dashboard, target, &[]), &target["legendFormat"], false));
    }
    for rule in rules() {
        add(text(&rule["data"][0]["model"]["expr"]).to_owned(), &rule["annotations"]["summary"], true);
    }
    queries
}

#[test]
fn every_query_parses_sums_slot_away_and_uses_only_what_is_sent() {
    let (queries, captions): (Vec<_>, Vec<_>) = queries().into_iter().map(|it| (it.text, it.caption)).unzip();
    assert!(queries.len() > 40);

    let sent = Sent::observe();

    for (query, caption) in Node::parse_each(&queries).iter().zip(captions) {
        assert_eq!(sent.fault(query, &caption), Ok(()), "{}", query.text);
    }
}

#[test]
fn the_check_finds_each_kind_of_mistake() {
    let login = r#"{source="eventlogfile", event_type="Login"}"#;
    let (queries, faults): (Vec<_>, Vec<_>) = [
        (format!("sum(count_over_time({login} [5m])"), "it does not parse"),
        (format!("topk(5, count_over_time({login} [5m]))"), "it keeps `slot`"),
        (format!("sum without (org) (count_over_time({login} [5m]))"), "it keeps `slot`"),
        (format!("sum by (slot) (count_over_time({login} [5m]))"), "slot is not a label to use"),
        (format!(r#"{login} | json a="QUIDDITY""#), "there is no column QUIDDITY"),
        (format!(r#"{login} | json org="USER_NAME""#), "org is already a label"),
        (format!(r#"{login} | json user="USER_NAME""#), "a user's label may be named user"),
        (format!(r#"{login} | user="me""#), "user is not a label to use"),
        (r#"{source="monitor", event_type="health", org="prod"}"#.into(), "no stream has the label org"),
        (r#"{source="eventlogfile", event_type="Logon"}"#.into(), "it selects no stream"),
    ]
    .into_iter()
    .unzip();

    let sent = Sent::observe();

    for (query, fault) in Node::parse_each(&queries).iter().zip(faults) {
        assert_eq!(sent.fault(query, ""), Err(fault.to_owned()), "{}", query.text);
    }
}

#[test]
fn the_check_knows_which_figures_a_resend_changes() {
    let (queries, expected): (Vec<_>, Vec<_>) = [
        (r#"sum by (a) (count_over_time({a="b"} [5m]))"#, true),
        (r#"max(sum_over_time({a="b"} | unwrap c [5m]))"#, true),
        (r#"count(sum by (a) (count_over_time({a="b"} [5m])) > 5)"#, true),
        (r#"count(sum by (a) (count_over_time({a="b"} [5m])))"#, false),
        (r#"sum(max_over_time({a="b"} | unwrap c [5m]))"#, false),
    ]
    .into_iter()
    .map(|(query, is_changed)| (query.to_owned(), is_changed))
    .unzip();

    assert_eq!(Node::parse_each(&queries).iter().map(Node::counts_a_resend).collect::<Vec<_>>(), expected);
}

#[test]
fn the_rules_cover_every_flag_and_never_wait_for_a_late_file() {
    let queries: Vec<_> = rules().iter().map(|rule| text(&rule["data"][0]["model"]["expr"]).to_owned()).collect();

    let lists = queries.iter().filter_map(|query| query.split_once(r#"flags=~".*("#)?.1.split_once(')'));
    let alerted: BTreeSet<_> = lists.flat_map(|(flags, _)| flags.split('|')).collect();

    assert_eq!(alerted, Flag::ALL.iter().map(|flag| flag.as_str()).collect());
    assert!(queries.iter().all(|query| query.contains(r#"source="monitor""#)));
}

#[test]
fn a_dashboard_asks_for_its_loki_and_looks_back_far_enough_for_daily_files() {
    let dashboards = dashboards();
    assert_eq!(dashboards.iter().map(|dashboard| text(&dashboard["uid"])).collect::<BTreeSet<_>>().len(), 5);
    for dashboard in dashboards {
        assert_eq!(dashboard["templating"]["list"][0]["type"], "datasource");
        for panel in list(&dashboard["panels"]).into_iter().filter(|panel| panel["type"] != "text") {
            assert_eq!(panel["datasource"], json!({"type": "loki", "uid": "${loki}"}));
            let reads_files = panel["targets"].to_string().contains(r#"source=\"eventlogfile"#);
            assert!(!reads_files || dashboard["time"]["from"] == "now-3d", "{}", panel["title"]);
        }
    }
}
