//! A Salesforce Id has 15 characters in most files, and elsewhere three more that spell out their case.

const SHORT: usize = 15;
const CASE_CODES: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ012345";

/// The 18 characters of an Id that has 15.
pub(crate) fn widened(text: &str) -> Option<String> {
    String::from_utf8(long_form(text)?.into()).ok()
}

/// The same Id in its other length.
pub(super) fn other_length(text: &str) -> Option<String> {
    let narrowed = || text.get(..SHORT).filter(|short| widened(short).as_deref() == Some(text));
    widened(text).or_else(|| narrowed().map(str::to_owned))
}

/// Whether another value could differ from this one in case alone.
pub(super) fn minds_case(text: &str) -> bool {
    // With no early exit, all 15 are tested at once.
    <&[u8; SHORT]>::try_from(text.as_bytes())
        .is_ok_and(|id| id.iter().fold(true, |all, it| all & it.is_ascii_alphanumeric()))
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

/// As [`widened`], with no allocation.
pub(super) fn long_form(text: &str) -> Option<[u8; SHORT + 3]> {
    let short: &[u8; SHORT] = text.as_bytes().try_into().ok().filter(|_| is_short_id(text))?;
    let capitals = short.iter().rev().fold(0, |bits, byte| bits << 1 | usize::from(byte.is_ascii_uppercase()));
    let code = |five: usize| CASE_CODES[capitals >> (5 * five) & 31];
    Some(std::array::from_fn(|place| short.get(place).copied().unwrap_or_else(|| code(place - SHORT))))
}
