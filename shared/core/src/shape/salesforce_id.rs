//! A Salesforce Id has 15 characters in most files, and elsewhere three more that spell out their case.

const SHORT: usize = 15;
const CASE_CODES: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ012345";

/// The 18 characters of an Id that has 15.
pub(crate) fn widened(text: &str) -> Option<String> {
    case_code(text).map(|code| text.chars().chain(code).collect())
}

/// The same Id in its other length.
pub(super) fn other_length(text: &str) -> Option<String> {
    let narrowed = || text.get(..SHORT).filter(|short| widened(short).as_deref() == Some(text));
    widened(text).or_else(|| narrowed().map(str::to_owned))
}

/// Whether another value could differ from this one in case alone.
pub(super) fn minds_case(text: &str) -> bool {
    text.len() == SHORT && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// An Id is an object's prefix, an instance, and a serial number that is padded with zeros. A name or a card's
/// number of that length has no such zeros.
fn is_short_id(text: &str) -> bool {
    let has_letter = || text.bytes().any(|byte| byte.is_ascii_alphabetic());
    minds_case(text)
        && (text.starts_with("00")
            || &text[5..8] == "000"
            || has_letter() && (text.starts_with('0') || text[5..8].contains("00")))
}

/// The three characters that an Id of 15 lacks.
pub(super) fn case_code(text: &str) -> Option<[char; 3]> {
    let code = |five: &[u8]| {
        let bits = five.iter().rev().fold(0, |bits, byte| bits << 1 | usize::from(byte.is_ascii_uppercase()));
        char::from(CASE_CODES[bits])
    };
    is_short_id(text).then(|| [0, 5, 10].map(|start| code(&text.as_bytes()[start..start + 5])))
}
