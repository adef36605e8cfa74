//! `tidemark ship`, on files as people re-save them.

use std::io::Write;
use std::process::Output;

use serde_json::{Value, json};
use tidemark_standins::loki::Loki;
use tidemark_standins::system_clock;
use tidemark_tests::process::command;

const CLEAN: &str = "\"EVENT_TYPE\",\"TIMESTAMP\",\"USER_NAME\",\"STATUS_CODE\"\n\
    \"Login\",\"20260701093000.123\",\"zoë\",\"200\"\n\
    \"Login\",\"20260701093001.000\",\"\",\"503\"\n";

fn ship_with(file: &[u8], config: Option<&str>, args: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("saved.csv"), file).unwrap();
    if let Some(config) = config {
        std::fs::write(folder.path().join("tidemark.yaml"), config).unwrap();
    }
    command("tidemark").current_dir(&folder).args(["ship", "saved.csv"]).args(args).output().unwrap()
}

fn entries(output: &Output) -> Vec<Value> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn ship(file: impl AsRef<[u8]>) -> Vec<Value> {
    entries(&ship_with(file.as_ref(), None, &[]))
}

fn line(entry: &Value) -> Value {
    serde_json::from_str(entry["line"].as_str().unwrap()).unwrap()
}

fn refusal(file: impl AsRef<[u8]>) -> String {
    let output = ship_with(file.as_ref(), None, &[]);
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_clean_file_gives_its_rows_times_labels_and_levels() {
    let entries = ship(CLEAN);
    let row =
        json!({"EVENT_TYPE": "Login", "TIMESTAMP": "20260701093000.123", "USER_NAME": "zoë", "STATUS_CODE": "200"});
    assert_eq!(line(&entries[0]), row);
    assert!(entries[0]["timestamp"].as_str().unwrap().starts_with("2026-07-01T09:30:00.123"));
    assert_eq!(
        (&entries[0]["labels"]["event_type"], &entries[0]["labels"]["source"]),
        (&json!("Login"), &json!("eventlogfile"))
    );
    assert_eq!(entries.iter().map(|entry| &entry["metadata"]["level"]).collect::<Vec<_>>(), ["info", "error"]);
}

#[test]
fn a_resaved_file_gives_the_clean_result() {
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(CLEAN.as_bytes()).unwrap();
    let unquoted = CLEAN.replace('"', "");
    let (header, rows) = CLEAN.split_once('\n').unwrap();
    let variants: [(&str, Vec<u8>); 16] = [
        ("BOM", format!("\u{feff}{CLEAN}").into()),
        ("UTF-16 with tabs", utf16(&format!("\u{feff}{}", unquoted.replace(',', "\t")), u16::to_le_bytes)),
        ("UTF-16 with no BOM", utf16(CLEAN, u16::to_be_bytes)),
        ("Windows-1252", CLEAN.chars().map(|character| character as u8).collect()),
        ("gzip", gzip.finish().unwrap()),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("no last line break", CLEAN.trim_end().into()),
        ("semicolons", format!("sep=;\n{}", CLEAN.replace(',', ";")).into()),
        ("tabs", CLEAN.replace(',', "\t").into()),
        ("unquoted", unquoted.clone().into()),
        ("blank lines", format!("\n{}", CLEAN.replace('\n', "\n\n,,,\n")).into()),
        ("trailing separators", CLEAN.replace('\n', ",\n").into()),
        ("a title", format!("Logins, July \"26\nexported,today\n\n{CLEAN}").into()),
        ("a title that names a column", format!("Timestamp,2026-07-02\n{CLEAN}").into()),
        ("lower case", format!("{}\n{rows}", header.to_lowercase()).into()),
    ];
    let clean = ship(CLEAN);
    for (name, file) in variants {
        assert_eq!(ship(file), clean, "{name}");
    }
}

#[test]
fn a_time_that_a_spreadsheet_rounded_is_refused_unless_another_column_has_it() {
    let message = refusal("EVENT_TYPE,TIMESTAMP\nLogin,2.02E+13\n");
    assert!(message.contains("2.02E+13") && message.contains("spreadsheet"), "{message}");
    let entries = ship("EVENT_TYPE,TIMESTAMP,TIMESTAMP_DERIVED\nLogin,2.02E+13,2026-07-01T09:30:00.123Z\n");
    assert!(entries[0]["timestamp"].as_str().unwrap().starts_with("2026-07-01T09:30:00.123"));
}

#[test]
fn a_ragged_row_loses_no_cell() {
    let entries = ship("EVENT_TYPE,TIMESTAMP,A,A\nLogin,20260701093000,1,2,3,,5\nLogin\n");
    let long = json!({"EVENT_TYPE": "Login", "TIMESTAMP": "20260701093000", "A": "1", "A_4": "2",
        "COLUMN_5": "3", "COLUMN_6": "", "COLUMN_7": "5"});
    assert_eq!(entries.iter().map(line).collect::<Vec<_>>(), [long, json!({"EVENT_TYPE": "Login"})]);
    assert!(entries[1]["timestamp"].as_str().unwrap().starts_with("2026-07-01T09:30:00"), "the file's first time");
}

#[test]
fn a_file_that_cannot_be_shipped_gets_its_cause() {
    for (file, cause) in [
        ("", "empty"),
        ("name,age\nx,1\n", "no header row"),
        ("TIMESTAMP,A\n20260701093000,1\n", "--event-type"),
        ("EVENT_TYPE,TIMESTAMP\nLogin,yesterday\n", "no row has a usable TIMESTAMP"),
        (&CLEAN[..CLEAN.len() - 3], "inside a quoted value, in the row on line 3"),
    ] {
        let message = refusal(file);
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(ship_with(CLEAN.as_bytes(), None, &["missing.csv"]).status.code(), Some(2));
}

#[test]
fn the_event_type_comes_from_each_row_unless_it_is_given() {
    let joined = format!("{CLEAN}{}", CLEAN.replace("Login", "Logout"));
    let types = |args: &[&str]| {
        let entries = entries(&ship_with(joined.as_bytes(), None, args));
        entries.iter().map(|entry| entry["labels"]["event_type"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(types(&[]), ["Login", "Login", "Logout", "Logout"]);
    assert_eq!(types(&["--event-type", "Mine"]), ["Mine"; 4]);
}

#[test]
fn with_a_config_rows_go_to_loki_and_old_ones_to_the_quarantine() {
    let loki = Loki::new(system_clock());
    let server = loki.serve();
    let file = format!("EVENT_TYPE,TIMESTAMP\nLogin,{}\nLogin,20150101000000\n", jiff::Timestamp::now());
    let output = ship_with(file.as_bytes(), Some(&format!("loki: {{url: '{}'}}", server.url())), &[]);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "saved.csv: 1 delivered, 1 quarantined\n");
    assert_eq!((output.status.code(), loki.stored_count()), (Some(1), 1));
}
