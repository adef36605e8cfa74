//! Ships any JSON API to Loki. A source is an authenticator (`auth`), a paginator (`paging`) and a decoder (`decode`),
//! driven by a feed for its kind of mark (`ordered`, `opaque`), or by one for a list of links (`listed`).

mod api;
mod auth;
mod decode;
mod handover;
mod listed;
mod marks;
mod opaque;
mod ordered;
mod paging;
mod saved;
mod units;

use std::sync::Arc;

use futures::future::BoxFuture;
use tidemark_core::config::{HttpSource, MarkType};
use tidemark_core::source::window::Windowed;
use tidemark_core::source::{BoxedFeed, Finding, Source, SourceContext, SourceType};

use self::api::Api;
use self::listed::Listed;
use self::opaque::OpaqueFeed;
use self::ordered::OrderedFeed;
pub use self::saved::saved_json;

/// Serves sources of type `http`.
#[derive(Default)]
pub struct JsonApi;

impl SourceType for JsonApi {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        let feeds = context.config.settings::<HttpSource>()?.feeds();
        Some(Box::new(Streams(feeds.map(|(stream, config)| Arc::new(Api::new(context, stream, config))).collect())))
    }
}

struct Streams(Vec<Arc<Api>>);

enum AnyFeed {
    Listed(Box<Listed>),
    Opaque(OpaqueFeed),
    Ordered(OrderedFeed),
}

impl AnyFeed {
    fn of(api: &Arc<Api>) -> Self {
        match (&api.config.fetch, api.config.watermark.r#type) {
            (Some(fetch), _) => Self::Listed(Box::new(Listed::new(api, fetch))),
            (None, MarkType::Opaque) => Self::Opaque(OpaqueFeed(api.clone())),
            (None, MarkType::Integer | MarkType::Timestamp) => Self::Ordered(OrderedFeed::new(api.clone())),
        }
    }
}

impl Source for Streams {
    fn examine(&self) -> BoxFuture<'_, Vec<Finding>> {
        Box::pin(async {
            let mut findings = Vec::new();
            for api in &self.0 {
                let found = match AnyFeed::of(api) {
                    AnyFeed::Listed(feed) => feed.examine().await,
                    AnyFeed::Opaque(feed) => feed.examine().await,
                    AnyFeed::Ordered(feed) => feed.examine().await,
                };
                findings.push(Finding::of(api.stream.as_deref().unwrap_or("first page"), found));
            }
            findings
        })
    }

    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed> {
        let api = self.0.iter().find(|api| api.stream.as_deref() == name)?;
        Some(match AnyFeed::of(api) {
            AnyFeed::Listed(feed) => BoxedFeed::new(Windowed(*feed, api.config.timing())),
            AnyFeed::Opaque(feed) => BoxedFeed::new(feed),
            AnyFeed::Ordered(feed) => BoxedFeed::new(feed),
        })
    }
}
