//! Health as CloudWatch's embedded metrics. Each is billed for the hours in which it is sent, so a flag is counted once
//! for the whole deployment, and only while that says something.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_core::config::Config;
use tidemark_core::operate::{FeedHealth, Flag, Health};

/// A name, a unit and a value. One without a value is left out.
type Metric = (String, &'static str, Option<f64>);

/// The heartbeat comes last, so that it vouches for the others.
pub(crate) fn events(
    (health, flags): (&Health, &BTreeSet<Flag>),
    namespace: &str,
    config: &Config,
    now: Timestamp,
) -> Vec<Value> {
    let (per_source, per_feed) = (config.has_per_source_metrics(), config.has_per_feed_metrics());
    let event = |dimension: Option<(&str, &str)>, metrics: Vec<Metric>| {
        let metrics: Vec<_> =
            metrics.into_iter().filter_map(|(name, unit, value)| Some((name, unit, value?))).collect();
        let declared: Vec<Value> = metrics.iter().map(|(name, unit, _)| json!({"Name": name, "Unit": unit})).collect();
        let dimensions: Vec<&str> = dimension.iter().map(|(name, _)| *name).collect();
        let directive = json!({"Namespace": namespace, "Dimensions": [dimensions], "Metrics": declared});
        let mut event = json!({"_aws": {"Timestamp": now.as_millisecond(), "CloudWatchMetrics": [directive]}});
        dimension.into_iter().for_each(|(name, value)| event[name] = value.into());
        metrics.into_iter().for_each(|(name, _, value)| {
            event[name] = if value.fract() == 0.0 { json!(value as u64) } else { json!(value) }
        });
        event
    };

    let mut by_source: BTreeMap<&str, Vec<&FeedHealth>> = BTreeMap::new();
    health.feeds.iter().filter(|_| per_source).for_each(|feed| by_source.entry(&feed.source).or_default().push(feed));
    let sources = by_source.iter().map(|(source, feeds)| event(Some(("Source", source)), of_feeds(feeds)));
    let feeds =
        health.feeds.iter().filter(|_| per_feed).map(|feed| event(Some(("Feed", &feed.key)), of_feeds(&[feed])));
    let orgs = health.orgs.iter().filter(|_| per_source).map(|org| {
        let percent = (org.api_max > 0).then(|| 100.0 * org.api_used as f64 / org.api_max as f64);
        event(Some(("Org", &org.org)), vec![("ApiUsagePercent".to_owned(), "Percent", percent)])
    });
    let flags = flags.iter().map(|flag| {
        let count = health.feeds.iter().filter(|feed| feed.flags.contains(flag)).count();
        (format!("Flag{flag:?}"), "Count", Some(count as f64))
    });
    let whole = event(None, flags.chain([("Heartbeat".to_owned(), "Count", Some(1.0))]).collect());
    sources.chain(feeds).chain(orgs).chain([whole]).collect()
}

fn of_feeds(feeds: &[&FeedHealth]) -> Vec<Metric> {
    type Figure = fn(&FeedHealth) -> Option<u64>;
    let worst = |figure: Figure| feeds.iter().filter_map(|feed| figure(feed)).max();
    let total = |figure: Figure| feeds.iter().filter_map(|feed| figure(feed)).reduce(u64::saturating_add);
    let metrics = [
        ("StalenessSeconds", "Seconds", worst(|feed| feed.staleness_seconds)),
        ("LagSeconds", "Seconds", worst(|feed| feed.lag_seconds)),
        ("ConsecutiveFailures", "Count", worst(|feed| Some(feed.consecutive_failures))),
        ("PagesSkipped", "Count", total(|feed| feed.pages_skipped)),
        ("Quarantined", "Count", total(|feed| Some(feed.quarantined))),
        ("Owed", "Count", total(|feed| feed.owed)),
        ("LateRows", "Count", total(|feed| Some(feed.late_rows))),
        ("FlaggedFeeds", "Count", total(|feed| Some((!feed.flags.is_empty()).into()))),
    ];
    metrics.into_iter().map(|(name, unit, value)| (name.to_owned(), unit, value.map(|value| value as f64))).collect()
}
