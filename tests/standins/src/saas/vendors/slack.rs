//! Slack's audit logs.

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::api;
use crate::saas::borrowed;
use crate::saas::log::Row;
use crate::saas::meter::Limit;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    cursors_expire: true,
    borrowed: Some(|row, _, _| borrowed::item(row, &write(row))),
    serve: |call| {
        call.route(Method::GET, &["/audit/v1/logs"])?;
        borrowed::list(call, 0, api::Vendor::Slack.settings())
    },
    error: |refusal| {
        let error = match refusal.status {
            401 => "invalid_auth",
            429 => "ratelimited",
            _ if refusal.why.contains("`cursor`") => "invalid_cursor",
            _ => "bad_request",
        };
        json!({"ok": false, "error": error})
    },
    limit: Limit::per_seconds(50, 60),
    rate_headers: |_, usage| usage.retry_after(),
    ..Vendor::USUAL
};

fn write(row: &Row) -> Value {
    let details = json!({"id": format!("W{}", row.user_id()), "name": row.user(), "email": row.email()});
    let user = json!({"type": "user", "user": details});
    json!({
        "id": row.guid(),
        "date_create": row.time.as_second(),
        "action": row.outcome("user_login", "user_login_failed"),
        "actor": user,
        "entity": user,
        "context": {"ua": row.probe(), "ip_address": row.address()},
    })
}
