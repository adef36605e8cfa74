//! Slack's audit logs: newest first, in whole seconds, with both bounds inclusive.

use std::ops::Bound;

use serde_json::json;

use crate::Reply;
use crate::api::items::{Query, SortKey};
use crate::api::listing::{Call, json_reply};
use crate::api::{Order, Refusal, TimeFormat};

const SECONDS: TimeFormat = TimeFormat::EpochSeconds;

pub(super) fn list(call: &Call) -> Result<Reply, Refusal> {
    call.allow_only(&["oldest", "latest", "limit", "cursor"])?;
    let bound = |name| Ok(call.read(name, |text| SECONDS.read(text))?.map_or(Bound::Unbounded, Bound::Included));
    // The cursor does not remember `oldest`: a client that leaves it out pages through all history.
    let page = call.select(&Query {
        from: bound("oldest")?,
        to: bound("latest")?,
        order: Order::NewestFirst,
        after: call.read_place("cursor")?,
        ..Query::all(SortKey::Time(SECONDS), call.limit("limit", 100, 9999)?)
    });
    let entries = page.array(|item| {
        json!({"id": item.id.to_string(), "date_create": item.time.as_second(), "action": "user_login"}).to_string()
    });
    let metadata = json!({"next_cursor": page.next().map(|place| call.token(place, "")).unwrap_or_default()});
    Ok(json_reply(format!(r#"{{"entries":{entries},"response_metadata":{metadata}}}"#)))
}
