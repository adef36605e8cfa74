//! AWS clients: built on first use, kept while the process is warm, and carried by our own transport.

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_dynamodb::config::retry::RetryPartition;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use jiff::Timestamp;
use tokio::sync::OnceCell;

use crate::model::TransportError;
use crate::net::{Http, Runtime};

/// Short enough that a lost reply is asked for again inside the margin before the deadline.
const DYNAMODB_TRY: Duration = Duration::from_secs(2);
/// The SDK's own second is a long time to hold up a commit.
const DYNAMODB_FIRST_PAUSE: Duration = Duration::from_millis(25);
/// For a secret or the config: a try that hangs is repeated inside the shortest timeout that a function can have.
const SMALL_READ_SILENCE: Duration = Duration::from_secs(3);
/// All its tries together, however slowly the bytes come.
const SMALL_READ: Duration = Duration::from_secs(25);
const SILENCE: Duration = Duration::from_secs(20);

/// An SDK client, with the clock for the pauses between further tries.
#[derive(Clone)]
pub(crate) struct Service<Client> {
    client: Client,
    pub runtime: Runtime,
}

impl<Client> std::ops::Deref for Service<Client> {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Service<aws_sdk_s3::Client> {
    /// For objects of megabytes, whose upload alone may take longer than a small read is given.
    pub(crate) fn for_large_objects(self) -> Self {
        let timeouts = TimeoutConfig::builder().read_timeout(SILENCE).disable_operation_timeout().build();
        let config = self.client.config().to_builder().timeout_config(timeouts).build();
        Self { client: aws_sdk_s3::Client::from_conf(config), ..self }
    }
}

pub(crate) struct Aws {
    runtime: Runtime,
    config: OnceCell<SdkConfig>,
    dynamodb: OnceCell<Service<aws_sdk_dynamodb::Client>>,
    s3: OnceCell<Service<aws_sdk_s3::Client>>,
}

impl Aws {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self { runtime, config: OnceCell::new(), dynamodb: OnceCell::new(), s3: OnceCell::new() }
    }

    async fn config(&self) -> &SdkConfig {
        let runtime = self.runtime.clone();
        let client = http_client_fn(move |settings, _| {
            // The credential providers set a short limit, so that a laptop does not wait for an EC2 service.
            let patience = settings.read_timeout().unwrap_or(SILENCE);
            SharedHttpConnector::new(Connector { runtime: runtime.clone(), patience })
        });
        let loader = || {
            aws_config::defaults(BehaviorVersion::latest())
                .http_client(client)
                .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        };
        self.config.get_or_init(|| Box::pin(loader().load())).await
    }

    /// For reading a secret that is given by name or by ARN. An ARN is known only in its own region.
    pub(crate) async fn config_for(&self, resource: &str) -> SdkConfig {
        let config = self.config().await.to_builder().timeout_config(small_read());
        match resource.strip_prefix("arn:").and_then(|rest| rest.split(':').nth(2)) {
            Some(region) => config.region(Region::new(region.to_owned())).build(),
            None => config.build(),
        }
    }

    pub(crate) async fn dynamodb(&self) -> &Service<aws_sdk_dynamodb::Client> {
        let build = async || {
            let shared = self.config().await;
            let retries = shared.retry_config().cloned().unwrap_or_else(RetryConfig::standard);
            let config = aws_sdk_dynamodb::config::Builder::from(shared)
                .retry_config(retries.with_initial_backoff(DYNAMODB_FIRST_PAUSE))
                // The SDK's allowance of retries is otherwise one for every client in the process.
                .retry_partition(RetryPartition::custom("state").build())
                .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(DYNAMODB_TRY).build());
            Service { client: aws_sdk_dynamodb::Client::from_conf(config.build()), runtime: self.runtime.clone() }
        };
        self.dynamodb.get_or_init(build).await
    }

    pub(crate) async fn s3(&self) -> &Service<aws_sdk_s3::Client> {
        let build = async || {
            let shared = self.config().await;
            // An endpoint of one's own seldom has a host name for each bucket.
            let own_endpoint = shared.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
            let config =
                aws_sdk_s3::config::Builder::from(shared).force_path_style(own_endpoint).timeout_config(small_read());
            Service { client: aws_sdk_s3::Client::from_conf(config.build()), runtime: self.runtime.clone() }
        };
        self.s3.get_or_init(build).await
    }
}

fn small_read() -> TimeoutConfig {
    TimeoutConfig::builder().read_timeout(SMALL_READ_SILENCE).operation_timeout(SMALL_READ).build()
}

struct Connector {
    runtime: Runtime,
    /// For the first try. Each later one gets this much more, since the service may only be slow.
    patience: Duration,
}

impl std::fmt::Debug for Connector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        // As `attempt=2; max=3`.
        let attempt = request
            .headers()
            .get("amz-sdk-request")
            .and_then(|tries| tries.split(';').find_map(|part| part.trim().strip_prefix("attempt=")?.parse().ok()));
        let http = Http::new(self.runtime.clone(), Timestamp::MAX, self.patience.saturating_mul(attempt.unwrap_or(1)));
        HttpConnectorFuture::new(async move {
            let (head, body) = request.try_into_http1x().map_err(|e| ConnectorError::user(e.into()))?.into_parts();
            let body = ByteStream::new(body).collect().await.map_err(|e| ConnectorError::user(e.into()))?;
            let sent = http.fetch_once(http::Request::from_parts(head, body.into_bytes()), usize::MAX).await;
            let page = sent.map_err(|error| match error {
                TransportError::TimedOut(_) => ConnectorError::timeout(error.into()),
                TransportError::Broken(_) => ConnectorError::io(error.into()),
            })?;
            HttpResponse::try_from(page.map(SdkBody::from)).map_err(|e| ConnectorError::other(e.into(), None))
        })
    }
}
