//! What each action makes of one value.

use std::borrow::Cow;
use std::net::IpAddr;

use regex::Regex;

use crate::model::Secret;

/// All that is left of a value that has no part worth keeping.
pub(super) const BLANK: &str = "***";

#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Hash(Secret),
    Mask,
    Drop,
    Replace(Regex, String),
}

/// How well what an edit leaves stands for what it hid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Veil {
    /// By the user's choice, anyone can test a guess.
    Unsalted,
    Salted,
    /// Several values come out the same.
    Lossy,
}

impl Edit {
    /// `None` removes the value. An empty one stays empty, since it says only that there was none.
    pub(crate) fn apply<'a>(&self, value: Cow<'a, str>) -> Option<Cow<'a, str>> {
        Some(match self {
            Self::Drop => return None,
            Self::Hash(_) | Self::Mask if value.is_empty() => value,
            Self::Hash(salt) => pseudonym(salt.expose(), &value).into(),
            Self::Mask => masked(&value).into(),
            Self::Replace(pattern, replacement) => match pattern.replace_all(&value, replacement) {
                Cow::Borrowed(_) => value,
                Cow::Owned(replaced) => replaced.into(),
            },
        })
    }

    pub(super) fn veil(&self) -> Veil {
        match self {
            Self::Hash(salt) if salt.expose().is_empty() => Veil::Unsalted,
            Self::Hash(_) => Veil::Salted,
            _ => Veil::Lossy,
        }
    }
}

/// The start of SHA-256 over the salt and then the bytes.
pub(crate) fn salted(salt: &str, bytes: &[u8]) -> u64 {
    let mut hash = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    hash.update(salt.as_bytes());
    hash.update(bytes);
    hash.finish().as_ref().first_chunk().map_or(0, |start| u64::from_be_bytes(*start))
}

pub(crate) fn pseudonym(salt: &str, value: &str) -> String {
    format!("{:016x}", salted(salt, value.as_bytes()))
}

pub(crate) fn is_pseudonym(value: &str) -> bool {
    value.len() == 16 && value.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Whether some value is masked as this.
pub(crate) fn is_masked(value: &str) -> bool {
    let original = value.strip_suffix('x').filter(|_| !value.contains('@')).map(|network| format!("{network}0"));
    masked(original.as_deref().unwrap_or(value)) == value
}

pub(super) fn domain_of_email(value: &str) -> Option<&str> {
    let is_domain =
        |domain: &&str| domain.contains('.') && domain.chars().all(|c| c.is_alphanumeric() || ".-".contains(c));
    value.split_once('@').map(|(_, domain)| domain).filter(is_domain)
}

fn masked(value: &str) -> String {
    match (value.parse::<IpAddr>().map(|address| address.to_canonical()), domain_of_email(value)) {
        (Ok(IpAddr::V4(address)), _) => {
            format!("{}.{}.{}.x", address.octets()[0], address.octets()[1], address.octets()[2])
        }
        (Ok(IpAddr::V6(address)), _) => {
            format!("{:x}:{:x}:{:x}::x", address.segments()[0], address.segments()[1], address.segments()[2])
        }
        (_, Some(domain)) => format!("{BLANK}@{domain}"),
        _ => BLANK.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pseudonym_is_the_start_of_sha256_over_salt_and_value() {
        // The digest of "abc" is a published test vector.
        assert_eq!(pseudonym("a", "bc"), "ba7816bf8f01cfea");
    }

    #[test]
    fn a_mask_keeps_only_the_domain_or_the_network() {
        for (value, expected) in [
            ("ann@example.com", "***@example.com"),
            ("203.0.113.7", "203.0.113.x"),
            ("2001:db8:1:2::7", "2001:db8:1::x"),
            ("a@b.com, c@d.com", "***"),
            ("Ann", "***"),
        ] {
            assert_eq!(masked(value), expected);
        }
    }
}
