//! Carries a process's requests to the stand-ins with no socket, and spoils some.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use futures::StreamExt;
use tidemark_core::model::TransportError;
use tidemark_core::net::{Body, Request, Response, Transport};
use tidemark_standins::loki::PUSH_PATH;
use tidemark_standins::{Ending, Framing, Reply, Service, Step};

use super::leaks;
use super::process::{Process, Role};
use super::stage::Target;

/// The stand-ins, by origin. The origins are only names: nothing listens there.
pub(super) type Services = BTreeMap<&'static str, Arc<dyn Service>>;

pub(super) const LOKI: &str = "http://127.0.0.1:3100";
pub(super) const OTLP: &str = "http://127.0.0.1:4318";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mishap {
    LostRequest,
    LostReply,
    Silence,
    Throttled,
    /// The wait is given as a time.
    ThrottledUntil,
    /// A 403 whose body alone says that it is a rate limit.
    Penalised,
    Unavailable,
    Slow,
    Trickle,
    Stalled,
    Cut,
    /// The body has no framing, so HTTP takes the cut for its end.
    CutUnseen,
    /// A server's warning comes before the JSON.
    Garbled,
    /// A proxy with no route to Loki answers an empty 200.
    NoRoute,
    /// Others have used up the tenant's streams.
    TooManyStreams,
    /// A 200 of OTLP's that reports rejected records.
    Rejected,
}

pub(super) struct Network {
    pub process: Arc<Process>,
    pub services: Arc<Services>,
    /// Unseen cuts and garbling count against a page or a file, and so lead to a skip where few failures are enough.
    pub spoils_pages: bool,
}

impl Network {
    fn mishap(&self, origin: &str) -> Option<Mishap> {
        use Mishap::*;
        let all = [LostRequest, LostReply, Silence, Throttled, Unavailable, Slow, Trickle, Stalled, Cut, CutUnseen];
        let (target, own): (_, &[_]) = match origin {
            LOKI => (Target::Loki, &[NoRoute, TooManyStreams]),
            OTLP => (Target::Loki, &[Rejected]),
            _ => (Target::Source, &[ThrottledUntil, Penalised, Garbled]),
        };
        let all = [&all, own].concat();
        let mishap = self.process.meets_a_fault(target).then(|| self.process.stage.pick(&all))?;
        Some(if matches!(mishap, CutUnseen | Garbled) && !self.spoils_pages { Cut } else { mishap })
    }

    fn exchange(&self, service: &dyn Service, request: Request, mishap: Option<Mishap>) -> Reply {
        let stage = &self.process.stage;
        let mut reply = match mishap {
            Some(Mishap::LostRequest) => Reply { ending: Ending::Lost, ..Reply::empty(500) },
            Some(Mishap::Unavailable) => Reply::text(stage.pick(&[502, 503, 504]), "try again later"),
            Some(Mishap::Throttled) => {
                Reply::text(429, "slow down").with_header("retry-after", stage.pick(&["0", "1", "5", "120"]))
            }
            Some(Mishap::ThrottledUntil) => {
                let time = stage.now() + stage.length(0..=120_000);
                Reply::text(429, "slow down").with_header("retry-after", &time.to_string())
            }
            Some(Mishap::Penalised) => Reply::text(403, r#"{"message":"You have exceeded a secondary rate limit."}"#),
            Some(Mishap::Rejected) => tidemark_standins::otlp::success(1, "it was not wanted"),
            Some(Mishap::NoRoute) => Reply::empty(200),
            Some(Mishap::TooManyStreams) => Reply::text(429, "Maximum active stream limit exceeded\n"),
            _ => service.handle(request),
        };
        let body = reply.body.to_bytes();
        let is_garbled = mishap == Some(Mishap::Garbled) && reply.status == 200 && body.starts_with(b"{");
        reply.body = if is_garbled { [b"Warning: ", &*body].concat().into() } else { body.into() };
        let length = reply.body.length();
        let somewhere = || stage.number(0..=length.saturating_sub(1));
        match mishap {
            Some(Mishap::LostReply) => reply.ending = Ending::Lost,
            Some(Mishap::Silence) => reply.ending = Ending::Silent,
            Some(Mishap::Slow) => reply.head_delay += stage.length(500..=20_000),
            Some(Mishap::Trickle) => {
                (reply.max_chunk, reply.chunk_delay) = (length as usize / 6 + 1, stage.length(100..=2000));
            }
            Some(Mishap::Stalled) if length > 0 => reply.ending = Ending::StallAfter(somewhere()),
            Some(Mishap::Cut) if length > 0 => reply.ending = Ending::CutAfter(somewhere()),
            Some(Mishap::CutUnseen) if length > 0 => {
                (reply.ending, reply.framing) = (Ending::CutAfter(somewhere()), Framing::CloseDelimited);
            }
            _ => {}
        }
        match reply.framing {
            Framing::ContentLength => reply.with_header("content-length", &length.to_string()),
            Framing::Chunked => reply.with_header("transfer-encoding", "chunked"),
            Framing::CloseDelimited => reply,
        }
    }
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, mut request: Request) -> Result<Response, TransportError> {
        let (process, stage) = (&self.process, &self.process.stage);
        let (uri, host) = (request.uri().clone(), request.uri().authority().expect("a host").to_string());
        request.headers_mut().insert("host", host.parse().expect("a header value"));
        let origin = format!("http://{host}");
        let one_way = 1..=stage.weather.lock().longest_delay.max(1);

        stage.pause(one_way.clone()).await;
        process.step().await;
        if origin == LOKI && uri.path() != PUSH_PATH {
            leaks::check(stage, "a query", || uri.to_string().into());
        } else if origin == LOKI {
            leaks::check(stage, "a push", || snap::raw::Decoder::new().decompress_vec(request.body()).expect("snappy"));
        }
        let mishap = self.mishap(&origin);
        stage.is_repairing.store(process.role == Role::Auditor, Relaxed);
        let reply = self.exchange(&*self.services[origin.as_str()], request, mishap);
        process.note(|| format!("{uri} -> {}, {} bytes, {mishap:?}", reply.status, reply.body.length()));
        process.step().await;
        stage.pause(one_way).await;

        let mut steps = reply.steps();
        loop {
            match steps.next() {
                Some(Step::Wait(length)) => tokio::time::sleep(length).await,
                Some(Step::Head) => break,
                Some(Step::Stall) => pending().await,
                _ => return Err(disconnected()),
            }
        }
        let mut response = Response::new(body(process.clone(), steps, reply.framing));
        (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
        Ok(response)
    }
}

fn body(process: Arc<Process>, steps: Box<dyn Iterator<Item = Step> + Send>, framing: Framing) -> Body {
    let pieces = futures::stream::unfold((process, steps), move |(process, mut steps)| async move {
        let piece = loop {
            match steps.next()? {
                Step::Wait(length) => tokio::time::sleep(length).await,
                Step::Data(bytes) => break Ok(bytes),
                Step::Disconnect if framing != Framing::CloseDelimited => break Err(disconnected()),
                Step::Stall => pending().await,
                Step::Head | Step::Disconnect | Step::Finish => return None,
            }
        };
        process.step().await;
        Some((piece, (process, steps)))
    });
    pieces.fuse().boxed()
}

fn disconnected() -> TransportError {
    TransportError::Broken("the connection dropped".to_owned())
}
