//! Wording for messages, and how words from outside may be repeated.

use std::borrow::Cow;

/// Takes the place of a reply that may hold records, in an error.
pub const NOT_SHOWN: &str = "a text that is not shown, since it may hold what the transforms hide";

/// `1 page`, `2 pages`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Text that a terminal only shows: each control or bidi character becomes an escape. JSON keeps its meaning.
pub fn inert(text: &str) -> Cow<'_, str> {
    let is_active = |character: char| {
        character.is_control()
            || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    // Without an early exit, so that it is vectorised: every printed entry comes through here.
    if text.bytes().fold(true, |all, byte| all & (b' '..=b'~').contains(&byte)) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_active(character) {
            true => shown += &format!("\\u{:04x}", character as u32),
            false => shown.push(character),
        }
    }
    shown.into()
}

/// A server's own message, less each word that may be a record's Id, address or number.
pub fn without_values(message: &str) -> String {
    let is_between_words = |character: char| character.is_whitespace() || "\"'`,;=()[]{}<>".contains(character);
    let shown = |piece: &str| {
        let word = piece.trim_end_matches(is_between_words);
        let may_be_a_value = word.len() > 4 && word.contains(|it: char| it.is_ascii_digit() || it == '@');
        if may_be_a_value { format!("…{}", &piece[word.len()..]) } else { piece.to_owned() }
    };
    message.split_inclusive(is_between_words).map(shown).collect()
}
