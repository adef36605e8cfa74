//! A reply as data: what to send, how slowly, and how it goes wrong.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, iter};

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::{HeaderMap, HeaderValue, StatusCode};

/// A body's bytes, made as they are asked for.
pub type Chunks = Box<dyn Iterator<Item = Bytes> + Send>;

/// Content that is cheap to clone and can be read any number of times.
#[derive(Clone)]
pub enum Body {
    /// Held in memory.
    Bytes(Bytes),
    /// Made on demand, so that its size costs no memory.
    Generated {
        /// The total size, where that is known without generating it.
        length: Option<u64>,
        /// Starts a new pass, which must give the same bytes each time.
        open: Arc<dyn Fn() -> Chunks + Send + Sync>,
    },
}

impl Body {
    /// A body that `open` generates afresh for each reader.
    pub fn generated<I>(length: Option<u64>, open: impl Fn() -> I + Send + Sync + 'static) -> Self
    where
        I: Iterator<Item = Bytes> + Send + 'static,
    {
        Self::Generated { length, open: Arc::new(move || Box::new(open())) }
    }

    /// A new pass over the content.
    pub fn chunks(&self) -> Chunks {
        match self {
            Self::Bytes(bytes) => Box::new(iter::once(bytes.clone())),
            Self::Generated { open, .. } => open(),
        }
    }

    /// The size in bytes. It costs a whole pass if the generator did not state it.
    pub fn length(&self) -> u64 {
        match self {
            Self::Generated { length: Some(length), .. } => *length,
            _ => self.chunks().map(|chunk| chunk.len() as u64).sum(),
        }
    }

    /// The whole content, in memory.
    pub fn to_bytes(&self) -> Bytes {
        match self {
            Self::Bytes(bytes) => bytes.clone(),
            Self::Generated { open, .. } => open().collect::<Vec<_>>().concat().into(),
        }
    }

    /// The same content, compressed as it is read.
    pub fn gzipped(&self) -> Self {
        let plain = self.clone();
        Self::generated(None, move || {
            let mut chunks = plain.chunks();
            let mut encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
            iter::from_fn(move || {
                let Some(chunk) = chunks.next() else {
                    return Some(encoder.take()?.finish().expect("writing to memory").into());
                };
                let encoder = encoder.as_mut()?;
                encoder.write_all(&chunk).expect("writing to memory");
                Some(std::mem::take(encoder.get_mut()).into())
            })
        })
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "Bytes({:?})", bytes.slice(..bytes.len().min(1024))),
            Self::Generated { length, .. } => write!(f, "Generated({length:?})"),
        }
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<&str> for Body {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// How the client is told where the body ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// By `Content-Length`.
    ContentLength,
    /// By `Transfer-Encoding: chunked`.
    Chunked,
    /// By closing the connection, so that HTTP cannot tell a cut body from a whole one.
    CloseDelimited,
}

/// How far a reply gets. Byte counts are of the body as sent, after any compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// All of it arrives.
    Complete,
    /// The connection drops after this many bytes.
    CutAfter(u64),
    /// Nothing more comes after this many bytes, and the connection stays open.
    StallAfter(u64),
    /// The connection drops before the head.
    Lost,
    /// The head never comes, and the connection stays open.
    Silent,
}

/// One thing for a transport to do. The last step is always `Finish`, `Disconnect` or `Stall`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Let this much time pass.
    Wait(Duration),
    /// Send the status and headers.
    Head,
    /// Send part of the body, never an empty one.
    Data(Bytes),
    /// End the body properly.
    Finish,
    /// Drop the connection.
    Disconnect,
    /// Do nothing, for ever.
    Stall,
}

/// What a service answers.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The HTTP status.
    pub status: StatusCode,
    /// Every header but those of `framing`, which the transport adds.
    pub headers: HeaderMap,
    /// The content.
    pub body: Body,
    /// The wait before the head.
    pub head_delay: Duration,
    /// The wait between chunks.
    pub chunk_delay: Duration,
    /// Larger chunks of the body are split to this size.
    pub max_chunk: usize,
    /// How the end of the body is marked.
    pub framing: Framing,
    /// How far the reply gets.
    pub ending: Ending,
}

impl Reply {
    /// A prompt, complete reply with no body.
    pub fn empty(status: u16) -> Self {
        Self {
            status: StatusCode::from_u16(status).expect("a three-digit status"),
            headers: HeaderMap::new(),
            body: Bytes::new().into(),
            head_delay: Duration::ZERO,
            chunk_delay: Duration::ZERO,
            max_chunk: 64 * 1024,
            framing: Framing::ContentLength,
            ending: Ending::Complete,
        }
    }

    /// A prompt, complete reply.
    pub fn new(status: u16, content_type: &str, body: impl Into<Body>) -> Self {
        Self { body: body.into(), ..Self::empty(status) }.with_header("content-type", content_type)
    }

    /// A plain-text reply.
    pub fn text(status: u16, text: impl Into<Body>) -> Self {
        Self::new(status, "text/plain; charset=utf-8", text)
    }

    /// A JSON reply.
    pub fn json(status: u16, value: &serde_json::Value) -> Self {
        Self::new(status, "application/json;charset=UTF-8", value.to_string())
    }

    /// Sets a header, replacing any of that name.
    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        let name: http::HeaderName = name.parse().expect("a valid header name");
        self.headers.insert(name, HeaderValue::from_str(value).expect("a valid header value"));
        self
    }

    /// The whole body as text, whatever `ending` says.
    pub fn body_text(&self) -> String {
        String::from_utf8_lossy(&self.body.to_bytes()).into_owned()
    }

    /// The script of this reply. Every transport plays it, so that all of them misbehave alike.
    pub fn steps(&self) -> Box<dyn Iterator<Item = Step> + Send> {
        let opening = wait(self.head_delay).into_iter();
        let (limit, last) = match self.ending {
            Ending::Lost => return Box::new(opening.chain([Step::Disconnect])),
            Ending::Silent => return Box::new(opening.chain([Step::Stall])),
            Ending::Complete => (u64::MAX, Step::Finish),
            Ending::CutAfter(bytes) => (bytes, Step::Disconnect),
            Ending::StallAfter(bytes) => (bytes, Step::Stall),
        };
        let delay = self.chunk_delay;
        let data = pieces(self.body.chunks(), self.max_chunk.max(1), limit)
            .enumerate()
            .flat_map(move |(index, piece)| wait(delay).filter(|_| index > 0).into_iter().chain([Step::Data(piece)]));
        Box::new(opening.chain([Step::Head]).chain(data).chain([last]))
    }
}

fn wait(delay: Duration) -> Option<Step> {
    (!delay.is_zero()).then_some(Step::Wait(delay))
}

fn pieces(mut chunks: Chunks, max_size: usize, mut left: u64) -> impl Iterator<Item = Bytes> + Send {
    let mut pending = Bytes::new();
    iter::from_fn(move || {
        if left == 0 {
            return None;
        }
        while pending.is_empty() {
            pending = chunks.next()?;
        }
        let size = left.min(pending.len().min(max_size) as u64);
        left -= size;
        Some(pending.split_to(size as usize))
    })
}
