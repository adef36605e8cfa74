//! A progress bar for each running feed, when standard error is a terminal.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use tidemark_core::engine::{Observer, Progress};

use crate::output::shortened;

const WITH_TOTAL: &str = "{prefix:24!} [{bar:20}] {bytes}/{total_bytes}, {msg}, {eta} left";
const WITH_SHARE: &str = "{prefix:24!} [{bar:20}] {percent}%, {msg}, {eta} left";
const WITHOUT_TOTAL: &str = "{prefix:24!} {spinner} {msg}";

pub(crate) struct Bars {
    screen: MultiProgress,
    by_key: Mutex<BTreeMap<String, ProgressBar>>,
    is_off: AtomicBool,
}

impl Bars {
    pub(crate) fn new() -> Self {
        let screen = MultiProgress::new();
        Self { is_off: screen.is_hidden().into(), screen, by_key: Mutex::default() }
    }

    /// For when entries are printed to the same terminal.
    pub(crate) fn turn_off(&self) {
        self.is_off.store(true, Relaxed);
    }

    /// Writes above the bars.
    pub(crate) fn log_writer(&self) -> LogWriter {
        LogWriter(self.screen.clone())
    }
}

impl Observer for Bars {
    fn progressed(&self, key: &str, progress: Progress) {
        if self.is_off.load(Relaxed) || progress.records == 0 {
            return;
        }
        let total = progress.bytes.or(progress.seconds).filter(|(_, total)| *total > 0);
        let mut by_key = self.by_key.lock();
        let bar = by_key.entry(key.to_owned()).or_insert_with(|| {
            let with_total = if progress.bytes.is_some() { WITH_TOTAL } else { WITH_SHARE };
            let style = ProgressStyle::with_template(if total.is_some() { with_total } else { WITHOUT_TOTAL });
            let style = style.unwrap_or_else(|_| ProgressStyle::default_spinner()).progress_chars("=> ");
            self.screen.add(ProgressBar::no_length()).with_style(style).with_prefix(shortened(key, 24))
        });
        bar.set_message(format!("{} records", HumanCount(progress.records)));
        if let Some((done, total)) = total {
            bar.set_length(total.max(done));
            bar.set_position(done);
        }
        bar.tick();
    }

    fn finished(&self, key: &str) {
        if let Some(bar) = self.by_key.lock().remove(key) {
            bar.finish_and_clear();
        }
    }
}

pub(crate) struct LogWriter(MultiProgress);

impl Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.suspend(|| std::io::stderr().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
