//! The benchmark's baseline for a cold start: a function that builds the SDK clients, makes the calls of a poll with
//! nothing new, and does nothing else.

use std::collections::HashMap;

use aws_config::BehaviorVersion;
use aws_sdk_dynamodb::types::{AttributeValue, ReturnValue};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde_json::Value;

#[derive(serde::Deserialize)]
struct Calls {
    bucket: String,
    config_key: String,
    table: String,
    login_url: String,
    login_form: String,
    query_url: String,
    writes: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    lambda_runtime::run(service_fn(|event: LambdaEvent<Calls>| call(event.payload))).await
}

async fn call(calls: Calls) -> Result<(), Error> {
    // It loads no certificates, since Tidemark loads none for plain HTTP either.
    let http = reqwest::Client::builder().tls_certs_only([]).no_proxy().build()?;
    let connector = SharedHttpConnector::new(Connector(http.clone()));
    let client = http_client_fn(move |_, _| connector.clone());
    let config = aws_config::defaults(BehaviorVersion::latest()).http_client(client).load().await;
    let s3 = aws_sdk_s3::Client::from_conf(aws_sdk_s3::config::Builder::from(&config).force_path_style(true).build());
    let dynamodb = aws_sdk_dynamodb::Client::new(&config);

    s3.get_object().bucket(calls.bucket).key(calls.config_key).send().await?.body.collect().await?;
    let key = HashMap::from([("pk".to_owned(), AttributeValue::S("bare".to_owned()))]);
    let claim = dynamodb.update_item().table_name(&calls.table).set_key(Some(key)).update_expression("ADD runs :one");
    let claim = claim.expression_attribute_values(":one", AttributeValue::N("1".to_owned()));
    let item = claim.return_values(ReturnValue::AllNew).send().await?.attributes;

    let login = http.post(calls.login_url).header("content-type", "application/x-www-form-urlencoded");
    let granted = login.body(calls.login_form).send().await?.error_for_status()?.bytes().await?;
    let granted: Value = serde_json::from_slice(&granted)?;
    let query = http.get(calls.query_url).bearer_auth(granted["access_token"].as_str().ok_or("no token")?);
    query.send().await?.error_for_status()?.bytes().await?;

    for _ in 0..calls.writes {
        dynamodb.put_item().table_name(&calls.table).set_item(item.clone()).send().await?;
    }
    Ok(())
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl Connector {
    async fn send(http: reqwest::Client, request: HttpRequest) -> Result<HttpResponse, Error> {
        let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec());
        let reply = http.execute(request.try_into()?).await?;
        let (status, headers) = (reply.status(), reply.headers().clone());
        let mut response = http::Response::new(SdkBody::from(reply.bytes().await?));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response.try_into()?)
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let sent = Self::send(self.0.clone(), request);
        HttpConnectorFuture::new(async { sent.await.map_err(ConnectorError::io) })
    }
}
