//! The real network, and the connections that are kept for another request.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http::header::AUTHORIZATION;
use jiff::Timestamp;
use parking_lot::Mutex;
use url::Url;

use super::peer::Peer;
use super::route::{Route, is_unencrypted_and_remote};
use super::tls::SystemRoots;
use super::{Request, Response};
use crate::model::TransportError;
use crate::model::chain;
use crate::net::Runtime;

pub(super) const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// A longer gap between requests may have been a freeze, after which a connection can be dead and not show it.
const LONGEST_REST: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct Network {
    pub(super) system_roots: SystemRoots,
    pools: Mutex<Vec<(Timestamp, Arc<Pool>)>>,
}

/// The connections to one origin by one route.
struct Pool {
    route: Arc<Route>,
    peer: Peer,
    client: reqwest::Client,
}

/// Gives a pool up unless its request gets a reply: where one connection is dead, its neighbours are too.
struct Doubt<'a>(&'a Network, Option<&'a Arc<Pool>>);

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        if let Some(doubted) = self.1 {
            self.0.pools.lock().retain(|(_, pool)| !Arc::ptr_eq(pool, doubted));
        }
    }
}

impl Network {
    pub(crate) fn forget_connections(&self) {
        self.pools.lock().clear();
    }

    pub(super) async fn send(
        &self,
        runtime: &Runtime,
        route: &Arc<Route>,
        request: Request,
    ) -> Result<Response, TransportError> {
        let request = reqwest::Request::try_from(request).map_err(broken)?;
        let has_credential = request.headers().contains_key(AUTHORIZATION);
        if has_credential && route.keeps_credentials_off_http && is_unencrypted_and_remote(request.url()) {
            let block = route.block.as_deref().unwrap_or_default();
            let remedy = format!("have it use https://, or set `allow_http: true` under `{block}`");
            return Err(TransportError::lasting(format!("a credential would go to it over http://; {remedy}")));
        }
        let mut pool = self.pool(runtime, route, request.url())?;
        let spare = request.try_clone().filter(|_| pool.peer.has_answered());
        let mut result = self.execute(&pool, request).await;
        // The connection may have died while it was kept, which says nothing about the server and so costs no try.
        if let Some(spare) = spare.filter(|_| result.as_ref().is_err_and(|error| !error.is_connect())) {
            pool = Pool::new(runtime, route, spare.url())?;
            result = self.execute(&pool, spare).await;
        }
        let mut reply = result.map_err(|error| {
            let was_connecting = error.is_connect();
            pool.peer.diagnose(route, chain(&error.without_url()), was_connecting)
        })?;
        pool.peer.admit(route, reply.status(), reply.headers())?;
        let (status, version, headers) = (reply.status(), reply.version(), std::mem::take(reply.headers_mut()));
        let mut response = Response::new(reply.bytes_stream().map_err(broken).boxed());
        (*response.status_mut(), *response.version_mut(), *response.headers_mut()) = (status, version, headers);
        Ok(response)
    }

    async fn execute(&self, pool: &Arc<Pool>, request: reqwest::Request) -> reqwest::Result<reqwest::Response> {
        let mut doubt = Doubt(self, Some(pool));
        let reply = pool.client.execute(request).await?;
        doubt.1.take();
        Ok(reply)
    }

    fn pool(&self, runtime: &Runtime, route: &Arc<Route>, url: &Url) -> Result<Arc<Pool>, TransportError> {
        let (now, origin, mut pools) = (runtime.now(), url.origin(), self.pools.lock());
        pools.retain(|(last_used, _)| now.duration_since(*last_used).unsigned_abs() <= LONGEST_REST);
        let pool = match pools.iter().position(|(_, it)| it.peer.origin == origin && it.route.connects_like(route)) {
            Some(index) => pools.swap_remove(index).1,
            None => Pool::new(runtime, route, url)?,
        };
        pools.push((now, pool.clone()));
        Ok(pool)
    }
}

impl Pool {
    fn new(runtime: &Runtime, route: &Arc<Route>, url: &Url) -> Result<Arc<Self>, TransportError> {
        let peer = Peer::new(runtime, route, url)?;
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("tidemark/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_PATIENCE)
            .tls_backend_preconfigured(peer.tls_offering(Some("http/1.1")))
            .no_proxy();
        if let Some(proxy) = &peer.proxy {
            let bare = reqwest::Proxy::all(proxy.address.to_string()).map_err(broken)?;
            builder = builder.proxy(proxy.authorization().into_iter().fold(bare, reqwest::Proxy::custom_http_auth));
        }
        Ok(Arc::new(Self { route: route.clone(), peer, client: builder.build().map_err(broken)? }))
    }
}

/// A URL's query may hold a credential, so the error leaves the URL out.
fn broken(error: reqwest::Error) -> TransportError {
    TransportError::Broken(chain(&error.without_url()))
}
