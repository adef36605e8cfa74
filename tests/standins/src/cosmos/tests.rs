//! The stand-in is as strict as the service is documented to be.

use serde_json::{Value, json};

use super::auth::signature;
use super::container::boundary;
use super::*;
use crate::ManualClock;

const DATE: &str = "Wed, 01 Jul 2026 12:00:00 GMT";
const LINK: &str = "dbs/Shop/colls/Orders";

fn account(ranges: u32) -> Cosmos {
    Cosmos::new(ManualClock::at("2026-07-01T12:00:00Z".parse().unwrap()).clock(), ranges)
}

fn authorization(link: &str) -> String {
    let signature = signature(&Settings::default().key, "GET", "docs", link, DATE);
    url::form_urlencoded::byte_serialize(format!("type=master&ver=1.0&sig={signature}").as_bytes()).collect()
}

fn read(cosmos: &Cosmos, range: &str, headers: &[(&'static str, &str)]) -> Reply {
    let mut request = http::Request::get(format!("/{LINK}/docs")).body(Bytes::new()).unwrap();
    let authorization = authorization(LINK);
    let usual = [
        ("authorization", authorization.as_str()),
        ("x-ms-date", DATE),
        ("x-ms-version", "2020-07-15"),
        ("a-im", "Incremental feed"),
        ("x-ms-cosmos-sdk-supportedcapabilities", "3"),
        ("x-ms-documentdb-partitionkeyrangeid", range),
    ];
    for (name, value) in usual.iter().chain(headers) {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    cosmos.handle(request)
}

fn documents(reply: &Reply) -> Vec<Value> {
    serde_json::from_str::<Value>(&reply.body_text()).unwrap()["Documents"].as_array().unwrap().clone()
}

#[test]
fn the_published_signature_is_reproduced() {
    let key = "dsZQi3KtZmCv1ljt3VNWNm7sQUF1y5rJfC6kv5JiwvW0EndXdDku/dkKBp8/ufDToSxLzR4y+O/0H/t4bQtVNw==";
    let signed = signature(key, "GET", "dbs", "dbs/ToDoList", "Thu, 27 Apr 2017 00:51:12 GMT");
    assert_eq!(signed, "c09PEVJrgp2uQRkr934kFbTqhByc7TVr3OHyqlu+c+c=");
}

#[test]
fn a_request_that_is_wrong_in_one_header_is_refused() {
    let cosmos = account(1);
    assert_eq!(read(&cosmos, "0", &[]).status, 304);
    for (header, status) in [
        (("authorization", &*authorization(&LINK.to_lowercase())), 401),
        (("authorization", &*rest::percent_decoded(&authorization(LINK))), 401),
        (("authorization", "type%3Daad%26ver%3D1.0%26sig%3Dmade-up"), 401),
        (("x-ms-date", "Wed, 01 Jul 2026 12:00:01 GMT"), 401),
        (("if-none-match", "0"), 400),
        (("x-ms-start-epk", ""), 400),
        (("x-ms-documentdb-partitionkeyrangeid", "1"), 410),
    ] {
        assert_eq!(read(&cosmos, "0", &[header]).status, status, "{header:?}");
    }
}

#[test]
fn a_transaction_overfills_a_page_and_only_the_latest_version_is_served() {
    let cosmos = account(1);
    cosmos.write(0, json!({"id": "a"}));
    cosmos.write_transaction(0, ["b", "c", "d"].map(|id| json!({"id": id})));
    cosmos.write(0, json!({"id": "a"}));

    let first = read(&cosmos, "0", &[("x-ms-max-item-count", "1")]);

    assert_eq!((documents(&first).len(), first.headers["etag"].to_str().unwrap()), (3, "\"2\""));
    assert_eq!(documents(&read(&cosmos, "0", &[("if-none-match", "\"2\"")]))[0]["id"], "a");
    let now = read(&cosmos, "0", &[("if-none-match", "*")]);
    assert!(now.status == 304 && now.headers["etag"] == "\"3\"");
}

#[test]
fn an_etag_above_the_newest_hides_what_is_written_below_it() {
    let cosmos = account(1);
    cosmos.generate(0, 9);
    cosmos.restore(0, 2);
    cosmos.generate(0, 3);
    for (habit, status, etag) in [
        (FalseEtag::Echoed, 304, Some("\"9\"")),
        (FalseEtag::Corrected, 304, Some("\"5\"")),
        (FalseEtag::Refused, 400, None),
    ] {
        cosmos.configure(|settings| settings.false_etag = habit);
        let reply = read(&cosmos, "0", &[("if-none-match", "\"9\"")]);
        assert_eq!((reply.status.as_u16(), reply.headers.get("etag").map(|it| it.to_str().unwrap())), (status, etag));
    }
}

#[test]
fn a_folded_etag_misses_changes_of_a_merged_range() {
    let cosmos = account(2);
    cosmos.generate(0, 10);
    cosmos.generate(1, 4);
    cosmos.merge(0);

    assert_eq!(read(&cosmos, "0", &[]).headers["x-ms-substatus"], "1002");
    assert_eq!(read(&cosmos, "2", &[("if-none-match", "\"10\"")]).status, 304);
    assert_eq!(read(&cosmos, "2", &[("x-ms-cosmos-sdk-supportedcapabilities", "0")]).status, 400);
    let slice = [
        ("if-none-match", "\"1\""),
        ("x-ms-start-epk", &boundary(1 << 29)),
        ("x-ms-end-epk", "FF"),
        ("x-ms-read-key-type", "EffectivePartitionKeyRange"),
    ];
    assert_eq!(documents(&read(&cosmos, "2", &slice)).len(), 3);
}

#[test]
fn two_million_documents_take_32_mb() {
    let cosmos = account(1);
    assert_eq!(cosmos.generate(0, 2_000_000).len() * size_of::<container::Change>(), 32_000_000);
    let last = documents(&read(&cosmos, "0", &[("if-none-match", "\"1999999\"")]));
    assert_eq!(last[0]["id"], generated_id(1_999_999));
}
