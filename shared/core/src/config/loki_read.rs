//! `loki.read`: where and as whom the audit queries Loki.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::LokiConfig;
use super::error::{Problem, refuse};
use super::values::Endpoint;
use crate::model::Secret;

const QUERY_PATH: &str = "/loki/api/v1/query_range";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ReadConfig {
    /// The `query_range` URL, or the bare base URL. It shares `tls` and `proxy`, but the push's password or token goes only to its own origin.
    pub(super) url: Option<Endpoint>,
    /// For basic authentication, with `password`. Default: the push's.
    username: Option<String>,
    /// On Grafana Cloud, a token with the scope `logs:read`.
    password: Option<Secret>,
    /// In place of basic authentication.
    bearer_token: Option<Secret>,
}

/// One way in, or none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Login<'a> {
    pub username: Option<&'a String>,
    pub password: Option<&'a Secret>,
    pub bearer_token: Option<&'a Secret>,
}

impl Login<'_> {
    pub(super) fn has_credential(self) -> bool {
        self.password.is_some() || self.bearer_token.is_some()
    }

    pub(super) fn validate(self) -> Result<(), Problem> {
        let (username, password) = (self.username.is_some(), self.password.is_some());
        let both = self.bearer_token.is_some() && (username || password);
        refuse(both, "bearer_token", "this cannot be used with `username` and `password`; keep one way in")?;
        refuse(username && !password, "username", "this needs `password`; add it")?;
        refuse(password && !username, "password", "this needs `username`; add it")
    }
}

impl LokiConfig {
    pub(crate) fn query_url(&self) -> Url {
        let mut url = self.read.url.as_ref().unwrap_or(&self.url).0.clone();
        let path = url.path().trim_end_matches('/');
        let ends = [QUERY_PATH, "/loki/api/v1/push", "/api/prom/push"];
        let path = match (ends.iter().find_map(|end| path.strip_suffix(end)), path.strip_suffix("/push")) {
            _ if path.ends_with("/query_range") => path.to_owned(),
            (None, Some(folder)) => format!("{folder}/query_range"),
            (base, _) => format!("{}{QUERY_PATH}", base.unwrap_or(path)),
        };
        url.set_path(&path);
        url
    }

    pub(crate) fn login_to_read(&self) -> Login<'_> {
        let ReadConfig { url, username, password, bearer_token } = &self.read;
        let own =
            Login { username: username.as_ref(), password: password.as_ref(), bearer_token: bearer_token.as_ref() };
        match own {
            Login { username: None, password: Some(_), bearer_token: None } => {
                Login { username: self.username.as_ref(), ..own }
            }
            _ if own.has_credential() || username.is_some() => own,
            _ if url.as_ref().is_none_or(|url| url.0.origin() == self.url.0.origin()) => self.login(),
            _ => Login::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::read_block;

    #[test]
    fn queries_go_beside_the_pushes_and_take_their_credentials_only_there() {
        let query = "https://loki.example/loki/api/v1/query_range";
        for (keys, url, has_credential) in [
            ("url: https://loki.example", query, true),
            ("url: https://loki.example/loki/api/v1/push", query, true),
            ("url: https://loki.example/api/prom/push", query, true),
            ("url: https://loki.example/a/push/", "https://loki.example/a/query_range", true),
            ("url: https://loki.example/in, read: {url: 'https://loki.example'}", query, true),
            ("url: https://in.example, read: {url: 'https://loki.example/'}", query, false),
            (
                "url: 'https://loki.example:3100', read: {url: 'https://loki.example/loki/api/v1/query_range'}",
                query,
                false,
            ),
        ] {
            let config: LokiConfig = read_block(&format!("{{{keys}, bearer_token: t}}"));
            assert_eq!(config.query_url().as_str(), url, "{keys}");
            assert_eq!(config.login_to_read().has_credential(), has_credential, "{keys}");
        }
    }
}
