//! Links and tokens as a checkpoint holds them: with a placeholder for each secret, which is filled from the config of
//! the day when they are used.

use tidemark_core::config::HttpConfig;
use tidemark_core::model::{Fault, Secret};
use url::{Url, form_urlencoded};

use super::{Api, plain};

/// Stands for the configured value of its parameter, or for the configured path.
const CONFIGURED: &str = "(configured)";
/// Comes before a value of the API's own that has the name of a configured credential.
const GIVEN: &str = "(given)";
/// A shorter secret may be a part of a token by chance.
const SHORTEST_INSIDE: usize = 8;
/// How often a secret may have been percent-encoded, the likeliest first.
const LAYERS: [usize; 3] = [1, 0, 2];

impl Api {
    pub(crate) fn storable_link(&self, mut url: Url) -> String {
        // A `+` that was pasted unescaped is read as a space.
        let is_same = |one: &str, other: &str| one.replace('+', " ") == other.replace('+', " ");
        self.replace_values(&mut url, |name, value, configured| match is_same(value, configured) {
            true => self.http.holds_secret(value).then(|| CONFIGURED.to_owned()),
            false => HttpConfig::is_credential(name, configured).then(|| format!("{GIVEN}{value}")),
        });
        if url.path() == self.config.url().path() && self.http.holds_secret(url.path()) {
            url.set_path(CONFIGURED);
        }
        self.storable_token(url.as_str())
    }

    /// For a link that a person or an earlier release stored. Its key may be one that has been rotated since.
    pub(crate) fn cleaned_link(&self, link: &str) -> String {
        let Ok(mut url) = Url::parse(link) else { return self.storable_token(link) };
        self.replace_values(&mut url, |name, value, configured| {
            let is_secret =
                HttpConfig::is_credential(name, configured) || value == configured && self.http.holds_secret(value);
            (is_secret && value != CONFIGURED && !value.starts_with(GIVEN)).then(|| {
                self.http.hide(&Secret::new(value));
                CONFIGURED.to_owned()
            })
        });
        self.storable_token(url.as_str())
    }

    pub(crate) fn restored_link(&self, link: &str) -> Result<Url, Fault> {
        let mut url = self.own(self.restored_token(link).parse().ok())?;
        if url.path().trim_start_matches('/') == CONFIGURED {
            url.set_path(self.config.url().path());
        }
        self.replace_values(&mut url, |_, value, configured| match value {
            CONFIGURED => Some(configured.to_owned()),
            _ => value.strip_prefix(GIVEN).map(str::to_owned),
        });
        Ok(url)
    }

    /// For a secret anywhere in the text, such as in a link inside a link.
    pub(crate) fn storable_token(&self, token: &str) -> String {
        let mut token = token.to_owned();
        for (name, secret) in self.secrets.iter().filter(|(_, secret)| secret.expose().len() >= SHORTEST_INSIDE) {
            for place in secret.places_in(&token).into_iter().rev() {
                let Some(found) = token.get(place.clone()) else { continue };
                let likely = usize::from(found.contains('%')) + usize::from(found.contains("%25"));
                let layers = LAYERS.into_iter().find(|layers| encoded(secret, *layers) == found).unwrap_or(likely);
                token.replace_range(place, &placeholder(name, layers));
            }
        }
        token
    }

    pub(crate) fn restored_token(&self, token: &str) -> String {
        let forms = self.secrets.iter().flat_map(|secret| LAYERS.map(|layers| (secret, layers)));
        forms.fold(token.to_owned(), |token, ((name, secret), layers)| {
            token.replace(&placeholder(name, layers), &encoded(secret, layers))
        })
    }

    /// Offers each parameter that the config has too, with its name, its value and the configured one. A URL with
    /// nothing to replace keeps its spelling.
    fn replace_values(&self, url: &mut Url, replacement: impl Fn(&str, &str, &str) -> Option<String>) {
        let (configured, mut has_changed) = (self.configured_pairs(), false);
        let mut pairs: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        for (name, value) in &mut pairs {
            let own = configured.iter().find(|pair| pair.0.eq_ignore_ascii_case(name));
            if let Some(replaced) = own.and_then(|(_, own)| replacement(name, value, own)) {
                (*value, has_changed) = (replaced, true);
            }
        }
        if has_changed {
            url.query_pairs_mut().clear().extend_pairs(pairs);
        }
    }
}

/// Of characters that no encoding of a URL changes.
fn placeholder(name: &str, layers: usize) -> String {
    format!("*configured-{}-{layers}*", plain(name))
}

fn encoded(secret: &Secret, layers: usize) -> String {
    (0..layers).fold(secret.expose().to_owned(), |text, _| form_urlencoded::byte_serialize(text.as_bytes()).collect())
}
