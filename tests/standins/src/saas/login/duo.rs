//! Duo's request signatures. No header names the version, so each is tried.

use aws_lc_rs::{digest, hmac};
use jiff::fmt::rfc2822::DateTimeParser;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::saas::Doubt;
use crate::saas::account::{INTEGRATION_KEY, SECRET_KEY};
use crate::saas::call::Call;
use crate::saas::refusal::{Checked, Refusal};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'~').remove(b'-');

pub(in crate::saas) fn admit(call: &mut Call) -> Checked {
    let refuse = |code, why| Refusal::wrong(401, why).code(code);
    let (user, signature) = call.basic().ok_or_else(|| refuse("40101", "Missing request credentials"))?;
    if user != INTEGRATION_KEY {
        return Err(refuse("40102", "Invalid integration key in request credentials"));
    }
    let date = call.header("date").ok_or_else(|| refuse("40104", "Missing request timestamp"))?;
    let skew = DateTimeParser::new().parse_timestamp(date).map(|time| call.now.duration_since(time).abs().as_secs());
    if !skew.is_ok_and(|skew| skew <= if call.flipped(Doubt::LittleSkewAllowed) { 30 } else { 300 }) {
        return Err(refuse("40105", "Bad request timestamp"));
    }
    // Duo's own hosts have no port, so nothing says whether one is signed.
    let host = call.host().to_lowercase();
    let hosts = [host.as_str(), host.split(':').next().unwrap_or_default()];
    if !hosts.iter().any(|host| signatures(call, date, host).contains(&signature)) {
        return Err(refuse("40103", "Invalid signature in request credentials"));
    }
    Ok(())
}

fn signatures(call: &Call, date: &str, host: &str) -> Vec<String> {
    let encode = |text| utf8_percent_encode(text, ENCODED).to_string();
    let mut pairs: Vec<_> = call.params.iter().map(|(name, value)| [encode(name), encode(value)]).collect();
    pairs.sort();
    let query = pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&");
    let version_2 = [date, call.request.method().as_str(), host, call.path(), &query].join("\n");
    let hash = |bytes: &[u8]| hex::encode(digest::digest(&digest::SHA512, bytes));
    let version_5 = format!("{version_2}\n{}\n{}", hash(call.request.body()), hash(b""));
    let sign = |algorithm, text: &str| {
        hex::encode(hmac::sign(&hmac::Key::new(algorithm, SECRET_KEY.as_bytes()), text.as_bytes()))
    };
    let mut signatures = vec![sign(hmac::HMAC_SHA512, &version_5), sign(hmac::HMAC_SHA512, &version_2)];
    if !call.flipped(Doubt::Sha1Refused) {
        signatures.push(sign(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &version_2));
    }
    signatures
}
