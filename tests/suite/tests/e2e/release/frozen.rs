//! Compares what this build does with what the release did.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

/// Members whose values are wording, or differ from run to run. Only their types are frozen.
const FREE: &str = "Timestamp api_used at causes cursor cursor_digest detail error errorMessage first_attempt id \
    lag_seconds last_caught_up last_error last_good last_success last_turn ledger position reason staleness_seconds \
    used version write_id LagSeconds StalenessSeconds ApiUsagePercent";

pub(super) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/release").join(name)
}

/// Asserts that each line of a fixture is still there, unchanged. Objects may have gained members, apart from labels.
#[track_caller]
pub(super) fn assert_frozen(name: &str, today: &[Value]) {
    let text = fs::read_to_string(fixture(name)).unwrap_or_default();
    let frozen: Value = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert!(!today.is_empty(), "there is nothing to compare with {name}");
    if let Some(difference) = difference(&frozen, &json!(today), "") {
        let copy = Path::new(env!("CARGO_TARGET_TMPDIR")).join("release").join(name);
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(&copy, today.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
        panic!("{name} no longer holds, which breaks a promise to users: {difference}\nToday's: {}", copy.display());
    }
}

fn difference(frozen: &Value, today: &Value, path: &str) -> Option<String> {
    match (frozen, today) {
        // One more label makes another stream.
        (Value::Object(frozen), Value::Object(today)) if !path.ends_with("/labels") => {
            frozen.iter().find_map(|(name, frozen)| match today.get(name) {
                Some(today) => difference(frozen, today, &format!("{path}/{name}")),
                None => Some(format!("{path}/{name} is gone")),
            })
        }
        (Value::Array(frozen), Value::Array(today)) if frozen.len() == today.len() => {
            let mut pairs = frozen.iter().zip(today).enumerate();
            pairs.find_map(|(index, (frozen, today))| difference(frozen, today, &format!("{path}/{index}")))
        }
        _ => (frozen != today)
            .then(|| format!("{path} was {:.400} and is {:.400}", frozen.to_string(), today.to_string())),
    }
}

/// Replaces each value that is free to change with the name of its type.
pub(super) fn blurred(value: Value) -> Value {
    blur(value, false)
}

fn blur(value: Value, is_free: bool) -> Value {
    let member = |(name, value): (String, Value)| {
        let value = blur(value, is_free || FREE.split_whitespace().any(|free| free == name));
        (name, value)
    };
    match value {
        Value::Object(members) => members.into_iter().map(member).collect(),
        Value::Array(items) => items.into_iter().map(|item| blur(item, is_free)).collect(),
        Value::String(_) if is_free => json!("<text>"),
        Value::Number(_) if is_free => json!("<number>"),
        fixed => fixed,
    }
}

/// Runs every case, and then names all that failed.
#[track_caller]
pub(crate) fn for_each<'a>(names: impl IntoIterator<Item = &'a str>, test: impl Fn(&str)) {
    let fails = |name: &&str| {
        println!("{name}");
        catch_unwind(AssertUnwindSafe(|| test(name))).is_err()
    };
    let failed: Vec<_> = names.into_iter().filter(fails).collect();
    assert!(failed.is_empty(), "these failed, as shown above: {failed:?}");
}

#[test]
fn only_a_new_member_is_no_difference() {
    let frozen = json!([{"a": 1, "b": null, "labels": {"job": "x"}}]);
    assert_eq!(difference(&frozen, &json!([{"a": 1, "b": null, "c": 2, "labels": {"job": "x"}}]), ""), None);
    for today in [
        json!([{"a": 2, "b": null, "labels": {"job": "x"}}]),
        json!([{"a": 1, "labels": {"job": "x"}}]),
        json!([{"a": 1, "b": null, "labels": {"job": "x", "new": "y"}}]),
        json!([frozen[0], frozen[0]]),
    ] {
        assert!(difference(&frozen, &today, "").is_some(), "{today}");
    }
}
