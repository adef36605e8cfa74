//! One connection to the API, made when it is first used.

use tidemark_core::model::Fault;
use tidemark_core::net::Http;
use tokio::sync::OnceCell;
use url::Url;

use crate::channel::{self, Channel};

pub(crate) struct Connection {
    http: Http,
    endpoint: Url,
    /// Takes the place of every connection to `endpoint`.
    substitute: Option<Channel>,
    channel: OnceCell<Channel>,
}

impl Connection {
    pub(crate) fn new(http: Http, endpoint: Url, substitute: Option<Channel>) -> Self {
        Self { http, endpoint, channel: OnceCell::new_with(substitute.clone()), substitute }
    }

    pub(crate) fn another(&self) -> Self {
        Self::new(self.http.clone(), self.endpoint.clone(), self.substitute.clone())
    }

    pub(crate) async fn channel(&self) -> Result<Channel, Fault> {
        self.channel.get_or_try_init(|| std::future::ready(channel::to(&self.http, &self.endpoint))).await.cloned()
    }
}
