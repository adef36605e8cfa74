//! Whom a route trusts, and the certificate that it shows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{ResolvesClientCert, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::route::Route;

/// Loading them is the dearest part of a cold start, so it waits for a certificate that `tls.ca` does not vouch for.
pub(super) type SystemRoots = Arc<OnceLock<Result<rustls_platform_verifier::Verifier, Error>>>;

pub(super) fn client_config(route: &Route, system: SystemRoots, shown: Arc<Shown>) -> Result<ClientConfig, Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(route.ca.iter().cloned());
    // With no roots there is no verifier.
    let private = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build().ok();
    let trust = Trust { ca: route.ca.clone(), private, system, provider: provider.clone() };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(trust)).with_client_cert_resolver(shown))
}

/// The client's certificate, and whether a server has asked for one.
#[derive(Debug)]
pub(super) struct Shown {
    identity: Option<Arc<CertifiedKey>>,
    was_asked_for: AtomicBool,
}

impl Shown {
    pub(super) fn new(route: &Route) -> Self {
        Self { identity: route.identity.clone(), was_asked_for: AtomicBool::new(false) }
    }

    pub(super) fn was_asked_for(&self) -> bool {
        self.was_asked_for.load(Relaxed)
    }
}

impl ResolvesClientCert for Shown {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.was_asked_for.store(true, Relaxed);
        self.identity.clone()
    }

    fn has_certs(&self) -> bool {
        self.identity.is_some()
    }
}

/// Asks `tls.ca`, and then the system's roots.
#[derive(Debug)]
struct Trust {
    ca: Vec<CertificateDer<'static>>,
    private: Option<Arc<WebPkiServerVerifier>>,
    system: SystemRoots,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let ask = |verifier: &dyn ServerCertVerifier| verifier.verify_server_cert(own, intermediates, name, ocsp, now);
        let unknown = Error::InvalidCertificate(CertificateError::UnknownIssuer);
        let refusal = match self.private.as_deref().map_or(Err(unknown.clone()), |private| ask(private)) {
            Ok(verified) => return Ok(verified),
            Err(refusal) => refusal,
        };
        // `openssl req -x509` marks a self-signed certificate as a CA. Its dates are checked before that mark is.
        if refusal.to_string().contains(MARKED_AS_CA) && self.ca.iter().any(|trusted| trusted[..] == own[..]) {
            return verify_server_name(&ParsedCertificate::try_from(own)?, name)
                .map(|()| ServerCertVerified::assertion());
        }
        match self.system.get_or_init(|| rustls_platform_verifier::Verifier::new(self.provider.clone())) {
            Ok(system) => ask(system).map_err(|systems| if refusal == unknown { systems } else { refusal }),
            Err(no_roots) if self.private.is_none() => Err(no_roots.clone()),
            Err(_) => Err(refusal),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// What webpki calls a server's certificate that says it is a CA's.
pub(super) const MARKED_AS_CA: &str = "CaUsedAsEndEntity";
