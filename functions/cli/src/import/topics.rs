//! The `pubsub` block, whose globs are applied here to the topics that it names.

use serde_json::{Map, Value, json};
use tidemark_core::config::PubSubConfig;

use super::block::Block;
use super::sources::{exclusions, set_list};

pub(super) fn convert(old: &mut Block<'_>, source: &mut Value) -> Result<(), String> {
    let (mut topics, include, exclude) = (old.texts("topics")?, old.texts("include")?, old.texts("exclude")?);
    let matches = |globs: &[String], topic: &str| globs.iter().any(|glob| PubSubConfig::glob_matches(glob, topic));
    let is_wanted = |topic: &str| (include.is_empty() || matches(&include, topic)) && !matches(&exclude, topic);
    topics.retain(|topic| {
        let is_kept = topic == "*" || topic.contains("${") || is_wanted(topic);
        if !is_kept {
            old.note("topics", &format!("{topic} is left out, as `include` and `exclude` say"));
        }
        is_kept
    });
    let has_wildcard = topics.iter().any(|topic| topic == "*");
    if has_wildcard && !include.is_empty() && !include.iter().any(|glob| glob == "*") {
        old.note("include", "no equivalent; \"*\" takes every stream that is not under `exclude`, so name the topics");
    }
    let shares = match old.take("sample") {
        Some(Value::Object(shares)) => shares,
        Some(_) => return Err(old.error("sample", "this takes `glob: fraction` lines")),
        None => Map::new(),
    };
    let share_of = |topic: &str| {
        let is_for = |glob: &str| if topic == "*" { glob == "*" } else { PubSubConfig::glob_matches(glob, topic) };
        shares.iter().find(|(glob, _)| is_for(glob)).map(|(_, share)| share.clone())
    };
    for glob in shares.keys().filter(|glob| *glob != "*") {
        if has_wildcard {
            let why = "applies only to named topics; name those that \"*\" finds, each with its `sample`";
            old.note("sample", &format!("`{glob}` {why}"));
        } else if !topics.iter().any(|topic| PubSubConfig::glob_matches(glob, topic)) {
            old.note("sample", &format!("`{glob}` is left out, since it matches no topic"));
        }
    }
    let entry = |topic: &String| match share_of(topic) {
        Some(share) => json!({"name": topic, "sample": share}),
        None => json!(topic),
    };
    source["topics"] = topics.iter().map(entry).collect();
    if has_wildcard {
        set_list(source, "exclude", exclusions(old, exclude, &topics));
    }
    match old.take("endpoint") {
        Some(Value::String(host)) if !host.contains("://") => source["endpoint"] = format!("https://{host}").into(),
        Some(url) => source["endpoint"] = url,
        None => {}
    }
    Ok(())
}
