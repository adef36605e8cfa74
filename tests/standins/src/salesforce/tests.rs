use std::collections::BTreeSet;
use std::io::Read;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeyPair;
use aws_lc_rs::signature::RSA_PKCS1_SHA256;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use jiff::SignedDuration;
use serde_json::{Value as Json, json};
use url::form_urlencoded::Serializer;

use super::*;
use crate::ManualClock;

pub(super) const BASE: &str = "/services/data/v66.0";
pub(super) const HOUR: SignedDuration = SignedDuration::from_hours(1);

pub(super) fn at(time: &str) -> Timestamp {
    format!("2026-07-01T{time}Z").parse().unwrap()
}

pub(super) fn body(reply: &Reply) -> Json {
    serde_json::from_str(&reply.body_text()).unwrap()
}

fn log_in(org: &Salesforce, form: &[(&str, &str)]) -> Json {
    let request = http::Request::post("/services/oauth2/token")
        .header("host", "127.0.0.1:7")
        .header("content-type", "application/x-www-form-urlencoded");
    body(&org.handle(request.body(Serializer::new(String::new()).extend_pairs(form).finish().into()).unwrap()))
}

fn log_in_with_secret(org: &Salesforce, secret: &str) -> Json {
    let id = org.settings().client_id;
    log_in(org, &[("grant_type", "client_credentials"), ("client_id", &id), ("client_secret", secret)])
}

pub(super) struct Client {
    clock: ManualClock,
    pub org: Salesforce,
    token: String,
}

impl Client {
    pub(super) fn new() -> Self {
        let clock = ManualClock::at(at("12:00:00"));
        let settings = Settings { session_timeout: HOUR * 100, ..Settings::default() };
        let org = Salesforce::with_settings(clock.clock(), settings);
        let token = log_in_with_secret(&org, &org.settings().client_secret)["access_token"].as_str().unwrap().into();
        Self { clock, org, token }
    }

    /// Daily files of types `A`, `B_1` and `C'd`, created at 01:00, 02:00 and 03:00, and an Hourly `H`.
    fn with_files() -> Self {
        let client = Self::new();
        for (number, name) in [(1, "A"), (2, "B_1"), (3, "C'd")] {
            let file = LogFile::daily(name, at("00:00:00"), "x").id(log_file_id(number));
            client.org.add_file(file.created(at(&format!("0{number}:00:00.7"))));
        }
        client.org.add_file(LogFile::hourly("H", at("05:00:00"), "x"));
        client
    }

    fn get_as(&self, path: &str, encoding: &str) -> Reply {
        let request = http::Request::get(path).header("authorization", format!("Bearer {}", self.token));
        self.org.handle(request.header("accept-encoding", encoding).body(Bytes::new()).unwrap())
    }

    pub(super) fn get(&self, path: &str) -> Reply {
        self.get_as(path, "identity")
    }

    fn download(&self, id: &str, encoding: &str) -> Reply {
        self.get_as(&format!("{BASE}/sobjects/EventLogFile/{id}/LogFile"), encoding)
    }

    pub(super) fn query(&self, soql: &str) -> Json {
        body(&self.get(&format!("{BASE}/query?{}", Serializer::new(String::new()).append_pair("q", soql).finish())))
    }

