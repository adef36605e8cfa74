//! The `pubsub` block. Its globs are applied here, so that the same topics are read, or the import fails.

use serde_json::{Map, Value, json};
use tidemark_core::config::PubSubConfig;

use super::block::Block;
use super::globs::{is_literal, spell_out};
use super::sources::set_list;

/// `taken` are the streams that `"*"` left to other sources. Gives the topics that were named, and not found by `"*"`.
pub(super) fn convert(old: &mut Block<'_>, source: &mut Value, taken: &[String]) -> Result<Vec<String>, String> {
    let (mut topics, include, exclude) = (old.texts("topics")?, globs(old, "include")?, globs(old, "exclude")?);
    let takes_all = include.is_empty() || include.iter().any(|glob| glob == "*");
    if topics.iter().any(|topic| topic.contains("${")) && !(takes_all && exclude.is_empty()) {
        return Err(old.error("topics", "`include` and `exclude` cannot be applied to a reference; write it out"));
    }
    let matches = |globs: &[String], topic: &str| globs.iter().any(|glob| PubSubConfig::glob_matches(glob, topic));
    let is_wanted = |topic: &str| (takes_all || matches(&include, topic)) && !matches(&exclude, topic);
    for topic in topics.extract_if(.., |topic| topic != "*" && !is_wanted(topic)) {
        old.note("topics", &format!("{topic} is left out, as `include` and `exclude` say"));
    }
    let (named, shares) = (topics.clone(), shares(old)?);
    if topics.iter().any(|topic| topic == "*") {
        let singled_out = if include.is_empty() || include.iter().any(|glob| takes_every_stream(glob)) {
            let apart = shares.iter().map(|(glob, _)| glob).take_while(|glob| !takes_every_stream(glob));
            streams(old, "sample", apart)?
        } else {
            topics.retain(|topic| topic != "*");
            old.note("include", "the streams that it names take the place of \"*\"");
            streams(old, "include", include.iter())?
        };
        for stream in singled_out {
            if is_wanted(&stream) && !matches(taken, &stream) && !topics.contains(&stream) {
                topics.push(stream);
            }
        }
    }
    let has_wildcard = topics.iter().any(|topic| topic == "*");
    let is_for = |glob: &str, topic: &str| match topic {
        "*" => takes_every_stream(glob),
        topic => PubSubConfig::glob_matches(glob, topic),
    };
    for (glob, _) in shares.iter().filter(|(glob, _)| !topics.iter().any(|topic| is_for(glob, topic))) {
        old.note("sample", &format!("`{glob}` is left out, since it matches no topic"));
    }
    let usual = shares.iter().find(|(glob, _)| has_wildcard && takes_every_stream(glob));
    let entry = |topic: &String| match shares.iter().find(|(glob, _)| is_for(glob, topic)) {
        Some((_, share)) => json!({"name": topic, "sample": share}),
        // It would take the wildcard's share.
        None if usual.is_some() => json!({"name": topic, "sample": 1}),
        None => json!(topic),
    };
    source["topics"] = topics.iter().map(entry).collect();
    if has_wildcard {
        set_list(source, "exclude", exclude);
    }
    match old.take("endpoint") {
        Some(Value::String(host)) if !host.contains("://") => source["endpoint"] = format!("https://{host}").into(),
        Some(url) => source["endpoint"] = url,
        None => {}
    }
    Ok(named)
}

fn globs(old: &mut Block<'_>, key: &str) -> Result<Vec<String>, String> {
    let written = old.texts(key)?;
    Ok(written.iter().map(|glob| ours(old, key, glob)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn ours(old: &Block<'_>, key: &str, glob: &str) -> Result<Vec<String>, String> {
    if glob.contains("${") {
        return Err(old.error(key, "the import applies this to the topics, so it takes no reference; write it out"));
    }
    spell_out(glob).map_err(|why| old.error(key, &why))
}

/// Each glob with its share. The first that matches a topic counts.
fn shares(old: &mut Block<'_>) -> Result<Vec<(String, Value)>, String> {
    let written = match old.take("sample") {
        Some(Value::Object(shares)) => shares,
        Some(_) => return Err(old.error("sample", "this takes `glob: fraction` lines")),
        None => Map::new(),
    };
    let mut shares = Vec::new();
    for (glob, share) in written {
        shares.extend(ours(old, "sample", &glob)?.into_iter().map(|glob| (glob, share.clone())));
    }
    Ok(shares)
}

fn takes_every_stream(glob: &str) -> bool {
    ["*", "/*", "/event/*"].contains(&glob)
}

/// The monitoring streams that these globs pick from `"*"`. Only the org knows which ones a `*` or `?` would.
fn streams<'a>(old: &Block<'_>, key: &str, globs: impl Iterator<Item = &'a String>) -> Result<Vec<String>, String> {
    let mut streams = Vec::new();
    for glob in globs.filter(|glob| !glob.starts_with("/data/") && !glob.contains("__")) {
        if !is_literal(glob) || !glob.starts_with("/event/") {
            let why = format!(
                "`{glob}` cannot be applied to the streams that \"*\" finds; in its place write the path of each, \
                 such as /event/LoginEventStream"
            );
            return Err(old.error(key, &why));
        }
        streams.push(glob.clone());
    }
    Ok(streams)
}
