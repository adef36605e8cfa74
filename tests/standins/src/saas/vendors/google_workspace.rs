//! Google Workspace's Reports API: a feed for each application, newest first, read by a delegated service account.

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::account::{EMAIL, SERVICE_ACCOUNT};
use crate::saas::call::Call;
use crate::saas::log::{Row, Scan};
use crate::saas::login::grant::Grant;
use crate::saas::login::jwt::{Jwt, ensure};
use crate::saas::meter::Limit;
use crate::saas::refusal::{Answer, Refusal, ok, require};
use crate::saas::time::{days, rfc3339, written};
use crate::saas::{Doubt, Trap};

const ROOT: &str = "/admin/reports/v1/activity/users/all/applications/";
const SCOPE: &str = "https://www.googleapis.com/auth/admin.reports.audit.readonly";
const REAL_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// These exist, and have no events.
const OTHER_APPLICATIONS: &str = "access_transparency calendar chat chrome classroom context_aware_access data_studio \
    gcp gemini_in_workspace_apps gplus groups_enterprise jamboard keep meet mobile rules vault";

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams: &["admin", "login", "token", "drive", "saml", "groups", "user_accounts", "gmail"],
    doubts: &[
        Doubt::EndIsExclusive,
        Doubt::EmptyItemsListed,
        Doubt::ThrottledAs429,
        Doubt::ThrottledAs403,
        Doubt::KeyIdRequired,
        Doubt::ShortLivedTokens,
    ],
    traps: &[Trap::QuotaError],
    days_kept: Some(180),
    cursors_expire: true,
    login_paths: || vec!["/token".into()],
    log_in,
    admit: |call| call.admit_access_token(),
    serve,
    error: |refusal| {
        let reason = refusal.code.unwrap_or(if refusal.status == 401 { "authError" } else { "invalid" });
        let errors = json!([{"message": refusal.why, "domain": "global", "reason": reason}]);
        json!({"error": {"code": refusal.status, "message": refusal.why, "errors": errors}})
    },
    limit: Limit::per_seconds(2400, 60),
    throttled: |call, _| match (call.flipped(Doubt::ThrottledAs403), call.flipped(Doubt::ThrottledAs429)) {
        (true, _) => over_quota(403),
        (_, true) => over_quota(429),
        _ => over_quota(503),
    },
    ..Vendor::USUAL
};

fn over_quota(status: u16) -> Refusal {
    Refusal::expected(status, "Quota exceeded for quota metric 'Queries'").code("rateLimitExceeded")
}

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.expect("grant_type", &["urn:ietf:params:oauth:grant-type:jwt-bearer"])?;
    let assertion = grant.take("assertion").unwrap_or_default();
    grant.finish()?;
    let jwt = check_assertion(call, &assertion).map_err(|why| Refusal::oauth("invalid_grant", why))?;
    jwt.expect("scope", &[SCOPE]).map_err(|why| Refusal::oauth("unauthorized_client", why).with_status(401))?;
    ok(call.issue(3599))
}

fn check_assertion(call: &Call, text: &str) -> Result<Jwt, String> {
    let jwt = Jwt::signed_by_account(text, &["RS256"])?;
    jwt.check_key_id(call.flipped(Doubt::KeyIdRequired))?;
    jwt.expect("iss", &[SERVICE_ACCOUNT])?;
    jwt.expect("sub", &[EMAIL])?;
    jwt.expect("aud", &[&call.url(), REAL_TOKEN_URL])?;
    jwt.check_times(call.now, 3600)?;
    ensure(jwt.seconds("exp")? - jwt.seconds("iat")? <= 3600, "`exp` is over an hour after `iat`")?;
    Ok(jwt)
}

fn serve(call: &mut Call) -> Answer {
    let application = call.path().strip_prefix(ROOT).unwrap_or_default();
    call.route(Method::GET, &[format!("{ROOT}{application}")])?;
    let stream = VENDOR.stream(application);
    let exists = stream.is_some() || OTHER_APPLICATIONS.split(' ').any(|other| other == application);
    require(exists, "Invalid value for `applicationName`")?;
    call.allow_only(&["startTime", "endTime", "maxResults", "pageToken"])?;
    let (start, end) = (call.read("startTime", rfc3339)?, call.read("endTime", rfc3339)?);
    let latest = end.map_or(call.now, |end| end.min(call.now));
    require(start.is_none_or(|start| start < latest), "Start time must precede the end time and the current time")?;
    let is_short = start.zip(end).is_some_and(|(start, end)| end.duration_since(start) <= days(30));
    require(application != "gmail" || is_short, "Gmail needs both bounds, at most 30 days apart")?;
    let window = call.closed_window(start, end);
    let (after, size) = (call.resume("pageToken", window)?, call.page_size("maxResults", 1000, 1000)?);
    if call.springs(Trap::QuotaError) {
        return Err(over_quota(503));
    }
    let page = stream.map(|stream| call.page(Scan { stream, after, ..Scan::newest_first(window) }, size));
    let page = page.unwrap_or_default();
    let mut reply = json!({"kind": "admin#reports#activities"});
    if !page.rows.is_empty() || call.flipped(Doubt::EmptyItemsListed) {
        reply["items"] = page.write(write);
    }
    if page.has_more {
        reply["nextPageToken"] = json!(call.page_token(page.last(), window));
    }
    ok(reply)
}

fn write(row: &Row) -> Value {
    let application = VENDOR.streams[row.stream];
    let (kind, name) = match application {
        "admin" => ("USER_SETTINGS", "CHANGE_PASSWORD"),
        "login" | "saml" => ("login", row.outcome("login_success", "login_failure")),
        "token" => ("auth", "authorize"),
        "drive" => ("access", "view"),
        "groups" => ("moderator_action", "add_user"),
        "user_accounts" => ("password_change", "password_edit"),
        _ => ("delivery_type", "delivery"),
    };
    // The qualifier only tells events of the same time apart, so other times reuse it.
    let qualifier = (-4_611_686_018_427_387_904_i64).saturating_add_unsigned(row.tie * 7919).to_string();
    json!({
        "kind": "admin#reports#activity",
        "id": {
            "time": written(row.time, 3),
            "uniqueQualifier": qualifier,
            "applicationName": application,
            "customerId": "C01abcd23",
        },
        "actor": {"callerType": "USER", "email": row.email(), "profileId": row.user_id().to_string()},
        "ipAddress": row.address(),
        "events": [{"type": kind, "name": name, "parameters": [{"name": "description", "value": row.probe()}]}],
    })
}
