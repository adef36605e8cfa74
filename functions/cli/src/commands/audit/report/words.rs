//! Names, numbers and times as the page writes them.

use std::ops::Range;

use indicatif::HumanCount;
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use tidemark_core::model::inert;

/// Text from outside. It can neither hide a part of itself nor turn its neighbours around.
pub(super) fn foreign(text: &str) -> Markup {
    html! { bdi { (inert(text)) } }
}

/// One of our own texts, with a capital and a full stop, and with what is in backticks as code.
pub(super) fn sentence(text: &str) -> Markup {
    let mut characters = text.chars();
    let text =
        String::from_iter(characters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(characters));
    html! {
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
        "."
    }
}

/// A dash for what was not counted.
pub(super) fn figure(count: Option<u64>) -> String {
    count.map_or_else(|| "–".to_owned(), |count| HumanCount(count).to_string())
}

pub(super) fn amount(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// In its two largest units, rounded up to a minute.
pub(super) fn length(time: SignedDuration) -> String {
    let minutes = time.as_secs().unsigned_abs().div_ceil(60).max(1);
    let parts = [(minutes / 1440, "day"), (minutes / 60 % 24, "hour"), (minutes % 60, "minute")];
    let parts = parts.into_iter().skip_while(|(count, _)| *count == 0).take(2).filter(|(count, _)| *count > 0);
    Vec::from_iter(parts.map(|(count, unit)| amount(count, unit))).join(" ")
}

pub(super) fn second(time: Timestamp) -> String {
    time.strftime("%-d %b %Y, %H:%M:%S").to_string()
}

/// Whole days are named by the first and the last, and not by the midnight that ends them.
pub(super) fn period(&Range { start, end }: &Range<Timestamp>) -> String {
    let day = |time: Timestamp| time.strftime("%-d %b %Y").to_string();
    let clock = |time: Timestamp| time.strftime(if time.as_second() % 60 == 0 { "%H:%M" } else { "%H:%M:%S" });
    let is_midnight = |time: Timestamp| time.as_second() % 86_400 == 0 && time.subsec_nanosecond() == 0;
    let (first, last) = (day(start), day(end.checked_sub(SignedDuration::from_nanos(1)).unwrap_or(end)));
    match (is_midnight(start) && is_midnight(end) && start < end, first == last) {
        (true, true) => first,
        (true, false) => format!("{first} to {last} inclusive"),
        (false, true) if is_midnight(end) => format!("{first}, {} to 24:00", clock(start)),
        (false, true) => format!("{first}, {} to {}", clock(start), clock(end)),
        (false, false) => format!("{first}, {} to {}, {}", clock(start), day(end), clock(end)),
    }
}
