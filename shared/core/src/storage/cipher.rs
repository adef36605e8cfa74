//! Encryption under `quarantine_key`. `docs/storage.md` describes it.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce};
use aws_lc_rs::{hkdf, hmac};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::model::Secret;

const SALT: &[u8] = b"tidemark quarantine";

pub(crate) struct Cipher {
    encrypting: LessSafeKey,
    naming: hmac::Key,
}

impl Cipher {
    pub(crate) fn new(secret: &Secret) -> Option<Self> {
        let keys = hkdf::Salt::new(hkdf::HKDF_SHA256, SALT).extract(secret.expose().as_bytes());
        Some(Self {
            encrypting: LessSafeKey::new(keys.expand(&[b"encrypt"], &AES_256_GCM).ok()?.into()),
            naming: keys.expand(&[b"name"], hmac::HMAC_SHA256).ok()?.into(),
        })
    }

    /// An id, and the nonce and ciphertext in base64. The id and the nonce are a keyed hash of `plain`, so a repeat
    /// gives the same object, and no guess can be tested without the key.
    pub(crate) fn encrypt(&self, feed: &str, mut plain: Vec<u8>) -> Option<(u128, String)> {
        let mut hash = hmac::Context::with_key(&self.naming);
        [feed.as_bytes(), b"\0", &plain].into_iter().for_each(|part| hash.update(part));
        let hash = hash.sign();
        let (id, rest) = hash.as_ref().split_first_chunk()?;
        let nonce: &[u8; NONCE_LEN] = rest.first_chunk()?;
        self.encrypting
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut plain)
            .ok()?;
        Some((u128::from_be_bytes(*id), BASE64_STANDARD.encode([nonce, &plain[..]].concat())))
    }

    /// `None` if the key is another, or the text was altered.
    pub(crate) fn decrypt(&self, text: &str) -> Option<Vec<u8>> {
        let mut bytes = BASE64_STANDARD.decode(text).ok()?;
        let (nonce, sealed) = bytes.split_first_chunk_mut()?;
        Some(self.encrypting.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), sealed).ok()?.to_vec())
    }
}
