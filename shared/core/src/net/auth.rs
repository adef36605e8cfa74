//! Authenticators, and the one rule for a credential that is refused.

use super::{Http, Page, Request};
use crate::model::Fault;

/// Gives what a request proves itself with.
pub trait Authenticator: Sync {
    type Credential: Send + Sync;

    /// The one in hand, or a first one.
    fn credential(&self) -> impl Future<Output = Result<Self::Credential, Fault>> + Send;

    /// One other than `refused`, or `None` if there can be no other. Callers that were refused the same one should
    /// share one login.
    fn renewed(
        &self,
        refused: &Self::Credential,
    ) -> impl Future<Output = Result<Option<Self::Credential>, Fault>> + Send;
}

/// Serves one call. The first refusal means that the credential has expired; a second, that it is wrong.
#[derive(Default)]
pub struct Renewal {
    is_spent: bool,
}

impl Renewal {
    /// The credential to try again with, if another try is due.
    pub async fn after_refusal<A: Authenticator>(
        &mut self,
        authenticator: &A,
        refused: &A::Credential,
    ) -> Result<Option<A::Credential>, Fault> {
        if std::mem::replace(&mut self.is_spent, true) { Ok(None) } else { authenticator.renewed(refused).await }
    }
}

impl Http {
    /// As [`Http::fetch_undecoded`], with a [`Renewal`] on a 401. Also gives the credential that was last sent.
    pub async fn fetch_as<A: Authenticator>(
        &self,
        authenticator: &A,
        request: impl Fn(&A::Credential) -> Result<Request, Fault> + Sync,
    ) -> Result<(Page, A::Credential), Fault> {
        let (mut credential, mut renewal) = (authenticator.credential().await?, Renewal::default());
        loop {
            let reply = self.fetch_undecoded(|| request(&credential)).await?;
            let renewed = match reply.status() {
                http::StatusCode::UNAUTHORIZED => renewal.after_refusal(authenticator, &credential).await?,
                _ => None,
            };
            let Some(renewed) = renewed else { return Ok((reply, credential)) };
            credential = renewed;
        }
    }
}
