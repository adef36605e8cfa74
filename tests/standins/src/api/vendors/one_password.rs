//! 1Password's Events API: a first body with a time, and after that only the cursor.

use std::ops::Bound;

use serde_json::json;

use crate::Reply;
use crate::api::items::{Query, SortKey};
use crate::api::listing::{Call, json_reply};
use crate::api::{Refusal, TimeFormat};

const DAYS_KEPT: i64 = 120;

pub(super) fn list(call: &Call) -> Result<Reply, Refusal> {
    if call.request.uri().query().is_some_and(|query| !query.is_empty()) {
        return Err(Refusal::bad_request("parameters belong in the body"));
    }
    let query = if let Some((after, limit)) = call.read_token("cursor")? {
        call.allow_only(&["cursor"])?;
        let limit = limit.parse().map_err(|_| Refusal::bad_request("invalid `cursor`"))?;
        Query { after: Some(after), ..Query::all(SortKey::Arrival, limit) }
    } else {
        call.allow_only(&["limit", "start_time"])?;
        if call.params.get("limit").is_some_and(|limit| !limit.is_number()) {
            return Err(Refusal::bad_request("`limit` must be a number"));
        }
        let start = call.read("start_time", |text| TimeFormat::Rfc3339.read(text))?;
        let start = start.ok_or_else(|| Refusal::bad_request("`start_time` is missing"))?;
        Query { after: Some((start - 1, usize::MAX)), ..Query::all(SortKey::Arrival, call.limit("limit", 100, 1000)?) }
    };
    let page = call.select(&Query { from: Bound::Included(call.horizon(DAYS_KEPT)), ..query });
    // An idle reply repeats the cursor.
    let cursor = call.token(page.last.or(query.after).unwrap_or_default(), &query.limit.to_string());
    let items = page.array(|item| {
        json!({"uuid": item.id.to_string(), "timestamp": item.time.to_string(), "action": "create"}).to_string()
    });
    Ok(json_reply(format!(r#"{{"cursor":"{cursor}","has_more":{},"items":{items}}}"#, page.has_more)))
}
