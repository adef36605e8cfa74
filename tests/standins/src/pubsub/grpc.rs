//! The gRPC service. It starts no task, so a simulation stays deterministic.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use tonic::body::Body;
use tonic::metadata::MetadataMap;
use tonic::server::Grpc;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;
use tower::util::BoxCloneSyncService;

use super::subscription::{Next, Subscription};
use super::wire::{FetchRequest, FetchResponse, Lookup, SchemaInfo, TopicInfo};
use super::{Failure, PubSub, Rpc};

/// What a tonic client sends its calls through.
pub type Channel = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

type Responses = BoxStream<'static, Result<FetchResponse, Status>>;

impl PubSub {
    /// Serves calls with no socket.
    pub fn channel(&self) -> Channel {
        let this = self.clone();
        Channel::new(service_fn(move |request| {
            let this = this.clone();
            async move { Ok(this.route(request).await) }
        }))
    }

    pub(super) async fn route(self, request: http::Request<Body>) -> http::Response<Body> {
        let kilobyte_time = self.bus.lock().settings.kilobyte_time;
        let response = self.clone().answer(request).await;
        if kilobyte_time.is_zero() {
            return response;
        }
        response.map(|body| {
            let frames = BodyStream::new(body).flat_map(|frame| {
                futures::stream::iter(match frame.as_ref().ok().and_then(Frame::data_ref) {
                    Some(data) => data.chunks(1024).map(|piece| Ok(Frame::data(data.slice_ref(piece)))).collect(),
                    None => vec![frame],
                })
            });
            Body::new(StreamBody::new(frames.then(move |frame| {
                let this = self.clone();
                async move {
                    this.wait(kilobyte_time).await;
                    frame
                }
            })))
        })
    }

    async fn answer(self, request: http::Request<Body>) -> http::Response<Body> {
        match request.uri().path() {
            "/eventbus.v1.PubSub/GetTopic" => {
                let service = service_fn(move |request| std::future::ready(self.topic(&request)));
                Grpc::new(ProstCodec::<TopicInfo, Lookup>::default()).unary(service, request).await
            }
            "/eventbus.v1.PubSub/GetSchema" => {
                let schema_time = self.bus.lock().settings.schema_time;
                self.wait(schema_time).await;
                let service = service_fn(move |request| std::future::ready(self.schema(&request)));
                Grpc::new(ProstCodec::<SchemaInfo, Lookup>::default()).unary(service, request).await
            }
            "/eventbus.v1.PubSub/Subscribe" => {
                Grpc::new(ProstCodec::default()).streaming(Subscribe(self), request).await
            }
            _ => Status::unimplemented("no such method").into_http(),
        }
    }

    /// A refusal echoes the token, as a careless server might.
    fn authenticate(&self, metadata: &MetadataMap) -> Result<(), Status> {
        let value = |name| value(metadata, name);
        let is_this_org = value("tenantid") == self.org.settings().org_id && value("instanceurl").starts_with("http");
        if is_this_org && self.org.admits(value("accesstoken")) {
            return Ok(());
        }
        Err(Failure::BAD_TOKEN.saying(&format!("The token {} is not valid.", value("accesstoken"))))
    }

    fn admit(&self, rpc: Rpc, metadata: &MetadataMap) -> Result<(), Status> {
        self.authenticate(metadata)?;
        let failure = self.bus.lock().take_failure(rpc);
        failure
            .map_or(Ok(()), |failure| Err(failure.saying(&format!("Refused for {}.", value(metadata, "accesstoken")))))
    }

    fn topic(&self, request: &Request<Lookup>) -> Result<Response<TopicInfo>, Status> {
        self.admit(Rpc::GetTopic, request.metadata())?;
        let (tenant_guid, topic_name) = (self.org.settings().org_id, request.get_ref().name.clone());
        let bus = self.bus.lock();
        let topic = bus.topics.get(&topic_name).ok_or(Failure::NO_TOPIC)?;
        let schema_id = if topic.is_channel { String::new() } else { topic.schema_id.clone() };
        let can_subscribe = !bus.settings.forbidden.contains(&topic_name);
        Ok(Response::new(TopicInfo { topic_name, tenant_guid, can_subscribe, schema_id }))
    }

    fn schema(&self, request: &Request<Lookup>) -> Result<Response<SchemaInfo>, Status> {
        self.admit(Rpc::GetSchema, request.metadata())?;
        let (mut bus, schema_id) = (self.bus.lock(), request.get_ref().name.clone());
        if schema_id.is_empty() {
            return Err(Failure::BLANK_SCHEMA_ID.saying("The schema ID can't be blank."));
        }
        let schema_json = bus.schemas.get(&schema_id).ok_or(Failure::NO_SCHEMA)?.to_string();
        bus.usage.schemas_served += 1;
        Ok(Response::new(SchemaInfo { schema_json, schema_id }))
    }

    async fn subscribe(self, request: Request<Streaming<FetchRequest>>) -> Result<Response<Responses>, Status> {
        let (metadata, _, mut requests) = request.into_parts();
        self.authenticate(&metadata)?;
        let first = requests.message().await?.ok_or(Failure::BAD_COUNT)?;
        let now = self.org.now();
        let subscription = Subscription::open(&mut self.bus.lock(), &first, now)?;
        let mut call = Call { pubsub: self, metadata, requests, subscription };
        // The headers wait for the first response, as those of a Java server do.
        let first = call.respond().await?;
        let Some(first) = first else { return Ok(Response::new(futures::stream::empty().boxed())) };
        let rest = futures::stream::try_unfold(call, |mut call| async move {
            Ok(call.respond().await?.map(|response| (response, call)))
        });
        Ok(Response::new(futures::stream::iter([Ok(first)]).chain(rest.into_stream()).boxed()))
    }
}

fn value<'a>(metadata: &'a MetadataMap, name: &str) -> &'a str {
    metadata.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

struct Subscribe(PubSub);

impl tonic::server::StreamingService<FetchRequest> for Subscribe {
    type Response = FetchResponse;
    type ResponseStream = Responses;
    type Future = futures::future::BoxFuture<'static, Result<Response<Responses>, Status>>;

    fn call(&mut self, request: Request<Streaming<FetchRequest>>) -> Self::Future {
        Box::pin(self.0.clone().subscribe(request))
    }
}

struct Call {
    pubsub: PubSub,
    metadata: MetadataMap,
    requests: Streaming<FetchRequest>,
    subscription: Subscription,
}

impl Call {
    /// `None` once either side has ended the call with no error.
    async fn respond(&mut self) -> Result<Option<FetchResponse>, Status> {
        let pubsub = &self.pubsub;
        // tonic gathers responses for as long as they are ready, and a client must get each as it is made.
        tokio::task::yield_now().await;
        loop {
            let (mut changed, now) = (pubsub.changed.subscribe(), pubsub.org.now());
            pubsub.authenticate(&self.metadata)?;
            let next = self.subscription.next(&mut pubsub.bus.lock(), now);
            let until = match next {
                Ok(Next::Send(response)) => return Ok(Some(response)),
                Ok(Next::NothingUntil(until)) => until,
                Err(Failure::CLOSED) => return Ok(None),
                Err(failure) => return Err(failure.into()),
            };
            tokio::select! {
                biased;
                request = self.requests.message() => match request? {
                    Some(request) => self.subscription.order(&mut pubsub.bus.lock(), &request)?,
                    None => return Ok(None),
                },
                _ = changed.changed() => {}
                () = async { (pubsub.pause)(until.duration_since(now).unsigned_abs()).await } => {}
            }
        }
    }
}
