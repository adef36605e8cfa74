//! PagerDuty's audit records: newest first, at most 31 days at a time.

use http::Method;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::account::{SUBDOMAIN, TOKEN};
use crate::saas::call::Call;
use crate::saas::log::{Row, Scan, guid};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::meter::{Limit, RATELIMIT};
use crate::saas::refusal::{Answer, ok, require};
use crate::saas::time::{days, spelling, written};
use crate::saas::{Doubt, Trap};

const LONGEST_SPAN: SignedDuration = days(31);

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[
        Doubt::StartIsExclusive,
        Doubt::EndIsExclusive,
        Doubt::WideSpanClamped,
        Doubt::PageSizeClamped,
        Doubt::NoRateHeaders,
    ],
    traps: &[Trap::Notice],
    days_kept: Some(365),
    cursors_expire: true,
    login_paths: || vec!["/oauth/token".into()],
    log_in,
    admit: |call| match call.credential("Token").and_then(|rest| rest.strip_prefix("token=")) {
        Some(TOKEN) => Ok(()),
        _ => call.admit_access_token(),
    },
    serve,
    error: |refusal| {
        let code = match refusal.status {
            401 => 2006,
            404 => 2100,
            429 => 2020,
            _ => 2001,
        };
        json!({"error": {"message": refusal.why, "code": code}})
    },
    limit: Limit::per_seconds(960, 60),
    rate_headers: |_, usage| usage.announce(RATELIMIT, usage.wait_seconds()),
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.client_credentials(call, Secret::InBody)?;
    let scopes = ["us", "eu"].map(|region| format!("as_account-{region}.{SUBDOMAIN} audit_records.read"));
    grant.expect("scope", &scopes.each_ref().map(String::as_str))?;
    grant.finish()?;
    ok(call.issue(86_400))
}

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &["/audit/records"])?;
    let accept = call.header("accept").unwrap_or_default().replace(' ', "");
    require(accept == "application/vnd.pagerduty+json;version=2", "`Accept` must name version 2")?;
    call.allow_only(&["since", "until", "limit", "cursor"])?;
    let read =
        |text: &str| spelling(text).filter(|it| !it.zone.is_empty() && it.fraction_digits <= 3).map(|it| it.time);
    let (since, until) = (call.read("since", read)?, call.read("until", read)?);
    let (start, end) = (since.unwrap_or(call.now - days(1)), until.unwrap_or(call.now));
    require(start <= end, "`until` precedes `since`")?;
    if start < end - LONGEST_SPAN {
        require(call.flipped(Doubt::WideSpanClamped), "The date range may span at most 31 days")?;
        call.overlook("a window of over 31 days is cut");
    }
    // Only `since` is known to need repeating.
    let asked = call.closed_window(since, None);
    let window = call.closed_window(Some(start.max(end - LONGEST_SPAN)), Some(end));
    let size = call.page_size("limit", 25, 100)?;
    let page = call.page(Scan { after: call.resume("cursor", asked)?, ..Scan::newest_first(window) }, size);
    let next = page.has_more.then(|| call.page_token(page.last(), asked));
    let mut reply = json!({"records": page.write(write), "limit": size, "next_cursor": next});
    if call.springs(Trap::Notice) {
        reply["response_metadata"] = json!({"messages": ["Recent records may be delayed."]});
    }
    ok(reply)
}

fn write(row: &Row) -> Value {
    json!({
        "id": format!("PDRECORD{:08X}", row.id),
        "execution_time": written(row.time, 3),
        "execution_context": {"request_id": guid(row.number / 4), "remote_address": row.address()},
        "actors": [{"id": format!("PU{}", row.user_id()), "summary": row.user(), "type": "user_reference"}],
        "method": {"type": "browser"},
        "root_resource": {"id": "PT4KHLK", "type": "team_reference", "summary": row.probe()},
        "action": "update",
    })
}
