use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::loki::{Auth, Entry, Keep, Loki, PUSH_PATH, QUERY_PATH, Reading, Settings};
use crate::{ManualClock, Service};

type Pairs<'a> = &'a [(&'a str, &'a str)];

const A: &str = r#"{job="a"}"#;
const ALL_DAY: Pairs = &[("start", "2026-07-08T00:00:00Z"), ("end", "2026-07-09T00:00:00Z"), ("direction", "forward")];
const NOTHING: [&str; 0] = [];

fn at(time: &str) -> Timestamp {
    format!("2026-07-08T{time}Z").parse().unwrap()
}

fn nanos(time: &str) -> String {
    at(time).as_nanosecond().to_string()
}

fn minutes(count: i64) -> SignedDuration {
    SignedDuration::from_mins(count)
}

fn start(change: impl FnOnce(&mut Settings)) -> (Loki, ManualClock) {
    let clock = ManualClock::at(at("12:00:00"));
    let loki = Loki::new(clock.clock());
    loki.configure(change);
    (loki, clock)
}

fn send(loki: &Loki, request: http::request::Builder, headers: Pairs, body: String) -> (u16, String) {
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let reply = loki.handle(request.body(body.into()).unwrap());
    (reply.status.as_u16(), reply.body_text().trim_end().to_owned())
}

fn push_values(loki: &Loki, headers: Pairs, job: &str, values: Value) {
    let request = http::Request::post(PUSH_PATH).header("content-type", "application/json");
    let body = json!({"streams": [{"stream": {"job": job}, "values": values}]});
    assert_eq!(send(loki, request, headers, body.to_string()), (204, String::new()));
}

/// Each row is a time of day and a line.
fn push(loki: &Loki, job: &str, rows: Pairs) {
    push_values(loki, &[], job, rows.iter().map(|(time, line)| json!([nanos(time), line])).collect());
}

fn form(query: &str, params: Pairs) -> String {
    url::form_urlencoded::Serializer::new(String::new()).append_pair("query", query).extend_pairs(params).finish()
}

fn get(loki: &Loki, headers: Pairs, query: &str, params: Pairs) -> (u16, String) {
    send(loki, http::Request::get(format!("{QUERY_PATH}?{}", form(query, params))), headers, String::new())
}

#[track_caller]
fn data((status, body): (u16, String)) -> Value {
    assert_eq!(status, 200, "{body}");
    serde_json::from_str::<Value>(&body).unwrap()["data"].take()
}

