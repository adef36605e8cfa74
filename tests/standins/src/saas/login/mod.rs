//! Credentials: the tokens that are given out, and the checks on those that are shown.

pub(super) mod dpop;
pub(super) mod duo;
pub(super) mod grant;
pub(super) mod jwt;
pub(super) mod microsoft;

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use self::dpop::Dpop;
use super::Doubt;
use super::account::{REFRESH_TOKEN, TOKEN};
use super::call::Call;
use super::refusal::{Checked, Refusal};

struct AccessToken {
    text: String,
    expiry: Timestamp,
    /// The DPoP key that it is bound to.
    key: Option<String>,
}

#[derive(Default)]
pub(super) struct Logins {
    issued: Vec<AccessToken>,
    rotations: u64,
    used_assertion_ids: BTreeSet<String>,
    pub dpop: Dpop,
}

impl Logins {
    pub(super) fn access_tokens(&self) -> Vec<String> {
        self.issued.iter().map(|token| token.text.clone()).collect()
    }

    pub(super) fn revoke(&mut self) {
        self.issued.iter_mut().for_each(|token| token.expiry = Timestamp::MIN);
    }

    pub(super) fn refresh_token(&self) -> String {
        match self.rotations {
            0 => REFRESH_TOKEN.to_owned(),
            rotations => format!("{REFRESH_TOKEN}-{rotations}"),
        }
    }

    pub(super) fn rotate_refresh_token(&mut self) -> String {
        self.rotations += 1;
        self.refresh_token()
    }

    pub(super) fn is_new_assertion(&mut self, id: &str) -> bool {
        self.used_assertion_ids.insert(id.to_owned())
    }
}

pub(super) fn unauthorized() -> Refusal {
    Refusal::wrong(401, "The credentials are missing or wrong")
}

impl<'a> Call<'a> {
    /// Gives out an access token, in the usual reply.
    pub(super) fn issue(&mut self, seconds: i64) -> Value {
        self.issue_bound(seconds, None)
    }

    pub(super) fn issue_bound(&mut self, seconds: i64, key: Option<String>) -> Value {
        let seconds = if self.flipped(Doubt::ShortLivedTokens) { seconds.min(600) } else { seconds };
        let text = format!("access-token-{:04}-Vb7nR2", self.state.logins.issued.len());
        let kind = if key.is_some() { "DPoP" } else { "Bearer" };
        let mut reply = json!({"access_token": text, "token_type": kind});
        if !self.flipped(Doubt::ExpiresInAbsent) {
            reply["expires_in"] = json!(seconds);
        }
        self.state.logins.issued.push(AccessToken { text, expiry: self.now + SignedDuration::from_secs(seconds), key });
        reply
    }

    /// What follows this scheme in `Authorization`. Its case counts, as it does at some vendors.
    pub(super) fn credential(&self, scheme: &str) -> Option<&'a str> {
        self.header("authorization")?.strip_prefix(scheme)?.strip_prefix(' ')
    }

    pub(super) fn basic(&self) -> Option<(String, String)> {
        let pair = STANDARD.decode(self.credential("Basic")?).ok()?;
        let (user, password) = str::from_utf8(&pair).ok()?.split_once(':')?;
        Some((user.to_owned(), password.to_owned()))
    }

    pub(super) fn admit_basic(&self, user: &str, password: &str) -> Checked {
        self.basic().filter(|shown| shown.0 == user && shown.1 == password).map(drop).ok_or_else(unauthorized)
    }

    pub(super) fn admit_api_token(&self, scheme: &str) -> Checked {
        if self.credential(scheme) == Some(TOKEN) { Ok(()) } else { Err(unauthorized()) }
    }

    pub(super) fn admit_access_token(&self) -> Checked {
        self.admit_bound_token(self.credential("Bearer"), None)
    }

    pub(super) fn admit_bound_token(&self, shown: Option<&str>, key: Option<&str>) -> Checked {
        match self.state.logins.issued.iter().find(|token| shown == Some(&token.text)) {
            None => Err(unauthorized()),
            Some(token) if token.key.as_deref() != key => Err(Refusal::wrong(401, "No proof of the token's key")),
            Some(token) if token.expiry <= self.now => Err(Refusal::expected(401, "The access token has expired")),
            Some(_) => Ok(()),
        }
    }

    /// The API token under this scheme, or an access token.
    pub(super) fn admit_either_token(&self, scheme: &str) -> Checked {
        self.admit_api_token(scheme).or_else(|_| self.admit_access_token())
    }
}
