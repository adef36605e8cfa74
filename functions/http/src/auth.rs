//! The authenticator: a credential from the config or from a token endpoint, and a signature.

use http::HeaderName;
use http::header::AUTHORIZATION;
use tidemark_core::config::HttpConfig;
use tidemark_core::model::{Fault, Secret};
use tidemark_core::net::{Authenticator, Http, Request, Token, Tokens};

pub(crate) struct Login<'a> {
    pub config: &'a HttpConfig,
    pub http: &'a Http,
    pub tokens: &'a Tokens,
}

impl Login<'_> {
    async fn granted(&self, refused: Option<&Secret>) -> Result<Option<Token>, Fault> {
        let Some(grant) = self.config.grant() else { return Ok(None) };
        // Another host counts its requests apart.
        let pace = self.config.pace.filter(|_| grant.token_url().origin() == self.config.url().origin());
        self.tokens.get(&self.http.naming("`oauth2.token_url`").at_pace(pace), &grant, refused).await.map(Some)
    }

    /// For one try, since a proof or a signature may not be used twice.
    pub(crate) fn authorize(&self, granted: &Option<Token>, mut request: Request) -> Result<Request, Fault> {
        let Self { config, http, .. } = self;
        granted.iter().try_for_each(|token| token.authorize(http, &mut request))?;
        if let Some(token) = &config.token {
            let (name, scheme) = config.token_place();
            // It was checked with the config.
            let name = HeaderName::try_from(name).unwrap_or(AUTHORIZATION);
            request.headers_mut().insert(name, http.secret_header(&scheme, token)?);
        }
        if let Some((username, password)) = config.username.as_ref().zip(config.password.as_ref()) {
            request.headers_mut().insert(AUTHORIZATION, http.basic_auth(username, password)?);
        }
        if let Some(hmac) = &config.hmac {
            hmac.sign(&mut request, http.signing_time())?.iter().for_each(|signature| http.hide_briefly(signature));
        }
        Ok(request)
    }
}

impl Authenticator for Login<'_> {
    /// One that a token endpoint gave, and can replace.
    type Credential = Option<Token>;

    async fn credential(&self) -> Result<Option<Token>, Fault> {
        self.granted(None).await
    }

    async fn renewed(&self, refused: &Option<Token>) -> Result<Option<Option<Token>>, Fault> {
        Ok(self.granted(refused.as_ref().map(|token| &token.value)).await?.map(Some))
    }
}
