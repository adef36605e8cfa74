//! How one block of the config reaches its servers.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;
use url::Url;

use crate::model::Secret;

/// The default is AWS's, which only the environment shapes.
#[derive(Clone, Default)]
pub(crate) struct Route {
    /// Where the keys are written, such as `orgs.prod`.
    pub block: Option<String>,
    pub ca: Vec<CertificateDer<'static>>,
    pub identity: Option<Arc<CertifiedKey>>,
    pub proxy: Option<Proxy>,
    pub keeps_credentials_off_http: bool,
}

impl Route {
    /// Whether a connection that was made for one may serve the other.
    pub(super) fn connects_like(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|route| route.identity.as_ref().map(|identity| &identity.cert));
        self.ca == other.ca && own == others && self.proxy == other.proxy
    }

    /// The config's proxy, else the environment's, which plain HTTP on loopback never uses.
    pub(super) fn proxy_for(&self, url: &Url) -> Option<Proxy> {
        if self.proxy.is_some() || url.scheme() == "http" && is_loopback(url) {
            return self.proxy.clone();
        }
        let found = Matcher::from_env().intercept(&url.origin().ascii_serialization().parse().ok()?)?;
        let login = found.basic_auth().and_then(|header| header.to_str().ok()?.strip_prefix("Basic "));
        Some(Proxy { address: found.uri().clone(), login: login.map(Secret::new) })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Proxy {
    /// With no credentials in it.
    pub(super) address: Uri,
    /// `USER:PASSWORD` in base64.
    login: Option<Secret>,
}

impl Proxy {
    /// The error never quotes `text`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let advice = "this is not the URL of an HTTP proxy; write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, \
            with any `/`, `?` or `#` of the password percent-encoded";
        let is_origin = |url: &Url| url.path() == "/" && url.query().is_none() && url.fragment().is_none();
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_origin(url));
        let url = url.ok_or(advice)?;
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            Secret::new(BASE64_STANDARD.encode(percent_encoding::percent_decode_str(&pair).collect::<Vec<_>>()))
        });
        Ok(Self { address: url.origin().ascii_serialization().parse().map_err(|_| advice)?, login })
    }

    /// The value of `Proxy-Authorization`.
    pub(super) fn authorization(&self) -> Option<HeaderValue> {
        let mut value = HeaderValue::try_from(format!("Basic {}", self.login.as_ref()?.expose())).ok()?;
        value.set_sensitive(true);
        Some(value)
    }

    /// The credential in the forms that a proxy might echo. A user's name with no password is a token.
    pub(super) fn secrets(&self) -> Vec<Secret> {
        let Some(login) = &self.login else { return Vec::new() };
        let pair = BASE64_STANDARD.decode(login.expose()).unwrap_or_default();
        let pair = String::from_utf8_lossy(&pair);
        let (user, password) = pair.split_once(':').unwrap_or_default();
        vec![login.clone(), Secret::new(if password.is_empty() { user } else { password })]
    }
}

/// Whether a request to `url` would cross a network in clear.
pub(crate) fn is_unencrypted_and_remote(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}
