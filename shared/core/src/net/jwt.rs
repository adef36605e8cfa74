//! Signed JSON Web Tokens. No message quotes a key.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPairComponents, PublicKeyComponents};
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;

use super::pem;
use crate::model::{Fault, Secret};

const CURVES: [(&str, &EcdsaSigningAlgorithm); 3] = [
    ("ES256", &signature::ECDSA_P256_SHA256_FIXED_SIGNING),
    ("ES384", &signature::ECDSA_P384_SHA384_FIXED_SIGNING),
    ("ES512", &signature::ECDSA_P521_SHA512_FIXED_SIGNING),
];
const UNUSABLE: &str = "this key is damaged, or of a kind that cannot be used; give RSA of 2048 bits or more, or ECDSA";

/// A private key, whose kind decides the algorithm.
pub struct JwtKey {
    pair: Pair,
    /// The `kid` of a key that was given as a JWK.
    id: Option<String>,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ecdsa(&'static str, EcdsaKeyPair),
}

impl JwtKey {
    /// Reads PEM text or a JWK.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('{') {
            let jwk: Value =
                serde_json::from_str(text).map_err(|_| "this JWK is cut short or damaged; copy it again")?;
            if !jwk["d"].is_string() {
                return Err("this JSON is no private JWK, which has a member `d`; give that, or PEM text".to_owned());
            }
            return Ok(Self { pair: pair_in(&jwk).ok_or(UNUSABLE)?, id: jwk["kid"].as_str().map(str::to_owned) });
        }
        let pair = match pem::key_in(text)? {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok().map(Pair::Rsa),
            key => (RsaKeyPair::from_pkcs8(key.secret_der()).ok().map(Pair::Rsa))
                .or_else(|| on_any_curve(|curve| EcdsaKeyPair::from_private_key_der(curve, key.secret_der()).ok())),
        };
        Ok(Self { pair: pair.ok_or(UNUSABLE)?, id: None })
    }

    pub(super) fn on_p256(pair: EcdsaKeyPair) -> Self {
        Self { pair: Pair::Ecdsa(CURVES[0].0, pair), id: None }
    }

    /// `header` is an object, which gains `alg`.
    pub fn sign(&self, mut header: Value, claims: &Value) -> Result<Secret, Fault> {
        header["alg"] = if let Pair::Ecdsa(name, _) = self.pair { name } else { "RS256" }.into();
        if let (None, Some(id)) = (header.get("kid"), &self.id) {
            header["kid"] = id.as_str().into();
        }
        let (message, random) =
            (format!("{}.{}", encode(header.to_string()), encode(claims.to_string())), SystemRandom::new());
        let signature = match &self.pair {
            Pair::Rsa(pair) => {
                let mut signature = vec![0; pair.public_modulus_len()];
                pair.sign(&RSA_PKCS1_SHA256, &random, message.as_bytes(), &mut signature).map(|()| encode(signature))
            }
            Pair::Ecdsa(_, pair) => pair.sign(&random, message.as_bytes()).map(encode),
        };
        let signature = signature.map_err(|_| Fault::Failed("the private key cannot sign; replace it".to_owned()))?;
        Ok(Secret::new(format!("{message}.{signature}")))
    }
}

/// Base64 as JWTs have it.
pub(super) fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn on_any_curve(read: impl Fn(&'static EcdsaSigningAlgorithm) -> Option<EcdsaKeyPair>) -> Option<Pair> {
    CURVES.into_iter().find_map(|(name, curve)| Some(Pair::Ecdsa(name, read(curve)?)))
}

fn pair_in(jwk: &Value) -> Option<Pair> {
    let part = |name: &str| BASE64_URL_SAFE_NO_PAD.decode(jwk[name].as_str()?.trim_end_matches('=')).ok();
    if jwk["kty"] == "EC" {
        let (private, public) = (part("d")?, [vec![4], part("x")?, part("y")?].concat());
        return on_any_curve(|curve| EcdsaKeyPair::from_private_key_and_public_key(curve, &private, &public).ok());
    }
    // Java writes a sign byte before these.
    let number = |name| part(name).map(|bytes| Vec::from_iter(bytes.into_iter().skip_while(|byte| *byte == 0)));
    let components = KeyPairComponents {
        public_key: PublicKeyComponents { n: number("n")?, e: number("e")? },
        d: number("d")?,
        p: number("p")?,
        q: number("q")?,
        dP: number("dp")?,
        dQ: number("dq")?,
        qInv: number("qi")?,
    };
    RsaKeyPair::from_components(&components).ok().map(Pair::Rsa)
}
