//! Tidemark's handler, run inside the test's own process.

use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use jiff::Timestamp;
use tidemark_core::config::Config;
use tidemark_core::engine::{App, Event, Reply};
use tidemark_core::model::Error;
use tidemark_core::net::Runtime;

/// In real time. A run that waits for a test clock which nobody moves would otherwise hang the suite.
const PATIENCE: Duration = Duration::from_secs(180);
const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// What one Lambda environment keeps between invocations.
pub(super) struct Function {
    app: App,
    executor: tokio::runtime::Runtime,
}

impl Function {
    pub(super) fn new(runtime: Runtime) -> Rc<Self> {
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("an executor");
        Rc::new(Self { app: tidemark::app(runtime), executor })
    }

    #[track_caller]
    pub(super) fn call<T>(&self, work: impl AsyncFnOnce(&App) -> T) -> T {
        self.executor.block_on(async { tokio::time::timeout(PATIENCE, work(&self.app)).await }).expect("the call hangs")
    }
}

/// A run that is frozen except while one of its methods drives it.
#[must_use = "a run does nothing until it is driven"]
pub struct Running {
    run: LocalBoxFuture<'static, Result<Reply, Error>>,
    function: Rc<Function>,
}

impl Running {
    pub(super) fn new(function: Rc<Function>, config: Config, event: Event, deadline: Timestamp) -> Self {
        let shared = function.clone();
        Self { run: Box::pin(async move { shared.app.run(&config, &event, deadline).await }), function }
    }

    /// Drives the run until `condition` holds, which must be before it ends.
    #[track_caller]
    pub fn until(mut self, condition: impl Fn() -> bool) -> Self {
        let started = Instant::now();
        while !condition() {
            assert!(started.elapsed() < PATIENCE, "the run never got as far as the test waits for");
            if let Some(result) = self.drive(BETWEEN_LOOKS) {
                panic!("the run ended before it got as far as the test waits for: {result:?}");
            }
        }
        self
    }

    #[track_caller]
    pub fn finish(self) -> Reply {
        self.try_finish().expect("the invocation failed")
    }

    #[track_caller]
    pub fn try_finish(mut self) -> Result<Reply, Error> {
        self.drive(PATIENCE).expect("the run hangs")
    }

    /// Ends the run where it stands, with no chance to write.
    pub fn kill(self) {}

    fn drive(&mut self, limit: Duration) -> Option<Result<Reply, Error>> {
        self.function.executor.block_on(async { tokio::time::timeout(limit, &mut self.run).await.ok() })
    }
}
