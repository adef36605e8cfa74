//! What the rest of the config asks of a source of type `http`.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::preset::Preset;
use super::streams::{HttpFeed, feeds_of};
use super::{HttpConfig, MarkType};
use crate::config::common::CommonConfig;
use crate::config::connection::{Connection, sends_a_credential};
use crate::config::error::Problem;
use crate::config::types::{Backfilling, FirstRead, IdentityBasis, OF_ACCOUNT, SharedKeys, SourceSettings, origin_of};
use crate::config::yaml::Node;
use crate::config::{Endpoint, Sweeps, Timing, schema};

/// Any API that answers with JSON. Its keys are those of [`HttpConfig`].
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct HttpSource {
    #[serde(skip)]
    feeds: Vec<HttpFeed>,
    /// Of all its feeds.
    #[serde(skip)]
    mark_fields: Vec<String>,
}

impl HttpFeed {
    fn name(&self) -> Option<&str> {
        self.stream.as_deref().filter(|_| !self.is_main)
    }
}

impl HttpSource {
    /// Each with its name. `None` is the one under the source's own.
    pub fn feeds(&self) -> impl Iterator<Item = (Option<&str>, &HttpConfig)> {
        self.feeds.iter().map(|feed| (feed.name(), &feed.config))
    }

    fn feed(&self, wanted: Option<&str>) -> Option<&HttpConfig> {
        self.feeds().find(|(name, _)| *name == wanted).map(|(_, config)| config)
    }
}

impl SourceSettings for HttpSource {
    fn shared_keys() -> SharedKeys {
        SharedKeys { timing: false, feeds: Some(("streams", false)) }
    }

    fn read(node: &Node) -> Result<Self, Problem> {
        let feeds = feeds_of(node)?;
        let mut mark_fields = Vec::from_iter(feeds.iter().flat_map(|feed| feed.config.mark_fields().to_vec()));
        mark_fields.sort_unstable();
        mark_fields.dedup();
        Ok(Self { feeds, mark_fields })
    }

    fn schema() -> Value {
        let mut schema = schema::of::<HttpConfig>();
        // A preset or a stream supplies what would be required.
        for block in ["", "watermark", "paging", "oauth2", "oauth2/properties/jwt", "hmac", "fetch"] {
            let pointer = if block.is_empty() { String::new() } else { format!("/properties/{block}") };
            schema.pointer_mut(&pointer).and_then(Value::as_object_mut).map(|block| block.shift_remove("required"));
        }
        let name =
            json!({"type": "string", "description": "The stream's name. Any key of the source may stand beside it."});
        schema["properties"]["streams"]["items"] = json!({"properties": {"name": name}, "required": ["name"]});
        schema["properties"]["preset"]["enum"] = Preset::names().collect();
        schema
    }

    fn named_feeds(&self) -> Vec<Option<String>> {
        self.feeds().map(|(name, _)| name.map(str::to_owned)).collect()
    }

    fn entry_of<'a>(&'a self, event_type: &'a str) -> &'a str {
        let main = self.feeds.iter().find(|feed| feed.is_main).and_then(|feed| feed.stream.as_deref());
        main.filter(|_| self.feed(Some(event_type)).is_none()).unwrap_or(event_type)
    }

    fn sweeps(&self) -> Vec<Sweeps> {
        self.feeds().map(|(_, config)| config.timing().sweep_after).collect()
    }

    fn lookback_of(&self, feed: Option<&str>, _shared: &Timing) -> Option<Duration> {
        self.feed(feed).map(|config| config.timing().lookback)
    }

    fn first_read(&self, feed: Option<&str>) -> FirstRead {
        let Some(config) = self.feed(feed) else { return FirstRead::Other };
        match config.retention().filter(|_| config.watermark.starts_at_the_oldest()) {
            Some(retention) => FirstRead::AllKept(retention),
            None if config.watermark.r#type == MarkType::Timestamp || config.watermark.start_param.is_some() => {
                FirstRead::Lookback
            }
            None => FirstRead::Other,
        }
    }

    fn backfilling(&self, feed: Option<&str>) -> Backfilling {
        let Some(HttpConfig { watermark, timestamp_field, .. }) = self.feed(feed) else { return Backfilling::ByTime };
        match watermark.r#type {
            MarkType::Timestamp => Backfilling::ByTime,
            MarkType::Opaque if watermark.start_param.is_none() && !watermark.starts_at_the_oldest() => {
                Backfilling::Never(
                    "its API only goes on from a token; set `watermark.start_param` if it can start from a time",
                )
            }
            _ if timestamp_field.is_empty() => {
                Backfilling::Never("nothing says which items lie in the range; set `timestamp_field`")
            }
            MarkType::Opaque if watermark.start_param.is_some() => Backfilling::ByTime,
            MarkType::Opaque | MarkType::Integer => Backfilling::ByScan,
        }
    }

    fn names_fields(&self) -> bool {
        true
    }

    fn endpoints(&self) -> Vec<(&'static str, &Endpoint)> {
        let mut all: Vec<(_, &Endpoint)> = Vec::new();
        for (_, config) in self.feeds() {
            let token_url = config.oauth2.iter().map(|oauth| ("oauth2.token_url", &oauth.token_url));
            for endpoint in [("url", &config.url)].into_iter().chain(token_url) {
                all.extend((!all.contains(&endpoint)).then_some(endpoint));
            }
        }
        all
    }

    fn sends_a_credential(&self, written: Option<&Node>) -> bool {
        let streams = written.and_then(|block| block.get("streams")).map_or(&[][..], Node::items);
        self.feeds().any(|(_, config)| config.has_credential())
            || written.into_iter().chain(streams).any(sends_a_credential)
    }

    fn origin(&self, feed: Option<&str>) -> Option<String> {
        let config = self.feed(feed)?;
        let digest = |account: &String| {
            let whose = account.rsplit('@').next().unwrap_or_default().trim().to_lowercase();
            format!("{OF_ACCOUNT}{:08x})", xxh3_64(whose.as_bytes()) as u32)
        };
        Some(origin_of(&config.url()) + &config.account.as_ref().map(digest).unwrap_or_default())
    }

    fn identity_basis(&self, event_type: &str, has: &dyn Fn(&str) -> bool) -> IdentityBasis {
        let Some(config) = self.feed(Some(event_type)).or(self.feed(None)) else { return IdentityBasis::Original };
        let versions = if config.fetch.is_some() { &config.timestamp_field } else { config.mark_fields() };
        match versions.iter().find(|field| has(field)) {
            _ if config.id_field.is_empty() => IdentityBasis::Line,
            Some(mark) => IdentityBasis::Key(config.id_field.iter().chain([mark]).cloned().collect()),
            None => IdentityBasis::Original,
        }
    }

    fn common(&self, event_type: &str) -> Option<&CommonConfig> {
        self.feed(Some(event_type)).or(self.feed(None)).map(|config| &config.common)
    }

    fn connection(&self) -> Option<Connection<'_>> {
        let HttpConfig { tls, proxy, allow_http, .. } = &self.feeds.first()?.config;
        Some(Connection { tls, proxy: proxy.as_ref(), allow_http: *allow_http })
    }

    fn mark_fields(&self) -> &[String] {
        &self.mark_fields
    }
}
