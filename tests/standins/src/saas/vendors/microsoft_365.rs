//! Microsoft 365's Management Activity API: subscribe to a content type, list its blobs, and fetch each.

mod feed;

use std::ops::Bound;

use http::Method;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub(in crate::saas) use self::feed::Feeds;
use self::feed::{Fate, Subscription};
use super::Vendor;
use crate::Reply;
use crate::saas::account::TENANT_ID;
use crate::saas::call::Call;
use crate::saas::log::{ALL_TIME, Place, Row, SortKey, Window};
use crate::saas::login::microsoft;
use crate::saas::meter::Limit;
use crate::saas::refusal::{Answer, Checked, Refusal, ok};
use crate::saas::time::{days, epoch_milliseconds, utc_seconds, written, zoneless};
use crate::saas::{Doubt, Trap};

const BLOBS_IN_A_PAGE: usize = 50;
const KEPT: SignedDuration = days(7);
const BETWEEN_STARTS: SignedDuration = SignedDuration::from_mins(15);
const RESOURCES: [&str; 4] = [
    "https://manage.office.com",
    "https://manage-gcc.office.com",
    "https://manage.office365.us",
    "https://manage.protection.apps.mil",
];
const CONTENT_TYPES: [&str; 5] =
    ["Audit.AzureActiveDirectory", "Audit.Exchange", "Audit.SharePoint", "Audit.General", "DLP.All"];

pub(in crate::saas) const VENDOR: Vendor = Vendor {
    streams: &CONTENT_TYPES,
    streams_with_status: &["Audit.AzureActiveDirectory", "Audit.Exchange", "Audit.General"],
    doubts: &[Doubt::WideSpanClamped, Doubt::OldStartClamped, Doubt::ThrottledAs429, Doubt::ShortLivedTokens],
    traps: &[
        Trap::RepeatedEvents,
        Trap::BlobListedLate,
        Trap::ExpiredBlobListed,
        Trap::MissingBlobListed,
        Trap::BlobFailsOnce,
        Trap::BlobGarbled,
        Trap::NextPageUrlSpelling,
        Trap::SubscriptionDisabled,
    ],
    sort_key: SortKey::Storage,
    days_kept: Some(7),
    cursors_expire: true,
    login_paths: || vec![microsoft::token_path(), microsoft::older_token_path()],
    log_in: |call| microsoft::log_in(call, &RESOURCES),
    admit: |call| call.admit_access_token(),
    serve,
    error: |refusal| {
        let usual = if refusal.status == 401 { "AF10001" } else { "AF20002" };
        json!({"error": {"code": refusal.code.unwrap_or(usual), "message": refusal.why}})
    },
    limit: Limit::per_seconds(2000, 60),
    throttled: |call, _| {
        let status = if call.flipped(Doubt::ThrottledAs429) { 429 } else { 403 };
        Refusal::expected(status, "Too many requests.").code("AF429")
    },
    ..Vendor::USUAL
};

fn root() -> String {
    format!("/api/v1.0/{TENANT_ID}/activity/feed")
}

fn serve(call: &mut Call) -> Answer {
    if call.read("PublisherIdentifier", |id| (id == TENANT_ID).then_some(()))?.is_none() {
        call.overlook("without `PublisherIdentifier`, the call draws on a quota that all tenants share");
    }
    feed::catch_up(call);
    let action = call.path().strip_prefix(&root()).unwrap_or_default();
    call.route(if action == "/subscriptions/start" { Method::POST } else { Method::GET }, &[root() + action])?;
    match (action, action.strip_prefix("/audit/")) {
        ("/subscriptions/list", _) => list_subscriptions(call),
        ("/subscriptions/start", _) => start(call),
        ("/subscriptions/content", _) => list_content(call),
        (_, Some(id)) => fetch(call, &id.replace("%24", "$")),
        _ => Err(Refusal::wrong(404, "Not Found")),
    }
}

fn content_type(call: &Call) -> Checked<usize> {
    call.required("contentType", |name| VENDOR.stream(name)).map_err(|refusal| refusal.code("AF20020"))
}

fn describe(stream: usize, subscription: Subscription) -> Option<Value> {
    let status = match subscription {
        Subscription::None => return None,
        Subscription::Enabled => "enabled",
        Subscription::Disabled => "disabled",
    };
    Some(json!({"contentType": CONTENT_TYPES[stream], "status": status, "webhook": null}))
}

fn list_subscriptions(call: &Call) -> Answer {
    call.allow_only(&["PublisherIdentifier"])?;
    let feeds = call.state.feeds.by_stream.iter().enumerate();
    ok(feeds.filter_map(|(stream, feed)| describe(stream, feed.subscription)).collect())
}

fn start(call: &mut Call) -> Answer {
    call.allow_only(&["contentType", "PublisherIdentifier"])?;
    let stream = content_type(call)?;
    let feed = &mut call.state.feeds.by_stream[stream];
    if feed.last_start.is_some_and(|last| call.now < last + BETWEEN_STARTS) {
        return Err(Refusal::expected(429, "Too many frequent subscription start requests.").code("AF429"));
    }
    feed.last_start = Some(call.now);
    if feed.subscription == Subscription::Enabled {
        return Err(Refusal::expected(400, "The subscription is already enabled. No property change.").code("AF20024"));
    }
    feed.enable(call.now);
    ok(json!(describe(stream, feed.subscription)))
}

fn require_subscription(call: &Call, stream: usize) -> Checked {
    let (code, why) = match call.state.feeds.by_stream[stream].subscription {
        Subscription::Enabled => return Ok(()),
        Subscription::None => ("AF20022", "No subscription found for the specified content type."),
        Subscription::Disabled => ("AF20023", "The subscription was disabled."),
    };
    Err(Refusal::expected(400, why).code(code))
}

