//! Cloudflare's audit logs, version 2: a window with both bounds, and a cursor inside it.

use serde_json::json;

use crate::Reply;
use crate::api::items::{Query, SortKey};
use crate::api::listing::{Call, json_reply};
use crate::api::settings::bound;
use crate::api::{Order, Refusal, TimeFormat};

pub(super) fn list(call: &Call) -> Result<Reply, Refusal> {
    call.allow_only(&["since", "before", "direction", "limit", "cursor"])?;
    let required = |name| {
        let time = call.read(name, |text| TimeFormat::Rfc3339.read(text))?;
        time.ok_or_else(|| Refusal::bad_request(format!("`{name}` is required")))
    };
    let (since, before) = (required("since")?, required("before")?);
    if before < since {
        return Err(Refusal::bad_request("`before` precedes `since`"));
    }
    let window = format!("{since}..{before}");
    let after = match call.read_token("cursor")? {
        Some((_, note)) if note != window => return Err(Refusal::bad_request("the cursor is for another window")),
        cursor => cursor.map(|(place, _)| place),
    };
    let page = call.select(&Query {
        from: bound(call.settings.since, Some(since)),
        to: bound(call.settings.until, Some(before)),
        order: if call.text("direction").as_deref() == Some("asc") { Order::OldestFirst } else { Order::NewestFirst },
        after,
        ..Query::all(SortKey::Time(TimeFormat::Rfc3339), call.limit("limit", 100, 1000)?)
    });
    let result = page.array(|item| {
        json!({"id": item.id.to_string(), "action": {"time": format!("{:.3}", item.time), "type": "update"}})
            .to_string()
    });
    let mut info = json!({"count": page.items.len().to_string()});
    if let Some(place) = page.next() {
        let cursor =
            if call.settings.quirks.nests_cursor { &mut info["cursors"]["after"] } else { &mut info["cursor"] };
        *cursor = json!(call.token(place, &window));
    }
    Ok(json_reply(format!(r#"{{"errors":[],"result":{result},"result_info":{info},"success":true}}"#)))
}
