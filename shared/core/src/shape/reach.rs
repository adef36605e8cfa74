//! Whether a second occurrence of a hidden value is a copy of it, or only chance.

use jiff::civil::DateTime;

/// They say nothing about anybody, and many fields have them.
const COMMON_WORDS: &str = "true false null none nil yes off n/a nan undefined unknown other default standard success \
    succeeded failure failed error warn warning info debug allow deny active enabled disabled get put post patch delete \
    http https api app web user users admin system name email type data value status";
/// The last word of a field that says what sort of record this is, or measures it.
const KINDS: &str = "type kind category class action event operation method status result outcome level severity \
    version time timestamp size count bytes duration";
/// The last word of a field whose number is a time.
const MOMENTS: &str = "at on ts date epoch ms millis seconds create created updated modified published";

/// Where a hidden value is replaced, beyond its own field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Nowhere,
    /// Not in a field that [`names_a_kind`].
    OutsideKinds,
    Everywhere,
}

/// For a value that a transform rewrites, and so was meant.
pub(super) fn of_target(value: &str) -> Reach {
    if is_telling(value, 4) { Reach::Everywhere } else { Reach::Nowhere }
}

/// For a value that is dropped, or goes with its object. Fields are also dropped because they repeat others.
pub(super) fn of_bystander(value: &str, field: &str) -> Reach {
    let is_kind = names_a_kind(field) && !value.contains('@');
    if !is_telling(value, 5) || is_time(value, field) || is_kind && (is_wordy(value) || value.parse::<f64>().is_ok()) {
        Reach::Nowhere
    } else if is_kind || is_wordy(value) {
        Reach::OutsideKinds
    } else {
        Reach::Everywhere
    }
}

/// Whether it could be the name of a field or of a type.
pub(super) fn is_wordy(value: &str) -> bool {
    value.chars().all(|c| c.is_alphabetic() || "._- ".contains(c))
}

pub(super) fn names_a_kind(field: &str) -> bool {
    ends_in_one_of(KINDS, field)
}

fn ends_in_one_of(words: &str, field: &str) -> bool {
    let starts_a_word = |at: usize| {
        let (before, first) = (field[..at].chars().next_back(), field[at..].chars().next());
        before.is_none_or(|c| !c.is_alphabetic() || c.is_lowercase() && first.is_some_and(char::is_uppercase))
    };
    words.split(' ').any(|word| {
        let at = field.len().saturating_sub(word.len());
        field.get(at..).is_some_and(|end| end.eq_ignore_ascii_case(word)) && starts_a_word(at)
    })
}

fn is_telling(value: &str, fewest_digits: usize) -> bool {
    let number = value.strip_prefix('-').unwrap_or(value).replacen('.', "", 1);
    if number.bytes().all(|byte| byte.is_ascii_digit()) {
        let is_year = value.len() == 4 && ("1900".."2100").contains(&value);
        let is_round = number.trim_matches('0').len() < if number.len() < 6 { 2 } else { 1 };
        return number.len() >= fewest_digits && !is_year && !is_round;
    }
    value.chars().filter(|c| c.is_alphanumeric()).map(char::len_utf8).sum::<usize>() >= 3
        && !COMMON_WORDS.split(' ').any(|common| common.eq_ignore_ascii_case(value))
}

/// With a time of day: a date alone may be a birthday. Ten digits may be a phone's number, so the field must say.
fn is_time(value: &str, field: &str) -> bool {
    let whole = value.split('.').next().unwrap_or_default();
    match whole.len() {
        _ if !whole.bytes().all(|byte| byte.is_ascii_digit()) => {
            value.get(..16).is_some_and(|start| start.parse::<DateTime>().is_ok())
        }
        13 if ("17".."20").contains(&whole) => true,
        10 | 13 | 14 | 16 | 19 => ends_in_one_of(MOMENTS, field),
        _ => false,
    }
}
