//! TLS in front of any stand-in, as a load balancer gives it.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

use super::listener::{Listener, relay};
use super::{Authority, Identity};

/// A running front. Dropping it closes the port and every connection.
pub struct Front(Listener);

impl Front {
    /// Serves `backend`, a URL on 127.0.0.1. With `clients`, it wants a certificate that they have issued.
    pub fn new(backend: &str, identity: &Identity, clients: Option<&Authority>) -> Self {
        let port = url::Url::parse(backend).ok().and_then(|url| url.port()).expect("a URL with a port");
        let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).expect("a certificate");
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = clients.map_or_else(WebPkiClientVerifier::no_client_auth, |clients| {
            let mut roots = RootCertStore::empty();
            roots.add(certificate(&clients.pem())).expect("a CA");
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().expect("a verifier")
        });
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("a key");
        let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.expect("TLS 1.2 and 1.3").with_client_cert_verifier(verifier);
        let mut config = config.with_single_cert(vec![certificate(&identity.certificate)], key).expect("a pair");
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        let acceptor = TlsAcceptor::from(Arc::new(config));
        Self(Listener::new(move |socket| {
            let handshake = acceptor.accept(socket);
            async move { relay(handshake.await?, port, &[]).await }
        }))
    }

    /// `https://127.0.0.1:<port>`.
    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.0.port)
    }

    pub fn connection_count(&self) -> u64 {
        self.0.connection_count()
    }
}
