//! Auth0's tenant log: read on from a log id, or searched by date for at most 1,000 results.

use std::ops::{Bound, RangeBounds};

use http::Method;
use serde_json::{Value, json};

use super::Vendor;
use crate::Reply;
use crate::saas::Doubt;
use crate::saas::account::AUTH0_DOMAIN;
use crate::saas::call::Call;
use crate::saas::log::{ALL_TIME, Order, Page, Place, Row, Scan, SortKey, Window};
use crate::saas::login::grant::{Grant, Secret};
use crate::saas::meter::{Limit, X_RATELIMIT};
use crate::saas::refusal::{Answer, Refusal, ok, require};
use crate::saas::time::{rfc3339, truncate, written};

const MOST_SEARCH_RESULTS: usize = 1000;

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams_with_status: &[""],
    doubts: &[Doubt::OldStartRefused, Doubt::NoRateHeaders],
    sort_key: SortKey::Storage,
    days_kept: Some(30),
    login_paths: || vec!["/oauth/token".into()],
    log_in,
    admit: |call| call.admit_access_token(),
    serve,
    error: |refusal| {
        let error = http::StatusCode::from_u16(refusal.status).ok().and_then(|status| status.canonical_reason());
        json!({"statusCode": refusal.status, "error": error, "message": refusal.why})
    },
    limit: Limit::per_seconds(2, 1),
    rate_headers: |_, usage| usage.announce(X_RATELIMIT, usage.reset_second()),
    ..Vendor::USUAL
};

fn log_in(call: &mut Call) -> Answer {
    let mut grant = Grant::json_or_form(call)?;
    grant.client_credentials(call, Secret::InBody)?;
    let origins = [call.origin(), format!("https://{}", call.host()), format!("https://{AUTH0_DOMAIN}")];
    let audiences = origins.map(|origin| origin + "/api/v2/");
    grant.expect("audience", &audiences.each_ref().map(String::as_str))?;
    grant.allow("scope", &["read:logs"])?;
    grant.finish()?;
    ok(call.issue(86_400))
}

fn serve(call: &mut Call) -> Answer {
    call.route(Method::GET, &["/api/v2/logs"])?;
    let Some(after) = call.read("from", read_id)? else { return search(call) };
    if call.allow_only(&["from", "take"]).is_err() {
        call.overlook("beside `from`, only `take` is heeded");
    }
    if after.0 < call.horizon() && call.flipped(Doubt::OldStartRefused) {
        return Err(Refusal::expected(400, "The log id in `from` has expired"));
    }
    let size = call.page_size("take", 50, 100)?;
    let page = call.page(Scan { after: Some(after), ..Scan::oldest_first(ALL_TIME) }, size);
    let next = format!(r#"<{}?from={}&take={size}>; rel="next""#, call.url(), log_id(page.last().unwrap_or(after)));
    Ok(Reply::json(200, &page.write(write)).with_header("link", &next))
}

fn search(call: &Call) -> Answer {
    call.allow_only(&["q", "sort", "page", "per_page", "take"])?;
    let window = call.read("q", read_date_range)?.unwrap_or(ALL_TIME);
    let size = call.page_size(if call.text("take").is_some() { "take" } else { "per_page" }, 50, 100)?;
    let skipped = call.count("page")?.unwrap_or(0) * size;
    require(skipped + size <= MOST_SEARCH_RESULTS, "You can only page through the first 1000 records")?;
    let all = call.rows(Scan::oldest_first(ALL_TIME));
    let mut rows: Vec<_> = all.filter(|row| window.contains(&truncate(row.time, 3))).collect();
    rows.sort_by_key(|row| row.time);
    if call.order("sort", ["date:1", "date:-1"], Order::NewestFirst)? == Order::NewestFirst {
        rows.reverse();
    }
    ok(Page::of(rows.into_iter().skip(skipped), size).write(write))
}

/// `date:[A TO B]`, where either may be `*`.
fn read_date_range(query: &str) -> Option<Window> {
    let (start, end) = query.strip_prefix("date:[")?.strip_suffix(']')?.split_once(" TO ")?;
    let read = |text| if text == "*" { Some(Bound::Unbounded) } else { rfc3339(text).map(Bound::Included) };
    Some((read(start)?, read(end)?))
}

/// 56 digits that begin with the time of storage.
fn log_id((stored, serial): Place) -> String {
    format!("900{}{:09}{serial:030}", stored.strftime("%Y%m%d%H%M%S"), stored.subsec_nanosecond())
}

fn read_id(id: &str) -> Option<Place> {
    let id = id.strip_prefix("900").filter(|id| id.len() == 53 && id.bytes().all(|byte| byte.is_ascii_digit()))?;
    let stored = format!("{}T{}.{}Z", &id[..8], &id[8..14], &id[14..23]).parse().ok()?;
    Some((stored, id[23..].parse().unwrap_or(u64::MAX)))
}

fn write(row: &Row) -> Value {
    json!({
        "date": written(row.time, 3),
        "type": row.outcome("s", "f"),
        "description": row.probe(),
        "client_name": "Portal",
        "ip": row.address(),
        "user_id": format!("auth0|{}", row.user_id()),
        "user_name": row.email(),
        "log_id": log_id(row.place),
        "_id": log_id(row.place),
    })
}
