//! Each detection fires on entries that Tidemark has made, and not on those of a harmless twin.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_standins::loki::Entry;
use tidemark_tests::world::{World, hours};

use super::{ANN, OKTA, of_file, of_object, okta_event, ship_json};
use crate::deployment::applied::{list, text};
use crate::deployment::logql::Node;
use crate::deployment::tools::in_checkout;

fn rules() -> Vec<(Value, Node)> {
    let file = std::fs::read_to_string(in_checkout("infra/grafana/detections.yaml")).unwrap();
    let file: Value = serde_saphyr::from_str(&file).unwrap();
    let rules = Vec::from_iter(list(&file["groups"]).into_iter().flat_map(|group| list(&group["rules"])).cloned());
    let queries = Node::parse_each(&Vec::from_iter(rules.iter().map(|rule| text(&rule["expr"]).to_owned())));
    rules.into_iter().zip(queries).collect()
}

#[test]
fn each_parses_explains_itself_counts_by_log_and_waits_for_late_files() {
    let manual = std::fs::read_to_string(in_checkout("docs/detections.md")).unwrap();
    for (rule, query) in rules() {
        let name = text(&rule["alert"]);
        assert!(query.is_valid() && !query.keeps_stream_labels() && manual.contains(name), "{name}");
        assert!(["summary", "meaning", "threshold", "response"].iter().all(|key| rule["annotations"][key].is_string()));
        assert!(text(&rule["annotations"]["technique"]).starts_with(text(&rule["labels"]["technique"])), "{name}");
        let by = Vec::from_iter(query.find("Grouping").into_iter().map(|grouping| &grouping.text));
        assert!(by.iter().all(|labels| labels.contains("source, event_type")), "{name}");
        for used in text(&rule["annotations"]["summary"]).split("$labels.").skip(1) {
            assert!(by[0].contains(used.split(' ').next().unwrap()), "{name}: {used}");
        }
        for range in query.find("LogRangeExpr").into_iter().filter(|range| range.text.contains("eventlogfile")) {
            assert_eq!(range.find("Duration")[0].text, "48h");
        }
    }
}

/// `record` is given its time and its number.
fn of_api(source: &[&str], count: usize, record: impl Fn(Timestamp, usize) -> Value) -> Vec<Entry> {
    let entra = "entra: {type: http, preset: entra, with: {tenant_id: t, client_id: c, client_secret: not-used}}";
    let world = World::in_real_time(&format!("{OKTA}\n{entra}"));
    let time = world.now() - hours(2);
    ship_json(&world, source, &Vec::from_iter((0..count).map(|number| record(time, number))));
    world.loki.entries()
}

fn okta(action: &str, result: &str, count: usize, users: usize) -> Vec<Entry> {
    of_api(&["okta"], count, |time, number| {
        let mut event = okta_event(time, "00u1", &format!("u{}@example.com", number % users), action, result);
        event["uuid"] = json!(number.to_string());
        event
    })
}

fn entra(code: u32, count: usize) -> Vec<Entry> {
    of_api(
        &["entra", "--feed", "sign_ins"],
        count,
        |time, id| json!({"id": id, "createdDateTime": time, "userPrincipalName": "ann@example.com", "status": {"errorCode": code}}),
    )
}

fn login_file(status: &str, count: usize, users: usize) -> Vec<Entry> {
    let row = |number| json!({"USER_NAME": format!("u{}", number % users), "SOURCE_IP": "203.0.113.7", "LOGIN_STATUS": status});
    of_file("Login", &Vec::from_iter((0..count).map(row)), "")
}

fn object(name: &str, count: usize, mut row: Value) -> Vec<Entry> {
    row["UserId"] = json!(ANN);
    of_object(name, &vec![row; count])
}

fn trail(action: &str, display: &str) -> Vec<Entry> {
    of_object(
        "SetupAuditTrail",
        &[json!({"CreatedById": ANN, "Action": action, "Section": "Manage Users", "Display": display})],
    )
}

