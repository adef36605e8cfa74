//! Repeats a call to the storage while its failure may pass. Every such call is safe to repeat.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::time::TimeExt;
use crate::model::{Setback, StorageError};
use crate::net::Runtime;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
/// Short, so that a run of a few seconds still has a try just before its end.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const A_WHILE: Duration = Duration::from_secs(20);

/// Starts no further try after `limit`.
pub(crate) async fn keep_trying<T, F: Future<Output = Result<T, StorageError>>>(
    runtime: &Runtime,
    limit: Timestamp,
    call: impl Fn() -> F,
) -> Result<T, StorageError> {
    let (started, mut ceiling) = (runtime.now(), FIRST_PAUSE);
    loop {
        let error = match call().await {
            Err(error) if error.setback != Setback::Lasting => error,
            result => return result,
        };
        let pause = ceiling.mul_f64(0.5 + runtime.random_fraction() / 2.0);
        if runtime.now().plus(pause) >= limit.min(started.plus(patience(error.setback))) {
            return Err(error);
        }
        tracing::debug!(%error, "trying the storage again");
        runtime.clock.sleep(pause).await;
        ceiling = (ceiling * 2).min(LONGEST_PAUSE);
    }
}

/// For a caller that has no deadline.
pub(crate) async fn keep_trying_a_while<T, F: Future<Output = Result<T, StorageError>>>(
    runtime: &Runtime,
    call: impl Fn() -> F,
) -> Result<T, StorageError> {
    keep_trying(runtime, runtime.now().plus(A_WHILE), call).await
}

fn patience(setback: Setback) -> Duration {
    match setback {
        Setback::Lasting | Setback::TooLarge => Duration::ZERO,
        Setback::Unreachable => Duration::from_secs(2),
        Setback::Locked => Duration::from_secs(5),
        Setback::Outage => Duration::from_secs(30),
        Setback::Throttled => Duration::MAX,
    }
}
