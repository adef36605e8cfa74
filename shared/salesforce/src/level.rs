//! How bad an event is, judged from the fields in which Salesforce reports trouble.

use tidemark_core::decode::json::Record;
use tidemark_core::model::Level;

/// What one field says about an event's level. The worst of an event's fields decides.
#[derive(Clone, Copy, Debug)]
pub struct LevelSignal(fn(&str) -> Level);

impl LevelSignal {
    /// The signal in a column (`STATUS_CODE`) or a field (`StatusCode`), if it holds one.
    pub fn in_field(name: &str) -> Option<Self> {
        Some(Self(match name.replace('_', "").to_ascii_lowercase().as_str() {
            "exceptiontype" | "exceptionmessage" | "exceptioncategory" | "errormessage" | "errordescription"
            | "errorcode" => |value| when(!is_one_of(value, &["0", "none", "no_error", "success"]), Level::Error),
            "iserror" => |value| when(is_one_of(value, &["1", "true"]), Level::Error),
            "success" | "issuccess" | "issuccessful" => |value| when(is_one_of(value, &["0", "false"]), Level::Warn),
            "statuscode" => http_status,
            "requeststatus" => request_status,
            "loginstatus" => |value| when(!is_one_of(value, &["LOGIN_NO_ERROR"]), Level::Warn),
            "operationstatus" => |value| when(sounds_bad(value), Level::Error),
            "status" => |value| http_status(value).max(when(sounds_bad(value), Level::Warn)),
            _ => return None,
        }))
    }

    pub fn judge(self, value: &str) -> Level {
        if value.is_empty() { Level::Info } else { self.0(value) }
    }
}

/// The level of a record, given the signals among its fields.
pub fn level_of(record: &Record<'_>, signals: &[(String, LevelSignal)]) -> Level {
    signals.iter().filter_map(|(field, signal)| Some(signal.judge(&record.text(field)?))).max().unwrap_or_default()
}

fn when(applies: bool, level: Level) -> Level {
    if applies { level } else { Level::Info }
}

fn is_one_of(value: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(value))
}

fn http_status(value: &str) -> Level {
    match value.parse::<u16>() {
        Ok(400..500) => Level::Warn,
        Ok(500..600) => Level::Error,
        _ => Level::Info,
    }
}

/// Failure, authorization error, not found. The others are success, redirect and undefined.
fn request_status(value: &str) -> Level {
    match value {
        "F" => Level::Error,
        "A" | "N" => Level::Warn,
        _ => Level::Info,
    }
}

/// Status texts are free-form, and most that are not "Success" are not failures either ("Open", "Queued").
fn sounds_bad(value: &str) -> bool {
    const WORDS: [&str; 11] = [
        "fail",
        "error",
        "exception",
        "invalid",
        "denied",
        "lock",
        "restrict",
        "inactive",
        "frozen",
        "expired",
        "abort",
    ];
    let value = value.to_ascii_lowercase();
    !value.ends_with("no_error") && WORDS.iter().any(|word| value.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_fields_give_a_level() {
        for (field, value, level) in [
            ("STATUS_CODE", "200", Level::Info),
            ("STATUS_CODE", "404", Level::Warn),
            ("StatusCode", "503", Level::Error),
            ("REQUEST_STATUS", "F", Level::Error),
            ("REQUEST_STATUS", "S", Level::Info),
            ("LOGIN_STATUS", "LOGIN_NO_ERROR", Level::Info),
            ("LOGIN_STATUS", "LOGIN_ERROR_INVALID_PASSWORD", Level::Warn),
            ("LOGIN_STATUS", "", Level::Info),
            ("EXCEPTION_TYPE", "System.NullPointerException", Level::Error),
            ("SUCCESS", "0", Level::Warn),
            ("Status", "Invalid Password", Level::Warn),
            ("Status", "Success", Level::Info),
        ] {
            assert_eq!(LevelSignal::in_field(field).unwrap().judge(value), level, "{field}={value}");
        }
        assert!(LevelSignal::in_field("NUMBER_EXCEPTION_FILTERS").is_none());
    }
}
