//! Cloudflare's audit logs, version 2.

use http::Method;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Vendor;
use crate::api::{self, Edge};
use crate::saas::account::ACCOUNT_ID;
use crate::saas::call::Call;
use crate::saas::log::Row;
use crate::saas::meter::Limit;
use crate::saas::refusal::Answer;
use crate::saas::time::written;
use crate::saas::{Doubt, borrowed};

const LARGEST_PAGE: usize = 1000;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams_with_status: &[""],
    doubts: &[Doubt::StartIsExclusive, Doubt::EndIsInclusive, Doubt::CursorIsNested, Doubt::PageSizeClamped],
    days_kept: Some(548),
    cursors_expire: true,
    borrowed: Some(|row, _, _| borrowed::item(row, &write(row))),
    serve,
    error: |refusal| {
        let code = if refusal.status == 401 { 10_000 } else { refusal.status };
        json!({"success": false, "errors": [{"code": code, "message": refusal.why}], "messages": [], "result": null})
    },
    limit: Some(Limit { calls: 1200, window: SignedDuration::from_mins(5), blocks: true }),
    rate_headers: |_, usage| {
        let state = format!(r#""default";r={};t={}"#, usage.left, usage.wait_seconds());
        let policy = format!(r#""default";q={};w={}"#, usage.limit.calls, usage.limit.window.as_secs());
        [vec![("ratelimit", state), ("ratelimit-policy", policy)], usage.retry_after()].concat()
    },
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &[format!("/client/v4/accounts/{ACCOUNT_ID}/logs/audit")])?;
    let mut settings = api::Vendor::Cloudflare.settings();
    settings.since = Some(if call.flipped(Doubt::StartIsExclusive) { Edge::Exclusive } else { Edge::Inclusive });
    settings.until = Some(if call.flipped(Doubt::EndIsInclusive) { Edge::Inclusive } else { Edge::Exclusive });
    settings.quirks.nests_cursor = call.flipped(Doubt::CursorIsNested);
    settings.page_size = call.page_size("limit", 100, LARGEST_PAGE)?;
    borrowed::list(call, 0, settings)
}

fn write(row: &Row) -> Value {
    json!({
        "id": row.guid(),
        "account": {"id": ACCOUNT_ID, "name": "Example"},
        "action": {
            "description": row.probe(),
            "result": row.outcome("success", "failure"),
            "time": written(row.time, 3),
            "type": "update",
        },
        "actor": {"context": "dash", "email": row.email(), "ip_address": row.address(), "type": "user"},
        "raw": {"method": "PUT", "status_code": row.outcome(200, 403)},
        "resource": {"product": "members", "type": "member"},
    })
}
