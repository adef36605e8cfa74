//! Jira Cloud's audit records: newest first, by offset, with times that are not quite RFC 3339.

use std::ops::Bound;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::account::{CLOUD_ID, EMAIL, TOKEN};
use crate::saas::call::Call;
use crate::saas::log::{Page, Row, Scan};
use crate::saas::meter::X_RATELIMIT;
use crate::saas::refusal::{Answer, ok};
use crate::saas::time::{Spelling, spelling, written};
use crate::saas::{Doubt, Trap};

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[
        Doubt::ZuluMatchesNothing,
        Doubt::PageSizeClamped,
        Doubt::IdsRepeat,
        Doubt::EmptyItemsAbsent,
        Doubt::EmptyItemsNull,
        Doubt::NoRateHeaders,
    ],
    traps: &[Trap::TotalTooHigh],
    admit: |call| call.admit_basic(EMAIL, TOKEN),
    serve,
    error: |refusal| json!({"errorMessages": [refusal.why], "errors": {}}),
    rate_headers: |_, usage| [usage.announce(X_RATELIMIT, usage.reset_time()), usage.retry_after()].concat(),
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    let roots = [String::new(), format!("/ex/jira/{CLOUD_ID}")];
    call.route(Method::GET, &roots.map(|root| root + "/rest/api/3/auditing/record"))?;
    call.allow_only(&["from", "to", "offset", "limit"])?;
    // A `+` that was not encoded arrives as a space, and is refused here.
    let read = |text: &str| spelling(text).map(|it| it.time);
    let mut window = call.closed_window(call.read("from", read)?, call.read("to", read)?);
    let lacks_zone = |it: Spelling| it.zone.is_empty() || it.zone == "Z" && call.flipped(Doubt::ZuluMatchesNothing);
    if ["from", "to"].iter().filter_map(|name| spelling(call.text(name)?)).any(lacks_zone) {
        call.overlook("a bound with no offset matches nothing");
        window.0 = Bound::Excluded(Timestamp::MAX);
    }
    let scan = Scan::newest_first(window);
    let (offset, limit) = (call.count("offset")?.unwrap_or(0), call.page_size("limit", 1000, 1000)?);
    let page = Page::of(call.rows(scan).skip(offset), limit);
    let total = call.rows(scan).count() + if call.suffers(Trap::TotalTooHigh) { 17 } else { 0 };
    ok(call.with_items(json!({"offset": offset, "limit": limit, "total": total}), "records", page.write(write)))
}

fn write(row: &Row) -> Value {
    json!({
        "id": row.id,
        "summary": "User created",
        "remoteAddress": row.address(),
        "authorAccountId": row.user_id().to_string(),
        "created": written(row.time, 3).replace('Z', "+0000"),
        "category": "user management",
        "eventSource": "",
        "description": row.probe(),
        "objectItem": {"name": row.user(), "typeName": "USER"},
    })
}
