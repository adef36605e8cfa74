//! Okta's System Log, as a polling request sees it: in the order of storage, with a next link that never ends.

use std::ops::Bound;

use http::HeaderValue;
use jiff::SignedDuration;
use serde_json::json;

use crate::Reply;
use crate::api::items::{Query, SortKey};
use crate::api::listing::{Call, json_reply};
use crate::api::{Refusal, TimeFormat};

const USUAL_REACH: SignedDuration = SignedDuration::from_hours(7 * 24);
const DAYS_KEPT: i64 = 90;

pub(super) fn list(call: &Call) -> Result<Reply, Refusal> {
    // `until` or a descending order would make it a bounded request, which can skip events.
    call.allow_only(&["since", "after", "sortOrder", "limit"])?;
    call.read("sortOrder", |order| (order == "ASCENDING").then_some(()))?;
    let after = match (call.read("since", |text| TimeFormat::Rfc3339.read(text))?, call.read_place("after")?) {
        (Some(_), Some(_)) => return Err(Refusal::bad_request("`since` and `after` are mutually exclusive")),
        (None, Some(after)) => after,
        (since, None) => (since.unwrap_or((call.now - USUAL_REACH).as_nanosecond()) - 1, usize::MAX),
    };
    let from = Bound::Included(call.horizon(DAYS_KEPT));
    let page = call.select(&Query {
        from,
        after: Some(after),
        ..Query::all(SortKey::Arrival, call.limit("limit", 100, 1000)?)
    });
    let mut reply = json_reply(page.array(|item| {
        let published = format!("{:.3}", item.time);
        json!({"uuid": item.id.to_string(), "published": published, "eventType": "user.session.start"}).to_string()
    }));
    // Each link is a header of its own.
    for (place, relation) in [(after, "self"), (page.last.unwrap_or(after), "next")] {
        let link = format!(r#"<{}>; rel="{relation}""#, call.link("after", &call.token(place, ""), &["since"]));
        reply.headers.append("link", HeaderValue::from_str(&link).expect("an encoded URL"));
    }
    Ok(reply)
}
