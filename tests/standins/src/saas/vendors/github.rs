//! The audit logs of a GitHub organisation and enterprise, and the login of a GitHub App.

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Vendor;
use crate::Reply;
use crate::api::{self, Item};
use crate::saas::account::{APP_ID, INSTALLATION_ID, SLUG};
use crate::saas::call::Call;
use crate::saas::log::{Row, guid};
use crate::saas::login::jwt::Jwt;
use crate::saas::meter::{Limit, X_RATELIMIT};
use crate::saas::refusal::{Answer, Refusal, ok, require};
use crate::saas::time::{days, written};
use crate::saas::{Doubt, State, Trap, borrowed};

const SECONDARY_WAIT: SignedDuration = SignedDuration::from_mins(1);

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[Doubt::ThrottledAs429, Doubt::TokenStatusIs200, Doubt::IdsRepeat, Doubt::SomeIdsAbsent],
    traps: &[Trap::SecondaryLimit, Trap::SecondaryLimitWithoutHeader],
    days_kept: Some(180),
    cursors_expire: true,
    borrowed: Some(write),
    login_paths: || {
        vec![format!("/app/installations/{INSTALLATION_ID}/access_tokens"), format!("/orgs/{SLUG}/installation")]
    },
    log_in,
    admit: |call| call.admit_either_token("Bearer"),
    serve: |call| serve(call, "orgs"),
    error: |refusal| {
        let documentation = "https://docs.github.com/rest";
        json!({"message": refusal.why, "documentation_url": documentation, "status": refusal.status.to_string()})
    },
    limit: Limit::per_seconds(1750, 3600),
    throttled: |call, _| throttled(call, "API rate limit exceeded"),
    rate_headers: |_, usage| usage.announce(X_RATELIMIT, usage.reset_second()),
    ..Vendor::USUAL
};

pub(in crate::saas) const ENTERPRISE: Vendor = Vendor { serve: |call| serve(call, "enterprises"), ..VENDOR };

fn throttled(call: &Call, why: &str) -> Refusal {
    Refusal::expected(if call.flipped(Doubt::ThrottledAs429) { 429 } else { 403 }, why)
}

fn log_in(call: &mut Call) -> Answer {
    let wants_token = call.path().ends_with("/access_tokens");
    call.route(if wants_token { Method::POST } else { Method::GET }, &[call.path()])?;
    if call.header("user-agent").is_none() {
        return Err(Refusal::wrong(403, "Please make sure your request has a User-Agent header"));
    }
    check_app(call).map_err(|why| Refusal::wrong(401, why))?;
    if !wants_token {
        let id: u64 = INSTALLATION_ID.parse().expect("a number");
        return ok(json!({"id": id, "account": {"login": SLUG}, "target_type": "Organization"}));
    }
    let body = call.request.body();
    require(
        body.is_empty() || serde_json::from_slice(body).is_ok_and(|body: Value| body.is_object()),
        "Problems parsing JSON",
    )?;
    let reply = json!({
        "token": call.issue(3600)["access_token"],
        "expires_at": written(call.now + SignedDuration::from_hours(1), 0),
        "permissions": {"organization_administration": "read"},
    });
    Ok(Reply::json(if call.flipped(Doubt::TokenStatusIs200) { 200 } else { 201 }, &reply))
}

fn check_app(call: &Call) -> Result<(), String> {
    let jwt = Jwt::signed_by_account(call.credential("Bearer").unwrap_or_default(), &["RS256"])?;
    if jwt.claims["iss"].as_u64() != APP_ID.parse().ok() {
        jwt.expect("iss", &[APP_ID])?;
    }
    jwt.seconds("iat")?;
    jwt.check_times(call.now, 600)
}

fn serve(call: &mut Call, owners: &str) -> Answer {
    call.route(Method::GET, &[format!("/{owners}/{SLUG}/audit-log")])?;
    let end = call.now + SECONDARY_WAIT;
    let why = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.";
    if call.block(Trap::SecondaryLimitWithoutHeader, end).is_some() {
        return Err(throttled(call, why));
    }
    if let Some(wait) = call.block(Trap::SecondaryLimit, end) {
        return Err(throttled(call, why).header("retry-after", wait.as_secs_f64().ceil().to_string()));
    }
    borrowed::list(call, 0, api::Vendor::GitHub.settings())
}

fn write(row: &Row, state: &State, now: Timestamp) -> Item {
    let is_git = row.number.is_multiple_of(5) && row.time > now - days(1);
    let time = row.time.as_millisecond();
    let mut event = json!({
        "action": if is_git { "git.clone" } else { "repo.create" },
        "actor": row.user(),
        "actor_id": row.user_id(),
        "actor_ip": row.address(),
        "org": SLUG,
        "repo": format!("{SLUG}/{}", row.probe()),
    });
    match row.number % 7 {
        _ if is_git => event["@timestamp"] = json!(time),
        3 => event["created_at"] = json!(time),
        // `created_at` is often older than the time that the log is sorted by.
        4 => (event["@timestamp"], event["created_at"]) = (json!(time), json!(time - 3_600_000)),
        _ => (event["@timestamp"], event["created_at"]) = (json!(time), json!(time)),
    }
    if !(state.flipped.contains(&Doubt::SomeIdsAbsent) && row.id.is_multiple_of(3)) {
        let id = if state.flipped.contains(&Doubt::IdsRepeat) { row.id.div_ceil(2) } else { row.id };
        event["_document_id"] = json!(guid(id).replace('-', ""));
    }
    // The listing knows a Git event by an id that is a multiple of five.
    borrowed::item(&Row { id: row.id * 5 + u64::from(!is_git), ..*row }, &event)
}
