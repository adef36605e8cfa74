use bytes::Bytes;
use jiff::SignedDuration;
use prost::Message;

use super::wire::{Pair, PushRequest, WireEntry, WireStream, WireTime};
use super::*;
use crate::{Body, ManualClock};

const A: &str = r#"{job="a"}"#;
const B: &str = r#"{job="b"}"#;
const NAME_OF_A: &str = r#"{job="a", service_name="a"}"#;
const PROTOBUF: (&str, &str) = ("content-type", "application/x-protobuf");

fn start(change: impl FnOnce(&mut Settings)) -> (Loki, ManualClock) {
    let clock = ManualClock::at("2026-07-08T12:00:00Z".parse().unwrap());
    let loki = Loki::new(clock.clock());
    loki.configure(change);
    (loki, clock)
}

/// `time` starts with the day of the month.
fn entry(time: &str, line: &str) -> WireEntry {
    let at: Timestamp = format!("2026-07-{time}Z").parse().unwrap();
    let time = WireTime { seconds: at.as_second(), nanos: at.subsec_nanosecond() };
    WireEntry { time, line: line.into(), metadata: Vec::new() }
}

fn current(line: &str) -> WireEntry {
    entry("08T12:00:00", line)
}

fn with_metadata(names: &[&str], value: &str) -> WireEntry {
    let metadata = names.iter().map(|&name| Pair { name: name.into(), value: value.into() }).collect();
    WireEntry { metadata, ..current("m") }
}

fn post(loki: &Loki, headers: &[(&str, &str)], body: impl Into<Bytes>) -> (u16, String) {
    let request =
        headers.iter().fold(http::Request::post(PUSH_PATH), |request, &(name, value)| request.header(name, value));
    let reply = loki.handle(request.body(body.into()).unwrap());
    (reply.status.as_u16(), reply.body_text().trim_end().to_owned())
}

fn encode(streams: Vec<(&str, Vec<WireEntry>)>) -> Vec<u8> {
    let streams = streams.into_iter().map(|(labels, entries)| WireStream { labels: labels.into(), entries }).collect();
    snap::raw::Encoder::new().compress_vec(&PushRequest { streams }.encode_to_vec()).unwrap()
}

fn push(loki: &Loki, streams: Vec<(&str, Vec<WireEntry>)>) -> (u16, String) {
    post(loki, &[PROTOBUF], encode(streams))
}

#[track_caller]
fn assert_refused((status, message): (u16, String), expected_status: u16, text: &str) {
    assert!(status == expected_status && message.replace(NAME_OF_A, "S").contains(text), "{status} {message:.400}");
}

