//! GitLab's audit events: filtered by time, but sorted by id, and only downwards.

use std::ops::RangeBounds;

use http::Method;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Vendor;
use crate::Reply;
use crate::saas::Doubt;
use crate::saas::account::{GROUP_ID, PROJECT_ID, TOKEN};
use crate::saas::call::Call;
use crate::saas::log::{ALL_TIME, Page, Row, Scan, SortKey};
use crate::saas::meter::{Limit, RATELIMIT};
use crate::saas::refusal::{Answer, Refusal, require};
use crate::saas::time::{days, truncate, utc_seconds, written};

const LONGEST_SPAN: SignedDuration = days(30);
const MOST_COUNTED: usize = 10_000;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[Doubt::WideSpanClamped, Doubt::SpanLimitedEverywhere, Doubt::NoRateHeaders],
    sort_key: SortKey::Serial,
    cursors_expire: true,
    admit: |call| if call.header("private-token") == Some(TOKEN) { Ok(()) } else { call.admit_api_token("Bearer") },
    serve,
    error: |refusal| json!({"message": format!("{} {}", refusal.status, refusal.why)}),
    limit: Limit::per_seconds(200, 60),
    rate_headers: |_, usage| [usage.announce(RATELIMIT, usage.reset_second()), usage.retry_after()].concat(),
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    let owners = [String::new(), format!("/groups/{GROUP_ID}"), format!("/projects/{PROJECT_ID}")];
    let owner = call.route(Method::GET, &owners.map(|owner| format!("/api/v4{owner}/audit_events")))?;
    let is_keyset = call.read("pagination", |kind| (kind == "keyset").then_some(()))?.is_some();
    let paging = if is_keyset { "cursor" } else { "page" };
    call.allow_only(&["created_after", "created_before", "pagination", "order_by", "sort", "per_page", paging])?;
    if call.text("order_by").is_some_and(|key| key != "id") || call.text("sort").is_some_and(|way| way != "desc") {
        return Err(Refusal::wrong(405, "Keyset pagination is not yet available for this type of request"));
    }
    let (mut start, end) = (call.read("created_after", utc_seconds)?, call.read("created_before", utc_seconds)?);
    let asked = call.closed_window(start, end);
    let earliest = end.unwrap_or(call.now) - LONGEST_SPAN;
    if (owner == 0 || call.flipped(Doubt::SpanLimitedEverywhere)) && start.is_some_and(|start| start < earliest) {
        require(call.flipped(Doubt::WideSpanClamped), "The date range may span at most 30 days")?;
        call.overlook("a window of over 30 days is cut");
        start = Some(earliest);
    }
    let window = call.closed_window(start, end);
    let size = call.page_size("per_page", 20, usize::MAX)?.min(100);
    let scan = Scan { after: call.resume("cursor", asked)?, ..Scan::newest_first(ALL_TIME) };
    let rows = || call.rows(scan).filter(|row| window.contains(&truncate(row.time, 3)));
    let number = call.count("page")?.unwrap_or(1).max(1);
    let page = Page::of(rows().skip((number - 1) * size), size);
    let mut reply = Reply::json(200, &page.write(|row| write(row, owner)));
    let next = if is_keyset {
        // A full page has a link even if nothing follows, so the last page may be empty.
        (page.rows.len() == size).then(|| call.page_token(page.last(), asked))
    } else {
        let total = rows().count();
        if total <= MOST_COUNTED {
            reply = reply.with_header("x-total", &total.to_string());
        }
        page.has_more.then(|| (number + 1).to_string())
    };
    Ok(match next {
        Some(next) => reply.with_header("link", &format!(r#"<{}>; rel="next""#, call.link(paging, &next))),
        None => reply,
    })
}

fn write(row: &Row, owner: usize) -> Value {
    let (kind, entity) = [("User", "1000"), ("Group", GROUP_ID), ("Project", PROJECT_ID)][owner];
    let target = if row.number.is_multiple_of(2) { json!(row.user_id()) } else { json!(row.user()) };
    json!({
        "id": row.id,
        "author_id": row.user_id(),
        "entity_id": entity.parse::<u64>().ok(),
        "entity_type": kind,
        "event_name": "member_updated",
        "details": {
            "custom_message": row.probe(),
            "author_name": row.user(),
            "author_email": row.email(),
            "target_id": target,
            "target_type": "User",
            "ip_address": row.address(),
        },
        "created_at": written(row.time, 3),
    })
}
