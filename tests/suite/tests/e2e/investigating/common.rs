//! The common fields, `level`, and fields of related records.

use serde_json::json;
use tidemark_standins::salesforce::{ApexLog, Record, user_id};
use tidemark_tests::world::{Outcomes, World, mins, secs};

use super::{ANN, ANN_IN_FULL, BO, described, of_file, of_object, week};
use crate::archive::Archived;
use crate::cosmos::Shop;
use crate::http_api::feed::{Feed, by_time};

#[test]
fn a_files_rows_say_who_from_where_what_and_with_what_result() {
    let login = |status| json!({"USER_ID": ANN, "USER_NAME": "Ann@X.com", "CLIENT_IP": "Salesforce.com IP", "SOURCE_IP": "2001:DB8:0::1", "LOGIN_STATUS": status});
    let ann = format!("{ANN_IN_FULL} ann@x.com");
    for (event_type, row, expected) in [
        ("Login", login("LOGIN_NO_ERROR"), format!("info {ann} 2001:db8::1 Login success")),
        ("Login", login("LOGIN_TWOFACTOR_REQ"), format!("info {ann} 2001:db8::1 Login challenge")),
        ("Login", login("LOGIN_ERROR_INVALID_PASSWORD"), format!("warn {ann} 2001:db8::1 Login failure")),
        ("URI", json!({"USER_ID": "000000000000000", "CLIENT_IP": "Salesforce.com IP"}), "info - - - URI -".into()),
        (
            "RestApi",
            json!({"USER_ID_DERIVED": ANN_IN_FULL, "REQUEST_STATUS": "S", "STATUS_CODE": "403"}),
            format!("warn {ANN_IN_FULL} - - RestApi failure"),
        ),
        (
            "LoginAs",
            json!({"USER_ID": BO, "DELEGATED_USER_ID": ANN, "DELEGATED_USER_NAME": "ann@x.com"}),
            format!("info {ann} - LoginAs -"),
        ),
    ] {
        assert_eq!(described(&of_file(event_type, &[row], "")[0]), expected);
    }
}

#[test]
fn so_do_the_objects_and_a_threat_is_no_info() {
    let event =
        |status| json!({"UserId": ANN_IN_FULL, "Username": "ANN@x.com", "SourceIp": "203.0.113.7", "Status": status});
    let ann = format!("{ANN_IN_FULL} ann@x.com 203.0.113.7");
    for (name, row, expected) in [
        ("LoginEvent", event("Multi-factor required"), format!("info {ann} Login challenge")),
        ("LoginHistory", event("Failed: Computer activation required"), format!("info {ann} Login challenge")),
        ("LoginHistory", event("No Salesforce.com Access"), format!("warn {ann} Login failure")),
        ("IdentityVerificationEvent", event("Denied"), format!("warn {ann} IdentityVerification failure")),
        ("CredentialStuffingEventStore", event(""), format!("error {ann} CredentialStuffing -")),
        ("SessionHijackingEventStore", event(""), format!("error {ann} SessionHijacking -")),
        ("ReportAnomalyEventStore", event(""), format!("warn {ann} ReportAnomaly -")),
        ("FileEventStore", event(""), format!("info {ann} File -")),
        (
            "LoginEventLog",
            json!({"UserIdentifier": ANN, "LoginStatus": "LOGIN_NO_ERROR"}),
            format!("info {ANN_IN_FULL} - - Login success"),
        ),
        ("User", event(""), "info - - - - -".to_owned()),
    ] {
        assert_eq!(described(&of_object(name, &[row])[0]), expected, "{name}");
    }
}

#[test]
fn so_does_an_apex_log() {
    let world = World::new("apex: {type: apexlog}");
    world.salesforce.add_apex_log(ApexLog::new(world.now() - mins(20), "text").user("ann@x.com"));

    world.run().assert_caught_up();

    assert_eq!(described(&world.loki.entries()[0]), format!("info {} - - ApexLog success", user_id("ann@x.com")));
}

