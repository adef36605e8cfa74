//! 1Password's Events API: three streams that page alike, each with cursors of its own.

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::api;
use crate::saas::call::Call;
use crate::saas::log::Row;
use crate::saas::meter::{Limit, RATELIMIT};
use crate::saas::refusal::{Answer, ok};
use crate::saas::{Doubt, borrowed};

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams: &["auditevents", "signinattempts", "itemusages"],
    streams_with_status: &["signinattempts"],
    doubts: &[Doubt::DefaultOrderReversed, Doubt::NoRateHeaders],
    days_kept: Some(120),
    cursors_expire: true,
    borrowed: Some(|row, _, _| borrowed::item(row, &write(row))),
    serve,
    error: |refusal| json!({"status": refusal.status, "message": refusal.why}),
    limit: Limit::per_seconds(600, 60),
    rate_headers: |_, usage| [usage.announce(RATELIMIT, usage.reset_second()), usage.retry_after()].concat(),
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    let stream = call.route(Method::POST, &["/api/v2/auditevents", "/api/v2/signinattempts", "/api/v2/itemusages"])?;
    let reply = borrowed::list(call, stream, api::Vendor::OnePassword.settings())?;
    if !call.flipped(Doubt::DefaultOrderReversed) {
        return Ok(reply);
    }
    let mut body: Value = serde_json::from_slice(&reply.body.to_bytes()).expect("the listing writes JSON");
    body["items"].as_array_mut().expect("the listing writes an array").reverse();
    ok(body)
}

fn write(row: &Row) -> Value {
    let (uuid, time) = (format!("{:026X}", row.id), row.time.to_string());
    let user = json!({"uuid": format!("{:026}", row.user_id()), "name": row.user(), "email": row.email()});
    let client =
        json!({"app_name": "1Password Browser Extension", "platform_name": row.probe(), "ip_address": row.address()});
    match VENDOR.streams[row.stream] {
        "auditevents" => json!({
            "uuid": uuid,
            "timestamp": time,
            "actor_details": user,
            "action": "create",
            "object_type": "vault",
            "aux_info": row.probe(),
            "session": {"ip": row.address()},
        }),
        "signinattempts" => json!({
            "uuid": uuid,
            "timestamp": time,
            "category": row.outcome("success", "credentials_failed"),
            "type": row.outcome("credentials_ok", "password_secret_bad"),
            "target_user": user,
            "client": client,
        }),
        _ => {
            json!({"uuid": uuid, "timestamp": time, "action": "fill", "user": user, "client": client})
        }
    }
}