/// In the order of the reply.
#[track_caller]
fn lines_of(reply: (u16, String)) -> Vec<String> {
    let data = data(reply);
    let values = data["result"].as_array().unwrap().iter().flat_map(|element| element["values"].as_array().unwrap());
    values.map(|value| value[1].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
fn lines(loki: &Loki, query: &str, params: Pairs) -> Vec<String> {
    lines_of(get(loki, &[], query, params))
}

#[track_caller]
fn sorted(loki: &Loki, query: &str, params: Pairs) -> String {
    let mut lines = lines(loki, query, params);
    lines.sort();
    lines.join(" ")
}

#[track_caller]
fn assert_refused((status, message): (u16, String), expected_status: u16, text: &str) {
    assert!(status == expected_status && message.contains(text), "{status} {message:.400}");
}

#[test]
fn start_is_inclusive_and_end_exclusive_in_both_directions() {
    let (loki, _) = start(|_| {});
    push(&loki, "a", &[("11:10:00", "1"), ("11:20:00", "2"), ("11:30:00", "3")]);
    let (from, to) = (nanos("11:10:00"), nanos("11:30:00"));
    assert_eq!(lines(&loki, A, &[("start", &from), ("end", &to)]), ["2", "1"]);
    assert_eq!(lines(&loki, A, &[("start", &from), ("end", &from)]), NOTHING);
    let body = form(A, &[("start", &from), ("end", &to), ("direction", "FORWARD")]);
    let post = |headers| send(&loki, http::Request::post(QUERY_PATH), headers, body.clone());
    assert_eq!(lines_of(post(&[("content-type", "application/x-www-form-urlencoded")])), ["1", "2"]);
    assert_refused(post(&[]), 400, "parse error");
    assert_eq!(send(&loki, http::Request::put(QUERY_PATH), &[], body).0, 405);
}

#[test]
fn the_default_is_the_newest_hundred_of_the_last_hour() {
    let (loki, _) = start(|_| {});
    push_values(
        &loki,
        &[],
        "a",
        (0..101).map(|n| json!([nanos(&format!("11:30:00.{n:03}")), n.to_string()])).collect(),
    );
    let found = lines(&loki, A, &[]);
    assert_eq!((&*found[0], &*found[99]), ("100", "1"));
    let query = &loki.queries()[0];
    assert_eq!((&*query.text, query.start, query.end), (A, at("11:00:00"), at("12:00:00")));
    assert_eq!((&*query.tenant, query.limit, query.status, query.entries), ("fake", 100, 200, 100));
}

#[test]
fn times_have_traps() {
    let (loki, _) = start(|_| {});
    for (text, understood) in [
        ("1783512000", at("12:00:00")),
        ("1783512000000000001", at("12:00:00.000000001")),
        ("1783512000000", "1970-01-01T00:29:43.512Z".parse().unwrap()),
        ("5", "1970-01-01T00:00:05Z".parse().unwrap()),
        ("1783512000.0006", at("12:00:00.001")),
        ("2026-07-08T14:00:00.000000001+02:00", at("12:00:00.000000001")),
    ] {
        assert_eq!(get(&loki, &[], A, &[("start", text), ("end", text)]).0, 200);
        assert_eq!(loki.queries().pop().unwrap().start, understood, "{text}");
    }
    for text in ["now", "2026-07-08 12:00:00Z", "2026-07-08T12:00Z", "2026-07-08T12:00:00", "1.0e300"] {
        assert_refused(get(&loki, &[], A, &[("start", text)]), 400, "could not parse 'start'");
    }
}

#[test]
fn selectors_and_filters_choose_lines() {
    let (loki, _) = start(|_| {});
    let time = nanos("11:30:00");
    push_values(&loki, &[], "a", json!([[time, "one", {"id": "1"}], [time, "two", {"id": "12", "job": "x"}]]));
    push(&loki, "a\"b", &[("11:30:00", "three")]);
    for (query, expected) in [
        (r#"{job=~"a"}"#, "one two"),
        (r#"{job="\x61\"b"}"#, "three"),
        (r#" { job =~ `a\Wb|c` , missing = "" } "#, "three"),
        (r#"{job!="", job!="a"}"#, "three"),
        (r#"{service_name=~".+", job!~"a."}"#, "one three two"),
        (r#"{id="1"}"#, ""),
        (r#"{job=~".+"} |= "t" != "w""#, "three"),
        (r#"{job=~".+"} |~ "o|h" !~ `^t`"#, "one"),
        (r#"{job=~".+"} | id=~"1""#, "one"),
        (r#"{job=~".+"} | id!~"1.*""#, "three"),
        (r#"{job=~".+"} | id="" or id="1" and job="a""#, "one three"),
        (r#"{job=~".+"} | (id="" or id="1"), job="a""#, "one"),
        (r#"{job=~".+"} | id!="" != "one" | job_extracted="x" | detected_level="unknown""#, "two"),
    ] {
        assert_eq!(sorted(&loki, query, &[]), expected, "{query}");
    }
    for query in [r#"{job=""}"#, r#"{job=~".*"}"#, r#"{job!="a"} | id="1""#] {
        assert_refused(get(&loki, &[], query, &[]), 400, "at least one regexp or equality matcher");
    }
    let selectors = ["", "{}", "{job=a}", r#"{job="a",}"#, r#"{a.b="a"}"#, r#"{job=~"\."}"#, r#"{job=~"a)(b"}"#];
    let stages = ["x", "|", "|= `a", r#"|~ "(""#, r#"| id="1" or"#, r#"| id="1" order="2""#, "| json", "[5m]"];
    for query in selectors.map(String::from).into_iter().chain(stages.map(|stage| format!("{A} {stage}"))) {
        assert_refused(get(&loki, &[], &query, &[]), 400, "parse error at line 1");
    }
}

#[test]
fn the_limit_spans_streams_and_cuts_ties_differently_each_time() {
    let replies = || {
        let (loki, _) = start(|_| {});
        push(&loki, "a", &[("11:10:00", "0"), ("11:20:00", "a1"), ("11:20:00", "a2"), ("11:30:00", "9")]);
        push(&loki, "b", &[("11:20:00", "b1"), ("11:20:00", "b2")]);
        let page = |_| lines(&loki, r#"{job=~"a|b"}"#, &[("limit", "2"), ("direction", "forward")]).join(" ");
        (0..100).map(page).collect::<Vec<_>>()
    };
    let distinct = Vec::from_iter(BTreeSet::from_iter(replies()));
    assert_eq!(distinct, ["0 a1", "0 a2", "0 b1", "0 b2", "b1 0", "b2 0"]);
    assert_eq!(replies(), replies());
}

#[test]
fn limits_refuse_with_lokis_words() {
    let (loki, _) = start(|_| {});
    push(&loki, "a", &[("11:30:00", &"x".repeat(1000))]);
    for (name, passes, fails, text) in [
        ("limit", "5000", "5001", "per query exceeded, limit > max_entries_limit_per_query (5001 > 5000)"),
        ("limit", "1", "0", "limit must be a positive value"),
        ("start", "1783512000", "1783512001", "end timestamp must not be before or equal to start time"),
        ("start", "2026-06-08T11:00:00Z", "2026-06-08T10:59:59Z", "limit (query length: 721h0m1s, limit: 721h0m0s)"),
        ("step", "328ms", "0.327", "exceeded maximum resolution of 11,000 points per time series"),
        ("step", "1h30m", "0", "could not parse 'step'"),
        ("direction", "backward", "back", "could not parse 'direction'"),
        ("interval", "", "1s", "refuses 'interval'"),
    ] {
        assert_eq!(lines(&loki, A, &[(name, passes)]).len(), usize::from(passes != "1783512000"));
        assert_refused(get(&loki, &[], A, &[(name, fails)]), 400, text);
    }
    loki.configure(|s| s.max_reply_bytes = 1000);
    assert_refused(get(&loki, &[], A, &[]), 413, "response larger than the max message size (12");
    assert_eq!(loki.queries().pop().map(|query| (query.status, query.entries)), Some((413, 0)));
    loki.configure(|s| s.max_query_bytes_read = Some(999));
    assert_refused(get(&loki, &[], A, &[]), 400, "the query would read too many bytes");
    assert_eq!(lines(&loki, A, &[("start", &nanos("11:31:00"))]), NOTHING);
}

#[test]
fn the_lookback_trims_and_retention_deletes() {
    let (loki, clock) = start(|s| s.max_query_lookback = Some(minutes(30)));
    push(&loki, "a", &[("11:29:59", "old"), ("11:30:00", "new")]);
    assert_eq!(lines(&loki, A, &[("start", "0")]), ["new"]);
    assert_eq!((lines(&loki, A, &[("end", &nanos("11:29:59.5"))]).len(), loki.stored_count()), (0, 2));
    loki.configure(|s| (s.max_query_lookback, s.retention) = (None, Some(minutes(30))));
    assert_eq!(lines(&loki, A, &[]), ["new"]);
    clock.advance(minutes(1));
    assert_eq!((loki.stored_count(), loki.entries()), (0, vec![]));
}

#[test]
fn metadata_is_merged_into_the_labels_unless_categorized() {
    let (loki, _) = start(|_| {});
    let (first, second, third) = (nanos("11:10:00"), nanos("11:20:00"), nanos("11:30:00"));
    let line = "<a&b>\"\\\n\u{1}é\u{2028}";
    push_values(&loki, &[], "a", json!([[first, line, {"job": "x"}], [second, "2"], [third, "3"]]));
    let reply = get(&loki, &[], A, ALL_DAY);
    assert!(reply.1.contains(r#""\u003ca\u0026b\u003e\"\\\n\u0001é\u2028""#), "{}", reply.1);
    let merged = data(reply);
    let mut stream = json!({"job": "a", "service_name": "a", "detected_level": "unknown"});
    let plain = json!({"stream": stream, "values": [[second, "2"], [third, "3"]]});
    stream["job_extracted"] = "x".into();
    let marked = json!({"stream": stream, "values": [[first, line]]});
    assert!([json!([plain, marked]), json!([marked, plain])].contains(&merged["result"]), "{merged}");
    assert_eq!((&merged["resultType"], merged.get("encodingFlags")), (&json!("streams"), None));

    let flag = [("x-loki-response-encoding-flags", "categorize-labels")];
    let categorized = data(get(&loki, &flag, A, &[("limit", "2"), ("direction", "forward")]));
    let values = json!([
        [first, line, {"structuredMetadata": {"detected_level": "unknown", "job_extracted": "x"}}],
        [second, "2", {"structuredMetadata": {"detected_level": "unknown"}}],
    ]);
    assert_eq!(categorized["result"], json!([{"stream": {"job": "a", "service_name": "a"}, "values": values}]));
    assert_eq!(categorized["encodingFlags"], json!(["categorize-labels"]));
}

#[test]
fn what_cannot_be_shown_is_an_error_and_not_an_empty_result() {
    for keep in [Keep::Hashes, Keep::Counts] {
        assert_refused(get(&start(|s| s.keep = keep).0, &[], A, &[]), 500, "keeps no entries");
    }
    let (loki, _) = start(|s| s.normalises_metadata = false);
    push_values(&loki, &[], "a", json!([[nanos("11:30:00"), "x", {"a.b": "v"}]]));
    assert_refused(get(&loki, &[], A, &[]), 500, "could not write JSON response");
}

#[test]
fn an_old_row_shows_then_vanishes_until_it_is_flushed_and_synced() {
    let (loki, clock) = start(|_| {});
    push(&loki, "a", &[("08:30:00", "x")]);
    assert_eq!(lines(&loki, A, ALL_DAY), ["x"]);
    // The last split ends with the query, not with the hour.
    assert_eq!(lines(&loki, A, &[("end", &nanos("08:59:00"))]), NOTHING);
    for (time, count) in [("12:00:01", 0), ("12:59:59", 0), ("13:00:00", 1)] {
        clock.set(at(time));
        assert_eq!(lines(&loki, A, ALL_DAY).len(), count, "{time}");
    }
    // A resend does not hide it again, and a new row starts a new chunk.
    push(&loki, "a", &[("08:30:00", "x"), ("08:31:00", "y")]);
    assert_eq!(lines(&loki, A, ALL_DAY), ["x"]);
}

#[test]
fn a_trickle_puts_off_the_flush_unless_the_chunk_is_cut() {
    let (loki, clock) = start(|s| s.chunk_bytes = 10);
    push(&loki, "a", &[("05:00:00", "a")]);
    push(&loki, "wide", &[("03:00:00", "w1"), ("05:00:00", "w2"), ("05:00:01", "w3")]);
    push(&loki, "full", &[("05:00:00", "ffffffffff"), ("05:00:01", "f2")]);
    for (time, expected) in [("12:29:00", ""), ("12:58:00", "ffffffffff w1 w2"), ("13:27:00", "f2 ffffffffff w1 w2 w3")]
    {
        clock.set(at(time));
        push(&loki, "a", &[("05:00:00", "a")]);
        assert_eq!(sorted(&loki, r#"{job=~".+"}"#, ALL_DAY), expected);
    }
    clock.advance(minutes(60));
    assert_eq!(lines(&loki, A, ALL_DAY), ["a"]);
}

#[test]
fn a_resend_can_land_in_another_shard() {
    let (loki, _) = start(|s| s.shards = 2);
    (0..3).for_each(|_| push(&loki, "a", &[("11:30:00", "x")]));
    let entries = loki.entries();
    assert_eq!(Vec::from_iter(entries.iter().filter_map(|entry| entry.label("__stream_shard__"))), ["0", "1"]);
    assert_eq!((sorted(&loki, A, &[]), loki.stored_count()), ("x x".into(), 2));
    assert_eq!(lines(&loki, r#"{__stream_shard__="1"}"#, &[]), ["x"]);
}

#[test]
fn the_cache_preserves_a_false_gap_for_filtered_queries() {
    for (cache_results, expected) in [(false, "fresh late later seen"), (true, "fresh later seen")] {
        let (loki, _) = start(|s| s.cache_results = cache_results);
        let filtered = r#"{job="a"} |= "e""#;
        push(&loki, "a", &[("10:30:00", "seen")]);
        assert_eq!((lines(&loki, filtered, ALL_DAY).len(), lines(&loki, A, ALL_DAY).len()), (1, 1));
        push(&loki, "a", &[("09:40:00", "late"), ("10:40:00", "later"), ("11:10:00", "fresh")]);
        assert_eq!(sorted(&loki, filtered, ALL_DAY), expected);
        assert_eq!(lines(&loki, A, ALL_DAY).len(), 4);
    }
}

#[test]
fn the_cache_learns_nothing_beyond_a_cut() {
    for direction in ["forward", "backward"] {
        let (loki, _) = start(|s| s.cache_results = true);
        push(&loki, "a", &[("09:30:00", "1"), ("10:30:00", "2")]);
        let page = |limit| [("start", "2026-07-08T09:00:00Z"), ("direction", direction), ("limit", limit)];
        assert_eq!(["1", "2"].map(|limit| lines(&loki, r#"{job="a"} != "x""#, &page(limit)).len()), [1, 2]);
    }
}

#[test]
fn a_dropped_or_erased_entry_is_stored_by_a_later_push() {
    let (loki, _) = start(|_| {});
    let seen = Arc::new(Mutex::new(String::new()));
    let log = seen.clone();
    loki.on_entry(move |entry| log.lock().push_str(&entry.line));
    let push_both = || push(&loki, "a", &[("11:10:00", "x"), ("11:20:00", "y")]);
    loki.drop_after_204(|entry| entry.line == "x");
    push_both();
    assert_eq!((sorted(&loki, A, &[]), loki.stored_count()), ("y".into(), 1));
    loki.stop_dropping();
    push_both();
    assert_eq!(loki.dropped(), loki.entries()[..1]);
    assert_eq!((loki.erase(|entry| entry.line == "y"), loki.stored_count(), sorted(&loki, A, &[])), (1, 1, "x".into()));
    push_both();
    assert_eq!((sorted(&loki, A, &[]), seen.lock().clone()), ("x y".into(), "yxy".into()));
}

#[test]
fn a_planted_entry_shows_at_once_even_as_a_copy() {
    let (loki, clock) = start(|_| {});
    push(&loki, "a", &[("05:00:00", "x")]);
    let stored = loki.entries().remove(0);
    (0..2).for_each(|_| loki.plant(stored.clone()));
    loki.plant(Entry { line: "foreign".into(), ..stored });
    assert_eq!(sorted(&loki, A, ALL_DAY), "foreign x x");
    clock.advance(minutes(60));
    assert_eq!((sorted(&loki, A, ALL_DAY), loki.stored_count()), ("foreign x x x".into(), 4));
}

#[test]
fn reading_needs_its_own_right_and_stays_within_the_tenant() {
    let (loki, _) = start(|s| (s.auth, s.require_tenant) = (Auth::Bearer("w".into()), true));
    let writer = [("authorization", "Bearer w"), ("x-scope-orgid", "team")];
    push_values(&loki, &writer, "a", json!([[nanos("11:30:00"), "x"]]));
    let ask = |headers: Pairs| get(&loki, headers, A, &[]);
    assert_refused(ask(&[]), 401, "invalid credentials");
    assert_refused(ask(&writer[..1]), 401, "no org id");
    assert_eq!(lines_of(ask(&writer)), ["x"]);
    assert_eq!(lines_of(ask(&[writer[0], ("x-scope-orgid", "other")])), NOTHING);
    for (reading, status, text) in [
        (Reading::NoScope, 401, r#"{"status":"error","error":"authentication error: invalid scope requested"}"#),
        (Reading::NotServed, 404, "404 page not found"),
        (Reading::As(Auth::Bearer("r".into())), 401, "authentication error: invalid credentials"),
    ] {
        loki.configure(|s| s.reading = reading);
        assert_eq!(ask(&writer), (status, text.into()));
        push_values(&loki, &writer, "b", json!([[nanos("11:30:00"), "x"]]));
    }
    assert_eq!(lines_of(ask(&[("authorization", "Bearer r"), writer[1]])), ["x"]);
    let statuses = Vec::from_iter(loki.queries().iter().map(|query| query.status));
    assert_eq!(statuses, [401, 401, 200, 200, 401, 404, 401, 200]);
}
