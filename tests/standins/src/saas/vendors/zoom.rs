//! Zoom's reports: whole days, newest first, with no ids, and with errors that may come under 200.

use std::ops::Bound;

use http::Method;
use jiff::civil::Date;
use jiff::{SignedDuration, ToSpan};
use serde_json::{Value, json};

use super::Vendor;
use crate::Reply;
use crate::saas::account::ACCOUNT_ID;
use crate::saas::call::{Call, invalid};
use crate::saas::log::{Row, Scan, SortKey};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::meter::Limit;
use crate::saas::refusal::{Answer, Checked, Refusal, ok, require};
use crate::saas::time::{days, midnight, spelling, written};
use crate::saas::{Doubt, Trap};

const OPERATIONS: usize = 0;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams: &["operations", "activities"],
    doubts: &[
        Doubt::DaysAreLocal,
        Doubt::EndIsExclusive,
        Doubt::WideSpanRefused,
        Doubt::EmptyItemsAbsent,
        Doubt::EmptyItemsNull,
        Doubt::NoRateHeaders,
    ],
    traps: &[Trap::ErrorUnder200, Trap::XmlErrorUnder200, Trap::DailyLimit],
    sort_key: SortKey::Time(0),
    days_kept: Some(180),
    cursors_expire: true,
    cursor_lifetime: Some(SignedDuration::from_mins(15)),
    login_paths: || vec!["/oauth/token".into()],
    log_in,
    admit: |call| call.admit_access_token(),
    serve,
    error: |refusal| {
        let code = match refusal.status {
            401 => 124,
            429 => 429,
            _ => 300,
        };
        json!({"code": code, "message": refusal.why})
    },
    limit: Limit::per_seconds(40, 1),
    rate_headers: |_, usage| match usage.is_over {
        true => vec![("x-ratelimit-category", "Heavy".into()), ("x-ratelimit-type", "QPS".into())],
        false => Vec::new(),
    },
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form_or_query(call)?;
    grant.expect("grant_type", &["account_credentials"])?;
    grant.client(call, Secret::AsBasic)?;
    grant.expect("account_id", &[ACCOUNT_ID])?;
    grant.finish()?;
    let mut reply = call.issue(3600);
    reply["token_type"] = json!("bearer");
    ok(reply)
}

fn serve(call: &mut Call) -> Answer {
    let stream = call.route(Method::GET, &["/v2/report/operationlogs", "/v2/report/activities"])?;
    call.allow_only(&["from", "to", "page_size", "next_page_token"])?;
    let (mut from, to) = (read_day(call, "from")?, read_day(call, "to")?);
    require(from <= to, "`to` precedes `from`")?;
    if from.saturating_add(1.month()) < to {
        require(!call.flipped(Doubt::WideSpanRefused), "The date range may span at most a month")?;
        call.overlook("a window of over a month is cut");
        from = to.saturating_sub(1.month());
    }
    let zone = jiff::tz::offset(if call.flipped(Doubt::DaysAreLocal) { -8 } else { 0 });
    let start_of = |day: Date| zone.to_timestamp(day.into()).map_err(|_| invalid("to"));
    let end = if call.flipped(Doubt::EndIsExclusive) { to } else { to.saturating_add(1.day()) };
    let window = (Bound::Included(start_of(from)?), Bound::Excluded(start_of(end)?));
    let after = if call.text("next_page_token") == Some("") { None } else { call.resume("next_page_token", window)? };
    let size = call.page_size("page_size", 30, 300)?;
    if let Some(failure) = play_failures(call) {
        return failure;
    }
    let page = call.page(Scan { stream, after, ..Scan::newest_first(window) }, size);
    let next = if page.has_more { call.page_token(page.last(), window) } else { String::new() };
    let reply = json!({"from": from, "to": to, "page_size": size, "next_page_token": next});
    ok(call.with_items(reply, if stream == OPERATIONS { "operation_logs" } else { "activity_logs" }, page.write(write)))
}

fn read_day(call: &mut Call, name: &str) -> Checked<Date> {
    let has_time = call.text(name).is_some_and(|text| spelling(text).is_some());
    if has_time {
        call.overlook("a time of day is discarded");
    }
    call.required(name, |text| text.get(..10).filter(|day| has_time || *day == text)?.parse().ok())
}

fn play_failures(call: &mut Call) -> Option<Answer> {
    if let Some(wait) = call.block(Trap::DailyLimit, midnight(call.now) + days(1)) {
        let refusal = Refusal::expected(429, "You have reached the maximum daily rate limit for this API.");
        if call.flipped(Doubt::NoRateHeaders) {
            return Some(Err(refusal));
        }
        let refusal = refusal.header("x-ratelimit-type", "Daily-limit");
        return Some(Err(refusal.header("retry-after", written(call.now + wait, 0))));
    }
    if call.springs(Trap::ErrorUnder200) {
        return Some(ok(json!({"code": 200, "message": "No permission."})));
    }
    let xml = r#"<?xml version="1.0" encoding="UTF-8"?><error><code>300</code><message>Try again.</message></error>"#;
    call.springs(Trap::XmlErrorUnder200).then(|| Ok(Reply::new(200, "application/xml", xml)))
}

fn write(row: &Row) -> Value {
    if row.stream == OPERATIONS {
        json!({
            "time": written(row.time, 0),
            "operator": row.email(),
            "category_type": "User",
            "action": "Update",
            "operation_detail": row.probe(),
        })
    } else {
        json!({
            "email": row.email(),
            "time": written(row.time, 0),
            "type": "Sign in",
            "ip_address": row.address(),
            "client_type": "Browser",
            "version": row.probe(),
        })
    }
}
