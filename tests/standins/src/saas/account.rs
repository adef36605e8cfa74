//! The credentials and ids that a user would hold. Every product that has such a thing uses the same value.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{Certificate, CertificateParams, KeyPair};
use serde_json::json;

/// Microsoft's tenant.
pub const TENANT_ID: &str = "7b1e4c52-9a3d-4f60-8c17-2d5e6f708192";
/// The OAuth client.
pub const CLIENT_ID: &str = "0c9f2a64-51b7-4e38-a6d0-client000001";
/// It holds characters that a form must encode.
pub const CLIENT_SECRET: &str = "Qx8~client+secret/4Tz=";
/// The static API token or key of every product that has one.
pub const TOKEN: &str = crate::api::Vendor::TOKEN;
/// An HCP Terraform token of the wrong kind, which sees an empty log.
pub const USER_TOKEN: &str = "user-token-3Fb8";
/// The administrator: Google's `sub`, and the user of Jira, Confluence and Zendesk.
pub const EMAIL: &str = "admin@example.com";
/// The organisation at Atlassian, JumpCloud and Snyk.
pub const ORG_ID: &str = "3f8a1d20-6c4b-4b9e-9d21-5a7c8e9f0a1b";
/// GitHub's organisation and enterprise, as they are named in paths.
pub const SLUG: &str = "example";
/// The group at GitLab and Snyk.
pub const GROUP_ID: &str = "4207";
/// GitLab's project.
pub const PROJECT_ID: &str = "9315";
/// The account at Cloudflare and Zoom.
pub const ACCOUNT_ID: &str = "023e105f";
/// Box's enterprise.
pub const ENTERPRISE_ID: &str = "81726354";
/// The site in the paths of Jira's and Confluence's scoped tokens.
pub const CLOUD_ID: &str = "a436116f-02ce-4520-8fbb-7301462a1674";
/// The first refresh token at Box, Dropbox, Workday and Zendesk.
pub const REFRESH_TOKEN: &str = "refresh-token-Lm5w";
/// The GitHub App.
pub const APP_ID: &str = "314159";
/// The GitHub App's installation.
pub const INSTALLATION_ID: &str = "27182818";
/// The `kid` of the keys below, at Google and Okta.
pub const KEY_ID: &str = "5d41402abc4b2a76b9719d911017c592ae0f3c11";
/// Google's service account.
pub const SERVICE_ACCOUNT: &str = "reader@example-project.iam.gserviceaccount.com";
/// Duo's user name.
pub const INTEGRATION_KEY: &str = "DIWJ8X6AEYOR5OMC6TQ1";
/// Duo's signing key.
pub const SECRET_KEY: &str = "test-secret";
/// The subdomain in PagerDuty's scope.
pub const SUBDOMAIN: &str = "example";
/// The Auth0 tenant. An audience may name it, or the host that the login arrives at.
pub const AUTH0_DOMAIN: &str = "example.auth0.com";
/// Tailscale's tailnet, for which `-` may stand.
pub const TAILNET: &str = "example.com";
/// Workday's tenant.
pub const WORKDAY_TENANT: &str = "example_corp";

pub(super) static RSA_KEY: LazyLock<KeyPair> =
    LazyLock::new(|| KeyPair::from_pem(&private_key_pem()).expect("an RSA key"));
pub(super) static EC_KEY: LazyLock<KeyPair> =
    LazyLock::new(|| KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a new key"));
pub(super) static CERTIFICATE: LazyLock<Certificate> =
    LazyLock::new(|| CertificateParams::default().self_signed(&*RSA_KEY).expect("a certificate"));

/// The RSA key in PKCS#8, made once in a process.
pub fn private_key_pem() -> String {
    crate::salesforce::private_key_pem()
}

/// The same key in PKCS#1, as GitHub hands it out.
pub fn pkcs1_private_key_pem() -> String {
    pem::encode_config(&Pem::new("RSA PRIVATE KEY", pkcs1()), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

/// The same key as a JWK, as Okta hands it out.
pub fn private_key_jwk() -> String {
    let mut jwk = json!({"kty": "RSA", "kid": KEY_ID});
    for (name, number) in ["n", "e", "d", "p", "q", "dp", "dq", "qi"].into_iter().zip(&der_fields(pkcs1())[1..]) {
        jwk[name] = json!(URL_SAFE_NO_PAD.encode(number.strip_prefix(&[0]).unwrap_or(number)));
    }
    jwk.to_string()
}

/// That key's certificate, as Microsoft knows it.
pub fn certificate_pem() -> String {
    CERTIFICATE.pem()
}

/// A P-256 key in PKCS#8, which only Okta trusts.
pub fn ec_private_key_pem() -> String {
    EC_KEY.serialize_pem()
}

/// The key file of Google's service account. `token_uri` is the server's URL plus the product's token path.
pub fn google_key_file(token_uri: &str) -> String {
    let file = json!({
        "type": "service_account",
        "project_id": "example-project",
        "private_key_id": KEY_ID,
        "private_key": private_key_pem(),
        "client_email": SERVICE_ACCOUNT,
        "client_id": "104729000000000000001",
        "auth_uri": "https://accounts.google.com/o/oauth2/auth",
        "token_uri": token_uri,
        "universe_domain": "googleapis.com",
    });
    format!("{file:#}")
}

/// PKCS#8 is a version, an algorithm, and the key in PKCS#1.
fn pkcs1() -> &'static [u8] {
    der_fields(RSA_KEY.serialized_der())[2]
}

/// The contents of each field of a DER sequence.
fn der_fields(sequence: &[u8]) -> Vec<&[u8]> {
    fn split(der: &[u8]) -> (&[u8], &[u8]) {
        let Some(digits) = usize::from(der[1]).checked_sub(0x80) else { return der[2..].split_at(der[1].into()) };
        let (length, rest) = der[2..].split_at(digits);
        rest.split_at(length.iter().fold(0, |length, &byte| length * 256 + usize::from(byte)))
    }
    let (mut rest, mut fields) = (split(sequence).0, Vec::new());
    while !rest.is_empty() {
        let (field, after) = split(rest);
        fields.push(field);
        rest = after;
    }
    fields
}
