//! Printing that does not panic when the reader has gone.

use std::fmt::Display;
use std::io::Write;

use tidemark_core::engine::FeedReport;

const WIDTH: usize = 100;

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

    /// Prints `text` after `lead`, with further lines indented to match.
    pub(crate) fn wrapped(self, lead: &str, text: &str) {
        let indent = " ".repeat(lead.chars().count());
        let lines = textwrap::wrap(
            text,
            textwrap::Options::new(WIDTH)
                .initial_indent(lead)
                .subsequent_indent(&indent)
                .word_splitter(textwrap::WordSplitter::NoHyphenation),
        );
        lines.iter().for_each(|line| self.line(line));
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
    let others = [(feed.quarantined, "quarantined"), (feed.dropped, "dropped"), (feed.sampled_out, "sampled out")];
    let others = others.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    format!("{} delivered{}", feed.delivered, others.collect::<String>())
}

pub(crate) fn error(message: impl Display) {
    Report::Stderr.line(format_args!("error: {message}"));
}

/// Prints rows in columns. The last column wraps.
pub(crate) fn table<const COLUMNS: usize>(rows: Vec<[String; COLUMNS]>) {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..COLUMNS - 1).map(width).collect();
    for row in &rows {
        let lead: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        Report::Stdout.wrapped(&lead, &row[COLUMNS - 1]);
    }
}

/// Keeps the end, which is the part of a key that differs.
pub(crate) fn shortened(text: &str, width: usize) -> String {
    match text.chars().count().checked_sub(width) {
        Some(excess @ 1..) => std::iter::once('…').chain(text.chars().skip(excess + 1)).collect(),
        _ => text.to_owned(),
    }
}

/// As one word of a shell command.
pub(crate) fn quoted(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:/".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}
