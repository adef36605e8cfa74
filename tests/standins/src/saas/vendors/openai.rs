//! OpenAI's audit logs: newest first, in whole seconds, paged by the last id.

use std::ops::Bound;

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::Doubt;
use crate::saas::call::{Call, bound};
use crate::saas::log::{Page, Row, Scan, SortKey};
use crate::saas::refusal::{Answer, ok, require};
use crate::saas::time::epoch_seconds;

const ID_PREFIX: &str = "audit_log-";

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[Doubt::NoRateHeaders],
    sort_key: SortKey::Time(0),
    serve,
    error: |refusal| {
        let kind = if refusal.status == 429 { "rate_limit_error" } else { "invalid_request_error" };
        json!({"error": {"message": refusal.why, "type": kind, "param": null, "code": null}})
    },
    rate_headers: |_, usage| usage.retry_after(),
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &["/v1/organization/audit_logs"])?;
    let [gte, gt, lte, lt] = ["effective_at[gte]", "effective_at[gt]", "effective_at[lte]", "effective_at[lt]"];
    call.allow_only(&[gte, gt, lte, lt, "limit", "after", "tenant_only"])?;
    let read_bound = |inclusive, exclusive| match call.read(inclusive, epoch_seconds)? {
        Some(time) => require(call.text(exclusive).is_none(), "a bound is given twice").map(|()| Bound::Included(time)),
        None => Ok(bound(call.read(exclusive, epoch_seconds)?, false)),
    };
    let window = (read_bound(gte, gt)?, read_bound(lte, lt)?);
    let read_id = |id: &str| call.state.log.place_of(u64::from_str_radix(id.strip_prefix(ID_PREFIX)?, 16).ok()?);
    let scan = Scan { after: call.read("after", read_id)?, ..Scan::newest_first(window) };
    // No event here is scoped to the tenant.
    let is_tenant_only = call.read("tenant_only", |text| text.parse().ok())? == Some(true);
    let page = Page::of(call.rows(scan).filter(|_| !is_tenant_only), call.page_size("limit", 20, 100)?);
    ok(json!({
        "object": "list",
        "data": page.write(write),
        "first_id": page.rows.first().map(id),
        "last_id": page.rows.last().map(id),
        "has_more": page.has_more,
    }))
}

fn id(row: &Row) -> String {
    format!("{ID_PREFIX}{:016x}", row.id)
}

fn write(row: &Row) -> Value {
    let user = json!({"id": format!("user-{}", row.user_id()), "email": row.email()});
    let (kind, details) = row.outcome(
        ("project.created", json!({"id": "proj_1", "data": {"name": row.probe()}})),
        ("login.failed", json!({"error_code": "invalid_credentials", "error_message": row.probe()})),
    );
    json!({
        "id": id(row),
        "object": "organization.audit_log",
        "type": kind,
        "effective_at": row.time.as_second(),
        "actor": {"type": "session", "session": {"user": user, "ip_address": row.address()}},
        kind: details,
    })
}
