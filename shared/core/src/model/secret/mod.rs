//! Secrets: a type that cannot be printed, and a scrubber for text that servers send back.

mod unescaped;

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error};

use self::unescaped::Unescaped;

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

    /// Where it stands in `text`, as it is or escaped, in order.
    pub fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        places([self.expose().as_bytes()], text.as_bytes())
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
/// The Base64 of anything shorter may turn up by chance.
const SHORTEST_IN_BASE64: usize = 12;
/// A warm process meets a new token with each login.
const REMEMBERED: usize = 512;

/// Knows the secrets in use, and finds them however a server might echo them.
#[derive(Default)]
pub(crate) struct Scrubber {
    secrets: Mutex<VecDeque<Secret>>,
    /// These may as well be ordinary words, so they stay in what is stored as a record's only copy.
    suspects: Mutex<VecDeque<Secret>>,
    /// The signatures of the latest requests.
    passing: Mutex<VecDeque<Secret>>,
}

fn remember(list: &Mutex<VecDeque<Secret>>, secret: &Secret) {
    if secret.expose().len() >= SHORTEST {
        let mut list = list.lock();
        list.retain(|known| known != secret);
        list.push_front(secret.clone());
        list.truncate(REMEMBERED);
    }
}

impl Scrubber {
    pub(crate) fn learn(&self, secret: &Secret) {
        remember(&self.secrets, secret);
    }

    pub(crate) fn learn_briefly(&self, secret: &Secret) {
        remember(&self.passing, secret);
    }

    pub(crate) fn suspect(&self, secret: &Secret) {
        remember(&self.suspects, secret);
    }

    pub(crate) fn bytes<'a>(&self, input: &'a [u8]) -> Cow<'a, [u8]> {
        Self::without(&[&self.secrets], input)
    }

    /// Without the suspects too.
    pub(crate) fn for_show<'a>(&self, input: &'a [u8]) -> Cow<'a, [u8]> {
        Self::without(&[&self.secrets, &self.suspects, &self.passing], input)
    }

    fn without<'a>(lists: &[&Mutex<VecDeque<Secret>>], input: &'a [u8]) -> Cow<'a, [u8]> {
        let mut forms = Vec::new();
        lists.iter().for_each(|list| forms.extend(list.lock().iter().flat_map(|secret| forms_of(secret.expose()))));
        let found = places(forms.iter().map(String::as_bytes), input);
        if found.is_empty() {
            return Cow::Borrowed(input);
        }
        let (mut output, mut copied) = (Vec::with_capacity(input.len()), 0);
        for place in found {
            output.extend_from_slice(&input[copied..place.start]);
            output.extend_from_slice(HIDDEN);
            copied = place.end;
        }
        output.extend_from_slice(&input[copied..]);
        Cow::Owned(output)
    }
}

/// The secret, and what taking off escapes does not turn back into it.
fn forms_of(secret: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let mut forms = vec![secret.to_owned(), quoted[1..quoted.len() - 1].to_owned()];
    // Inside a longer text it may start at any of the three bytes of a group.
    for skipped in (0..3).filter(|_| secret.len() >= SHORTEST_IN_BASE64) {
        let rest = &secret.as_bytes()[skipped..];
        let groups = &rest[..rest.len() / 3 * 3];
        forms.extend([BASE64_STANDARD_NO_PAD.encode(groups), BASE64_URL_SAFE_NO_PAD.encode(groups)]);
    }
    forms.dedup();
    forms
}

/// Where any of `forms` stands in `input`, in order. Places that overlap are joined.
fn places<'a>(forms: impl IntoIterator<Item = &'a [u8]>, input: &[u8]) -> Vec<Range<usize>> {
    let (mut found, mut unescaped) = (Vec::new(), None);
    for form in forms.into_iter().filter(|form| form.len() >= SHORTEST) {
        found.extend(memchr::memmem::find_iter(input, form).map(|start| start..start + form.len()));
        let (form, input) = (Unescaped::of(form).text, unescaped.get_or_insert_with(|| Unescaped::of(input)));
        if form.len() >= SHORTEST {
            let starts = memchr::memmem::find_iter(&input.text, &form);
            found.extend(starts.map(|start| input.origin(start)..input.origin(start + form.len())));
        }
    }
    found.sort_unstable_by_key(|place| place.start);
    found.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    found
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

    #[test]
    fn an_echo_is_hidden_whichever_of_its_characters_are_escaped() {
        let scrubber = Scrubber::default();
        scrubber.learn(&Secret::new("ab/c+d&é=="));
        for echo in [
            "ab%2fc%2bd%26%c3%a9==",
            "ab/c%252Bd%2526é%253D%253D",
            r"ab\\\/c d\u0026\u00e9\u003d=",
            "ab&#x2F;c&#43;d&amp;é==",
        ] {
            assert_eq!(&*scrubber.bytes(format!(r#"%20\"{echo}\"%"#).as_bytes()), br#"%20\"[secret]\"%"#, "{echo}");
        }
    }
}
