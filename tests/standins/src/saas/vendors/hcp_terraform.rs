//! HCP Terraform's audit trail: newest first with no upper bound, so arrivals push events onto later pages.

use std::ops::Bound;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::Doubt;
use crate::saas::account::USER_TOKEN;
use crate::saas::call::{Call, bound};
use crate::saas::log::{Page, Row, Scan, guid};
use crate::saas::meter::{Limit, X_RATELIMIT};
use crate::saas::refusal::{Answer, ok, require};
use crate::saas::time::{spelling, written};

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[Doubt::StartIsInclusive, Doubt::PageSizeClamped, Doubt::EmptyItemsAbsent, Doubt::EmptyItemsNull],
    days_kept: Some(14),
    admit: |call| if has_user_token(call) { Ok(()) } else { call.admit_api_token("Bearer") },
    serve,
    error: |refusal| json!({"errors": [{"status": refusal.status.to_string(), "title": refusal.why}]}),
    limit: Limit::per_seconds(30, 1),
    rate_headers: |_, usage| usage.announce(X_RATELIMIT, usage.fractional_wait()),
    ..Vendor::USUAL
};

fn has_user_token(call: &Call) -> bool {
    call.credential("Bearer") == Some(USER_TOKEN)
}

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &["/api/v2/organization/audit-trail"])?;
    call.allow_only(&["since", "page[number]", "page[size]"])?;
    let read = |text: &str| spelling(text).filter(|it| it.zone == "Z" && it.fraction_digits == 3).map(|it| it.time);
    let mut start = bound(call.read("since", read)?, call.flipped(Doubt::StartIsInclusive));
    if has_user_token(call) {
        call.overlook("a user's token sees no events");
        start = Bound::Excluded(Timestamp::MAX);
    }
    let scan = Scan::newest_first((start, Bound::Unbounded));
    let size = call.page_size("page[size]", 1000, 1000)?;
    let number = call.count("page[number]")?.unwrap_or(1);
    require(number > 0, "pages are numbered from 1")?;
    let page = Page::of(call.rows(scan).skip((number - 1) * size), size);
    let total = call.rows(scan).count();
    let pagination = json!({
        "current_page": number,
        "prev_page": (number > 1).then(|| number - 1),
        "next_page": page.has_more.then_some(number + 1),
        "total_pages": total.div_ceil(size).max(1),
        "total_count": total,
    });
    ok(call.with_items(json!({"pagination": pagination}), "data", page.write(write)))
}

fn write(row: &Row) -> Value {
    json!({
        "id": row.guid(),
        "version": "0",
        "type": "Resource",
        "timestamp": written(row.time, 3),
        "auth": {"accessor_id": format!("user-{}", row.user_id()), "description": row.user(), "type": "Client"},
        "request": {"id": guid(row.number)},
        "resource": {"id": "ws-7Kq2", "type": "workspace", "action": "update", "meta": {"comment": row.probe()}},
    })
}
