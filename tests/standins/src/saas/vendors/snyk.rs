//! Snyk's audit logs: no ids, a relative next link, and a rate header that is a list.

use std::ops::Bound;

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::Reply;
use crate::saas::Doubt;
use crate::saas::account::{GROUP_ID, ORG_ID};
use crate::saas::call::{Call, bound};
use crate::saas::log::{Order, Page, Row, Scan, guid};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::meter::{Limit, X_RATELIMIT};
use crate::saas::refusal::{Answer, ok};
use crate::saas::time::{days, midnight, rfc3339, written};

const EVENT: &str = "org.edit";

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[Doubt::PageSizeClamped, Doubt::EmptyItemsAbsent, Doubt::EmptyItemsNull, Doubt::ShortLivedTokens],
    days_kept: Some(90),
    cursors_expire: true,
    login_paths: || vec!["/oauth2/token".into()],
    log_in,
    admit: |call| call.admit_either_token("token"),
    serve,
    error: |refusal| {
        let error = json!({"status": refusal.status.to_string(), "detail": refusal.why});
        json!({"jsonapi": {"version": "1.0"}, "errors": [error]})
    },
    limit: Limit::per_seconds(1620, 60),
    rate_headers: |_, usage| {
        let mut headers = usage.announce(X_RATELIMIT, usage.wait_seconds());
        let (calls, window) = (usage.limit.calls, usage.limit.window.as_secs());
        headers[0].1 = format!(r#"{calls}, 160;w=1;name="burst", {calls};w={window};name="steady""#);
        headers
    },
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.client_credentials(call, Secret::InBody)?;
    grant.finish()?;
    ok(call.issue(3599))
}

fn serve(call: &mut Call) -> Answer {
    let owners = [format!("orgs/{ORG_ID}"), format!("groups/{GROUP_ID}")];
    let is_group = call.route(Method::GET, &owners.map(|owner| format!("/rest/{owner}/audit_logs/search")))? == 1;
    call.allow_only(&["version", "from", "to", "size", "sort_order", "cursor", "events", "exclude_events"])?;
    call.required("version", |text| text.parse::<jiff::civil::Date>().ok())?;
    let asked = (bound(call.read("from", rfc3339)?, true), bound(call.read("to", rfc3339)?, false));
    let yesterday = Bound::Included(midnight(call.now) - days(1));
    let scan = Scan {
        stream: 0,
        window: (if asked.0 == Bound::Unbounded { yesterday } else { asked.0 }, asked.1),
        order: call.order("sort_order", ["ASC", "DESC"], Order::NewestFirst)?,
        after: call.resume("cursor", asked)?,
    };
    let names = |list| call.text(list).map(|names| names.split(',').any(|name| name == EVENT));
    let is_wanted = names("events") != Some(false) && names("exclude_events") != Some(true);
    let page = Page::of(call.rows(scan).filter(|_| is_wanted), call.page_size("size", 100, 100)?);
    let data = call.with_items(json!({"type": "audit_log"}), "items", page.write(|row| write(row, is_group)));
    let mut reply = json!({"jsonapi": {"version": "1.0"}, "data": data});
    if page.has_more {
        reply["links"] = json!({"next": call.relative_link("cursor", &call.page_token(page.last(), asked))});
    }
    Ok(Reply::new(200, "application/vnd.api+json", reply.to_string()))
}

fn write(row: &Row, is_group: bool) -> Value {
    let mut event = json!({
        "created": written(row.time, 3),
        "event": EVENT,
        "group_id": GROUP_ID,
        "user_id": guid(row.user_id()),
        "content": {"after": {"name": row.probe()}},
    });
    if !is_group || row.number.is_multiple_of(2) {
        event["org_id"] = json!(ORG_ID);
    }
    event
}
