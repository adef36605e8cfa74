//! `ship` of an API's JSON and of the Setup pages' CSVs, as people save them.

use serde_json::{Value, json};
use tidemark_tests::world::{Finished, World};

use super::{OKTA, okta_event};

const TRAIL: &str = "\"Date\",\"User\",\"Source Namespace Prefix\",\"Action\",\"Section\",\"Delegate User\"\n\
    \"7/1/2026, 9:30:15 AM PDT\",\"Zoë@example.com\",\"\",\"Created new user Bo, in Sales\",\"Manage Users\",\"\"\n\
    \"6/30/2026, 1:05:00 PM PDT\",\"bo@example.com\",\"\",\"Logged out\",\"Manage Users\",\"ann@example.com\"\n";

pub(crate) fn logins(time: &str) -> String {
    format!(
        "Username,Login Time (British Summer Time),Source IP,Login Type,Status\nAnn@example.com,{time},203.0.113.7,Application,Invalid Password\n"
    )
}

/// With no destination, so that the entries are printed.
fn ship(file: impl AsRef<[u8]>, sources: &str, arguments: &[&str]) -> Finished {
    let mut world = World::in_real_time(sources);
    world.config["loki"] = json!(null);
    world.write("saved", file);
    world.cli(&[&["ship", "saved"], arguments].concat())
}

fn refusal(finished: Finished, words: &str) {
    assert!(
        finished.status != Some(0) && finished.stderr.contains(words) && finished.stdout.is_empty(),
        "{finished:?}"
    );
}

fn resaved(clean: &str) -> Vec<Vec<u8>> {
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts =
        [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), clean.trim_end().into(), format!("\n{clean}\n\n")];
    texts.map(String::into_bytes).into_iter().chain([utf16]).collect()
}

fn events() -> [Value; 2] {
    let time = "2026-07-01T09:30:00.123Z".parse().unwrap();
    ["zoë@example.com", "bo@example.com"].map(|name| okta_event(time, "00u1", name, "user.session.start", "FAILURE"))
}

#[test]
fn json_in_any_layout_gives_the_same_entries_under_the_sources_settings_and_needs_no_token() {
    let okta = OKTA.replace("not-used", "'${NOT_SET}', transforms: [{action: mask, fields: [client.ipAddress]}]");
    let entries = |file: &[u8]| ship(file, &okta, &["--source", "okta"]).assert_status(0).json_lines();
    let ([one, other], array) = (events(), Value::from(events().to_vec()));
    let lines = format!("{one}\n{other}\n");

    let clean = entries(lines.as_bytes());

    assert_eq!((clean.len(), &clean[0]["labels"]["event_type"]), (2, &json!("okta")));
    assert_eq!([&clean[0]["metadata"]["source_ip"], &clean[0]["metadata"]["outcome"]], ["198.51.100.x", "failure"]);
    let layouts = [format!("{array}"), format!("{one:#}\n{other:#}"), format!("[{one}]\n\u{feff}[{other},]")];
    for file in
        layouts.map(String::into_bytes).into_iter().chain(resaved(&lines)).chain(resaved(&format!("{array:#}\n")))
    {
        assert_eq!(entries(&file), clean, "{}", String::from_utf8_lossy(&file));
    }
}

#[test]
fn a_long_file_and_a_saved_reply_are_read_whole() {
    let entra = "entra: {type: http, preset: entra, with: {tenant_id: t, client_id: c, client_secret: not-used}}";
    let records = Value::from_iter(
        (0..9000).map(|id| json!({"id": id, "createdDateTime": "2026-07-01T09:30:00Z", "note": "é\n"})),
    );
    for file in [format!("{records:#}"), json!({"value": records, "@odata.nextLink": "x"}).to_string()] {
        let entries = ship(&file, entra, &["--source", "entra", "--feed", "sign_ins"]).assert_status(0).json_lines();
        assert_eq!((entries.len(), &entries[8999]["labels"]["event_type"]), (9000, &json!("sign_ins")));
    }
    refusal(ship("[]", entra, &["--source", "entra"]), "Choose one of sign_ins, directory_audits with --feed");
}