#[test]
fn they_follow_redaction_and_yield_to_the_users_own_names() {
    let row = [
        json!({"USER_ID": ANN, "USER_NAME": "ann@x.com", "CLIENT_IP": "203.0.113.7", "LOGIN_STATUS": "LOGIN_TWOFACTOR_REQ", "action": "own"}),
    ];
    let of = |settings: &str| described(&of_file("Login", &row, settings)[0]);
    let transform = |action| of(&format!("transforms: [{{{action}, fields: [USER_ID, USER_NAME, CLIENT_IP]}}]"));

    assert_eq!(transform("action: drop_field"), "info - - - Login challenge");
    assert_eq!(transform("action: mask"), "info - ***@x.com 203.0.113.x Login challenge");
    let hashed = transform("action: hash, salt: pepper-pepper-pepper");
    assert_eq!(hashed.split(' ').filter(|value| value.len() == 16).count(), 3, "{hashed}");
    let in_full = [json!({"USER_ID": ANN_IN_FULL, "CLIENT_IP": "Salesforce.com IP"})];
    let hash = "transforms: [{action: hash, salt: pepper-pepper-pepper, fields: [USER_ID, CLIENT_IP]}]";
    assert_eq!(described(&of_file("URI", &in_full, hash)[0]), format!("{} - - URI -", &hashed[..21]));
    assert_eq!(of("common: false"), "info - - - - -");
    assert!(of("metadata_fields: [action]").ends_with(" own challenge"));
}

#[test]
fn any_api_or_container_is_mapped_by_common_and_preview_shows_it() {
    let outcome = json!({"field": "id", "success": ["1"], "failure": "*"});
    let common =
        json!({"user_id": ["actor.id", "id"], "user_name": "nobody", "default_action": "Edit", "outcome": outcome});
    let feed = Feed::in_real_time(tidemark_tests::world::Storage::Folders, by_time()).with(json!({"common": common}));
    feed.add(1..=2, mins(15), secs(1));

    let preview = feed.cli(&["preview", "crm"]).stdout;
    feed.run().assert_caught_up();

    assert!(preview.contains("user_id") && preview.contains("common.user_name"), "{preview}");
    let mut entries = Vec::from_iter(feed.loki.entries().iter().map(described));
    entries.sort();
    assert_eq!(entries, ["info 1 - - Edit success", "warn 2 - - Edit failure"]);

    let shop = Shop::new(1, json!({"common": {"user_name": "by.email"}}));
    shop.cosmos.write(0, json!({"id": "a", "by": {"email": "Ann@X.com"}}));
    shop.run().assert_caught_up();
    assert_eq!(described(&shop.loki.entries()[0]), "info - ann@x.com - - -");
}

#[test]
fn a_related_field_names_who_changed_the_setup_and_the_archive_has_the_fields_too() {
    let world = week("", Archived::add_archive);

    let trail = world.loki.entries().into_iter().find(|entry| entry.line.contains("ann-4")).unwrap();

    assert_eq!(described(&trail), format!("info {ANN_IN_FULL} ann@example.com - PermSetAssign -"));
    assert_eq!(trail.json()["CreatedBy"], json!({"Username": "ann@example.com"}));
    let archived = world.archived().into_iter().find(|line| line["line"] == trail.line).unwrap();
    assert_eq!(archived["metadata"]["user_name"], "ann@example.com");
}

#[test]
fn a_slip_in_a_related_field_or_in_common_is_named() {
    let trail =
        |field| format!("it: {{type: eventlog_objects, objects: [{{name: SetupAuditTrail, fields: ['{field}']}}]}}");
    for (source, words) in [
        (trail("CreatedBy..Username"), "not a Salesforce name"),
        (trail("Id FROM User.x"), "not a Salesforce name"),
        (trail("User.Name").replace("SetupAuditTrail", "LoginEvent"), "no field of a related record"),
        ("it: {type: apexlog, common: {user_id: a}}".to_owned(), "brings its own mapping"),
        (super::OKTA.replace('}', ", common: {username: a}}"), "did you mean `user_name`"),
    ] {
        let said = World::in_real_time(&source).cli(&["check"]).assert_status(2).stderr;
        assert!(said.contains(words), "{said}");
    }
    let world = World::new(&trail("CreatedBy.Usrname"));
    world.salesforce.insert("SetupAuditTrail", Record::at(world.now() - mins(5)));
    world.run().assert_failed("Usrname");
}
