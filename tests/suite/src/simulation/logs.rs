//! Takes what one seed logs, at every level, for the trace and the check for leaks.

use std::io::{self, Write};
use std::sync::{Arc, LazyLock};

use tracing::subscriber::{DefaultGuard, NoSubscriber};
use tracing::{Dispatch, Level};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::leaks;
use super::stage::Stage;

/// While `tracing` knows of just one subscriber, a line that another thread meets first is turned off for all.
static SECOND_SUBSCRIBER: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(NoSubscriber::new()));

/// Captures this thread's lines until the guard is dropped.
pub(super) fn capture(stage: &Arc<Stage>) -> DefaultGuard {
    LazyLock::force(&SECOND_SUBSCRIBER);
    let stage = stage.clone();
    let lines =
        tracing_subscriber::fmt::layer().without_time().with_ansi(false).with_writer(move || Line(stage.clone()));
    let ours =
        Targets::new().with_default(Level::ERROR).with_targets([("tidemark", Level::TRACE), ("report", Level::TRACE)]);
    tracing::subscriber::set_default(tracing_subscriber::registry().with(lines).with(ours))
}

/// Is given each line in one piece.
struct Line(Arc<Stage>);

impl Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.note(|| format!("log {}", String::from_utf8_lossy(line).trim()));
        leaks::check(&self.0, "a log line", || line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
