//! Duo's Admin API, version 2: a window in milliseconds, of which the last two minutes come back empty.

use std::ops::Bound;

use http::Method;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::call::Call;
use crate::saas::log::{Order, Place, Row, Scan, guid};
use crate::saas::meter::Limit;
use crate::saas::refusal::{Answer, Refusal, ok, require};
use crate::saas::time::{epoch_milliseconds, written};
use crate::saas::{Doubt, Trap};

const SETTLING: SignedDuration = SignedDuration::from_mins(2);
const AUTHENTICATION: usize = 0;
const ACTIVITY: usize = 1;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams: &["authentication", "activity", "telephony"],
    streams_with_status: &["authentication", "activity"],
    doubts: &[
        Doubt::TotalInexact,
        Doubt::TotalShrinks,
        Doubt::IdsRepeat,
        Doubt::EmptyItemsAbsent,
        Doubt::EmptyItemsNull,
        Doubt::Sha1Refused,
        Doubt::LittleSkewAllowed,
    ],
    traps: &[Trap::ErrorUnder200],
    days_kept: Some(180),
    admit: crate::saas::login::duo::admit,
    serve,
    error: |refusal| {
        let code = refusal.code.and_then(|code| code.parse().ok()).unwrap_or(u32::from(refusal.status) * 100 + 1);
        json!({"stat": "FAIL", "code": code, "message": refusal.why})
    },
    limit: Limit::per_seconds(50, 60),
    ..Vendor::USUAL
};

fn serve(call: &mut Call) -> Answer {
    let paths: Vec<_> = VENDOR.streams.iter().map(|name| format!("/admin/v2/logs/{name}")).collect();
    let stream = call.route(Method::GET, &paths)?;
    call.allow_only(&["mintime", "maxtime", "limit", "sort", "next_offset"])?;
    let read = |text: &str| epoch_milliseconds(text).filter(|_| text.len() == 13);
    let (start, end) = (call.required("mintime", read)?, call.required("maxtime", read)?);
    require(start < end, "`mintime` must precede `maxtime`")?;
    require(start >= call.horizon(), "`mintime` must be within the past 180 days")?;
    if call.springs(Trap::ErrorUnder200) {
        return Err(Refusal::expected(200, "Internal error").code("50000"));
    }
    let settled = call.now - SETTLING;
    if end > settled {
        call.overlook("the last two minutes come back empty");
    }
    let scan = Scan {
        stream,
        window: (Bound::Included(start), Bound::Included(end.min(settled))),
        order: call.order("sort", ["ts:asc", "ts:desc"], Order::NewestFirst)?,
        after: call.read("next_offset", read_offset)?,
    };
    let page = call.page(scan, call.page_size("limit", 100, 1000)?);
    let counted = call.rows(Scan { after: scan.after.filter(|_| call.flipped(Doubt::TotalShrinks)), ..scan }).count();
    let total = if call.flipped(Doubt::TotalInexact) { counted.min(100) } else { counted };
    let next = page.next().map(|(time, serial)| [time.as_millisecond().to_string(), guid(serial)]);
    let (key, metadata) = if stream == AUTHENTICATION {
        ("authlogs", json!({"next_offset": next, "total_objects": total}))
    } else {
        let total = json!({"relation": if total == counted { "eq" } else { "gte" }, "value": total});
        ("items", json!({"next_offset": next.map(|parts| parts.join(",")), "total_objects": total}))
    };
    ok(json!({"stat": "OK", "response": call.with_items(json!({"metadata": metadata}), key, page.write(write))}))
}

fn read_offset(text: &str) -> Option<Place> {
    let (time, id) = text.split_once(',')?;
    let serial = u64::from_str_radix(id.rsplit_once('-')?.1, 16).ok().filter(|serial| guid(*serial) == id)?;
    Some((epoch_milliseconds(time)?, serial))
}

fn write(row: &Row) -> Value {
    let time = written(row.time, 6).replace('Z', "+00:00");
    match row.stream {
        AUTHENTICATION => json!({
            "txid": row.guid(),
            "timestamp": row.time.as_second(),
            "isotimestamp": time,
            "event_type": "authentication",
            "factor": "duo_push",
            "result": row.outcome("success", "denied"),
            "reason": row.outcome("user_approved", "no_response"),
            "email": row.email(),
            "user": {"key": format!("DU{}", row.user_id()), "name": row.user()},
            "access_device": {"ip": row.address()},
            "application": {"key": "DIY231J8BR23QK4UKBY8", "name": row.probe()},
        }),
        ACTIVITY => json!({
            "activity_id": row.guid(),
            "ts": time,
            "action": {"name": "admin_login", "details": null},
            "actor": {"key": format!("DE{}", row.user_id()), "name": row.user(), "type": "admin"},
            "access_device": {"ip": {"address": row.address()}},
            "outcome": {"result": row.outcome("SUCCESS", "FAILURE")},
            "target": {"name": row.probe(), "type": "admin"},
        }),
        _ => json!({
            "telephony_id": row.guid(),
            "ts": time,
            "context": row.probe(),
            "credits": 1,
            "phone": "+12025550143",
            "txid": guid(row.user_id()),
            "type": "sms",
        }),
    }
}
