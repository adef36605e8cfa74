//! Tailscale's configuration log: a whole window in one reply, with no ids.

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::Doubt;
use crate::saas::account::{TAILNET, TOKEN};
use crate::saas::call::Call;
use crate::saas::log::{Row, Scan, SortKey};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::refusal::{Answer, ok, require};
use crate::saas::time::{rfc3339, written};

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[Doubt::EmptyItemsListed],
    sort_key: SortKey::Time(6),
    days_kept: Some(90),
    login_paths: || vec!["/api/v2/oauth/token".into()],
    log_in,
    admit: |call| call.admit_basic(TOKEN, "").or_else(|_| call.admit_either_token("Bearer")),
    serve,
    throttled: super::bare_429,
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    grant.client_credentials(call, Secret::EitherWay)?;
    grant.allow("scope", &["logs:configuration:read"])?;
    grant.finish()?;
    ok(call.issue(3600))
}

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &["-", TAILNET].map(|name| format!("/api/v2/tailnet/{name}/logging/configuration")))?;
    call.allow_only(&["start", "end"])?;
    let (start, end) = (call.required("start", rfc3339)?, call.required("end", rfc3339)?);
    require(start <= end, "`end` precedes `start`")?;
    let page = call.page(Scan::oldest_first(call.closed_window(Some(start), Some(end))), usize::MAX);
    let logs = (!page.rows.is_empty() || call.flipped(Doubt::EmptyItemsListed)).then(|| page.write(write));
    ok(json!({"version": "1.1", "tailnetId": TAILNET, "logs": logs}))
}

fn write(row: &Row) -> Value {
    let mut event = json!({
        // Distinct events share a group.
        "eventGroupID": format!("{:032x}", row.number / 4),
        "origin": "ADMIN_CONSOLE",
        "actor": {"id": format!("u{}", row.user_id()), "type": "USER", "loginName": row.email()},
        "type": "CONFIG",
        "target": {"id": "nB4q", "name": row.probe(), "type": "NODE", "property": "MACHINE_NAME"},
        "action": "UPDATE",
        "eventTime": written(row.time, 6),
    });
    if row.is_failed {
        event["error"] = json!("permission denied");
    }
    event
}
