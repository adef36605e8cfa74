use std::collections::BTreeSet;

use bytes::Bytes;
use serde_json::Value as Json;

use super::*;
use crate::Service;
use crate::salesforce::tests::{BASE, Client, HOUR, at, body};
use crate::salesforce::{ApexLog, user_id};

fn column(page: &Json, field: &str) -> Vec<String> {
    let records = page["records"].as_array().unwrap_or_else(|| panic!("{page}"));
    records.iter().map(|record| record[field].as_str().unwrap().to_owned()).collect()
}

#[test]
fn ordinary_objects_keep_whole_seconds_and_show_rows_late() {
    let client = Client::new();
    client.org.insert("LoginHistory", Record::at(at("11:00:00.9")));
    client.org.insert("LoginHistory", Record::at(at("10:00:00")).visible_from(at("12:00:01")));
    client.org.insert("ApiAnomalyEventStore", Record::at(at("11:00:00.9")));
    let times = |field: &str, object: &str| column(&client.query(&format!("SELECT {field} FROM {object}")), field);
    assert_eq!(times("LoginTime", "LoginHistory"), ["2026-07-01T11:00:00.000+0000"]);
    assert_eq!(times("EventDate", "ApiAnomalyEventStore"), ["2026-07-01T11:00:00.900+0000"]);

    let ids: Vec<_> = (0..20).map(|_| client.org.insert("MyAudit__c", Record::at(at("11:00:00")))).collect();
    assert!(!ids.is_sorted());
}

#[test]
fn each_kind_of_object_refuses_what_it_does_not_support() {
    const BIG: &str = "BIG_OBJECT_UNSUPPORTED_OPERATION";
    let client = Client::new();
    for (soql, code) in [
        ("SELECT CreatedDate FROM LoginHistory", "INVALID_FIELD"),
        ("SELECT Id FROM LoginHistory WHERE Status = 'x'", "INVALID_FIELD"),
        ("SELECT MAX(CreatedDate) FROM SetupAuditTrail", "MALFORMED_QUERY"),
        ("SELECT FIELDS(ALL) FROM MyAudit__c LIMIT 201", "MALFORMED_QUERY"),
        ("SELECT Id FROM ApexLog", "INVALID_TYPE"),
        ("SELECT COUNT() FROM LoginEvent", BIG),
        ("SELECT Id FROM LoginEvent ORDER BY EventDate", BIG),
        ("SELECT Id FROM LoginEvent ORDER BY EventDate DESC, EventIdentifier DESC", BIG),
        ("SELECT Id FROM LoginEvent WHERE EventIdentifier > 'a'", BIG),
        ("SELECT Id FROM LoginEvent WHERE EventDate >= @ AND EventDate <= @ AND EventIdentifier > 'a'", BIG),
        ("SELECT Id FROM LoginEvent WHERE EventDate != @", BIG),
        ("SELECT Id FROM LoginEvent WHERE EventDate < @ OR EventDate > @", BIG),
        ("SELECT Id FROM LoginEvent WHERE CreatedDate > @", BIG),
        ("SELECT Id FROM LoginEventLog WHERE Timestamp != @", "MALFORMED_QUERY"),
        ("SELECT Id FROM LoginEventLog WHERE Timestamp > @ AND Timestamp > @ AND Timestamp < @", "MALFORMED_QUERY"),
        ("SELECT Id FROM LoginEventLog WHERE Timestamp > 2026-06-15T23:59:59Z AND Timestamp < @", "MALFORMED_QUERY"),
    ] {
        assert_eq!(client.query(&soql.replace('@', "2026-07-01T00:00:00Z"))[0]["errorCode"], code, "{soql}");
    }
    let instant = "SELECT Id FROM LoginEvent WHERE EventDate = 2026-07-01T00:00:00Z AND EventIdentifier > 'a'";
    assert_eq!(client.query(instant)["done"], true);
    client.org.configure(|settings| settings.big_object_equality = false);
    assert_eq!(client.query(instant)[0]["errorCode"], BIG);
}

