//! Printing that does not panic when the reader has gone, and that lets no text from outside steer the terminal.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use textwrap::core::display_width;
use tidemark_core::engine::FeedReport;
use tidemark_core::model::inert;

const WIDTH: usize = 100;
/// However long its lead, a wrapped text gets this much room.
const NARROWEST: usize = 14;

/// Where a command's result goes.
#[derive(Clone, Copy)]
pub(crate) enum Report {
    Stdout,
    /// Standard output is carrying entries.
    Stderr,
}

impl Report {
    /// Exactly one line, whatever `text` holds.
    pub(crate) fn line(self, text: impl Display) {
        let text = text.to_string();
        let _ = match self {
            Self::Stdout => writeln!(std::io::stdout(), "{}", inert(&text)),
            Self::Stderr => writeln!(std::io::stderr(), "{}", inert(&text)),
        };
    }

    pub(crate) fn blank(self) {
        self.line("");
    }

    /// Prints `text` after `lead`, with further lines indented to match.
    pub(crate) fn wrapped(self, lead: &str, text: &str) {
        let (lead, text) = (inert(lead), inert(text));
        let indent = " ".repeat(display_width(&lead));
        let options = textwrap::Options::new(WIDTH.max(indent.len() + NARROWEST))
            .initial_indent(&lead)
            .subsequent_indent(&indent)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::wrap(&text, options).iter().for_each(|line| self.line(line.trim_end()));
    }

    /// A command to copy, continued over lines as a shell takes it.
    pub(crate) fn command(self, words: &str) {
        let options = textwrap::Options::new(WIDTH - 2).initial_indent("    tidemark ").subsequent_indent("      ");
        let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        // Inside quotes, a break would become part of the word.
        let has_quoted_space = words.split('\'').skip(1).step_by(2).any(|quoted| quoted.contains(' '));
        let lines = textwrap::wrap(words, if has_quoted_space { options.width(usize::MAX) } else { options });
        for (number, line) in (1..).zip(&lines) {
            self.line(format_args!("{line}{}", if number < lines.len() { " \\" } else { "" }));
        }
    }

    pub(crate) fn json(self, value: &impl serde::Serialize) {
        match serde_json::to_string(value) {
            Ok(text) => self.line(text),
            Err(cause) => error(cause),
        }
    }

    /// The keys take at least `width`, so that the rows of several calls line up.
    pub(crate) fn feeds(self, feeds: &[FeedReport], width: usize) {
        let width = feeds.iter().map(|feed| width_of(&feed.key)).fold(width, usize::max);
        for feed in feeds {
            self.line(format_args!("{}  {:11}  {}", padded(&feed.key, width), feed.outcome.as_str(), counts(feed)));
            if let Some(error) = &feed.error {
                self.line(format_args!("  {error}"));
            }
            feed.owed_because.iter().for_each(|why| self.line(format_args!("  owed: {why}")));
        }
    }
}

/// Bytes that a file or a pipe must get as they are. A terminal gets them as text.
pub(crate) fn verbatim(bytes: &[u8]) {
    match std::io::stdout().is_terminal() {
        true => String::from_utf8_lossy(bytes).lines().for_each(|line| Report::Stdout.line(line)),
        false => _ = std::io::stdout().write_all(bytes),
    }
}

pub(crate) fn pretty(value: &serde_json::Value) {
    format!("{value:#}").lines().for_each(|line| Report::Stdout.line(line));
}

pub(crate) fn counts(feed: &FeedReport) -> String {
    let others = [
        (feed.quarantined, "quarantined"),
        (feed.dropped, "dropped"),
        (feed.sampled_out, "sampled out"),
        (feed.too_old, "too old for Loki"),
        (feed.forwarded, "forwarded"),
        (feed.owed, "owed"),
    ];
    let others = others.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
    format!("{} delivered{}", feed.delivered, others.collect::<String>())
}

pub(crate) fn error(message: impl Display) {
    Report::Stderr.line(format_args!("error: {message}"));
}

/// Prints rows in columns. The last column wraps.
pub(crate) fn table<const COLUMNS: usize>(rows: Vec<[String; COLUMNS]>) {
    table_with_notes(rows.into_iter().map(|row| (row, Vec::new())).collect());
}

/// The same, with paragraphs under each row.
pub(crate) fn table_with_notes<const COLUMNS: usize>(rows: Vec<([String; COLUMNS], Vec<String>)>) {
    let width = |column: usize| rows.iter().map(|(row, _)| width_of(&row[column])).max().unwrap_or(0);
    let widths: Vec<usize> = (0..COLUMNS - 1).map(width).collect();
    for (row, notes) in &rows {
        let lead: String = row.iter().zip(&widths).map(|(cell, width)| padded(cell, width + 2)).collect();
        Report::Stdout.wrapped(&lead, &row[COLUMNS - 1]);
        notes.iter().for_each(|note| Report::Stdout.wrapped("  ", note));
    }
}

/// In a terminal's cells, once it is printed.
pub(crate) fn width_of(text: &str) -> usize {
    display_width(&inert(text))
}

fn padded(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(width_of(text))))
}

/// Keeps the end, which is the part of a key that differs.
pub(crate) fn shortened(text: &str, width: usize) -> String {
    let text = inert(text);
    match text.chars().count().checked_sub(width) {
        Some(excess @ 1..) => std::iter::once('…').chain(text.chars().skip(excess + 1)).collect(),
        _ => text.into_owned(),
    }
}

/// As one word of a shell command.
pub(crate) fn quoted(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:/".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', "'\\''")) }
}