#[test]
fn both_formats_give_the_same_entry() {
    let (loki, _) = start(|_| {});
    let json = r#"{"streams":[{"stream":{"job":"q\"\\\né"},"values":[["1783512000000000000","m",{"k":"v"}]]}]}"#;
    let headers = [("content-type", "application/json"), ("content-encoding", "gzip")];
    assert_eq!(post(&loki, &headers, Body::from(json).gzipped().to_bytes()).0, 204);
    assert_eq!(push(&loki, vec![(r#"{ job = "q\"\\\n\u00e9", gone="" }"#, vec![current("m")])]).0, 204);
    let entries = loki.entries();
    assert_eq!((entries.len(), entries[0].label("job"), &*entries[0].metadata["k"]), (1, Some("q\"\\\né"), "v"));
    assert_eq!(post(&loki, &[], json).0, 400);
    assert_eq!(post(&loki, &[PROTOBUF], "not snappy").0, 400);
    assert_eq!(post(&loki, &headers[..1], json.replace("\"v\"", "1")).0, 400);
}

#[test]
fn credentials_and_tenant_are_checked() {
    let (loki, _) =
        start(|s| (s.auth, s.require_tenant) = (Auth::Basic { user: "u".into(), password: "p".into() }, true));
    let headers = [PROTOBUF, ("authorization", "Basic dTpw"), ("x-scope-orgid", "team")];
    let send = |count| post(&loki, &headers[..count], encode(vec![(A, vec![current("x")])]));
    assert_refused(send(1), 401, "authentication error");
    assert_refused(send(2), 401, "no org id");
    assert_eq!((send(3).0, &*loki.entries()[0].tenant), (204, "team"));
}

#[test]
fn an_invalid_entry_is_refused_and_the_rest_stored() {
    for (bad, text) in [
        (
            current(&"x".repeat(262_145)),
            "max entry size '262144' bytes exceeded for stream 'S' while adding an entry with length '262145' bytes",
        ),
        (
            entry("01T11:59:59.9", "x"),
            "'S' has timestamp too old: 2026-07-01T11:59:59Z, oldest acceptable timestamp is: 2026-07-01T12:00:00Z",
        ),
        (entry("08T12:10:00.1", "x"), "entry for stream 'S' has timestamp too new: 2026-07-08T12:10:00Z"),
        (with_metadata(&["k"], &"v".repeat(65_536)), "metadata too large: '65537' bytes, limit: '65536' bytes"),
        (with_metadata(&["k"; 129], "v"), "stream 'S' has too many structured metadata labels: '129', limit: '128'"),
    ] {
        let (loki, _) = start(|_| {});
        assert_refused(push(&loki, vec![(A, vec![bad, current("good")])]), 400, text);
        assert_eq!((loki.stored_count(), loki.pushes()[0].message.contains("errors like")), (1, false));
    }
    let (loki, _) = start(|s| s.allow_metadata = false);
    let entries = vec![with_metadata(&["k"], "v"), with_metadata(&["k"], "w"), entry("09T00:00:00", "x")];
    let reply = push(&loki, vec![(A, entries)]);
    assert_refused(reply.clone(), 400, "2 errors like: stream 'S' includes structured metadata, but this feature is");
    assert_refused(reply, 400, "1 errors like: entry for stream 'S' has timestamp too new");
}

#[test]
fn label_limits_spare_other_streams_but_bad_syntax_does_not() {
    let many = |count| format!("{{{}}}", (0..count).map(|n| format!("l{n}=\"v\",")).collect::<String>());
    for (labels, text, stored) in [
        (many(16), "has 16 label names; limit 15", 1),
        (format!("{{{}=\"v\"}}", "n".repeat(1025)), "has label name too long", 1),
        (format!("{{n=\"{}\"}}", "v".repeat(2049)), "has label value too long", 1),
        (r#"{a-b="v"}"#.into(), "couldn't parse labels", 0),
        (r#"{a="x"y"}"#.into(), "couldn't parse labels", 0),
        (r#"{a="\q"}"#.into(), "couldn't parse labels", 0),
    ] {
        let (loki, _) = start(|_| {});
        assert_refused(push(&loki, vec![(&many(15), vec![current("x")]), (&labels, vec![current("x")])]), 400, text);
        assert_eq!(loki.stored_count(), stored);
    }
}

#[test]
fn the_window_moves_inside_a_push_and_is_forgotten_when_idle() {
    let (loki, clock) = start(|_| {});
    let early = || entry("08T10:00:00.250", "x");
    assert_eq!(push(&loki, vec![(B, vec![early(), current("x"), entry("08T11:00:00", "x")])]).0, 204);
    assert_refused(
        push(&loki, vec![(A, vec![current("x"), early()])]),
        400,
        "entry with timestamp 2026-07-08 10:00:00.25 +0000 UTC ignored, reason: 'entry too far behind, entry timestamp \
         is: 2026-07-08T10:00:00Z, oldest acceptable timestamp is: 2026-07-08T11:00:00Z',\nuser 'fake', total ignored: \
         1 out of 2 for stream: S",
    );
    // These are stored already, and are refused all the same.
    clock.advance(SignedDuration::from_mins(29));
    let (_, message) = push(&loki, vec![(B, (0..12).map(|_| early()).collect())]);
    assert!(message.matches("ignored, reason").count() == 10 && message.contains("total ignored: 12 out of 12"));
    clock.advance(SignedDuration::from_mins(1));
    assert_eq!(push(&loki, vec![(B, vec![early()])]).0, 204);
}

#[test]
fn a_push_of_several_streams_can_hide_loss() {
    let (loki, _) = start(|_| {});
    let reply = push(&loki, vec![(A, vec![current("x"), entry("08T10:00:00", "lost")]), (B, vec![current("x")])]);
    assert_eq!((reply.0, loki.received_count(), loki.stored_count()), (204, 3, 2));
}

#[test]
fn the_first_kind_of_error_hides_the_rest() {
    let rate = Some(Rate { bytes_per_second: 1, burst_bytes: 1 });
    let mixed = || vec![(A, vec![current("x"), entry("08T10:00:00", "behind"), entry("09T00:00:00", "future")])];
    assert_refused(push(&start(|s| s.tenant_rate = rate).0, mixed()), 429, "ingestion rate limit exceeded");
    assert_refused(push(&start(|_| {}).0, mixed()), 400, "too far behind");
    assert_refused(push(&start(|s| s.blocked_with_status = Some(260)).0, mixed()), 400, "too new");
}

#[test]
fn rate_limits_refill_with_the_clock() {
    let rate = Some(Rate { bytes_per_second: 1024, burst_bytes: 2048 });
    for ((loki, clock), text) in [
        (
            start(|s| s.tenant_rate = rate),
            "for user fake (limit: 1024 bytes/sec) while attempting to ingest '1' lines totaling '2000' bytes",
        ),
        (start(|s| s.stream_rate = rate), "reason: 'Per stream rate limit exceeded (limit: 1KB/sec)"),
    ] {
        let send = |fill: &str, size| push(&loki, vec![(A, vec![current(&fill.repeat(size))])]);
        assert_eq!(send("a", 2000).0, 204);
        assert_refused(send("b", 2000), 429, text);
        clock.advance(SignedDuration::from_secs(60));
        assert_eq!((send("c", 2049).0, send("d", 2000).0, loki.stored_count()), (429, 204, 2));
    }
}

#[test]
fn the_stream_limit_spares_existing_streams() {
    let (loki, _) = start(|s| s.max_streams = 1);
    let reply = push(&loki, vec![(B, vec![current("x")]), (A, vec![current("x")])]);
    assert_refused(reply, 429, "maximum active stream limit exceeded when trying to create stream S");
    assert_eq!((push(&loki, vec![(B, vec![current("y")])]).0, loki.stored_count()), (204, 2));
}

#[test]
fn some_refusals_take_the_whole_push() {
    let one = |entry| vec![(A, vec![current("good"), entry])];
    let large = vec![(A, (0..17).map(|_| current(&"x".repeat(250_000))).collect())];
    for ((loki, _), streams, status, text) in [
        (start(|_| {}), large, 500, "grpc: received message larger than max (4250"),
        (start(|s| s.max_body_bytes = 9), one(current("x")), 413, "request body too large"),
        (start(|_| {}), Vec::new(), 422, "error at least one valid stream is required for ingestion"),
        (start(|s| s.blocked_with_status = Some(260)), one(current("x")), 260, "ingestion blocked for user fake"),
        (start(|s| s.blocked_with_status = Some(200)), one(current("x")), 204, ""),
        (start(|_| {}), one(with_metadata(&[""], "v")), 500, "label name is empty"),
        (start(|_| {}), one(with_metadata(&["é-"], "v")), 500, "label name \"é-\" resulted in invalid name \"_\""),
    ] {
        assert_refused(push(&loki, streams), status, text);
        assert_eq!(loki.stored_count(), 0);
    }
}

#[test]
fn metadata_names_are_normalised() {
    let (loki, _) = start(|_| {});
    push(&loki, vec![(A, vec![with_metadata(&["Foo__c", "1st", "a.b"], "v")])]);
    assert_eq!(loki.entries()[0].metadata.keys().collect::<Vec<_>>(), ["Foo_c", "a_b", "key_1st"]);
}

#[test]
#[should_panic(expected = "parse error")]
fn an_older_release_stores_a_name_that_it_cannot_query() {
    let (loki, _) = start(|s| s.normalises_metadata = false);
    assert_eq!(push(&loki, vec![(A, vec![with_metadata(&["a.b"], "v")])]).0, 204);
    loki.entries();
}

#[test]
fn behind_kafka_the_ingesters_refusals_are_answered_with_204() {
    let (loki, _) = start(|s| (s.behind_kafka, s.max_streams) = (true, 1));
    let statuses = [A, B].map(|stream| push(&loki, vec![(stream, vec![current("m")])]).0);
    assert_eq!((statuses, loki.stored_count(), loki.active_streams()), ([204, 204], 1, 1));
}

#[test]
fn identity_is_stream_nanosecond_and_line() {
    for (keep, expected) in [(Keep::Entries, 4), (Keep::Hashes, 4), (Keep::Counts, 5)] {
        let (loki, _) = start(|s| s.keep = keep);
        let seen = Arc::new(Mutex::new(0));
        let counter = seen.clone();
        loki.on_entry(move |_| *counter.lock() += 1);
        let entries = vec![current("m"), with_metadata(&["k"], "v"), current("n"), entry("08T12:00:00.000000001", "m")];
        push(&loki, vec![(A, entries), (B, vec![current("m")])]);
        assert_eq!((loki.stored_count(), *seen.lock(), loki.accepted_count()), (expected, expected, 5));
    }
}
