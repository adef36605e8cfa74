//! Microsoft Entra's sign-ins and directory audits, through Graph: an OData filter, and a next link in the body.

use std::ops::Bound;

use http::Method;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::call::Call;
use crate::saas::log::{ALL_TIME, Order, Page, Row, Scan, SortKey, Window, guid};
use crate::saas::login::microsoft;
use crate::saas::meter::Limit;
use crate::saas::refusal::{Answer, Checked, Refusal, ok};
use crate::saas::time::{rfc3339, truncate, written};
use crate::saas::{Doubt, Trap};

const SIGN_INS: usize = 0;
const SLOW_QUERY_WAIT: SignedDuration = SignedDuration::from_millis(2128);

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams: &["sign_ins", "directory_audits"],
    streams_with_status: &["sign_ins", "directory_audits"],
    doubts: &[
        Doubt::DefaultOrderReversed,
        Doubt::PageSizeClamped,
        Doubt::OldStartClamped,
        Doubt::StaleLinkIs400,
        Doubt::IdsRepeat,
        Doubt::EmptyItemsAbsent,
        Doubt::EmptyItemsNull,
        Doubt::RetryAfterIsWhole,
        Doubt::ShortLivedTokens,
    ],
    traps: &[Trap::EmptyPage, Trap::SkipTokenIsNull, Trap::SlowQueryThrottled],
    sort_key: SortKey::Time(7),
    days_kept: Some(30),
    cursors_expire: true,
    login_paths: || vec![microsoft::token_path()],
    log_in: |call| microsoft::log_in(call, &["https://graph.microsoft.com"]),
    admit: |call| call.admit_access_token(),
    serve,
    error: |refusal| {
        let usual = match refusal.status {
            401 => "InvalidAuthenticationToken",
            429 => "TooManyRequests",
            _ => "BadRequest",
        };
        json!({"error": {"code": refusal.code.unwrap_or(usual), "message": refusal.why}})
    },
    limit: Limit::per_seconds(5, 10),
    rate_headers: |call, usage| match usage.is_over && !call.flipped(Doubt::RetryAfterIsWhole) {
        true => vec![("retry-after", usage.fractional_wait())],
        false => usage.retry_after(),
    },
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    let paths = ["/v1.0/auditLogs/signIns", "/v1.0/auditLogs/directoryAudits", "/beta/auditLogs/signIns"];
    let stream = call.route(Method::GET, &paths)? % 2;
    call.allow_only(&["$filter", "$orderby", "$top", "$skiptoken"])?;
    let field = if stream == SIGN_INS { "createdDateTime" } else { "activityDateTime" };
    let filter = call.read("$filter", |text| Filter::read(text, field, call.path()))?.unwrap_or(Filter::NONE);
    if let Bound::Included(start) | Bound::Excluded(start) = filter.window.0
        && start < call.horizon()
        && !call.flipped(Doubt::OldStartClamped)
    {
        let why = format!("Minimum allowed time for activityDateTime is {}", written(call.horizon(), 0));
        return Err(Refusal::bad_request(why).code("UnknownError"));
    }
    let after = call.resume("$skiptoken", filter.window).map_err(|refusal| match refusal.is_callers_fault {
        true => refusal,
        false => {
            Refusal::expected(if call.flipped(Doubt::StaleLinkIs400) { 400 } else { 410 }, "Skip token has expired")
        }
    })?;
    play_failures(call)?;
    let window = if stream == SIGN_INS { whole_seconds(filter.window) } else { filter.window };
    let scan = Scan { stream, window, order: order(call, stream, field)?, after };
    let size = call.page_size("$top", 1000, 1000)?;
    let mut page = if filter.has_interactive { call.page(scan, size) } else { Page::default() };
    call.spoil(&mut page);
    let mut reply = json!({"@odata.context": format!("{}/v1.0/$metadata#auditLogs", call.origin())});
    if page.has_more {
        let token = call.page_token(page.last().or(after), filter.window);
        reply["@odata.nextLink"] = json!(call.link("$skiptoken", &token));
    }
    ok(call.with_items(reply, "value", page.write(if stream == SIGN_INS { write_sign_in } else { write_audit })))
}

