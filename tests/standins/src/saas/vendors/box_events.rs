//! Box's enterprise event stream: unordered, read on from a position that is too large for a float.

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::saas::account::ENTERPRISE_ID;
use crate::saas::call::Call;
use crate::saas::log::{ALL_TIME, Place, Row, START, Scan, SortKey};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::meter::Limit;
use crate::saas::refusal::{Answer, Checked, Refusal, ok};
use crate::saas::time::truncate;
use crate::saas::{Doubt, Trap};

/// Floats of this size are four apart. Positions lie between them, so one that went through a float shows.
const FIRST_POSITION: u64 = 30_400_111_222_333_441;
const POSITIONS_IN_A_GENERATION: u64 = 1 << 32;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    doubts: &[Doubt::StalePositionRestarts, Doubt::EmptyItemsAbsent, Doubt::EmptyItemsNull],
    traps: &[
        Trap::RepeatedEvents,
        Trap::ShortPage,
        Trap::EmptyPage,
        Trap::PositionAsString,
        Trap::ZeroPositionWhenEmpty,
    ],
    sort_key: SortKey::Storage,
    days_kept: Some(14),
    cursors_expire: true,
    login_paths: || vec!["/oauth2/token".into()],
    log_in,
    admit: |call| call.admit_access_token(),
    serve,
    error: |refusal| {
        let code = match refusal.status {
            401 => "unauthorized",
            404 => "not_found",
            429 => "rate_limit_exceeded",
            _ => "bad_request",
        };
        json!({"type": "error", "status": refusal.status, "code": code, "message": refusal.why})
    },
    limit: Limit::per_seconds(1000, 60),
    rate_headers: |_, usage| usage.retry_after(),
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::form(call)?;
    let is_refresh = grant.get("grant_type") == Some("refresh_token");
    if is_refresh {
        grant.refresh(call, Secret::InBody)?;
    } else {
        grant.client_credentials(call, Secret::InBody)?;
        grant.expect("box_subject_type", &["enterprise"])?;
        grant.expect("box_subject_id", &[ENTERPRISE_ID])?;
    }
    grant.finish()?;
    let mut reply = call.issue(3600);
    if is_refresh {
        reply["refresh_token"] = json!(call.state.logins.rotate_refresh_token());
    }
    ok(reply)
}

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &["/2.0/events"])?;
    call.allow_only(&["stream_type", "stream_position", "limit", "created_after", "created_before"])?;
    let size = call.page_size("limit", 100, 500)?;
    if call.read("stream_type", |kind| (kind == "admin_logs_streaming").then_some(()))?.is_none() {
        call.overlook("without `stream_type`, only one user's events are listed");
        return ok(json!({"chunk_size": 0, "next_stream_position": position(call, START), "entries": []}));
    }
    let after = read_position(call)?;
    let mut page = call.page(Scan { after: Some(after), ..Scan::oldest_first(ALL_TIME) }, size);
    call.spoil(&mut page);
    let repeats = !page.rows.is_empty() && after != START && size > 1 && call.springs(Trap::RepeatedEvents);
    let earlier = Scan { after: Some((after.0, after.1 + 1)), ..Scan::newest_first(ALL_TIME) };
    let repeated = call.page(earlier, if repeats { 3.min(size - 1) } else { 0 }).rows;
    page.truncate(size - repeated.len());
    let mut next = json!(position(call, page.last().unwrap_or(after)));
    if page.rows.is_empty() && !page.has_more && call.springs(Trap::ZeroPositionWhenEmpty) {
        next = json!("0");
    } else if call.suffers(Trap::PositionAsString) {
        next = json!(next.to_string());
    }
    page.rows.extend(repeated);
    page.rows.reverse();
    let reply = json!({"chunk_size": page.rows.len(), "next_stream_position": next});
    ok(call.with_items(reply, "entries", page.write(write)))
}

fn position(call: &Call, (_, serial): Place) -> u64 {
    FIRST_POSITION + 4 * (call.state.generation * POSITIONS_IN_A_GENERATION + serial)
}

fn read_position(call: &mut Call) -> Checked<Place> {
    let refusal = || Refusal::bad_request("Invalid stream position");
    let position: u64 = match call.text("stream_position") {
        None | Some("0") => return Ok(START),
        Some("now") => return Ok(call.page(Scan::newest_first(ALL_TIME), 1).last().unwrap_or(START)),
        Some(text) => text.parse().map_err(|_| refusal())?,
    };
    let index = position.checked_sub(FIRST_POSITION - 1).ok_or_else(refusal)? / 4;
    let (generation, serial) = (index / POSITIONS_IN_A_GENERATION, index % POSITIONS_IN_A_GENERATION);
    if generation != call.state.generation {
        let restarts = call.flipped(Doubt::StalePositionRestarts);
        return if restarts { Ok(START) } else { Err(refusal().not_callers_fault()) };
    }
    let place = if serial == 0 { START } else { call.state.log.place_of(serial).ok_or_else(refusal)? };
    if position % 4 == FIRST_POSITION % 4 {
        return Ok(place);
    }
    call.overlook("the position has been rounded, which skips an event");
    Ok(call.page(Scan { after: Some(place), ..Scan::oldest_first(ALL_TIME) }, 1).last().unwrap_or(place))
}

fn write(row: &Row) -> Value {
    let created = truncate(row.time, 0).display_with_offset(jiff::tz::offset(-8));
    json!({
        "type": "event",
        "event_id": row.guid(),
        "event_type": row.outcome("LOGIN", "FAILED_LOGIN"),
        "created_at": created.to_string(),
        "created_by": {"type": "user", "id": row.user_id().to_string(), "name": row.user(), "login": row.email()},
        "ip_address": row.address(),
        "source": null,
        "additional_details": {"service_name": row.probe()},
    })
}
