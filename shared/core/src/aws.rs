//! AWS clients: built on first use, kept while the process is warm, and carried by our own transport.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::client::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::byte_stream::ByteStream;
use jiff::Timestamp;
use tokio::sync::OnceCell;

use crate::Runtime;
use crate::http::{Http, TransportError};

/// Short enough that a lost reply is asked for again inside the margin before the deadline.
const DYNAMODB_TRY: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(20);

pub(crate) struct Aws {
    runtime: Runtime,
    config: OnceCell<SdkConfig>,
    dynamodb: OnceCell<aws_sdk_dynamodb::Client>,
    s3: OnceCell<aws_sdk_s3::Client>,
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
            SharedHttpConnector::new(Connector(Http::new(runtime.clone(), Timestamp::MAX, patience)))
        });
        let loader = || {
            aws_config::defaults(BehaviorVersion::latest())
                .http_client(client)
                .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        };
        self.config.get_or_init(|| Box::pin(loader().load())).await
    }

    /// For a resource that is given by name or by ARN. An ARN is known only in its own region.
    pub(crate) async fn config_for(&self, resource: &str) -> SdkConfig {
        let config = self.config().await;
        match resource.strip_prefix("arn:").and_then(|rest| rest.split(':').nth(2)) {
            Some(region) => config.to_builder().region(Region::new(region.to_owned())).build(),
            None => config.clone(),
        }
    }

    pub(crate) async fn dynamodb(&self) -> &aws_sdk_dynamodb::Client {
        let build = async || {
            let config = aws_sdk_dynamodb::config::Builder::from(self.config().await)
                .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(DYNAMODB_TRY).build());
            aws_sdk_dynamodb::Client::from_conf(config.build())
        };
        self.dynamodb.get_or_init(build).await
    }

    pub(crate) async fn s3(&self) -> &aws_sdk_s3::Client {
        let build = async || {
            let shared = self.config().await;
            // An endpoint of one's own seldom has a host name for each bucket.
            let own_endpoint = shared.endpoint_url().is_some() || std::env::var_os("AWS_ENDPOINT_URL_S3").is_some();
            aws_sdk_s3::Client::from_conf(
                aws_sdk_s3::config::Builder::from(shared).force_path_style(own_endpoint).build(),
            )
        };
        self.s3.get_or_init(build).await
    }
}

struct Connector(Http);

impl std::fmt::Debug for Connector {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let http = self.0.clone();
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
