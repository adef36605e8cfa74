//! Proofs of possession (RFC 9449), as Okta checks them.

use std::collections::BTreeSet;

use aws_lc_rs::digest::SHA256;

use super::jwt::{Jwt, ensure, thumbprint};
use crate::saas::Trap;
use crate::saas::call::Call;
use crate::saas::refusal::{Checked, Refusal};

const PROOF_LIFETIME_SECONDS: u64 = 300;
const DAYS_A_NONCE_LASTS: i64 = 3;

#[derive(Default)]
pub(in crate::saas) struct Dpop {
    pub is_required: bool,
    used_proof_ids: BTreeSet<String>,
    rotations: u64,
}

/// The key that a new token is to be bound to, if there is a proof.
pub(in crate::saas) fn key_for_login(call: &mut Call) -> Checked<Option<String>> {
    if call.header("dpop").is_none() && !call.state.logins.dpop.is_required {
        return Ok(None);
    }
    let (proof, key) = check_proof(call).map_err(|why| Refusal::oauth("invalid_dpop_proof", why))?;
    if call.springs(Trap::NonceRotates) {
        call.state.logins.dpop.rotations += 1;
    }
    let today = call.now.as_second() / 86_400;
    let nonce = |age| thumbprint(&SHA256, format!("{} {}", call.state.logins.dpop.rotations, today - age).as_bytes());
    if (0..DAYS_A_NONCE_LASTS).any(|age| proof.claims["nonce"] == nonce(age)) {
        return Ok(Some(key));
    }
    let challenge = Refusal::oauth("use_dpop_nonce", "Authorization server requires nonce in DPoP proof.");
    Err(challenge.not_callers_fault().header("dpop-nonce", nonce(0)))
}

pub(in crate::saas) fn admit(call: &mut Call, token: &str) -> Checked {
    let checked = check_proof(call).and_then(|(proof, key)| {
        proof.expect("ath", &[&thumbprint(&SHA256, token.as_bytes())])?;
        Ok(key)
    });
    let key = checked.map_err(|why| {
        let header = format!(r#"DPoP error="invalid_dpop_proof", error_description="{}""#, why.replace('"', "'"));
        Refusal::bad_request(why).body(serde_json::Value::Null).header("www-authenticate", header)
    })?;
    call.admit_bound_token(Some(token), Some(&key))
}

fn check_proof(call: &mut Call) -> Result<(Jwt, String), String> {
    let (proof, key) = Jwt::self_signed(call.header("dpop").ok_or("The DPoP proof JWT header is missing.")?)?;
    ensure(proof.header["typ"] == "dpop+jwt", "`typ` must be dpop+jwt")?;
    proof.expect("htm", &[call.request.method().as_str()])?;
    proof.expect("htu", &[&call.url()])?;
    ensure(proof.seconds("iat")?.abs_diff(call.now.as_second()) <= PROOF_LIFETIME_SECONDS, "`iat` is not recent")?;
    let is_new = call.state.logins.dpop.used_proof_ids.insert(proof.text("jti")?.to_owned());
    ensure(is_new, "The DPoP proof JWT has already been used.")?;
    Ok((proof, key))
}
