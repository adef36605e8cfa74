//! One origin as one route reaches it, and why an attempt to reach it failed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use rustls::ClientConfig;
use url::Url;

use super::route::{Proxy, Route};
use super::tls::{self, MARKED_AS_CA, Shown};
use crate::model::TransportError;
use crate::net::Runtime;

pub(super) struct Peer {
    pub origin: url::Origin,
    pub proxy: Option<Proxy>,
    tls: ClientConfig,
    shown: Arc<Shown>,
    has_answered: AtomicBool,
}

impl Peer {
    pub(super) fn new(runtime: &Runtime, route: &Route, url: &Url) -> Result<Self, TransportError> {
        let (proxy, shown) = (route.proxy_for(url), Arc::new(Shown::new(route)));
        proxy.iter().flat_map(Proxy::secrets).for_each(|secret| runtime.hide(&secret));
        let tls = tls::client_config(route, runtime.network.system_roots.clone(), shown.clone());
        let tls = tls.map_err(|error| TransportError::Broken(error.to_string()))?;
        Ok(Self { origin: url.origin(), proxy, tls, shown, has_answered: AtomicBool::new(false) })
    }

    pub(super) fn tls_offering(&self, protocol: Option<&str>) -> ClientConfig {
        let mut tls = self.tls.clone();
        tls.alpn_protocols.extend(protocol.map(Vec::from));
        tls
    }

    pub(super) fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    /// Notes a reply, unless it is a proxy or a TLS front turning the request away.
    pub(super) fn admit(&self, route: &Route, status: StatusCode, headers: &HeaderMap) -> Result<(), TransportError> {
        if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(self.proxy_wants_login(route));
        }
        // nginx finishes the handshake, and refuses a client certificate with a page.
        let is_page = headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
        if self.may_have_refused_our_certificate() && is_page && matches!(status.as_u16(), 400 | 495 | 496) {
            return Err(TransportError::lasting(client_certificate(route, &format!("status {}", status.as_u16()))));
        }
        self.has_answered.store(true, Relaxed);
        Ok(())
    }

    /// Goes by the words of `cause`, since HTTP/2 and the tunnel hand on no type that could be asked.
    pub(super) fn diagnose(&self, route: &Route, cause: String, was_connecting: bool) -> TransportError {
        let after = |sign: &str| cause.split_once(sign).map(|(_, rest)| rest);
        let alert = after("received fatal alert: ").filter(|alert| !alert.starts_with("InternalError"));
        if let Some(flaw) = after("invalid peer certificate: ") {
            TransportError::lasting(server_certificate(route, flaw))
        } else if cause.contains("No CA certificates were loaded") {
            TransportError::lasting(format!("this machine has no CA certificates; {}", trust_its_issuer(route)))
        } else if let Some(alert) = alert.filter(|_| self.may_have_refused_our_certificate()) {
            TransportError::lasting(client_certificate(route, alert))
        } else if let Some(reason) = alert.or(after("peer is incompatible: ")).filter(|_| was_connecting) {
            let remedy = "it must offer TLS 1.2 or 1.3 with a current cipher, under this host name";
            TransportError::lasting(format!("the server refused the TLS handshake ({reason}); {remedy}"))
        } else if was_connecting && cause.contains("received corrupt message") {
            let who = if self.proxy.is_some() { "the server or the proxy" } else { "the server" };
            TransportError::lasting(format!("{who} does not speak TLS on that port; correct the port or the scheme"))
        } else if cause.contains("proxy authorization required") {
            self.proxy_wants_login(route)
        } else if self.may_have_refused_our_certificate() {
            // The connection's end can overtake the alert that explains it.
            TransportError::passing(client_certificate(route, "it closed the connection"))
        } else if let Some(proxy) = self.proxy.as_ref().filter(|_| was_connecting) {
            let (address, key) = (&proxy.address, self.proxy_key(route));
            TransportError::passing(if cause.contains("tunnel error: unsuccessful") {
                format!("the proxy {address} refused the tunnel; check {key}, and that it allows and reaches this host")
            } else {
                let cause = cause.rsplit(": ").next().unwrap_or_default();
                format!("there is no way through the proxy {address} ({cause}); check {key}, and that it is up")
            })
        } else {
            TransportError::Broken(cause)
        }
    }

    fn may_have_refused_our_certificate(&self) -> bool {
        self.shown.was_asked_for() && !self.has_answered()
    }

    fn proxy_wants_login(&self, route: &Route) -> TransportError {
        let has_login = self.proxy.as_ref().is_some_and(|proxy| proxy.authorization().is_some());
        let cause = if has_login { "refused the credentials" } else { "wants credentials" };
        let key = self.proxy_key(route);
        TransportError::lasting(format!("the proxy {cause} (407); write {key} as http://USER:PASSWORD@HOST:PORT"))
    }

    fn proxy_key(&self, route: &Route) -> String {
        let is_plain = matches!(&self.origin, url::Origin::Tuple(scheme, ..) if scheme == "http");
        let variable = if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" };
        match (&route.block, &route.proxy) {
            (Some(block), Some(_)) => format!("`proxy` under `{block}`"),
            (Some(block), None) => format!("{variable} (or `proxy` under `{block}`)"),
            (None, _) => variable.to_owned(),
        }
    }
}

fn server_certificate(route: &Route, flaw: &str) -> String {
    let has = |sign: &str| flaw.to_lowercase().contains(&sign.to_lowercase());
    let (cause, remedy) = if has("not valid for name") || has("NotValidForName") {
        let listed = flaw.split_once("; ").map_or(flaw, |(_, listed)| listed);
        (format!("is for another name ({listed:.100})"), "use a host name that it lists, or have it reissued".into())
    } else if has("expired") {
        ("has expired".to_owned(), "have it renewed, or correct this machine's clock".to_owned())
    } else if has("not valid yet") || has("NotValidYet") {
        ("is not valid yet".to_owned(), "correct this machine's clock".to_owned())
    } else if has("UnknownIssuer") || has("BadSignature") {
        ("has an unknown issuer".to_owned(), trust_its_issuer(route))
    } else if has(MARKED_AS_CA) {
        ("is self-signed, and so has an unknown issuer".to_owned(), trust_its_issuer(route))
    } else {
        (format!("cannot be used ({flaw:.100})"), format!("have it reissued, or {}", trust_its_issuer(route)))
    };
    format!("the server's TLS certificate {cause}; {remedy}")
}

fn trust_its_issuer(route: &Route) -> String {
    match &route.block {
        Some(block) => format!("put the issuer's certificate in `tls.ca` under `{block}`"),
        None => "add the issuer's certificate to the file that SSL_CERT_FILE names".to_owned(),
    }
}

fn client_certificate(route: &Route, sign: &str) -> String {
    let keys = route.block.as_ref().map(|block| format!("`tls.client_cert` and `tls.client_key` under `{block}`"));
    match (keys, &route.identity) {
        (Some(keys), Some(_)) => format!("the server refused the client certificate ({sign}); check {keys}"),
        (Some(keys), None) => format!("the server wants a client certificate ({sign}); set {keys}"),
        (None, _) => format!("the server wants a client certificate ({sign}); use an endpoint that does not"),
    }
}
