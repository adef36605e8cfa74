//! Ships any JSON API to Loki. A source is an authenticator (`auth`), a paginator (`paging`) and a decoder (`decode`),
//! driven by a feed for its kind of mark (`ordered`, `opaque`).

mod api;
mod auth;
mod decode;
mod handover;
mod marks;
mod opaque;
mod ordered;
mod paging;
mod units;

use std::sync::Arc;

use futures::future::BoxFuture;
use tidemark_core::config::{HttpConfig, MarkType};
use tidemark_core::source::Finding;
use tidemark_core::source::{BoxedFeed, Source, SourceContext, SourceType};

use self::api::Api;

/// Serves sources of type `http`.
#[derive(Default)]
pub struct JsonApi;

impl SourceType for JsonApi {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        let config = context.config.settings::<HttpConfig>()?;
        let api = Api::new(context.config, config.clone(), context.http.clone(), context.kept());
        Some(Box::new(OneFeed(Arc::new(api))))
    }
}

struct OneFeed(Arc<Api>);

impl Source for OneFeed {
    fn examine(&self) -> BoxFuture<'_, Vec<Finding>> {
        Box::pin(async {
            let found = match self.0.config.watermark.r#type {
                MarkType::Opaque => opaque::OpaqueFeed(self.0.clone()).examine().await,
                _ => ordered::OrderedFeed::new(self.0.clone()).examine().await,
            };
            vec![Finding::of("first page", found)]
        })
    }

    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed> {
        name.is_none().then(|| match self.0.config.watermark.r#type {
            MarkType::Opaque => BoxedFeed::new(opaque::OpaqueFeed(self.0.clone())),
            MarkType::Integer | MarkType::Timestamp => BoxedFeed::new(ordered::OrderedFeed::new(self.0.clone())),
        })
    }
}