/// The window that was asked for, and the time from which it is served.
fn read_window(call: &mut Call) -> Checked<(Window, Timestamp)> {
    let read = |text: &str| utc_seconds(text).or_else(|| utc_seconds(&format!("{text}Z")));
    let refuse = |code| {
        let why = "Start time and end time must both be specified (or both omitted) and must be less than or equal to \
            24 hours apart, with the start time prior to end time and no more than 7 days in the past.";
        Err(Refusal::bad_request(why).code(code))
    };
    let (start, end) = match (call.read("startTime", read)?, call.read("endTime", read)?) {
        (None, None) => return Ok((ALL_TIME, call.now - days(1))),
        (Some(start), Some(end)) if start < end => (start, end),
        (Some(_), Some(_)) => return refuse("AF20055"),
        _ => return refuse("AF20030"),
    };
    for (earliest, doubt) in [(end - days(1), Doubt::WideSpanClamped), (call.now - KEPT, Doubt::OldStartClamped)] {
        if start < earliest {
            if !call.flipped(doubt) {
                return refuse("AF20030");
            }
            call.overlook("a window that is too long or too old gives partial results");
        }
    }
    Ok(((Bound::Included(start), Bound::Excluded(end)), start.max(end - days(1)).max(call.now - KEPT)))
}

fn list_content(call: &mut Call) -> Answer {
    call.allow_only(&["contentType", "startTime", "endTime", "nextPage", "PublisherIdentifier"])?;
    let stream = content_type(call)?;
    require_subscription(call, stream)?;
    let (window, start) = read_window(call)?;
    let after = call.resume("nextPage", window).map_err(|refusal| refusal.code("AF20031"))?;
    let mut places = feed::list(call, stream, (Bound::Included(start), window.1), after, BLOBS_IN_A_PAGE + 1);
    let has_more = places.len() > BLOBS_IN_A_PAGE;
    places.truncate(BLOBS_IN_A_PAGE);
    let entries = places.iter().map(|&(created, serial)| {
        let id = format!("{}${serial}${stream}", created.as_millisecond());
        json!({
            "contentType": CONTENT_TYPES[stream],
            "contentId": id,
            "contentUri": format!("{}{}/audit/{id}", call.origin(), root()),
            "contentCreated": written(created, 3),
            "contentExpiration": written(created + KEPT, 3),
        })
    });
    let reply = Reply::json(200, &entries.collect());
    if !has_more {
        return Ok(reply);
    }
    let header = if call.suffers(Trap::NextPageUrlSpelling) { "nextpageurl" } else { "nextpageuri" };
    Ok(reply.with_header(header, &call.link("nextPage", &call.page_token(places.last().copied(), window))))
}

fn read_content_id(id: &str) -> Option<(usize, Place)> {
    let [created, serial, stream] = id.split('$').collect::<Vec<_>>()[..] else { return None };
    let stream = stream.parse().ok().filter(|stream| *stream < CONTENT_TYPES.len())?;
    Some((stream, (epoch_milliseconds(created)?, serial.parse().ok()?)))
}

fn fetch(call: &mut Call, id: &str) -> Answer {
    call.allow_only(&["PublisherIdentifier"])?;
    let missing = || Refusal::bad_request(format!("The specified content ({id}) does not exist.")).code("AF20050");
    let (stream, place) = read_content_id(id).ok_or_else(missing)?;
    require_subscription(call, stream)?;
    let blob = call.state.feeds.by_stream[stream].blobs.get(&place).ok_or_else(missing)?;
    if blob.fate == Fate::Missing {
        return Err(missing().not_callers_fault());
    }
    if blob.fate == Fate::Expired || place.0 + KEPT < call.now {
        let why = format!("Content requested with the key {id} has already expired.");
        return Err(Refusal::expected(400, why).code("AF20051"));
    }
    let mut text = blob.rows.iter().rev().map(write).collect::<Value>().to_string();
    if call.springs(Trap::BlobFailsOnce) {
        return Err(Refusal::expected(500, "An internal error occurred. Retry the request.").code("AF50000"));
    }
    if call.suffers(Trap::BlobGarbled) && *call.state.feeds.garbled.get_or_insert((stream, place)) == (stream, place) {
        text.truncate(text.len() / 2);
    }
    Ok(Reply::new(200, "application/json; charset=utf-8", text))
}

fn write(row: &Row) -> Value {
    let (record_type, workload, operation, status) = match CONTENT_TYPES[row.stream] {
        "Audit.AzureActiveDirectory" => {
            (15, "AzureActiveDirectory", row.outcome("UserLoggedIn", "UserLoginFailed"), Some("Success"))
        }
        "Audit.Exchange" => (2, "Exchange", "Update", Some("Succeeded")),
        "Audit.SharePoint" => (6, "SharePoint", "FileAccessed", None),
        "Audit.General" => (25, "MicrosoftTeams", "MemberAdded", Some("Succeeded")),
        _ => (11, "SharePoint", "DLPRuleMatch", None),
    };
    let mut event = json!({
        "CreationTime": zoneless(row.time),
        "Id": row.guid(),
        "Operation": operation,
        "OrganizationId": TENANT_ID,
        "RecordType": record_type,
        "UserType": 0,
        "Workload": workload,
        "ClientIP": row.address(),
        "ObjectId": row.probe(),
        "UserId": row.email(),
    });
    if let Some(status) = status {
        event["ResultStatus"] = json!(row.outcome(status, "Failed"));
    }
    event
}
