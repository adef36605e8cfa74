//! Workday's user activity log: oldest first, by offset, with no ids, and silently cut at a cap on rows.

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::account::WORKDAY_TENANT;
use crate::saas::call::Call;
use crate::saas::log::{Page, Row, Scan};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::refusal::{Answer, ok, require};
use crate::saas::time::{utc_seconds, written};
use crate::saas::{Doubt, Trap};

const ROWS_IN_AN_INSTANCE: usize = 10_000;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[
        Doubt::StartIsExclusive,
        Doubt::EndIsExclusive,
        Doubt::TotalCountsEverything,
        Doubt::OffsetPastCapRefused,
        Doubt::ShortLivedTokens,
    ],
    traps: &[Trap::RefreshTokenRotates],
    days_kept: Some(30),
    login_paths: || vec![format!("/ccx/oauth2/{WORKDAY_TENANT}/token")],
    log_in,
    admit: |call| call.admit_access_token(),
    serve,
    error: |refusal| json!({"error": refusal.why}),
    rate_headers: |_, usage| usage.retry_after(),
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.refresh(call, Secret::EitherWay)?;
    grant.finish()?;
    if call.suffers(Trap::RefreshTokenRotates) {
        call.state.logins.rotate_refresh_token();
    }
    // It does not say how long the token lasts.
    let token = call.issue(3600)["access_token"].take();
    ok(json!({"access_token": token, "token_type": "Bearer", "refresh_token": call.state.logins.refresh_token()}))
}

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &[format!("/ccx/api/privacy/v1/{WORKDAY_TENANT}/activityLogging")])?;
    call.allow_only(&["from", "to", "limit", "offset", "instancesReturned", "returnUserActivityEntryCount"])?;
    let (start, end) = (call.required("from", utc_seconds)?, call.required("to", utc_seconds)?);
    require(start <= end, "`to` precedes `from`")?;
    let scan = Scan::oldest_first(call.closed_window(Some(start), Some(end)));
    let cap = call.page_size("instancesReturned", 1, 25)? * ROWS_IN_AN_INSTANCE;
    let (offset, limit) = (call.count("offset")?.unwrap_or(0), call.page_size("limit", 20, 1000)?);
    require(offset < cap || !call.flipped(Doubt::OffsetPastCapRefused), "`offset` is beyond the instances returned")?;
    let matching = call.rows(scan).count();
    if call.read("returnUserActivityEntryCount", |text| text.parse().ok())? == Some(true) {
        return ok(json!({"total": matching, "data": []}));
    }
    let total = if call.flipped(Doubt::TotalCountsEverything) { matching } else { matching.min(cap) };
    ok(json!({"total": total, "data": Page::of(call.rows(scan).take(cap).skip(offset), limit).write(write)}))
}

fn write(row: &Row) -> Value {
    json!({
        "requestTime": written(row.time, 3),
        // It names a kind of task, not the event.
        "taskId": format!("{:032x}", row.number % 3),
        "taskDisplayName": row.probe(),
        "activityAction": "READ",
        "systemAccount": row.user(),
        "ipAddress": row.address(),
        "sessionId": format!("{:06x}", row.user_id()),
        "deviceType": "Desktop",
    })
}
