//! The three calls that we make: GetTopic, GetSchema and Subscribe.

use futures::channel::mpsc;
use futures::{StreamExt, TryFutureExt};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue};
use prost::Message;
use tidemark_core::model::Fault;
use tidemark_core::model::time::show_duration;
use tidemark_core::net::{Authenticator, Http, Renewal};
use tidemark_salesforce::{Access, Client};
use tonic::client::Grpc;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use crate::channel::Channel;
use crate::connection::Connection;
use crate::error::{CallError, Kind};
use crate::messages::{FetchRequest, ReplayPreset, SchemaInfo, SchemaRequest, TopicInfo, TopicRequest};
use crate::replay_id::ReplayId;
use crate::subscription::{Arrivals, PATIENCE, Subscription};

/// The most events that Salesforce lets a subscriber have on order.
pub(crate) const MOST_CREDITS: usize = 100;
const TRIES: u32 = 3;
const LARGEST_MESSAGE: usize = 64 << 20;

/// One org's Pub/Sub API, for one run.
pub(crate) struct Api {
    pub client: Client,
    pub http: Http,
    /// Carries no subscription, so nothing holds its replies up.
    for_calls: Connection,
}

/// What has been tried since a call last got anywhere.
#[derive(Default)]
pub(crate) struct Tries {
    failures: u32,
    renewal: Renewal,
}

impl Api {
    pub(crate) fn new(client: Client, http: Http, for_calls: Connection) -> Self {
        Self { client, http, for_calls }
    }

    pub(crate) fn new_connection(&self) -> Connection {
        self.for_calls.another()
    }

    /// Fails unless the user may subscribe to the topic.
    pub(crate) async fn topic(&self, topic: &str) -> Result<TopicInfo, CallError> {
        self.topic_over(&self.for_calls, topic).await
    }

    pub(crate) async fn topic_over(&self, connection: &Connection, topic: &str) -> Result<TopicInfo, CallError> {
        let request = TopicRequest { topic_name: topic.to_owned() };
        let info: TopicInfo = self.call(connection, "/eventbus.v1.PubSub/GetTopic", request).await?;
        if !info.can_subscribe {
            let remedy = "grant Read on the event, or View Real-Time Event Monitoring Data for a monitoring stream";
            return Err(CallError::new(Kind::NoAccess, format!("the user may not subscribe to {topic}; {remedy}")));
        }
        Ok(info)
    }

    pub(crate) async fn schema_json(&self, id: &str) -> Result<String, Fault> {
        let request = SchemaRequest { schema_id: id.to_owned() };
        let info: SchemaInfo = self.call(&self.for_calls, "/eventbus.v1.PubSub/GetSchema", request).await?;
        if info.schema_json.is_empty() {
            return Err(Fault::Failed("the Pub/Sub API sent an empty schema".to_owned()));
        }
        Ok(info.schema_json)
    }

    /// Subscribes after an id, or else from the earliest event. A refusal comes as the first response.
    pub(crate) async fn subscribe(
        &self,
        connection: &Connection,
        access: &Access,
        topic: &str,
        after: Option<&ReplayId>,
        credits: usize,
    ) -> Result<Subscription, Fault> {
        let first = FetchRequest {
            topic_name: topic.to_owned(),
            replay_preset: after.map_or(ReplayPreset::Earliest, |_| ReplayPreset::Custom) as i32,
            replay_id: after.map(ReplayId::bytes).unwrap_or_default().to_vec(),
            num_requested: credits as i32,
        };
        self.note_call("/eventbus.v1.PubSub/Subscribe", Some(topic));
        let (orders, later) = mpsc::unbounded();
        let request = self.request(access, futures::stream::iter([first]).chain(later))?;
        let arrivals = Arrivals::default();
        let mut grpc = grpc(arrivals.on(connection.channel().await?));
        // Not awaited here: the server sends no headers until it has a first response.
        let call = async move {
            grpc.ready().await?;
            let path = PathAndQuery::from_static("/eventbus.v1.PubSub/Subscribe");
            grpc.streaming(request, path, ProstCodec::default()).await.map(Response::into_inner)
        };
        Ok(Subscription::new(self.http.clone(), orders, call.try_flatten_stream().boxed(), arrivals, credits))
    }

    /// Gets ready for another try, with one new login or a pause, or hands the error back.
    pub(crate) async fn recover(&self, error: CallError, access: &Access, tries: &mut Tries) -> Result<(), CallError> {
        match error.kind {
            Kind::TokenRefused => tries.renewal.after_refusal(&self.client, access).await?.map(drop).ok_or(error),
            Kind::Passing if tries.failures + 1 < TRIES && self.http.back_off(tries.failures).await => {
                tries.failures += 1;
                Ok(())
            }
            _ => Err(error),
        }
    }

    async fn call<Reply: Message + Default + 'static>(
        &self,
        connection: &Connection,
        path: &'static str,
        message: impl Message + Clone + 'static,
    ) -> Result<Reply, CallError> {
        let mut tries = Tries::default();
        loop {
            let (access, mut grpc) = (self.client.credential().await?, grpc(connection.channel().await?));
            let request = self.request(&access, message.clone())?;
            self.note_call(path, None);
            let call = async move {
                grpc.ready().await?;
                grpc.unary(request, PathAndQuery::from_static(path), ProstCodec::default()).await
            };
            let status = match self.http.within(PATIENCE, call).await {
                Some(Ok(reply)) => return Ok(reply.into_inner()),
                Some(Err(status)) => status,
                None => Status::deadline_exceeded(format!("no answer within {}", show_duration(PATIENCE))),
            };
            self.recover(CallError::of(&self.http, &status), &access, &mut tries).await?;
        }
    }

    /// For a preview.
    fn note_call(&self, path: &'static str, topic: Option<&str>) {
        self.http.note_request(|| {
            let body = topic.map(|topic| serde_json::json!({"topic_name": topic}).to_string());
            let mut request = http::Request::new(body.unwrap_or_default().into());
            (*request.method_mut(), *request.uri_mut()) = (http::Method::POST, http::Uri::from_static(path));
            request
        });
    }

    fn request<T>(&self, access: &Access, message: T) -> Result<Request<T>, Fault> {
        let plain = |text: &str| {
            HeaderValue::try_from(text)
                .map_err(|_| Fault::Failed("the login's reply has no usable `id`; check `login_url`".to_owned()))
        };
        let headers = HeaderMap::from_iter([
            (HeaderName::from_static("accesstoken"), self.http.secret_header("", access.token())?),
            (HeaderName::from_static("instanceurl"), plain(&access.instance_url().origin().ascii_serialization())?),
            (HeaderName::from_static("tenantid"), plain(access.org_id())?),
        ]);
        Ok(Request::from_parts(MetadataMap::from_headers(headers), Default::default(), message))
    }
}

fn grpc(channel: Channel) -> Grpc<Channel> {
    Grpc::new(channel).max_decoding_message_size(LARGEST_MESSAGE)
}
