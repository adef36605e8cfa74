//! Literals for SOQL. Values reach a query through these alone.

use jiff::Timestamp;

/// A time to the whole second below, since a fraction is not honoured on every object.
pub fn second(time: Timestamp) -> String {
    time.max(Timestamp::UNIX_EPOCH).strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// A time to the millisecond below, for the objects that keep milliseconds.
pub fn instant(time: Timestamp) -> String {
    if time.subsec_millisecond() == 0 { second(time) } else { time.strftime("%Y-%m-%dT%H:%M:%S%.3fZ").to_string() }
}

/// A quoted string.
pub fn text(value: &str) -> String {
    let mut literal = String::from("'");
    for character in value.chars() {
        match character {
            '\'' | '"' | '\\' => literal.extend(['\\', character]),
            '\n' => literal.push_str("\\n"),
            '\r' => literal.push_str("\\r"),
            '\t' => literal.push_str("\\t"),
            _ => literal.push(character),
        }
    }
    literal + "'"
}

/// The right-hand side of `IN`.
pub fn list<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    format!("({})", values.into_iter().map(text).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    #[test]
    fn literals_cannot_break_out() {
        assert_eq!(super::list(["a' OR x != '", "b\\\n"]), r"('a\' OR x != \'','b\\\n')");
        assert_eq!(super::second("2026-07-01T02:00:00.999+02:00".parse().unwrap()), "2026-07-01T00:00:00Z");
    }
}
