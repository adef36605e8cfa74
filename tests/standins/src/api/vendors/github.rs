//! The audit log of a GitHub organisation. Every fifth id is a Git event.

use std::ops::Bound;

use serde_json::json;

use crate::api::items::{Item, Query, SortKey};
use crate::api::listing::{Call, json_reply};
use crate::api::{Order, Refusal, TimeFormat};
use crate::{Reply, RequestExt};

pub(super) fn list(call: &Call) -> Result<Reply, Refusal> {
    if call.request.header("user-agent").is_none() {
        return Err(Refusal(403, "Please make sure your request has a User-Agent header".into()));
    }
    call.allow_only(&["phrase", "include", "order", "per_page", "after"])?;
    let since = call.read("phrase", |phrase| {
        TimeFormat::Rfc3339.read(phrase.strip_prefix("created:>=").filter(|time| !time.contains('.'))?)
    })?;
    let mut page = call.select(&Query {
        from: since.map_or(Bound::Unbounded, Bound::Included),
        order: if call.text("order").as_deref() == Some("asc") { Order::OldestFirst } else { Order::NewestFirst },
        after: call.read_place("after")?,
        ..Query::all(SortKey::Time(TimeFormat::EpochMilliseconds), call.limit("per_page", 30, usize::MAX)?.min(100))
    });
    if call.text("include").as_deref() != Some("all") {
        page.items.retain(|item| !is_git_event(item));
    }
    let reply = json_reply(page.array(write));
    Ok(match page.next().map(|place| call.link("after", &call.token(place, ""), &[])) {
        Some(next) => {
            reply.with_header("link", &format!(r#"<{next}>; rel="next", <{}>; rel="first""#, call.request.path()))
        }
        None => reply,
    })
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
