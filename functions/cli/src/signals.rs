//! SIGINT and SIGTERM: the first ends the run cleanly, the second at once.

use tidemark_core::engine::App;

use crate::output::Report;

pub(crate) async fn stoppable<T>(app: &App, work: impl Future<Output = T>) -> T {
    let mut signal = signals();
    let listen = async {
        signal().await;
        Report::Stderr.line("Stopping: delivering and committing what was read. A second signal quits at once.");
        app.stop();
        signal().await;
        std::process::exit(130)
    };
    tokio::select! {
        biased;
        result = work => result,
        never = listen => never,
    }
}

/// Listens from now on, and gives a way to wait for the next signal.
#[cfg(unix)]
fn signals() -> impl AsyncFnMut() {
    use tokio::signal::unix::{SignalKind, signal};
    let mut both = signal(SignalKind::interrupt()).ok().zip(signal(SignalKind::terminate()).ok());
    async move || match &mut both {
        Some((interrupt, terminate)) => {
            tokio::select! { biased; _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        }
        None => std::future::pending().await,
    }
}

#[cfg(not(unix))]
fn signals() -> impl AsyncFnMut() {
    async || {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}
