//! Printing that does not panic when the reader has gone.

use std::fmt::Display;
use std::io::Write;

use tidemark_core::FeedReport;

/// Where a command's result goes.
#[derive(Clone, Copy)]
pub(crate) enum Report {
    Stdout,
    /// Standard output is carrying entries.
    Stderr,
}

impl Report {
    pub(crate) fn line(self, text: impl Display) {
        let _ = match self {
            Self::Stdout => writeln!(std::io::stdout(), "{text}"),
            Self::Stderr => writeln!(std::io::stderr(), "{text}"),
        };
    }

    pub(crate) fn json(self, value: &impl serde::Serialize) {
        match serde_json::to_string(value) {
            Ok(text) => self.line(text),
            Err(cause) => error(cause),
        }
    }

    pub(crate) fn feeds(self, feeds: &[FeedReport]) {
        let width = feeds.iter().map(|feed| feed.key.chars().count()).max().unwrap_or(0);
        for feed in feeds {
            self.line(format_args!("{:width$}  {:11}  {}", feed.key, feed.outcome.as_str(), counts(feed)));
            if let Some(error) = &feed.error {
                self.line(format_args!("  {error}"));
            }
        }
    }
}

pub(crate) fn counts(feed: &FeedReport) -> String {
    match feed.quarantined {
        0 => format!("{} delivered", feed.delivered),
        quarantined => format!("{} delivered, {quarantined} quarantined", feed.delivered),
    }
}

pub(crate) fn error(message: impl Display) {
    Report::Stderr.line(format_args!("error: {message}"));
}