#[test]
fn a_big_object_comes_newest_first_and_may_stop_silently() {
    let client = Client::new();
    let row = |(key, time): (u32, &str)| Record::at(at(time)).key(key).set("Username", key.to_string());
    client.org.insert_all("LoginEvent", [(1, "10:00:00"), (2, "10:00:00"), (3, "11:00:00")].map(row));
    let page = || client.query("SELECT Id, Username FROM LoginEvent");
    assert_eq!(column(&page(), "Id"), [DUMMY_ID; 3]);
    client.org.configure(|settings| settings.big_object_ties = TieOrder::Ascending);
    assert_eq!(column(&page(), "Username"), ["3", "1", "2"]);
    client.org.configure(|settings| settings.big_object_ties = TieOrder::Descending);
    client.org.configure(|settings| settings.big_object_row_cap = Some(2));
    assert_eq!(column(&page(), "Username"), ["3", "2"]);
    assert_eq!((&page()["done"], &page()["totalSize"]), (&true.into(), &2.into()));
}

#[test]
fn an_event_log_query_silently_covers_fifteen_days() {
    let client = Client::new();
    let row = |days: i32| Record::at(at("11:00:00") - HOUR * 24 * days).set("UserName", days.to_string());
    client.org.insert_all("LoginEventLog", [0, 20, 31].map(row));
    let days =
        |filter: &str| column(&client.query(&format!("SELECT UserName FROM LoginEventLog {filter}")), "UserName");
    assert_eq!(days(""), ["0"]);
    assert_eq!(days("WHERE Timestamp > 2026-05-30T00:00:00Z"), ["20"]);
    assert_eq!(days("WHERE Timestamp < 2026-07-02T00:00:00Z"), ["0"]);
}

#[test]
fn event_log_ties_change_order_and_only_a_count_sees_past_the_cap() {
    let client = Client::new();
    client.org.insert_all("LoginEventLog", (0..9).map(|n| Record::at(at("11:00:00")).set("UserName", n.to_string())));
    client.org.configure(|settings| settings.event_log_row_cap = Some(5));
    let read = |_| column(&client.query("SELECT UserName FROM LoginEventLog ORDER BY Timestamp"), "UserName");
    let reads: BTreeSet<_> = (0..3).map(read).collect();
    assert_eq!(reads.iter().map(Vec::len).collect::<Vec<_>>(), [5; 3]);
    assert_eq!(client.query("SELECT COUNT() FROM LoginEventLog")["totalSize"], 9);
}

#[test]
fn a_wide_query_times_out() {
    let client = Client::new();
    client.org.configure(|settings| settings.widest_query = Some(HOUR));
    let since = |time: &str| client.query(&format!("SELECT Id FROM LoginHistory WHERE LoginTime >= {}", at(time)));
    assert_eq!(since("11:00:00")["done"], true);
    assert_eq!(since("10:59:59")[0]["errorCode"], "QUERY_TIMEOUT");
}

#[test]
fn an_apex_log_appears_when_its_transaction_ends_and_can_be_deleted() {
    let client = Client::new();
    let id = client.org.add_apex_log(ApexLog::new(at("10:00:00"), "text").lasting(HOUR).user("ann@org.example"));
    client.org.add_apex_log(ApexLog::new(at("11:30:00"), "running").lasting(HOUR).user("ann@org.example"));
    client.org.add_apex_log(ApexLog::new(at("10:00:00"), "another user's"));
    let soql = "SELECT+LogUserId,SystemModstamp+FROM+ApexLog+WHERE+LogUser.Username='ann@org.example'";
    let page = body(&client.get(&format!("{BASE}/tooling/query?q={soql}")));
    assert_eq!(column(&page, "LogUserId"), [user_id("ann@org.example")]);
    assert_eq!(column(&page, "SystemModstamp"), ["2026-07-01T11:00:00.000+0000"]);

    let download = || client.get(&format!("{BASE}/tooling/sobjects/ApexLog/{id}/Body"));
    assert_eq!(download().body_text(), "text");
    client.org.delete_apex_log(&id);
    assert_eq!((download().status.as_u16(), &body(&download())[0]["errorCode"]), (404, &"NOT_FOUND".into()));
}

#[test]
fn the_list_of_versions_needs_no_token_and_costs_no_call() {
    let client = Client::new();
    let reply = client.org.handle(http::Request::get("/services/data/").body(Bytes::new()).unwrap());
    assert_eq!(body(&reply)[0]["version"], "32.0");
    assert!(reply.headers.contains_key("date"));
    assert_eq!(client.org.usage().api_calls, 0);
}
