//! Everything that the engine takes from the outside world.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::time::{Clock, SystemClock};
use crate::model::{Scrubber, Secret};
use crate::net::{Network, Transport};

/// The clock, the HTTP transport and the randomness of one process. Clones share them.
#[derive(Clone)]
pub struct Runtime {
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) network: Arc<Network>,
    /// Takes the network's place.
    pub(crate) transport: Option<Arc<dyn Transport>>,
    random: Arc<Mutex<fastrand::Rng>>,
    pub(crate) scrubber: Arc<Scrubber>,
}

impl Runtime {
    /// The real clock and network.
    #[expect(clippy::disallowed_methods, reason = "the one place that draws a seed")]
    pub fn system() -> Self {
        use std::hash::BuildHasher;
        // Seeded by the operating system: two processes that start together must not share ids.
        let seed = std::hash::RandomState::new().hash_one(0);
        Self {
            clock: Arc::new(SystemClock),
            network: Arc::default(),
            transport: None,
            random: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))),
            scrubber: Arc::default(),
        }
    }

    pub fn with_clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    pub fn with_transport(self, transport: Arc<dyn Transport>) -> Self {
        Self { transport: Some(transport), ..self }
    }

    pub fn with_seed(self, seed: u64) -> Self {
        Self { random: Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))), ..self }
    }

    pub fn now(&self) -> jiff::Timestamp {
        self.clock.now()
    }

    pub(crate) fn unique_id(&self) -> String {
        format!("{:016x}", self.random.lock().u64(..))
    }

    pub(crate) fn random_fraction(&self) -> f64 {
        self.random.lock().f64()
    }

    pub(crate) fn hide(&self, secret: &Secret) {
        self.scrubber.learn(secret);
    }

    /// Outside text made fit for a log or a checkpoint: no secrets, one line, at most `limit` bytes.
    pub(crate) fn presentable(&self, text: &[u8], limit: usize) -> String {
        // Scrubbed before it is cut, or half a secret would slip through.
        let scrubbed = self.scrubber.for_show(text);
        let head = String::from_utf8_lossy(&scrubbed[..scrubbed.len().min(limit)]);
        let mut line = head.trim().replace(char::is_control, " ");
        if scrubbed.len() > limit {
            line.push('…');
        }
        line
    }
}