fn play_failures(call: &mut Call) -> Checked {
    if call.text("$skiptoken").is_some() && call.springs(Trap::SkipTokenIsNull) {
        return Err(Refusal::expected(400, "Invalid Skip Token, skip token is null").code("UnknownError"));
    }
    match call.block(Trap::SlowQueryThrottled, call.now + SLOW_QUERY_WAIT) {
        Some(wait) => {
            let seconds = format!("{:.3}", (wait.as_secs_f64() * 1000.0).ceil() / 1000.0);
            Err(Refusal::expected(429, "Too many requests").header("retry-after", seconds))
        }
        None => Ok(()),
    }
}

fn order(call: &Call, stream: usize, field: &str) -> Checked<Order> {
    if call.text("$orderby") == Some(field) {
        return Ok(Order::OldestFirst);
    }
    let is_reversed = stream != SIGN_INS && call.flipped(Doubt::DefaultOrderReversed);
    let usual = if is_reversed { Order::OldestFirst } else { Order::NewestFirst };
    call.order("$orderby", [&format!("{field} asc"), &format!("{field} desc")], usual)
}

/// Sign-ins are dated to the second, so that is what their bounds are compared with.
fn whole_seconds((start, end): Window) -> Window {
    let next_second = |time| truncate(time, 0) + SignedDuration::from_secs(1);
    let start = match start {
        Bound::Included(time) if time.subsec_nanosecond() == 0 => start,
        Bound::Included(time) | Bound::Excluded(time) => Bound::Included(next_second(time)),
        Bound::Unbounded => start,
    };
    (start, if let Bound::Included(time) = end { Bound::Excluded(next_second(time)) } else { end })
}

struct Filter {
    window: Window,
    /// Every sign-in here is an interactive one.
    has_interactive: bool,
}

impl Filter {
    const NONE: Self = Self { window: ALL_TIME, has_interactive: true };

    fn read(text: &str, field: &str, path: &str) -> Option<Self> {
        let mut filter = Self::NONE;
        for clause in text.split(" and ") {
            if path.starts_with("/beta") && clause.starts_with("signInEventTypes/any(") {
                filter.has_interactive = clause.contains("eq 'interactiveUser'");
                continue;
            }
            let (operator, time) = clause.strip_prefix(field)?.strip_prefix(' ')?.split_once(' ')?;
            let time = rfc3339(time)?;
            match operator {
                "ge" => filter.window.0 = Bound::Included(time),
                "gt" if path.ends_with("signIns") => filter.window.0 = Bound::Excluded(time),
                "le" => filter.window.1 = Bound::Included(time),
                "eq" => filter.window = (Bound::Included(time), Bound::Included(time)),
                _ => return None,
            }
        }
        Some(filter)
    }
}

fn write_sign_in(row: &Row) -> Value {
    json!({
        "id": row.guid(),
        "createdDateTime": written(row.time, 0),
        "userDisplayName": row.user(),
        "userPrincipalName": row.email(),
        "userId": guid(row.user_id()),
        "appDisplayName": row.probe(),
        "ipAddress": row.address(),
        "clientAppUsed": "Browser",
        "isInteractive": true,
        "status": {
            "errorCode": row.outcome(0, 50126),
            "failureReason": row.outcome("Other.", "Error validating credentials due to invalid username or password."),
        },
    })
}

fn write_audit(row: &Row) -> Value {
    json!({
        "id": format!("Directory_{}_8QK2M_{}", row.guid(), row.id),
        "category": "UserManagement",
        "result": row.outcome("success", "failure"),
        "activityDisplayName": "Update user",
        "activityDateTime": written(row.time, 7),
        "loggedByService": "Core Directory",
        "operationType": "Update",
        "initiatedBy": {"app": null, "user": {"userPrincipalName": row.email(), "ipAddress": row.address()}},
        "targetResources": [{"displayName": row.probe(), "type": "User"}],
    })
}
