//! Record ids: 15 case-sensitive characters, and three more that spell out their case.

const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const CASE_CODES: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ012345";

/// An 18-character id. Ids of one prefix sort by `number`.
pub(super) fn record_id(prefix: &str, number: u64) -> String {
    let digit = |place| char::from(DIGITS[(u128::from(number) / 62u128.pow(place) % 62) as usize]);
    with_case_code(&prefix.chars().chain((0..12).rev().map(digit)).collect::<String>())
}

/// The 18-character form of a well-formed id of either length.
pub(super) fn canonical(id: &str) -> Option<String> {
    let well_formed = matches!(id.len(), 15 | 18) && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    well_formed.then(|| with_case_code(&id[..15])).filter(|full| full.starts_with(id))
}

fn with_case_code(short: &str) -> String {
    let code = |five: &[u8]| {
        let bits = five.iter().rev().fold(0, |bits, byte| bits << 1 | usize::from(byte.is_ascii_uppercase()));
        char::from(CASE_CODES[bits])
    };
    short.chars().chain(short.as_bytes().chunks(5).map(code)).collect()
}
