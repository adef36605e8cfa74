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

use tidemark_core::config::SourceKind;
use tidemark_core::net::Tokens;
use tidemark_core::engine::{BoxedFeed, Source, SourceContext, SourceType};

use self::client::Client;
use self::documents::Rules;
use self::feed::ChangeFeed;

/// Serves sources of type `cosmos`.
#[derive(Default)]
pub struct Cosmos(Tokens);

impl SourceType for Cosmos {
    fn source(&self, context: &SourceContext<'_>) -> Option<Box<dyn Source>> {
        let SourceKind::Cosmos(config) = &context.config.kind else { return None };
        let client = Arc::new(Client::new(context.http.clone(), config, self.0.clone(), context.config.hides_values()));
        Some(Box::new(OneFeed(client, Rules::of(context.config, config))))
    }
}

struct OneFeed(Arc<Client>, Rules);

impl Source for OneFeed {
    fn feed(&self, name: Option<&str>) -> Option<BoxedFeed> {
        name.is_none().then(|| BoxedFeed::new(ChangeFeed::new(self.0.clone(), self.1.clone())))
    }
}
