//! Signed JSON Web Tokens. An error is a reason, which each vendor puts in its own envelope.

use aws_lc_rs::digest::{self, Algorithm};
use aws_lc_rs::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;

use crate::saas::account::{EC_KEY, KEY_ID, RSA_KEY};

/// How far ahead `iat` and `nbf` may be.
const LEEWAY_SECONDS: i64 = 5;

pub(in crate::saas) struct Jwt {
    pub header: Value,
    pub claims: Value,
    signed: String,
    signature: Vec<u8>,
}

impl Jwt {
    /// A token that one of the account's keys has signed, by one of these algorithms.
    pub(in crate::saas) fn signed_by_account(text: &str, algorithms: &[&str]) -> Result<Self, String> {
        let jwt = Self::parse(text)?;
        if !algorithms.contains(&jwt.algorithm()) {
            return Err(format!("`alg` must be one of {algorithms:?}"));
        }
        let is_valid = match (rsa(jwt.algorithm()), ecdsa(jwt.algorithm())) {
            (Some(rsa), _) => jwt.is_signed_by(rsa, RSA_KEY.public_key_raw()),
            (_, Some((ecdsa, _))) => jwt.is_signed_by(ecdsa, EC_KEY.public_key_raw()),
            _ => false,
        };
        ensure(is_valid, "the signature is wrong")?;
        ensure(jwt.header.get("typ").is_none_or(|kind| kind == "JWT"), "`typ` must be JWT")?;
        Ok(jwt)
    }

    /// A token that the public key in its own header has signed, and a text that identifies that key.
    pub(in crate::saas) fn self_signed(text: &str) -> Result<(Self, String), String> {
        let jwt = Self::parse(text)?;
        let jwk = &jwt.header["jwk"];
        ensure(jwk.get("d").is_none(), "`jwk` holds a private key")?;
        let part = |name: &str| jwk[name].as_str().and_then(decode).ok_or_else(|| format!("`jwk` lacks `{name}`"));
        let (is_valid, key) = match (jwk["kty"].as_str(), rsa(jwt.algorithm()), ecdsa(jwt.algorithm())) {
            (Some("RSA"), Some(rsa), _) => {
                let key = RsaPublicKeyComponents { n: part("n")?, e: part("e")? };
                (key.verify(rsa, jwt.signed.as_bytes(), &jwt.signature).is_ok(), key.n)
            }
            (Some("EC"), _, Some((ecdsa, curve))) if jwk["crv"] == curve => {
                let point = [vec![4], part("x")?, part("y")?].concat();
                (jwt.is_signed_by(ecdsa, &point), point)
            }
            _ => return Err("`jwk` does not suit `alg`".into()),
        };
        ensure(is_valid, "the signature is wrong")?;
        Ok((jwt, hex::encode(key)))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let parse = || {
            let (signed, signature) = text.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            let object = |part| serde_json::from_slice(&decode(part)?).ok().filter(Value::is_object);
            let (header, claims) = (object(header)?, object(claims)?);
            Some(Self { header, claims, signed: signed.to_owned(), signature: decode(signature)? })
        };
        parse().ok_or_else(|| "the JWT is missing or malformed".into())
    }

    fn algorithm(&self) -> &str {
        self.header["alg"].as_str().unwrap_or_default()
    }

    fn is_signed_by(&self, algorithm: &'static dyn VerificationAlgorithm, key: &[u8]) -> bool {
        UnparsedPublicKey::new(algorithm, key).verify(self.signed.as_bytes(), &self.signature).is_ok()
    }

    pub(in crate::saas) fn text(&self, claim: &str) -> Result<&str, String> {
        self.claims[claim].as_str().filter(|text| !text.is_empty()).ok_or_else(|| format!("`{claim}` must be a string"))
    }

    pub(in crate::saas) fn seconds(&self, claim: &str) -> Result<i64, String> {
        self.claims[claim].as_u64().and_then(|it| it.try_into().ok()).ok_or(format!("`{claim}` must be an integer"))
    }

    pub(in crate::saas) fn expect(&self, claim: &str, values: &[&str]) -> Result<(), String> {
        ensure(values.contains(&self.text(claim)?), &format!("`{claim}` must be one of {values:?}"))
    }

    /// `exp` must be at most so far ahead. `iat` and `nbf` must not be ahead, if they are there.
    pub(in crate::saas) fn check_times(&self, now: Timestamp, most_seconds: i64) -> Result<(), String> {
        let left = self.seconds("exp")? - now.as_second();
        ensure(left > 0, "`exp` has passed")?;
        ensure(left <= most_seconds, "`exp` is too far in the future")?;
        ["iat", "nbf"].into_iter().filter(|claim| self.claims.get(claim).is_some()).try_for_each(|claim| {
            ensure(self.seconds(claim)? <= now.as_second() + LEEWAY_SECONDS, &format!("`{claim}` is in the future"))
        })
    }

    pub(in crate::saas) fn check_key_id(&self, is_required: bool) -> Result<(), String> {
        ensure(self.header.get("kid").map_or(!is_required, |id| id == KEY_ID), "`kid` names no key of the account")
    }
}

pub(in crate::saas) fn ensure(holds: bool, why: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(why.to_owned()) }
}

/// A digest in base64url with no padding.
pub(in crate::saas) fn thumbprint(algorithm: &'static Algorithm, bytes: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(digest::digest(algorithm, bytes))
}

fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}

fn rsa(algorithm: &str) -> Option<&'static RsaParameters> {
    match algorithm {
        "RS256" => Some(&signature::RSA_PKCS1_2048_8192_SHA256),
        "RS384" => Some(&signature::RSA_PKCS1_2048_8192_SHA384),
        "RS512" => Some(&signature::RSA_PKCS1_2048_8192_SHA512),
        "PS256" => Some(&signature::RSA_PSS_2048_8192_SHA256),
        _ => None,
    }
}

fn ecdsa(algorithm: &str) -> Option<(&'static dyn VerificationAlgorithm, &'static str)> {
    match algorithm {
        "ES256" => Some((&signature::ECDSA_P256_SHA256_FIXED, "P-256")),
        "ES384" => Some((&signature::ECDSA_P384_SHA384_FIXED, "P-384")),
        "ES512" => Some((&signature::ECDSA_P521_SHA512_FIXED, "P-521")),
        _ => None,
    }
}
