//! Secrets: a type that cannot be printed, and a scrubber for text that servers send back.

use std::borrow::Cow;
use std::collections::VecDeque;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error};

/// A credential. It has no `Display` or `Serialize`, and its `Debug` hides it.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(value: impl Into<String>) -> Self {
        Self(value.into().into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = String::deserialize(deserializer)?;
        if value.trim().is_empty() {
            return Err(D::Error::custom("the secret is empty; give it a value or remove the key"));
        }
        Ok(Self::new(value))
    }
}

const HIDDEN: &[u8] = b"[secret]";
/// Hiding anything shorter would mangle ordinary text, and give the secret away by where it did.
const SHORTEST: usize = 4;
/// A warm process meets a new token with each login.
const REMEMBERED: usize = 512;

/// Knows the secrets in use, in the forms in which a server might echo them.
#[derive(Default)]
pub(crate) struct Scrubber {
    forms: Mutex<VecDeque<Secret>>,
}

impl Scrubber {
    pub(crate) fn learn(&self, secret: &Secret) {
        let plain = secret.expose();
        let quoted = serde_json::Value::from(plain).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        let in_form: String = url::form_urlencoded::byte_serialize(plain.as_bytes()).collect();
        let mut forms = self.forms.lock();
        for form in [plain, in_json, &in_json.replace('/', "\\/"), &in_form] {
            if form.len() >= SHORTEST {
                forms.retain(|known| known.expose() != form);
                forms.push_front(Secret::new(form));
            }
        }
        forms.truncate(REMEMBERED);
    }

    pub(crate) fn bytes<'a>(&self, input: &'a [u8]) -> Cow<'a, [u8]> {
        let forms = self.forms.lock();
        let mut found: Vec<(usize, usize)> = Vec::new();
        for form in forms.iter().map(|form| form.expose().as_bytes()) {
            found.extend(memchr::memmem::find_iter(input, form).map(|start| (start, start + form.len())));
        }
        if found.is_empty() {
            return Cow::Borrowed(input);
        }
        found.sort_unstable();
        let (mut output, mut copied) = (Vec::with_capacity(input.len()), 0);
        for (start, end) in found {
            if start >= copied {
                output.extend_from_slice(&input[copied..start]);
                output.extend_from_slice(HIDDEN);
            }
            copied = copied.max(end);
        }
        output.extend_from_slice(&input[copied..]);
        Cow::Owned(output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn echoes_are_hidden_in_every_form_and_when_they_overlap() {
        let scrubber = Scrubber::default();
        scrubber.learn(&Secret::new("a/b\"c d"));
        scrubber.learn(&Secret::new("token"));
        scrubber.learn(&Secret::new("my-token-2"));
        let echoed = br#"a/b"c d, a\/b\"c d, a%2Fb%22c+d, my-token-2"#;
        assert_eq!(&*scrubber.bytes(echoed), b"[secret], [secret], [secret], [secret]");
        assert!(!format!("{:?}", Secret::new("hunter2")).contains("hunter2"));
    }
}
