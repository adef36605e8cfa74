use super::*;
use crate::saas::Trap;

#[test]
fn microsoft_365_lists_only_what_came_after_a_subscription() {
    let client = Client::new(Product::Microsoft365);
    let url = |action| format!("/api/v1.0/{TENANT_ID}/activity/feed/subscriptions/{action}?contentType=DLP.All");
    let start = || client.send("POST", &url("start"), &[], String::new());
    client.fill("DLP.All", 5);
    assert_eq!(body(&client.get(&url("content")))["error"]["code"], "AF20022");
    assert_eq!(body(&start())["status"], "enabled");
    assert_eq!(start().status, 429);
    client.clock.advance(SignedDuration::from_mins(15));
    assert_eq!(body(&start())["error"]["code"], "AF20024");
    client.saas.add("DLP.All", [Event::new(9, client.clock.now())]);
    assert_eq!(probes(&client.get(body(&client.get(&url("content")))[0]["contentUri"].as_str().unwrap())), [9]);
    client.saas.play(Trap::SubscriptionDisabled);
    assert_eq!(body(&client.get(&url("content")))["error"]["code"], "AF20023");
    assert!(client.saas.refusals().is_empty());
}

#[test]
fn a_stale_dropbox_cursor_names_the_time_to_start_from() {
    let client = Client::new(Product::Dropbox);
    client.fill("", 4);
    let cursor = body(&client.post("/2/team_log/get_events", &json!({})))["cursor"].take();
    client.saas.expire_cursors();
    let reply = client.post("/2/team_log/get_events/continue", &json!({"cursor": cursor}));
    assert_eq!(reply.status, 409);
    assert_eq!(body(&reply)["error"], json!({".tag": "reset", "reset": "2025-12-31T23:35:01Z"}));
}

#[test]
fn one_password_tells_a_foreign_cursor_from_a_stale_one() {
    let client = Client::new(Product::OnePassword);
    let first = client.post("/api/v2/itemusages", &json!({"start_time": NOW}));
    let next = json!({"cursor": body(&first)["cursor"]});
    assert_eq!(client.post("/api/v2/auditevents", &next).status, 400);
    client.saas.expire_cursors();
    assert_eq!(client.post("/api/v2/itemusages", &next).status, 400);
    assert_eq!(client.saas.refusals().len(), 1);
}

#[test]
fn some_mistakes_get_a_200() {
    for (product, url, listed) in [
        (Product::Jira, "/rest/api/3/auditing/record?from=2025-12-31T00:00:00", 0),
        (Product::Bitwarden, "/public/events?start=2026-01-01T00:00:00Z", 5),
        (Product::Box, "/2.0/events", 0),
        (Product::Zoom, "/v2/report/operationlogs?from=2025-12-31T23:59:00Z&to=2026-01-01", 5),
    ] {
        let client = Client::new(product);
        client.fill(product.streams()[0], 5);
        let reply = client.get(url);
        assert_eq!((reply.status.as_u16(), probes(&reply).len()), (200, listed), "{product:?}");
        assert_eq!(client.saas.silent_mistakes().len(), 1, "{product:?}");
    }
}
