//! `/healthz` and `/metrics`. Each is answered by the task that polls, so an answer shows that it still runs.

use std::net::SocketAddr;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get};
use tidemark_core::model::Error;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use super::metrics;
use super::monitor::Monitor;

/// How many requests share one reading of the store.
const MOST_WAITING: usize = 64;

type Answer = (StatusCode, String);

pub(super) async fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .map_err(|error| Error::Usage(format!("cannot listen on {address}: {error}; give --listen another")))?;
    tracing::info!("serving /healthz and /metrics on http://{}", listener.local_addr().unwrap_or(address));
    Ok(listener)
}

pub(super) async fn serve<Never>(listener: TcpListener, monitor: &Monitor<'_>) -> Never {
    let (health, probes) = endpoint("text/plain; charset=utf-8");
    let (figures, scrapes) = endpoint(metrics::CONTENT_TYPE);
    let routes = Router::new().route("/healthz", health).route("/metrics", figures);
    let probes = answer(probes, async || match monitor.is_well().await {
        true => (StatusCode::OK, "ok\n".to_owned()),
        false => (StatusCode::SERVICE_UNAVAILABLE, "it is stopping, or the store cannot be reached\n".to_owned()),
    });
    let scrapes = answer(scrapes, async || (StatusCode::OK, metrics::text(&monitor.latest().await)));
    // It waits out a failure to accept, and never ends.
    _ = futures::join!(axum::serve(listener, routes).into_future(), probes, scrapes);
    std::future::pending().await
}

fn endpoint(content_type: &'static str) -> (MethodRouter, mpsc::Receiver<oneshot::Sender<Answer>>) {
    let (sender, requests) = mpsc::channel(MOST_WAITING);
    let handler = move || async move {
        let (reply, answer) = oneshot::channel::<Answer>();
        _ = sender.send(reply).await;
        let (status, body) = answer.await.unwrap_or((StatusCode::SERVICE_UNAVAILABLE, String::new()));
        (status, [(CONTENT_TYPE, content_type)], body)
    };
    (get(handler), requests)
}

async fn answer(mut requests: mpsc::Receiver<oneshot::Sender<Answer>>, find: impl AsyncFn() -> Answer) {
    let mut waiting = Vec::new();
    while requests.recv_many(&mut waiting, MOST_WAITING).await > 0 {
        let answer = find().await;
        waiting.drain(..).for_each(|reply| _ = reply.send(answer.clone()));
    }
}
