//! Ways to spoil one exchange.

use std::sync::Arc;
use std::time::Duration;

use super::reply::{Ending, Framing, Reply};

/// What a hook does to a request.
#[derive(Clone)]
pub enum Fault {
    /// Give this reply instead: the request has no effect.
    Answer(Box<Reply>),
    /// Let the request take effect, then change its reply. The closure runs with no lock held.
    Alter(Arc<dyn Fn(&mut Reply) + Send + Sync>),
}

impl Fault {
    /// Answers `reply` instead.
    pub fn answer(reply: Reply) -> Self {
        Self::Answer(Box::new(reply))
    }

    /// Answers with this status and text instead.
    pub fn status(status: u16, text: &str) -> Self {
        Self::answer(Reply::text(status, text))
    }

    /// Drops the connection before the request takes effect.
    pub fn lose_request() -> Self {
        Self::answer(Reply { ending: Ending::Lost, ..Reply::empty(500) })
    }

    /// Handles the request, then lets `change` edit the reply.
    pub fn alter(change: impl Fn(&mut Reply) + Send + Sync + 'static) -> Self {
        Self::Alter(Arc::new(change))
    }

    /// Holds the reply back.
    pub fn delay(delay: Duration) -> Self {
        Self::alter(move |reply| reply.head_delay += delay)
    }

    /// Sends at most `bytes` at a time, `delay` apart.
    pub fn trickle(bytes: usize, delay: Duration) -> Self {
        Self::alter(move |reply| (reply.max_chunk, reply.chunk_delay) = (bytes, delay))
    }

    /// Marks the end of the body in another way.
    pub fn framing(framing: Framing) -> Self {
        Self::alter(move |reply| reply.framing = framing)
    }

    /// Drops the connection after this much of the body.
    pub fn cut_after(bytes: u64) -> Self {
        Self::alter(move |reply| reply.ending = Ending::CutAfter(bytes))
    }

    /// Falls silent after this much of the body.
    pub fn stall_after(bytes: u64) -> Self {
        Self::alter(move |reply| reply.ending = Ending::StallAfter(bytes))
    }

    /// Drops the connection with no reply, after the request took effect.
    pub fn lose_reply() -> Self {
        Self::alter(|reply| reply.ending = Ending::Lost)
    }

    /// Never replies, though the request took effect.
    pub fn never_reply() -> Self {
        Self::alter(|reply| reply.ending = Ending::Silent)
    }
}
