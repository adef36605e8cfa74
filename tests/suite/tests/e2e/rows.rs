//! From a file's rows to Loki's entries.

use std::collections::BTreeMap;

use serde_json::json;
use tidemark_standins::Fault;
use tidemark_standins::salesforce::{CsvFixture, LogFile, Replacement, csv_file, is_download};
use tidemark_tests::world::{Outcomes, World, days, hours, mins};

use crate::elf::{File, Files, ID, LOGIN, csv, logins};

#[test]
fn a_line_is_the_row_as_json_with_the_columns_of_its_own_file() {
    let world = World::new(&logins(""));
    world.add_text(4, csv_file(&["TIMESTAMP", "RUN_TIME", "GONE"], [["20260701080000.000", "007", ""]]));
    world.add_text(3, csv_file(&["NEW", "RUN_TIME", "TIMESTAMP"], [["\"é\"\\", "1.50", "20260701090000.000"]]));

    world.run().assert_caught_up();

    let lines: Vec<String> = world.loki.entries().into_iter().map(|entry| entry.line).collect();
    let expected = [
        r#"{"TIMESTAMP":"20260701080000.000","RUN_TIME":"007","GONE":""}"#,
        r#"{"NEW":"\"é\"\\","RUN_TIME":"1.50","TIMESTAMP":"20260701090000.000"}"#,
    ];
    assert_eq!(lines, expected);
}

#[test]
fn every_form_of_timestamp_gives_the_events_own_time_and_none_gives_the_files() {
    let world = World::new(&logins(""));
    let forms = ["20260701090102.670", "20260701090203", "2026-07-01T09:03:04.755+0000", "", "soon"];
    world.add_text(3, csv_file(&["TIMESTAMP", ID], forms.map(|form| [form, "x"])));
    world.add_text(2, csv_file(&["TIMESTAMP_DERIVED"], [["2026-07-01T10:04:05.555Z"]]));

    world.run().assert_caught_up();

    let times: Vec<String> = world.loki.entries().iter().map(|entry| format!("{:.3}", entry.timestamp)).collect();
    let expected = ["09:00:00.000", "09:00:00.000", "09:01:02.670", "09:02:03.000", "09:03:04.755", "10:04:05.555"];
    assert_eq!(times, expected.map(|time| format!("2026-07-01T{time}Z")));
}

#[test]
fn the_level_comes_from_the_status_columns() {
    let world = World::new(&logins(""));
    let rows = [
        ["info", "200", "S", "LOGIN_NO_ERROR", ""],
        ["info", "", "", "", ""],
        ["warn", "404", "S", "", ""],
        ["warn", "", "", "LOGIN_ERROR_INVALID_PASSWORD", ""],
        ["error", "503", "", "", ""],
        ["error", "404", "F", "", ""],
        ["error", "200", "S", "", "System.NullPointerException"],
    ];
    let columns = ["EXPECTED", "STATUS_CODE", "REQUEST_STATUS", "LOGIN_STATUS", "EXCEPTION_TYPE", "EVENT_TYPE"];
    world.add_text(3, csv_file(&columns, rows.map(|row| row.into_iter().chain(["Login"]))));

    assert_eq!(world.run().assert_caught_up().delivered(), 7);

    for entry in world.loki.entries() {
        assert_eq!(entry.json()["EXPECTED"], entry.metadata["level"], "{}", entry.line);
    }
}

#[test]
fn metadata_fields_are_copied_where_a_row_has_them() {
    let world = World::new(&logins("metadata_fields: [USER_ID, CLIENT_IP, ABSENT], common: false"));
    world.add_text(3, csv_file(&["USER_ID", "CLIENT_IP", "EVENT_TYPE"], [["005xx", "", "Login"]]));

    world.run().assert_caught_up();

    let entry = &world.loki.entries()[0];
    assert_eq!(json!(entry.metadata), json!({"level": "info", "timestamp_missing": "true", "USER_ID": "005xx"}));
    assert_eq!(entry.json(), json!({"USER_ID": "005xx", "CLIENT_IP": "", "EVENT_TYPE": "Login"}));
}

#[test]
fn a_value_with_crlf_a_nul_or_200_kb_of_text_is_one_entry_and_intact() {
    let world = World::new(&logins("metadata_fields: [MESSAGE]"));
    let long = "stack, \"frame\" é\n".repeat(11_200);
    assert!(long.len() >= 200_000);
    let values = BTreeMap::from([("crlf", "one\r\ntwo\r\n"), ("long", &long), ("nul", "a\0b")]);
    world.add_text(3, csv(&values.iter().map(|(id, value)| (*id, world.hour(3), *value)).collect::<Vec<_>>()));

    assert_eq!(world.run().assert_caught_up().quarantined(), 0);

    world.assert_shown(ID, ["crlf", "long", "nul"]);
    for line in world.loki.entries().iter().map(|entry| entry.json()) {
        assert!(line["MESSAGE"] == values[line[ID].as_str().unwrap()], "{}", line[ID]);
    }
}