#[test]
fn json_that_cannot_be_used_names_the_cause() {
    let ([one, _], okta) = (events(), ["--source", "okta"]);
    let latin = Vec::from_iter(one.to_string().chars().map(|character| character as u8));
    refusal(ship(latin, OKTA, &okta), "line 1 is not in UTF-8");
    refusal(ship(TRAIL, OKTA, &okta), "line 1 is not JSON");
    refusal(ship(r#"[{"at": 1}]"#, OKTA, &okta), "a readable time in `published`");
    refusal(ship(one.to_string(), OKTA, &[]), "with --source");
    for (file, words) in
        [(format!("{one}\n\n{{oops}}\n"), "line 3 is not JSON"), (format!("[{one},\n{{\"a\""), "cut short in line 2")]
    {
        let finished = ship(file, OKTA, &okta).assert_status(1);
        assert!(finished.stderr.contains(words) && finished.json_lines().len() == 1, "{finished:?}");
    }
}

#[test]
fn the_setup_audit_trail_is_read_as_it_is_downloaded_or_saved_again() {
    let entries = |file: &[u8]| ship(file, OKTA, &[]).assert_status(0).json_lines();

    let clean = entries(TRAIL.as_bytes());

    assert!(clean[0]["timestamp"].as_str().unwrap().starts_with("2026-07-01T16:30:15"));
    assert_eq!(clean[0]["labels"]["event_type"], "SetupAuditTrail");
    assert_eq!(
        clean[0]["metadata"],
        json!({"level": "info", "user_name": "zoë@example.com", "action": "Manage Users"})
    );
    let others =
        [TRAIL.replace("\",\"", "\";\"").into_bytes(), TRAIL.chars().map(|character| character as u8).collect()];
    for file in resaved(TRAIL).into_iter().chain(others) {
        assert_eq!(entries(&file), clean);
    }
    let hashed = "elf: {type: eventlogfile, event_types: [Login], transforms: [{action: hash, salt: pepper-pepper-pepper, fields: [USER_NAME]}]}";
    assert!(!ship(TRAIL, hashed, &[]).assert_status(0).stdout.contains("bo@example.com"));
}

#[test]
fn an_ambiguous_date_or_zone_names_its_option_and_sends_nothing() {
    let file = logins("01/07/2026 09:30");
    refusal(ship(&file, OKTA, &[]), "--date-order dmy");
    refusal(ship(&file, OKTA, &["--date-order", "dmy"]), "add --timezone");
    refusal(ship(logins("7/13/2026 9:30:00 AM CST"), OKTA, &[]), "add --timezone");
    refusal(ship(logins("7/13/2026 9:30 GMT"), OKTA, &["--date-order", "dmy"]), "another order");
    refusal(ship(logins("46204.396"), OKTA, &[]), "ship the file as Salesforce gave it");

    let entries =
        ship(&file, OKTA, &["--date-order", "dmy", "--timezone", "Europe/London"]).assert_status(0).json_lines();

    assert!(entries[0]["timestamp"].as_str().unwrap().starts_with("2026-07-01T08:30:00"));
    let metadata = json!({"level": "warn", "user_name": "ann@example.com", "source_ip": "203.0.113.7", "action": "Login", "outcome": "failure"});
    assert_eq!((&entries[0]["metadata"], &entries[0]["labels"]["event_type"]), (&metadata, &json!("LoginHistory")));
}

#[test]
fn an_event_type_may_hold_a_dot() {
    let file = |event_type| format!("EVENT_TYPE,TIMESTAMP\n{event_type},20260701093000.123\n");
    assert_eq!(
        ship(file("user.login"), OKTA, &[]).assert_status(0).json_lines()[0]["labels"]["event_type"],
        "user.login"
    );
    refusal(ship(file("a b"), OKTA, &[]), "no cell of the EVENT_TYPE column is a name");
}
