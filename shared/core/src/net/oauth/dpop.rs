//! Proofs of possession (RFC 9449), which make a stolen token useless.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use http::HeaderValue;
use serde_json::{Value, json};

use crate::model::{Fault, Secret};
use crate::net::jwt::{JwtKey, encode};
use crate::net::{Http, Request};

/// Made for one token, and never stored.
pub(super) struct ProofKey {
    private: JwtKey,
    public: Value,
}

/// What a proof is tied to, beside its request.
pub(super) enum Tie<'a> {
    Nonce(Option<&'a str>),
    Token(&'a Secret),
}

fn failure<E>(_: E) -> Fault {
    Fault::Failed("no DPoP proof can be made; set `oauth2.dpop: false`".to_owned())
}

impl ProofKey {
    pub(super) fn generate() -> Result<Self, Fault> {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).map_err(failure)?;
        // A tag, and then the two coordinates.
        let (x, y) = pair.public_key().as_ref()[1..].split_at(32);
        let public = json!({"kty": "EC", "crv": "P-256", "x": encode(x), "y": encode(y)});
        Ok(Self { private: JwtKey::on_p256(pair), public })
    }

    /// A proof is good for one try.
    pub(super) fn prove(&self, http: &Http, request: &mut Request, tie: Tie<'_>) -> Result<(), Fault> {
        let target = request.uri().to_string();
        let mut claims = json!({
            "htm": request.method().as_str(),
            "htu": target.split('?').next(),
            "iat": http.signing_time().as_second(),
            "jti": http.single_use_id(),
        });
        match tie {
            Tie::Nonce(nonce) => nonce.into_iter().for_each(|nonce| claims["nonce"] = nonce.into()),
            Tie::Token(token) => claims["ath"] = encode(digest(&SHA256, token.expose().as_bytes())).into(),
        }
        let proof = self.private.sign(json!({"typ": "dpop+jwt", "jwk": self.public}), &claims)?;
        let mut proof = HeaderValue::try_from(proof.expose()).map_err(failure)?;
        proof.set_sensitive(true);
        request.headers_mut().insert("dpop", proof);
        Ok(())
    }
}