#[test]
fn two_rows_that_share_request_id_and_time_are_both_visible() {
    let world = World::new(&logins(""));
    world.add_text(3, csv(&[("same", world.hour(3), "one"), ("same", world.hour(3), "other")]));

    world.run().assert_caught_up();

    world.assert_shown("MESSAGE", ["one", "other"]);
}

#[test]
fn seven_hundred_rows_with_one_timestamp_and_a_newer_one_all_show() {
    let world = World::new(&logins(""));
    let ids: Vec<String> = (0..=700).map(|number| number.to_string()).collect();
    let time = |id: &str| world.hour(3) + mins((id == "700").into());
    world.add_text(3, csv(&ids.iter().map(|id| (id.as_str(), time(id), "")).collect::<Vec<_>>()));

    world.run().assert_caught_up();

    world.assert_shown(ID, &ids);
    assert!(world.checkpoints.cursor(LOGIN).to_string().len() < 200);
}

#[test]
fn byte_identical_rows_all_show_and_a_replacement_adds_only_the_further_ones() {
    let world = World::new(&logins("interval: Daily"));
    let (twin, other) = (("twin", world.day(1), ""), ("other", world.day(1), ""));
    let daily = |rows: &[_]| LogFile::daily("Login", world.day(1), csv(rows));
    let id = world.salesforce.add_file(daily(&[twin; 3000]));
    world.run().assert_caught_up();
    world.assert_shown(ID, ["twin"; 3000]);
    world.advance(hours(1));

    world.salesforce.replace_file(&id, Replacement::NewId, daily(&[&[other][..], &[twin; 3002]].concat()));
    world.run().assert_caught_up();

    world.assert_shown(ID, ["twin"; 3002].into_iter().chain(["other"]));
    assert!(world.loki.entries().iter().all(|entry| entry.timestamp.as_millisecond() == twin.1.as_millisecond()));
}

#[test]
fn byte_identical_rows_all_show_when_their_file_takes_two_runs() {
    let world = World::new(&logins(""));
    world.salesforce.configure(|settings| settings.gzip = false);
    world.add_text(3, csv(&[("twin", world.hour(3), ""); 100]));
    let cut = Fault::cut_after(2000);
    world.salesforce.traffic().fault_next(1, is_download, cut);

    assert!((1..100).contains(&world.run().delivered()));
    world.run().assert_caught_up();

    world.assert_shown(ID, ["twin"; 100]);
    world.assert_nothing_sent_twice();
}

#[test]
fn a_row_that_salesforce_sends_again_in_another_file_shows_once() {
    let world = World::new(&logins(""));
    let row = |id| (id, world.hour(4), "");
    world.add_text(4, csv(&[row("a"), row("b")]));
    world.add_text(3, csv(&[row("c"), row("a")]));

    world.run().assert_caught_up();

    world.assert_shown(ID, ["a", "b", "c"]);
}

#[test]
fn a_daily_file_in_random_order_shows_in_full_in_a_default_loki() {
    let world = World::new(&logins("interval: Daily"));
    let rows = CsvFixture::new("Login", world.day(1), days(1), 5000).shuffled();
    let file = File { id: world.salesforce.add_file(LogFile::daily("Login", world.day(1), &rows)), rows };

    assert_eq!(world.run().assert_caught_up().quarantined(), 0);

    world.assert_delivered_once(&[&file]);
}

#[test]
fn an_hourly_file_five_hours_late_shows_in_full_in_a_default_loki() {
    let world = World::new(&logins(""));
    let current = world.add_fresh("Login", 1, 100);
    world.advance(mins(10));
    world.run().assert_caught_up();
    let late = world.add_fresh("Login", 6, 100);
    world.advance(mins(10));

    assert_eq!(world.run().assert_caught_up().quarantined(), 0);

    world.assert_delivered_once(&[&current, &late]);
}

#[test]
fn a_current_row_and_then_yesterdays_are_both_in_loki() {
    let world = World::new(&logins(""));
    world.add_text(3, csv(&[("current", world.now(), ""), ("yesterday", world.now() - days(1), "")]));

    world.run().assert_caught_up();

    world.assert_shown(ID, ["current", "yesterday"]);
}