#[test]
fn each_fires_on_its_attack_and_none_on_a_harmless_twin() {
    let (start, wrong, prompt) = ("user.session.start", "LOGIN_ERROR_INVALID_PASSWORD", "LOGIN_TWOFACTOR_REQ");
    let once = |action, result| okta(action, result, 1, 1);
    let status = |name, count, status| object(name, count, json!({"Status": status}));
    let report =
        |operation, rows: f64| object("ReportEvent", 1, json!({"Operation": operation, "RowsProcessed": rows}));
    let file = |event_type, row: Value| of_file(event_type, &[row], "");
    let report_file = |origin, rows| file("Report", json!({"ORIGIN": origin, "ROW_COUNT": rows}));
    let bulk = |operation| file("BulkApi2", json!({"OPERATION_TYPE": operation, "RECORDS_PROCESSED": "50000"}));
    let permission = |action, name: &str, change: &str| {
        trail(action, &format!("Changed permission set Ops: {name} permission was changed from {change}"))
    };
    let (on, off) = ("disabled to enabled", "enabled to disabled");
    let (enable, disable) = ("PermSetEnableUserPerm", "PermSetDisableUserPerm");
    let permissions = |operation| {
        object("PermissionSetEventStore", 1, json!({"Operation": operation, "PermissionList": "ModifyAllData"}))
    };
    let mfa = "Multi-Factor Authentication for User Interface Logins";
    let cases = [
        ("ManyFailedLogins", okta(start, "FAILURE", 10, 1), okta(start, "FAILURE", 9, 1)),
        ("ManyFailedLogins", entra(50126, 10), entra(50074, 10)),
        (
            "ManyFailedLogins",
            status("LoginHistory", 10, "Invalid Password"),
            status("LoginHistory", 10, "Multi-factor required"),
        ),
        ("ManyFailedLogins", login_file(wrong, 10, 1), login_file(prompt, 10, 1)),
        // Salesforce reports the same six failures in three logs.
        (
            "ManyFailedLogins",
            login_file(wrong, 12, 1),
            [
                login_file(wrong, 6, 1),
                status("LoginHistory", 6, "Invalid Password"),
                status("LoginEvent", 6, "Invalid Password"),
            ]
            .concat(),
        ),
        ("OneAddressFailsForManyUsers", okta(start, "FAILURE", 10, 10), okta(start, "SUCCESS", 10, 10)),
        ("OneAddressFailsForManyUsers", login_file(wrong, 10, 10), login_file(wrong, 18, 9)),
        (
            "MfaRefusedRepeatedly",
            okta("user.mfa.okta_verify.deny_push", "FAILURE", 5, 1),
            okta("user.authentication.auth_via_mfa", "SUCCESS", 5, 1),
        ),
        ("MfaRefusedRepeatedly", entra(500_121, 5), entra(50126, 5)),
        (
            "MfaRefusedRepeatedly",
            status("VerificationHistory", 5, "Denied"),
            status("VerificationHistory", 5, "InProgress"),
        ),
        (
            "LoginAs",
            object("LoginAsEvent", 1, json!({"DelegatedUsername": "ann@x.com"})),
            status("LoginEvent", 1, "Success"),
        ),
        ("LoginAs", file("LoginAs", json!({"DELEGATED_USER_ID": ANN})), login_file("LOGIN_NO_ERROR", 1, 1)),
        (
            "LargeExport",
            report("ReportExported", 10_000.0),
            [report("ReportExported", 9999.0), report("ReportRunFromLightning", 20_000.0)].concat(),
        ),
        ("LargeExport", report_file("ReportExported", "25000"), report_file("ReportExported", "250")),
        ("LargeExport", bulk("query"), bulk("insert")),
        (
            "AdminRightsGranted",
            permission(enable, "Modify All Data", on),
            [permission(enable, "Edit Tasks", on), permission(disable, "Modify All Data", off)].concat(),
        ),
        ("AdminRightsGranted", permissions("PermsEnabled"), permissions("PermsDisabled")),
        (
            "AdminRightsGranted",
            once("user.account.privilege.grant", "SUCCESS"),
            once("user.account.privilege.revoke", "SUCCESS"),
        ),
        (
            "NewAppOrToken",
            trail("insertConnectedApplication", "Created Connected App x"),
            trail("deleteConnectedApplication", "Deleted it"),
        ),
        ("NewAppOrToken", once("system.api_token.create", "SUCCESS"), once("system.api_token.create", "FAILURE")),
        ("MfaSwitchedOff", permission(disable, mfa, off), permission(enable, mfa, on)),
        ("MfaSwitchedOff", once("user.mfa.factor.reset_all", "SUCCESS"), once("user.mfa.factor.activate", "SUCCESS")),
        (
            "LoggingSwitchedOff",
            once("system.log_stream.lifecycle.deactivate", "SUCCESS"),
            once("system.log_stream.lifecycle.activate", "SUCCESS"),
        ),
        ("SalesforceThreatEvent", status("CredentialStuffingEventStore", 1, ""), status("FileEventStore", 1, "")),
    ];
    let (rules, now, mut tried) = (rules(), Timestamp::now(), BTreeSet::new());
    let fired = |entries: &[Entry]| {
        let firing = rules.iter().filter(|(_, query)| !query.evaluate(entries, now).is_empty());
        Vec::from_iter(firing.map(|(rule, _)| text(&rule["alert"])))
    };
    let parts = Vec::from_iter(rules.iter().flat_map(|(_, query)| query.find("RangeAggregationExpr")));

    for (number, (name, attack, twin)) in cases.iter().enumerate() {
        assert_eq!((fired(attack), fired(twin)), (vec![*name], vec![]), "case {number}");
        tried.extend((0..parts.len()).filter(|part| !parts[*part].evaluate(attack, now).is_empty()));
    }

    assert_eq!(tried.len(), parts.len(), "a part of a rule has met no entry");
}
