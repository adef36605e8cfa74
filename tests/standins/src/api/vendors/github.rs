//! The audit log of a GitHub organisation. Every fifth id is a Git event.

use std::ops::Bound;

use serde_json::json;

use crate::api::items::{Item, Query, SortKey};
use crate::api::listing::{Call, json_reply};
use crate::api::{Order, Refusal, TimeFormat};
use crate::{Reply, RequestExt};

const DAYS_KEPT: i64 = 180;
const DAYS_GIT_EVENTS_ARE_KEPT: i64 = 7;

pub(super) fn list(call: &Call) -> Result<Reply, Refusal> {
    if call.request.header("user-agent").is_none() {
        return Err(Refusal(403, "Please make sure your request has a User-Agent header".into()));
    }
    call.allow_only(&["phrase", "include", "order", "per_page", "after"])?;
    let (since, to) = call.read("phrase", read_phrase)?.unwrap_or((0, Bound::Unbounded));
    let mut page = call.select(&Query {
        from: Bound::Included(since.max(call.horizon(DAYS_KEPT))),
        to,
        order: if call.text("order").as_deref() == Some("asc") { Order::OldestFirst } else { Order::NewestFirst },
        after: call.read_place("after")?,
        ..Query::all(SortKey::Time(TimeFormat::EpochMilliseconds), call.limit("per_page", 30, usize::MAX)?.min(100))
    });
    let include = call.text("include").unwrap_or_else(|| "web".to_owned());
    page.items.retain(|item| match is_git_event(item) {
        true => include != "web" && item.time.as_nanosecond() >= call.horizon(DAYS_GIT_EVENTS_ARE_KEPT),
        false => include != "git",
    });
    let reply = json_reply(page.array(write));
    Ok(match page.next().map(|place| call.link("after", &call.token(place, ""), &[])) {
        Some(next) => {
            reply.with_header("link", &format!(r#"<{next}>; rel="next", <{}>; rel="first""#, call.request.path()))
        }
        None => reply,
    })
}

/// `created:>=A`, and perhaps `created:<=B`, which takes in the whole of that second.
fn read_phrase(phrase: &str) -> Option<(i128, Bound<i128>)> {
    let read = |term: &str, prefix| TimeFormat::Rfc3339.read(term.strip_prefix(prefix).filter(|t| !t.contains('.'))?);
    let (since, to) = match phrase.split_once(' ') {
        Some((since, until)) => (since, Bound::Excluded(read(until, "created:<=")? + 1_000_000_000)),
        None => (phrase, Bound::Unbounded),
    };
    Some((read(since, "created:>=")?, to))
}

fn is_git_event(item: &Item) -> bool {
    item.id % 5 == 0
}

fn write(item: &Item) -> String {
    let time = item.time.as_millisecond();
    let mut event = json!({"@timestamp": time, "_document_id": item.id.to_string(), "action": "git.clone"});
    if !is_git_event(item) {
        (event["action"], event["created_at"]) = (json!("repo.create"), json!(time));
    }
    event.to_string()
}
