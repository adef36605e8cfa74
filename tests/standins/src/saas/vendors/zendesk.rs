//! Zendesk's audit logs: one parameter given twice for the window, and a login in JSON.

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::account::{EMAIL, TOKEN};
use crate::saas::call::{Call, invalid};
use crate::saas::log::{ALL_TIME, Order, Page, Row, Scan, SortKey};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::login::unauthorized;
use crate::saas::meter::Limit;
use crate::saas::refusal::{Answer, Checked, Refusal, ok};
use crate::saas::time::{utc_seconds, written};
use crate::saas::{Doubt, Trap};

const WINDOW: &str = "filter[created_at][]";

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[
        Doubt::StartIsExclusive,
        Doubt::EndIsExclusive,
        Doubt::EmptyItemsAbsent,
        Doubt::EmptyItemsNull,
        Doubt::OnlyDocumentedLogin,
        Doubt::ExpiresInAbsent,
        Doubt::ShortLivedTokens,
    ],
    traps: &[Trap::ApiTokensRetired],
    sort_key: SortKey::Time(0),
    cursors_expire: true,
    login_paths: || vec!["/oauth/tokens".into()],
    log_in,
    admit: |call| match call.admit_basic(&format!("{EMAIL}/token"), TOKEN) {
        Ok(()) if call.suffers(Trap::ApiTokensRetired) => Err(unauthorized().not_callers_fault()),
        basic => basic.or_else(|_| call.admit_access_token()),
    },
    serve,
    error: |refusal| {
        let error = match refusal.status {
            401 => "Couldn't authenticate you",
            404 => "InvalidEndpoint",
            429 => "APIRateLimitExceeded",
            _ => "InvalidValue",
        };
        json!({"error": error, "description": refusal.why})
    },
    limit: Limit::per_seconds(700, 60),
    rate_headers: |_, usage| {
        let names = ["x-rate-limit", "x-rate-limit-remaining", "ratelimit-reset"];
        [usage.announce(names, usage.wait_seconds()), usage.retry_after()].concat()
    },
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let is_strict = call.flipped(Doubt::OnlyDocumentedLogin);
    let mut grant = if is_strict { Grant::json(call) } else { Grant::json_or_form(call) }?;
    let scopes: &[&str] = if is_strict { &["read"] } else { &["read", "auditlogs:read"] };
    let is_refresh = grant.get("grant_type") == Some("refresh_token");
    if is_refresh {
        grant.refresh(call, Secret::InBody)?;
        grant.allow("scope", scopes)?;
    } else {
        grant.client_credentials(call, Secret::InBody)?;
        grant.expect("scope", scopes)?;
    }
    let seconds = grant.take("expires_in").map_or(Some(3600), |text| text.parse().ok());
    let seconds = seconds.filter(|seconds| (300..=172_800).contains(seconds));
    let seconds = seconds.ok_or_else(|| Refusal::oauth("invalid_request", "`expires_in` is out of range"))?;
    grant.finish()?;
    let mut reply = call.issue(seconds);
    if is_refresh {
        reply["refresh_token"] = json!(call.state.logins.rotate_refresh_token());
    }
    ok(reply)
}

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &["/api/v2/audit_logs", "/api/v2/audit_logs.json"])?;
    let window = match call.texts(WINDOW).map(utc_seconds).collect::<Vec<_>>()[..] {
        [] => ALL_TIME,
        [Some(start), Some(end)] if start <= end => call.closed_window(Some(start), Some(end)),
        _ => return Err(invalid(WINDOW)),
    };
    let order = call.order("sort", ["created_at", "-created_at"], Order::NewestFirst)?;
    let scan = Scan { stream: 0, window, order, after: call.resume("page[after]", window)? };
    let (page, reply) = if call.text("page[size]").is_some() { by_cursor(call, scan) } else { by_offset(call, scan) }?;
    ok(call.with_items(reply, "audit_logs", page.write(write)))
}

fn by_cursor(call: &Call, scan: Scan) -> Checked<(Page, Value)> {
    call.allow_only(&[WINDOW, "sort", "page[size]", "page[after]"])?;
    let page = call.page(scan, call.page_size("page[size]", 100, 100)?);
    // The last page has a cursor too.
    let cursor = page.last().map(|last| call.page_token(Some(last), scan.window));
    let next = cursor.as_ref().filter(|_| page.has_more).map(|cursor| call.link("page[after]", cursor));
    let reply = json!({"meta": {"has_more": page.has_more, "after_cursor": cursor}, "links": {"next": next}});
    Ok((page, reply))
}

fn by_offset(call: &Call, scan: Scan) -> Checked<(Page, Value)> {
    call.allow_only(&[WINDOW, "sort", "page", "per_page"])?;
    let (number, size) = (call.count("page")?.unwrap_or(1).max(1), call.page_size("per_page", 100, 100)?);
    let page = Page::of(call.rows(scan).skip((number - 1) * size), size);
    let next = page.has_more.then(|| call.link("page", &(number + 1).to_string()));
    Ok((page, json!({"next_page": next, "count": call.rows(scan).count()})))
}

fn write(row: &Row) -> Value {
    json!({
        "id": 9_000_000_000_000 + row.id,
        "action": "update",
        "action_label": "Updated",
        "actor_id": row.user_id(),
        "actor_name": row.user(),
        "change_description": row.probe(),
        "created_at": written(row.time, 0),
        "ip_address": row.address(),
        "source_type": "user",
    })
}
