//! Confluence Cloud's audit records: newest first, by offset, with no ids.

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::account::{CLOUD_ID, EMAIL, TOKEN};
use crate::saas::call::Call;
use crate::saas::log::{Page, Row, Scan};
use crate::saas::refusal::{Answer, ok};
use crate::saas::time::epoch_milliseconds;
use crate::saas::{Doubt, Trap};

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[
        Doubt::EmptyItemsAbsent,
        Doubt::EmptyItemsNull,
        Doubt::TotalCountsEverything,
        Doubt::NextLinkFromRoot,
        Doubt::NoRateHeaders,
    ],
    traps: &[Trap::LimitLowered, Trap::HiddenRecords],
    admit: |call| call.admit_basic(EMAIL, TOKEN),
    serve,
    error: |refusal| json!({"statusCode": refusal.status, "message": refusal.why}),
    rate_headers: |_, usage| usage.retry_after(),
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    let roots = ["/wiki".to_owned(), format!("/ex/confluence/{CLOUD_ID}/wiki")];
    let root = &roots[call.route(Method::GET, &roots.each_ref().map(|root| format!("{root}/rest/api/audit")))?];
    call.allow_only(&["startDate", "endDate", "start", "limit"])?;
    let (from, to) = (call.read("startDate", epoch_milliseconds)?, call.read("endDate", epoch_milliseconds)?);
    let scan = Scan::newest_first(call.closed_window(from, to));
    let start = call.count("start")?.unwrap_or(0);
    let most = if call.suffers(Trap::LimitLowered) { 100 } else { 1000 };
    let limit = call.page_size("limit", 1000, usize::MAX)?.min(most);
    // With hidden records, one offset in ten holds nothing.
    let rows_before = |offset: usize| offset - if call.suffers(Trap::HiddenRecords) { (offset + 5) / 10 } else { 0 };
    let page = Page::of(call.rows(scan).skip(rows_before(start)), rows_before(start + limit) - rows_before(start));
    let mut links = json!({"base": call.origin() + root, "context": "/wiki"});
    if page.has_more {
        let next = call.relative_link("start", &(start + limit).to_string());
        let kept = if call.flipped(Doubt::NextLinkFromRoot) { "/wiki".len() } else { 0 };
        links["next"] = json!(next[root.len() - kept..]);
    }
    let size = if call.flipped(Doubt::TotalCountsEverything) { call.rows(scan).count() } else { page.rows.len() };
    let reply = json!({"start": start, "limit": limit, "size": size, "_links": links});
    ok(call.with_items(reply, "results", page.write(write)))
}

fn write(row: &Row) -> Value {
    json!({
        "author": {"type": "user", "displayName": row.user(), "accountId": row.user_id().to_string()},
        "remoteAddress": row.address(),
        "creationDate": row.time.as_millisecond(),
        "summary": "Space created",
        "description": row.probe(),
        "category": "Spaces",
        "sysAdmin": false,
        "affectedObject": {"name": "Engineering", "objectType": "Space"},
    })
}
