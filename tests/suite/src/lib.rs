//! End-to-end tests, the demo and the benchmark.

pub mod aws;
pub mod emulator;
pub mod process;
pub mod simulation;
pub mod world;

/// HTTP for the harness, callable with or without a tokio runtime.
mod blocking {
    use std::sync::LazyLock;
    use std::thread;
    use std::time::Duration;

    use reqwest::header::HeaderMap;
    use reqwest::{Client, RequestBuilder, StatusCode};

    /// Keeps no idle connections, because each would belong to a runtime that has ended.
    pub(crate) static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        let builder = Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0);
        builder.timeout(Duration::from_secs(60)).build().expect("an HTTP client")
    });

    /// Sends from a thread of its own, because a runtime cannot be started inside another.
    pub(crate) fn send(request: RequestBuilder) -> reqwest::Result<(StatusCode, HeaderMap, Vec<u8>)> {
        let exchange = async {
            let response = request.send().await?;
            Ok((response.status(), response.headers().clone(), response.bytes().await?.into()))
        };
        let run = || tokio::runtime::Builder::new_current_thread().enable_all().build().map(|it| it.block_on(exchange));
        thread::spawn(run).join().expect("the HTTP thread").expect("a runtime")
    }
}
