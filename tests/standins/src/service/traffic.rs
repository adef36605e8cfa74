//! The front of every stand-in: its fault hooks and its request log.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use bytes::Bytes;
use http::{HeaderMap, Method};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::clock::Clock;
use super::fault::Fault;
use super::reply::Reply;
use super::request::Request;

const LARGEST_LOGGED_BODY: usize = 8 * 1024;

/// A request that has been handled.
#[derive(Clone, Debug)]
pub struct LoggedRequest {
    /// When it was answered, by the stand-in's clock.
    pub at: Timestamp,
    /// The HTTP method.
    pub method: Method,
    /// The path, without the query.
    pub path: String,
    /// The decoded query parameters, in order.
    pub query: Vec<(String, String)>,
    /// The request's headers.
    pub headers: HeaderMap,
    /// The body, unless it was over 8 KiB.
    pub body: Option<Bytes>,
    /// The reply's status, whether or not the reply got through.
    pub status: u16,
}

/// A handle on an installed hook. Dropping it leaves the hook in place.
#[derive(Clone, Debug, Default)]
pub struct Hook {
    hits: Arc<AtomicU64>,
    removed: Arc<AtomicBool>,
}

impl Hook {
    /// How many faults the hook has caused.
    pub fn hits(&self) -> u64 {
        self.hits.load(Ordering::SeqCst)
    }

    /// Takes the hook out.
    pub fn remove(&self) {
        self.removed.store(true, Ordering::SeqCst);
    }
}

type Decide = Arc<dyn Fn(&Request) -> Option<Fault> + Send + Sync>;

/// The hooks and the log of one stand-in.
pub struct Traffic {
    clock: Clock,
    hooks: Mutex<Vec<(Hook, Decide)>>,
    log: Mutex<Vec<LoggedRequest>>,
}

impl Traffic {
    /// No hooks and an empty log. `clock` dates the replies.
    pub fn new(clock: Clock) -> Self {
        Self { clock, hooks: Mutex::default(), log: Mutex::default() }
    }

    /// Shows each request to `decide` before it is handled, with no lock held.
    ///
    /// Hooks are asked in the order that they were added. Their alterations add up, and the first to answer in the
    /// service's place hides the request from the rest.
    pub fn intercept(&self, decide: impl Fn(&Request) -> Option<Fault> + Send + Sync + 'static) -> Hook {
        let hook = Hook::default();
        self.hooks.lock().push((hook.clone(), Arc::new(decide)));
        hook
    }

    /// Spoils every matching request.
    pub fn fault_every(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static, fault: Fault) -> Hook {
        self.on_matches(1..=u64::MAX, matches, move || fault.clone())
    }

    /// Spoils the next `count` matching requests.
    pub fn fault_next(
        &self,
        count: u64,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        fault: Fault,
    ) -> Hook {
        self.on_matches(1..=count, matches, move || fault.clone())
    }

    /// Spoils the `nth` matching request from now, counting from 1.
    pub fn fault_nth(
        &self,
        nth: u64,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        fault: Fault,
    ) -> Hook {
        self.on_matches(nth..=nth, matches, move || fault.clone())
    }

    /// Runs `action` just before the `nth` matching request from now is handled, counting from 1.
    pub fn before_nth(
        &self,
        nth: u64,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        action: impl Fn() + Send + Sync + 'static,
    ) -> Hook {
        self.on_matches(nth..=nth, matches, move || {
            action();
            Fault::alter(|_| {})
        })
    }

    fn on_matches(
        &self,
        ordinals: RangeInclusive<u64>,
        matches: impl Fn(&Request) -> bool + Send + Sync + 'static,
        fault: impl Fn() -> Fault + Send + Sync + 'static,
    ) -> Hook {
        let next = AtomicU64::new(1);
        self.intercept(move |request| {
            (matches(request) && ordinals.contains(&next.fetch_add(1, Ordering::SeqCst))).then(&fault)
        })
    }

    /// Removes every hook.
    pub fn clear_faults(&self) {
        let hooks = std::mem::take(&mut *self.hooks.lock());
        drop(hooks);
    }

    /// Every request so far, in the order that they were answered, those that a hook answered included.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.log.lock().clone()
    }

    /// Empties the log.
    pub fn clear_requests(&self) {
        self.log.lock().clear();
    }

    /// Takes a request through the hooks and `respond`, dates the reply and logs the exchange.
    pub fn exchange(&self, request: Request, respond: impl FnOnce(&Request) -> Reply) -> Reply {
        let hooks = self.hooks.lock().clone();
        let mut answer = None;
        let mut changes = Vec::new();
        for (hook, decide) in hooks.iter().filter(|(hook, _)| !hook.removed.load(Ordering::SeqCst)) {
            let Some(fault) = decide(&request) else { continue };
            hook.hits.fetch_add(1, Ordering::SeqCst);
            match fault {
                Fault::Alter(change) => changes.push(change),
                Fault::Answer(reply) => {
                    answer = Some(*reply);
                    break;
                }
            }
        }
        let mut reply = answer.unwrap_or_else(|| respond(&request));
        let at = (self.clock)();
        if !reply.headers.contains_key("date") {
            reply = reply.with_header("date", &at.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string());
        }
        for change in changes {
            change(&mut reply);
        }
        let (head, body) = request.into_parts();
        self.log.lock().push(LoggedRequest {
            at,
            method: head.method,
            path: head.uri.path().to_owned(),
            query: url::form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes()).into_owned().collect(),
            headers: head.headers,
            body: (body.len() <= LARGEST_LOGGED_BODY).then(|| Bytes::copy_from_slice(&body)),
            status: reply.status.as_u16(),
        });
        reply
    }
}
