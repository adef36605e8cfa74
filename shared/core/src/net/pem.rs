//! Certificates and keys from PEM text, as people save it. No message quotes the text, which may be a key.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::SigningKey;

pub(crate) fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let blocks = blocks(text)?;
    let found = blocks.iter().filter(|block| matches!(block.tag(), "CERTIFICATE" | "X509 CERTIFICATE"));
    let found: Vec<_> = found.map(|block| CertificateDer::from(block.contents().to_vec())).collect();
    if found.is_empty() {
        return Err(format!("this holds {} and no CERTIFICATE; give the certificate in PEM form", kinds(&blocks)));
    }
    match found.iter().position(|certificate| rustls::RootCertStore::empty().add(certificate.clone()).is_err()) {
        Some(index) => Err(format!("certificate {} of this PEM text is damaged; copy it again, whole", index + 1)),
        None => Ok(found),
    }
}

pub(crate) fn private_key(text: &str) -> Result<Arc<dyn SigningKey>, String> {
    rustls::crypto::aws_lc_rs::sign::any_supported_type(&key_in(text)?).map_err(|_| {
        "this key is damaged, or of a kind that cannot be used; give RSA of 2048 bits or more, ECDSA or Ed25519".into()
    })
}

pub(super) fn key_in(text: &str) -> Result<PrivateKeyDer<'static>, String> {
    if text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err("this key is encrypted; remove its passphrase with `openssl pkey -in FILE`".to_owned());
    }
    let blocks = blocks(text)?;
    let key = blocks.iter().find_map(|block| match block.tag() {
        "PRIVATE KEY" => Some(PrivateKeyDer::Pkcs8(block.contents().to_vec().into())),
        "RSA PRIVATE KEY" => Some(PrivateKeyDer::Pkcs1(block.contents().to_vec().into())),
        "EC PRIVATE KEY" => Some(PrivateKeyDer::Sec1(block.contents().to_vec().into())),
        _ => None,
    });
    key.ok_or_else(|| {
        format!("this holds {}; give a PRIVATE KEY in PEM form, as PKCS#8, PKCS#1 or SEC1", kinds(&blocks))
    })
}

pub(crate) fn blocks(text: &str) -> Result<Vec<pem::Pem>, String> {
    // Text that went through an environment variable or JSON often has its line breaks spelled out.
    let text = text.replace("\\r", "\n").replace("\\n", "\n");
    // An empty line would be taken for the end of a block's headers.
    let text = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let begun = text.matches("-----BEGIN ").count();
    if begun == 0 {
        let advice = "for a file, write ${file:PATH}, and convert DER or PKCS#12 with openssl";
        return Err(format!("this is not PEM text, which has a -----BEGIN line; {advice}"));
    }
    let whole = pem::parse_many(text).ok().filter(|blocks| blocks.len() == begun);
    whole.ok_or_else(|| "this PEM text is cut short or damaged; copy it again, with its BEGIN and END lines".into())
}

fn kinds(blocks: &[pem::Pem]) -> String {
    blocks.iter().map(|block| format!("a block of type {}", block.tag())).take(3).collect::<Vec<_>>().join(", ")
}
