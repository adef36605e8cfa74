use super::*;
use crate::saas::Trap;

const COUNT: u64 = 1234;
const FROM: &str = "2025-12-31T23:00:00Z";
const TO: &str = "2026-01-01T00:00:00Z";
const FROM_MS: &str = "1767222000000";
const TO_MS: &str = "1767225600000";

/// How the page after this one is asked for.
enum Next {
    Nothing,
    LinkHeader,
    /// A URL at this JSON pointer.
    Url(&'static str),
    /// The value at this pointer, as this parameter.
    Param(&'static str, &'static str),
    /// This parameter counts the events so far.
    Offset(&'static str),
}

#[rustfmt::skip]
fn first_request(product: Product, stream: &str) -> (String, Next) {
    use Next::*;
    use Product as P;
    match product {
        P::Atlassian => (format!("/admin/v1/orgs/{ORG_ID}/events-stream?limit=500"), Param("/meta/next", "cursor")),
        P::Auth0 => (format!("/api/v2/logs?take=100&from=90020251231230000{:039}", 0), LinkHeader),
        P::Bitwarden => (format!("/public/events?start={FROM}&end={TO}"), Param("/continuationToken", "continuationToken")),
        P::Box => ("/2.0/events?stream_type=admin_logs_streaming".into(), Param("/next_stream_position", "stream_position")),
        P::Cloudflare => (format!("/client/v4/accounts/{ACCOUNT_ID}/logs/audit?since={FROM}&before={TO}"), Param("/result_info/cursor", "cursor")),
        P::Confluence => (format!("/wiki/rest/api/audit?startDate={FROM_MS}&endDate={TO_MS}"), Offset("start")),
        P::Duo => (format!("/admin/v2/logs/{stream}?mintime={FROM_MS}&maxtime={TO_MS}"), Param("/response/metadata/next_offset", "next_offset")),
        P::Entra if stream == "sign_ins" => (format!("/v1.0/auditLogs/signIns?$filter=createdDateTime+ge+{FROM}"), Url("/@odata.nextLink")),
        P::Entra => (format!("/v1.0/auditLogs/directoryAudits?$filter=activityDateTime+le+{TO}"), Url("/@odata.nextLink")),
        P::GitHub => (format!("/orgs/{SLUG}/audit-log?include=all&per_page=100&phrase=created:%3E%3D{FROM}+created:%3C%3D{TO}"), LinkHeader),
        P::GitHubEnterprise => (format!("/enterprises/{SLUG}/audit-log?include=all&per_page=100"), LinkHeader),
        P::GitLab => (format!("/api/v4/audit_events?pagination=keyset&per_page=100&created_after={FROM}"), LinkHeader),
        P::GoogleWorkspace => (format!("/admin/reports/v1/activity/users/all/applications/{stream}?startTime={FROM}&endTime={TO}"), Param("/nextPageToken", "pageToken")),
        P::HcpTerraform => ("/api/v2/organization/audit-trail?since=2025-12-31T23:00:00.000Z".into(), Param("/pagination/next_page", "page[number]")),
        P::Jira => ("/rest/api/3/auditing/record?from=2025-12-31T23:00:00.000%2B0000".into(), Offset("offset")),
        P::Okta => (format!("/api/v1/logs?since={FROM}"), LinkHeader),
        P::OpenAi => ("/v1/organization/audit_logs?limit=100&effective_at[gte]=1767222000".into(), Param("/last_id", "after")),
        P::PagerDuty => (format!("/audit/records?limit=100&since={FROM}"), Param("/next_cursor", "cursor")),
        P::Slack => ("/audit/v1/logs?oldest=1767222000".into(), Param("/response_metadata/next_cursor", "cursor")),
        P::Snyk => (format!("/rest/orgs/{ORG_ID}/audit_logs/search?version=2024-10-15"), Url("/links/next")),
        P::Tailscale => (format!("/api/v2/tailnet/-/logging/configuration?start={FROM}&end={TO}"), Nothing),
        P::Workday => (format!("/ccx/api/privacy/v1/{WORKDAY_TENANT}/activityLogging?limit=1000&from={FROM}&to={TO}"), Offset("offset")),
        P::Zendesk => (format!("/api/v2/audit_logs?page[size]=100&filter[created_at][]={FROM}&filter[created_at][]={TO}"), Url("/links/next")),
        P::Zoom => (format!("/v2/report/{}?from=2025-12-30&to=2026-01-02", stream.replace("operations", "operationlogs")), Param("/next_page_token", "next_page_token")),
        P::Dropbox | P::JumpCloud | P::Microsoft365 | P::OnePassword => unreachable!("it does not page by GET"),
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Array(parts) => Some(parts.iter().filter_map(text).collect::<Vec<_>>().join(",")),
        other => Some(other.to_string()),
    }
}

fn read_by_get(client: &Client, stream: &str) -> Vec<u64> {
    let (first, next) = first_request(client.saas.product(), stream);
    let (mut url, mut seen) = (first.clone(), Vec::new());
    loop {
        let reply = client.get(&url);
        let page = probes(&reply);
        seen.extend(&page);
        let body = body(&reply);
        let at = |pointer| text(body.pointer(pointer)?);
        let with = |name, value: String| format!("{first}&{}", encode(&[(name, value)]));
        let next = match next {
            Next::Nothing => None,
            Next::LinkHeader => reply
                .headers
                .get_all("link")
                .iter()
                .find_map(|link| Some(link.to_str().ok()?.split_once(r#">; rel="next""#)?.0[1..].to_owned())),
            Next::Url(pointer) => at(pointer),
            Next::Param(pointer, name) => {
                at(pointer).or_else(|| at("/result_info/cursors/after")).map(|value| with(name, value))
            }
            Next::Offset(name) => Some(with(name, seen.len().to_string())),
        };
        match next {
            Some(next) if !page.is_empty() => url = next,
            _ => return seen,
        }
    }
}

/// `next` makes the next path and body from a reply.
fn read_by_post(
    client: &Client,
    path: &str,
    first: Value,
    next: impl Fn(&Reply) -> Option<(String, Value)>,
) -> Vec<u64> {
    let first = client.post(path, &first);
    let replies = std::iter::successors(Some(first), |reply| next(reply).map(|(path, body)| client.post(&path, &body)));
    replies.flat_map(|reply| probes(&reply)).collect()
}

fn read_blobs(client: &Client, stream: &str) -> Vec<u64> {
    let publisher = format!("PublisherIdentifier={TENANT_ID}");
    let query = format!("contentType={stream}&startTime={FROM}&endTime={TO}&{publisher}");
    let first = client.get(&format!("/api/v1.0/{TENANT_ID}/activity/feed/subscriptions/content?{query}"));
    let pages = std::iter::successors(Some(first), |reply| Some(client.get(&header(reply, "nextpageuri")?)));
    let blobs = pages.flat_map(|page| body(&page).as_array().unwrap().clone());
    blobs
        .flat_map(|blob| probes(&client.get(&format!("{}?{publisher}", blob["contentUri"].as_str().unwrap()))))
        .collect()
}

/// The numbers of all events, sorted.
fn read(client: &Client, stream: &str) -> Vec<u64> {
    let by_cursor = |path: String| {
        move |reply: &Reply| {
            let body = body(reply);
            (body["has_more"] == true).then(|| (path.clone(), json!({"cursor": body["cursor"]})))
        }
    };
    let mut seen = match client.saas.product() {
        Product::Microsoft365 => read_blobs(client, stream),
        Product::Dropbox => {
            let (path, first) = ("/2/team_log/get_events", json!({"time": {"start_time": FROM}}));
            read_by_post(client, path, first, by_cursor(format!("{path}/continue")))
        }
        Product::OnePassword => {
            let path = format!("/api/v2/{}", stream.replace('_', ""));
            read_by_post(client, &path, json!({"start_time": FROM}), by_cursor(path.clone()))
        }
        Product::JumpCloud => {
            let (path, first) = ("/insights/directory/v1/events", json!({"service": ["all"], "start_time": FROM}));
            read_by_post(client, path, first.clone(), |reply| {
                let mut body = first.clone();
                body["search_after"] = header(reply, "x-search_after")?.parse().ok()?;
                (header(reply, "x-result-count") == header(reply, "x-limit")).then(|| (path.to_owned(), body))
            })
        }
        _ => read_by_get(client, stream),
    };
    seen.sort_unstable();
    seen
}

fn filled(product: Product, stream: &str) -> Client {
    let client = Client::new(product);
    client.saas.subscribe_all();
    client.fill(stream, COUNT);
    client
}

#[test]
fn each_stream_pages_through_its_events_on_both_sides_of_its_doubts() {
    for product in Product::ALL {
        for (index, stream) in product.streams().iter().enumerate() {
            let client = filled(product, stream);
            client
                .saas
                .add(stream, [Event::new(COUNT, NOW - SignedDuration::from_mins(20)).visible_from(Timestamp::MAX)]);
            for doubts in [&[], product.doubts()].into_iter().take(if index < 2 { 2 } else { 1 }) {
                doubts.iter().for_each(|doubt| client.saas.flip(*doubt));
                let seen = read(&client, stream);
                assert_eq!([client.saas.refusals(), client.saas.silent_mistakes()].concat(), [""; 0], "{product:?}");
                assert!(seen.iter().copied().eq(0..COUNT), "{product:?} {stream} {doubts:?}: {} events", seen.len());
            }
        }
    }
}

#[test]
fn each_product_throttles_and_blames_no_one() {
    for product in Product::ALL {
        let client = Client::new(product);
        client.saas.limit_calls(0, SignedDuration::from_mins(1));
        let expected = match product {
            Product::GitHub | Product::GitHubEnterprise | Product::Microsoft365 => 403,
            Product::GoogleWorkspace => 503,
            _ => 429,
        };
        assert_eq!(client.get("/any?a=b").status, expected, "{product:?}");
        assert!(client.saas.refusals().is_empty(), "{product:?}");
    }
}

#[test]
fn traps_change_what_a_naive_reader_gets() {
    for (product, trap, surplus) in [
        (Product::Box, Trap::RepeatedEvents, 3),
        (Product::Box, Trap::ShortPage, 0),
        (Product::Dropbox, Trap::EmptyPage, 0),
        (Product::Bitwarden, Trap::TiesLostAtPageEdge, -25),
        (Product::Entra, Trap::SkipTokenIsNull, -234),
        (Product::Microsoft365, Trap::RepeatedEvents, 3),
        (Product::Microsoft365, Trap::BlobListedLate, -20),
        (Product::Microsoft365, Trap::BlobFailsOnce, -20),
        (Product::Microsoft365, Trap::ExpiredBlobListed, 0),
        (Product::Microsoft365, Trap::NextPageUrlSpelling, -234),
    ] {
        let client = filled(product, product.streams()[0]);
        client.saas.play(trap);
        assert_eq!(read(&client, product.streams()[0]).len() as i64 - COUNT as i64, surplus, "{trap:?}");
        assert!(client.saas.refusals().is_empty(), "{trap:?}");
    }
}
