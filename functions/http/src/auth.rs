//! The authenticator: the `Authorization` header, from the config or from a token endpoint.

use http::HeaderValue;
use tidemark_core::config::HttpConfig;
use tidemark_core::model::{Fault, Secret};
use tidemark_core::net::{Authenticator, Http, Tokens};

pub(crate) struct Login<'a> {
    pub config: &'a HttpConfig,
    pub http: &'a Http,
    pub tokens: &'a Tokens,
}

pub(crate) struct Credential {
    /// `None` if the API takes none, or takes it under `headers` or `query`.
    pub authorization: Option<HeaderValue>,
    /// One that a token endpoint gave, and can replace.
    token: Option<Secret>,
}

impl Login<'_> {
    async fn granted(&self, refused: Option<&Secret>) -> Result<Option<Credential>, Fault> {
        let Some(client) = self.config.client_credentials() else { return Ok(None) };
        let token = self.tokens.get(&self.http.naming("`oauth2.token_url`"), &client, refused).await?;
        Ok(Some(Credential { authorization: Some(self.http.secret_header("Bearer ", &token)?), token: Some(token) }))
    }
}

impl Authenticator for Login<'_> {
    type Credential = Credential;

    async fn credential(&self) -> Result<Credential, Fault> {
        if let Some(granted) = self.granted(None).await? {
            return Ok(granted);
        }
        let authorization = match (&self.config.token, &self.config.username, &self.config.password) {
            (Some(token), ..) => Some(self.http.secret_header(&format!("{} ", self.config.token_scheme()), token)?),
            (_, Some(username), Some(password)) => Some(self.http.basic_auth(username, password)?),
            _ => None,
        };
        Ok(Credential { authorization, token: None })
    }

    async fn renewed(&self, refused: &Credential) -> Result<Option<Credential>, Fault> {
        self.granted(refused.token.as_ref()).await
    }
}