    fn types(&self, clauses: &str) -> String {
        let page = self.query(&format!("select eventtype from eventlogfile {clauses}"));
        let records = page["records"].as_array().unwrap_or_else(|| panic!("{clauses}: {page}"));
        records.iter().map(|record| record["EventType"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn an_assertion_is_verified_and_works_once() {
    let Client { org, .. } = Client::new();
    let der: String = private_key_pem().lines().filter(|line| !line.starts_with('-')).collect();
    let key = KeyPair::from_pkcs8(&STANDARD.decode(der).unwrap()).unwrap();
    let (settings, now) = (org.settings(), org.now().as_second());
    let attempt = |claim: &str, value: Json, flipped_bits: u8| {
        let mut claims = json!({
            "iss": settings.client_id,
            "sub": settings.username,
            "aud": "http://127.0.0.1:7",
            "exp": now + 180,
        });
        claims[claim] = value;
        let signed = [json!({ "alg": "RS256" }), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
        signature[9] ^= flipped_bits;
        let assertion = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
        log_in(&org, &[("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)])
    };
    assert_eq!(attempt("jti", json!("one"), 0)["instance_url"], "http://127.0.0.1:7");
    assert_eq!(attempt("jti", json!("one"), 0)["error"], "invalid_grant");
    assert_eq!(attempt("jti", json!("two"), 1)["error"], "invalid_grant");
    assert_eq!(attempt("iss", json!("x"), 0)["error"], "invalid_client_id");
    for (claim, value) in
        [("sub", json!("x")), ("aud", json!("x")), ("exp", json!(now - 181)), ("exp", json!(now + 361))]
    {
        assert_eq!(attempt(claim, value, 0)["error"], "invalid_grant", "{claim}");
    }
    assert_eq!(org.usage().logins, 2);
}

#[test]
fn logins_and_sessions_have_limits() {
    let client = Client::new();
    assert_eq!(log_in_with_secret(&client.org, "wrong")["error"], "invalid_client");
    client.org.configure(|settings| settings.hourly_login_limit = 1);
    assert_eq!(log_in_with_secret(&client.org, &client.org.settings().client_secret)["error"], "invalid_grant");
    client.org.expire_tokens();
    assert_eq!(client.query("")[0]["errorCode"], "INVALID_SESSION_ID");

    let client = Client::new();
    client.clock.advance(HOUR * 100);
    assert_eq!(client.get(&format!("{BASE}/limits")).status, 401);
}

#[test]
fn conditions_select_the_right_rows() {
    let client = Client::with_files();
    for (condition, expected) in [
        ("CreatedDate > 2026-07-01T01:00:00Z AND CreatedDate <= 2026-07-01T03:00:00+01:00", "B_1"),
        ("CreatedDate < 2026-07-01T02:00:00.900Z", "A"),
        ("EventType = 'a' OR (EventType = 'C\\'d' AND IsDeleted = false)", "A C'd"),
        ("(NOT EventType IN ('A', 'x')) AND EventType NOT IN ('B_1')", "C'd"),
        ("EventType LIKE '_\\_%'", "B_1"),
        ("EventType != null AND LogFileLength >= 1 AND Sequence = 0", "A B_1 C'd"),
        ("Interval = 'Hourly' AND Sequence = 1", "H"),
        // Hourly files leak in once Id is mentioned.
        ("Id > '0AT000000000002'", "C'd H"),
    ] {
        assert_eq!(client.types(&format!("WHERE {condition} ORDER BY CreatedDate, Id")), expected, "{condition}");
    }
    assert_eq!(client.types("ORDER BY LogDate ASC, Id DESC LIMIT 2"), "C'd B_1");
    assert_eq!(client.types("GROUP BY EventType ORDER BY EventType"), "A B_1 C'd");
    assert_eq!(client.types("WHERE Interval = 'Hourly' GROUP BY EventType"), "H");
    assert_eq!(client.query("SELECT COUNT() FROM EventLogFile")["totalSize"], 3);
    let totals = &client.query("SELECT COUNT(Id) n, MAX(CreatedDate) FROM EventLogFile")["records"][0];
    assert_eq!((&totals["n"], &totals["expr0"]), (&json!(3), &json!("2026-07-01T03:00:00.000+0000")));
}

#[test]
fn bad_queries_are_refused_even_with_no_rows() {
    let client = Client::new();
    let malformed = [
        "WHERE CreatedDate > 2026-07-01T00:00:00.000+0000",
        "WHERE CreatedDate > '2026-07-01T00:00:00Z'",
        "WHERE CreatedDate > 2026-07-01T00:00:00.123456Z",
        "WHERE CreatedDate > 2026-13-01T00:00:00Z",
        "WHERE CreatedDate > junk",
        "WHERE EventType = 'open",
        "WHERE EventType = '\\q'",
        "WHERE EventType IN ()",
        "WHERE Sequence = 1 AND Sequence = 2 OR Sequence = 3",
        "GROUP BY EventType",
        "LIMIT -1",
    ];
    for clause in malformed {
        let errors = client.query(&format!("SELECT Id FROM EventLogFile {clause}"));
        assert_eq!(errors[0]["errorCode"], "MALFORMED_QUERY", "{clause}");
    }
    assert_eq!(client.org.usage().malformed_queries().len(), malformed.len());
    for (soql, code) in [
        ("SELECT Id, id FROM EventLogFile", "MALFORMED_QUERY"),
        ("SELECT FIELDS(ALL) FROM EventLogFile", "MALFORMED_QUERY"),
        ("SELECT Id FROM EventLogFile WHERE Id > 'junk'", "INVALID_QUERY_FILTER_OPERATOR"),
        ("SELECT Id FROM EventLogFile ORDER BY LogFile", "INVALID_FIELD"),
        ("SELECT Id FROM Nothing", "INVALID_TYPE"),
    ] {
        assert_eq!(client.query(soql)[0]["errorCode"], code, "{soql}");
    }
    assert_eq!(client.get(&format!("{BASE}/query?q={}", "x".repeat(16_384))).status, 414);
    assert_eq!(client.get(&format!("{BASE}/query?q={}", "x".repeat(16_340))).status, 431);
}

#[test]
fn interval_exists_only_where_hourly_files_are_on() {
    let client = Client::new();
    let describe = || client.get(&format!("{BASE}/sobjects/EventLogFile/describe")).body_text();
    assert!(describe().contains("Interval"));
    client.org.configure(|settings| settings.hourly_files = false);
    assert!(!describe().contains("Interval"));
    let error = &client.query("SELECT Id FROM EventLogFile WHERE Interval = 'Daily'")[0];
    assert_eq!(error["errorCode"], "INVALID_FIELD");
    assert!(error["message"].as_str().unwrap().starts_with("No such column 'Interval' on entity 'EventLogFile'"));
    let objects = body(&client.get(&format!("{BASE}/sobjects/")));
    assert!(objects["sobjects"].as_array().unwrap().iter().any(|object| object["name"] == "EventLogFile"));
}

#[test]
fn a_short_page_is_not_the_end_and_locators_expire() {
    let client = Client::with_files();
    client.org.configure(|settings| (settings.page_size, settings.short_pages) = (2, true));
    let mut pages = vec![client.query("SELECT Id FROM EventLogFile")];
    while let Some(next) = pages.last().unwrap()["nextRecordsUrl"].as_str() {
        pages.push(body(&client.get(next)));
    }
    assert_eq!(pages.iter().map(|page| page["done"] == true).collect::<Vec<_>>(), [false, false, true]);
    client.clock.advance(HOUR * 48);
    let expired = client.get(pages[0]["nextRecordsUrl"].as_str().unwrap());
    assert_eq!(body(&expired)[0]["errorCode"], "INVALID_QUERY_LOCATOR");
}

#[test]
fn replies_show_the_quota_and_the_orgs_own_clock() {
    let client = Client::new();
    client.org.configure(|settings| (settings.daily_api_limit, settings.clock_skew) = (1, HOUR));
    let limits = || client.get(&format!("{BASE}/limits"));
    let reply = limits();
    assert_eq!(reply.headers["sforce-limit-info"], "api-usage=1/1");
    assert_eq!(reply.headers["date"], "Wed, 01 Jul 2026 13:00:00 GMT");
    assert_eq!(body(&limits())[0]["errorCode"], "REQUEST_LIMIT_EXCEEDED");
    client.clock.advance(HOUR * 24);
    assert_eq!(limits().status, 200);
}

#[test]
fn files_surface_late_and_are_replaced_and_deleted() {
    let client = Client::new();
    let file = |content| LogFile::daily("A", at("00:00:00"), content);
    let id = client.org.add_file(file("old").hidden());
    assert_eq!((client.types("").as_str(), client.download(&id, "identity").status.as_u16()), ("", 404));
    client.org.reveal_file(&id);
    assert_eq!(client.download(&id, "identity").body_text(), "old");

    assert_eq!(client.org.replace_file(&id, Replacement::SameId, file("newer")), id);
    let record = &client.query("SELECT CreatedDate, LogFileLength, LogFile FROM EventLogFile")["records"][0];
    assert_eq!(record["CreatedDate"], "2026-07-01T12:00:01.000+0000");
    assert_eq!(record["LogFileLength"].to_string(), "5.0");
    assert_eq!(client.get(record["LogFile"].as_str().unwrap()).body_text(), "newer");

    let new_id = client.org.replace_file(&id, Replacement::NewId, file("newest"));
    assert_eq!(client.download(&id, "identity").status, 404);
    client.org.delete_file(&new_id);
    assert_eq!((client.types("").as_str(), client.org.usage().downloads.len()), ("", 2));
}

#[test]
fn downloads_are_gzipped_when_both_sides_allow() {
    let client = Client::new();
    let fixture = CsvFixture::new("A", at("00:00:00"), HOUR, 500);
    let id = client.org.add_file(LogFile::daily("A", at("00:00:00"), &fixture));
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(&*client.download(&id, "gzip").body.to_bytes()).read_to_end(&mut plain).unwrap();
    assert!(plain == fixture.body().to_bytes());
    client.org.configure(|settings| settings.gzip = false);
    assert!(!client.download(&id, "gzip").headers.contains_key("content-encoding"));
}

#[test]
fn a_fixture_keeps_its_rows_when_shuffled_and_extended() {
    let fixture = CsvFixture::new("RestApi", at("00:00:00"), HOUR, 3000);
    let text = |fixture: &CsvFixture| String::from_utf8(fixture.body().to_bytes().into()).unwrap();
    let (sorted, replaced) = (text(&fixture), text(&fixture.clone().shuffled().with_late_rows(5)));
    assert_eq!(sorted.len() as u64, fixture.body().length());
    assert!((410..450).contains(&(sorted.len() / 3000)), "{} bytes a row", sorted.len() / 3000);
    let second = sorted.lines().nth(2).unwrap();
    assert!(second.starts_with(&format!("\"RestApi\",\"20260701000001.200\",\"{}\",", fixture.request_id(1))));
    assert!(second.ends_with("\"2026-07-01T00:00:01.200Z\""));
    assert!(sorted.lines().all(|line| line.split("\",\"").count() == 30));
    assert!(sorted.lines().skip(1).is_sorted() && !replaced.lines().skip(1).take(9).is_sorted());
    let (old, new): (BTreeSet<_>, BTreeSet<_>) = (sorted.lines().collect(), replaced.lines().collect());
    assert!(old.is_subset(&new) && new.len() == 3006);
    assert_eq!(csv_file(&["A", "B"], [["x\"y", ""]]), "\"A\",\"B\"\n\"x\"\"y\",\"\"\n");
}
