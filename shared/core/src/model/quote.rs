//! What an error may repeat of a server's words, where transforms hide values.

/// Takes the place of a reply that may hold records, in an error.
pub const NOT_SHOWN: &str = "a text that is not shown, since it may hold what the transforms hide";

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
