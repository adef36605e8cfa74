//! Tokens from a token endpoint, kept while the process is warm.

mod assertion;
mod dpop;
mod grant;
mod reply;

use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use jiff::Timestamp;

pub(crate) use self::assertion::{Assertion, SentAs};
use self::dpop::{ProofKey, Tie};
pub use self::grant::Grant;
use self::reply::{Granted, granted, wanted_nonce};
use super::{Http, Request};
use crate::model::time::TimeExt;
use crate::model::{Fault, Secret};

/// An access token.
#[derive(Clone)]
pub struct Token {
    pub value: Secret,
    /// What it is bound to.
    key: Option<Arc<ProofKey>>,
}

impl Token {
    /// Call it for each try.
    pub fn authorize(&self, http: &Http, request: &mut Request) -> Result<(), Fault> {
        let scheme = if self.key.is_some() { "DPoP " } else { "Bearer " };
        request.headers_mut().insert(AUTHORIZATION, http.secret_header(scheme, &self.value)?);
        self.key.iter().try_for_each(|key| key.prove(http, request, Tie::Token(&self.value)))
    }
}

/// Clones share their tokens.
#[derive(Clone, Default)]
pub struct Tokens(Arc<tokio::sync::Mutex<Vec<Kept>>>);

struct Kept {
    grant: Grant,
    token: Token,
    renew_at: Timestamp,
}

impl Tokens {
    /// A token other than `refused`. Callers that were refused the same one share one new token.
    pub async fn get(&self, http: &Http, grant: &Grant, refused: Option<&Secret>) -> Result<Token, Fault> {
        let mut kept = self.0.lock().await;
        let now = http.runtime.now();
        kept.retain(|kept| now < kept.renew_at && Some(&kept.token.value) != refused);
        if let Some(kept) = kept.iter().find(|kept| kept.grant == *grant) {
            return Ok(kept.token.clone());
        }
        let (token, life) = Box::pin(ask(http, grant)).await?;
        kept.push(Kept { grant: grant.clone(), token: token.clone(), renew_at: now.plus(life - life / 10) });
        Ok(token)
    }
}

async fn ask(http: &Http, grant: &Grant) -> Result<(Token, Duration), Fault> {
    let key = grant.uses_dpop.then(ProofKey::generate).transpose()?;
    let request = |nonce: Option<&str>| {
        let mut request = grant.request(http)?;
        key.iter().try_for_each(|key| key.prove(http, &mut request, Tie::Nonce(nonce))).map(|()| request)
    };
    let mut reply = http.fetch(|| request(None)).await?;
    if let Some(nonce) = wanted_nonce(&reply).filter(|_| key.is_some()) {
        reply = http.fetch(|| request(Some(&nonce))).await?;
    }
    let Granted { token, life, is_bound } = granted(http, grant, &reply)?;
    Ok((Token { value: token, key: key.filter(|_| is_bound).map(Arc::new) }, life))
}
