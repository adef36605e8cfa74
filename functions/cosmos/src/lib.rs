//! Ships a Cosmos DB container's change feed to Loki.
//!
//! It speaks REST, because the SDK hides the bytes and the etag of a page that it cannot parse.

mod answer;
mod auth;
mod client;
mod cursor;
mod documents;
mod feed;
mod layout;
mod page_size;
mod read;
mod rotation;
mod time_field;

use std::sync::Arc;

use tidemark_core::config::CosmosConfig;
use tidemark_core::source::{BoxedFeed, Source, SourceContext, SourceType};

use self::client::Client;
use self::documents::Rules;
use self::feed::ChangeFeed;

/// Serves sources of type `cosmos`.
#[derive(Default)]
pub struct Cosmos;

impl SourceType for Cosmos {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        let config = context.config.settings::<CosmosConfig>()?;
        let client = Arc::new(Client::new(context.http.clone(), config, context.kept(), context.config.hides_values()));
        Some(Box::new(BoxedFeed::new(ChangeFeed::new(client, Rules::of(context.config, config)))))
    }
}
