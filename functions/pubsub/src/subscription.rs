//! An open Subscribe stream: its credits, and whether the server is really silent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use http_body_util::BodyExt;
use tidemark_core::model::time::TimeExt;
use tidemark_core::net::Http;
use tonic::Status;
use tonic::body::Body;
use tower::ServiceExt;

use crate::channel::Channel;
use crate::error::CallError;
use crate::messages::{ConsumerEvent, FetchRequest, FetchResponse};
use crate::replay_id::ReplayId;

/// For an answer that is due.
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

/// A wait is counted in parts, so that time in which another feed had the thread counts for one at most.
const PARTS_OF_A_WAIT: u32 = 10;
/// How long a response with no events must stay the last word to count as a keepalive, unless another follows.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) enum Answer {
    Events(Vec<ConsumerEvent>),
    Keepalive(Option<ReplayId>),
    Nothing,
}

/// Notes that bytes have come, since a large response may take longer to arrive than a quiet topic is given.
#[derive(Clone, Default)]
pub(crate) struct Arrivals(Arc<AtomicBool>);

impl Arrivals {
    pub(crate) fn on(&self, channel: Channel) -> Channel {
        let has_arrived = self.0.clone();
        Channel::new(channel.map_response(move |response: http::Response<Body>| {
            response.map(|body| Body::new(body.inspect_frame(move |_| has_arrived.store(true, Relaxed))))
        }))
    }

    fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

/// Dropping it ends the call.
pub(crate) struct Subscription {
    http: Http,
    orders: mpsc::UnboundedSender<FetchRequest>,
    responses: BoxStream<'static, Result<FetchResponse, Status>>,
    arrivals: Arrivals,
    /// How many events are kept on order.
    pub credits: usize,
    events_received: usize,
    is_closed: bool,
}

impl Subscription {
    pub(crate) fn new(
        http: Http,
        orders: mpsc::UnboundedSender<FetchRequest>,
        responses: BoxStream<'static, Result<FetchResponse, Status>>,
        arrivals: Arrivals,
        credits: usize,
    ) -> Self {
        Self { http, orders, responses, arrivals, credits, events_received: 0, is_closed: false }
    }

    /// [`Answer::Nothing`] if the server was silent for all of `patience`.
    pub(crate) async fn next(&mut self, patience: Duration) -> Result<Answer, CallError> {
        let Some(mut response) = self.response(patience).await? else { return Ok(Answer::Nothing) };
        let lingered = self.http.signing_time().plus(LINGER.min(patience));
        while response.events.is_empty() {
            let left = lingered.elapsed_since(self.http.signing_time());
            response = match if left.is_zero() { Ok(None) } else { self.response(left).await } {
                Ok(Some(later)) if later.events.is_empty() && self.had_credits(&later) => {
                    return Ok(self.keepalive(&later));
                }
                Ok(Some(later)) => later,
                Err(error) if !self.is_closed => return Err(error),
                Ok(None) | Err(_) => return Ok(self.keepalive(&response)),
            };
        }
        self.events_received += response.events.len();
        let num_requested = response.events.len().min(self.credits) as i32;
        // If the call has ended, the next response says why.
        self.orders.unbounded_send(FetchRequest { num_requested, ..FetchRequest::default() }).ok();
        Ok(Answer::Events(response.events))
    }

    fn keepalive(&self, response: &FetchResponse) -> Answer {
        if self.had_credits(response) {
            Answer::Keepalive(ReplayId::new(&response.latest_replay_id))
        } else {
            Answer::Nothing
        }
    }

    /// A server that is out of credits sends no events, however many it has.
    fn had_credits(&self, response: &FetchResponse) -> bool {
        response.pending_num_requested > 0 || self.events_received < self.credits
    }

    async fn response(&mut self, patience: Duration) -> Result<Option<FetchResponse>, CallError> {
        self.arrivals.take();
        let mut next = self.within(patience).await;
        let has_begun = self.arrivals.take();
        while next.is_none() && has_begun {
            next = self.within(PATIENCE).await;
            if !self.arrivals.take() {
                next.get_or_insert_with(|| Err(Status::deadline_exceeded("a response stopped half way")));
            }
        }
        next.transpose().map_err(|status| CallError::of(&self.http, &status))
    }

    async fn within(&mut self, patience: Duration) -> Option<Result<FetchResponse, Status>> {
        let mut waited = None;
        for _ in 0..PARTS_OF_A_WAIT {
            waited = self.http.within(patience / PARTS_OF_A_WAIT, self.responses.next()).await;
            if waited.is_some() {
                break;
            }
        }
        let next = waited.or_else(|| self.responses.next().now_or_never())?;
        self.is_closed = next.is_none();
        next.or_else(|| Some(Err(Status::unavailable("the server closed the subscription"))))
    }
}
