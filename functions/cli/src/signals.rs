//! SIGINT and SIGTERM: the first ends the run cleanly, the second at once.

use tidemark_core::engine::App;
use tokio::sync::oneshot;

use crate::output::Report;

pub(crate) async fn stoppable<T>(app: &App, work: impl Future<Output = T>) -> T {
    let first_signal = listen();
    let stop = async {
        if let Ok(signal) = first_signal
            && signal.await.is_ok()
        {
            Report::Stderr.line("Stopping: delivering and committing what was read. A second signal quits at once.");
            app.stop();
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        result = work => result,
        never = stop => never,
    }
}

/// On a thread of its own, since a full pipe on standard output blocks the one that works.
fn listen() -> std::io::Result<oneshot::Receiver<()>> {
    let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (tell, told) = oneshot::channel();
    let mut signals = {
        let _inside = executor.enter();
        Signals::from_now_on()?
    };
    std::thread::Builder::new().spawn(move || {
        executor.block_on(signals.next());
        _ = tell.send(());
        executor.block_on(signals.next());
        std::process::exit(130)
    })?;
    Ok(told)
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn from_now_on() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! { biased; _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn from_now_on() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
