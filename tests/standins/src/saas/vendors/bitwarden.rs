//! Bitwarden's event log: newest first, 50 a page, with no ids. The paths under `/api` are a self-hosted server's.

use std::ops::Bound;

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::call::{Call, bound};
use crate::saas::log::{Row, Scan, SortKey, guid};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::meter::{Limit, X_RATE_LIMIT};
use crate::saas::refusal::{Answer, ok, require};
use crate::saas::time::{days, rfc3339};
use crate::saas::{Doubt, Trap};

const PAGE_SIZE: usize = 50;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[Doubt::StartIsInclusive, Doubt::EmptyItemsAbsent, Doubt::EmptyItemsNull, Doubt::ResetInEpochSeconds],
    traps: &[Trap::EmptyPage, Trap::ShortPage, Trap::TiesLostAtPageEdge],
    sort_key: SortKey::Time(7),
    cursors_expire: true,
    login_paths: || vec!["/connect/token".into(), "/identity/connect/token".into()],
    log_in,
    admit: |call| call.admit_access_token(),
    serve,
    error: |refusal| json!({"object": "error", "message": refusal.why, "errors": null}),
    limit: Limit::per_seconds(400, 60),
    rate_headers: |call, usage| {
        let in_seconds = call.flipped(Doubt::ResetInEpochSeconds);
        let reset = if in_seconds { usage.reset_second().to_string() } else { usage.reset_time() };
        [usage.announce(X_RATE_LIMIT, reset), usage.retry_after()].concat()
    },
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.client_credentials(call, Secret::InBody)?;
    grant.expect("scope", &["api.organization"])?;
    grant.finish()?;
    ok(call.issue(3600))
}

fn serve(call: &mut Call) -> Answer {
    let is_self_hosted = call.route(Method::GET, &["/public/events", "/api/public/events"])? == 1;
    call.allow_only(&["start", "end", "continuationToken"])?;
    let (start, end) = match (call.read("start", rfc3339)?, call.read("end", rfc3339)?) {
        (Some(start), Some(end)) => (start.min(end), start.max(end)),
        _ => {
            call.overlook("without both bounds, the last 30 days are listed");
            (call.now - days(30), call.now)
        }
    };
    require(end.duration_since(start) <= days(367), "Range too large.")?;
    let takes_start = is_self_hosted || call.flipped(Doubt::StartIsInclusive);
    let window = (bound(Some(start), takes_start), Bound::Included(end));
    // The token does not remember the bounds.
    let after = call.fresh_cursor::<()>("continuationToken")?.and_then(|cursor| cursor.after);
    let mut page = call.page(Scan { after, ..Scan::newest_first(window) }, PAGE_SIZE);
    call.spoil(&mut page);
    let loses_ties = call.suffers(Trap::TiesLostAtPageEdge);
    let last = page.last().map(|(time, serial)| (time, if loses_ties { 0 } else { serial }));
    let token = page.has_more.then(|| call.cursor(last.or(after), ()));
    ok(call.with_items(json!({"object": "list", "continuationToken": token}), "data", page.write(write)))
}

fn write(row: &Row) -> Value {
    json!({
        "object": "event",
        "type": row.outcome(1000, 1005),
        "itemId": null,
        "collectionId": null,
        // Events have no free text.
        "installationId": row.probe(),
        "actingUserId": guid(row.user_id()),
        // Trailing zeros are left out.
        "date": row.place.0.to_string(),
        "device": 9,
        "ipAddress": row.address(),
    })
}
