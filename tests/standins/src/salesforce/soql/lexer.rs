//! SOQL text to tokens.

use std::iter::{self, Peekable};
use std::str::Chars;

use super::{Literal, Operator, Piece};
use crate::salesforce::error::ApiError;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Word,
    Literal(Literal),
    Operator(Operator),
    Punctuation,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub kind: Kind,
    pub text: String,
}

pub(super) fn unexpected(text: &str) -> ApiError {
    ApiError::malformed(format!("unexpected token: '{text}'"))
}

/// The last token is always [`Kind::End`].
pub(super) fn tokenize(soql: &str) -> Result<Vec<Token>, ApiError> {
    let mut input = soql.chars().peekable();
    let mut tokens = Vec::new();
    while let Some(first) = input.next() {
        let mut run = |continues: fn(&char) -> bool| -> String {
            iter::once(first).chain(iter::from_fn(|| input.next_if(continues))).collect()
        };
        tokens.push(match first {
            ' ' | '\t' | '\r' | '\n' => continue,
            '(' | ')' | ',' => Token { kind: Kind::Punctuation, text: first.into() },
            '=' | '!' | '<' | '>' => operator(run(|c| "=<>".contains(*c)))?,
            'a'..='z' | 'A'..='Z' => word(run(|c| c.is_ascii_alphanumeric() || "_.".contains(*c))),
            '0'..='9' | '-' | '+' => number_or_time(run(|c| c.is_ascii_alphanumeric() || ".:+-".contains(*c)))?,
            '\'' => string(&mut input)?,
            _ => return Err(unexpected(&first.to_string())),
        });
    }
    tokens.push(Token { kind: Kind::End, text: "<EOF>".into() });
    Ok(tokens)
}

fn operator(text: String) -> Result<Token, ApiError> {
    let operator = match text.as_str() {
        "=" => Operator::Equal,
        "!=" | "<>" => Operator::NotEqual,
        "<" => Operator::Less,
        "<=" => Operator::LessOrEqual,
        ">" => Operator::Greater,
        ">=" => Operator::GreaterOrEqual,
        _ => return Err(unexpected(&text)),
    };
    Ok(Token { kind: Kind::Operator(operator), text })
}

fn word(text: String) -> Token {
    let kind = match text.to_ascii_lowercase().as_str() {
        "null" => Kind::Literal(Literal::Null),
        "true" => Kind::Literal(Literal::Boolean(true)),
        "false" => Kind::Literal(Literal::Boolean(false)),
        _ => Kind::Word,
    };
    Token { kind, text }
}

fn number_or_time(text: String) -> Result<Token, ApiError> {
    let shape: String = text.chars().map(|c| if c.is_ascii_digit() { '9' } else { c }).collect();
    let literal = match shape.strip_prefix("9999-99-99T99:99:99") {
        Some(tail) => {
            let zone = [".999", ".99", ".9"].iter().find_map(|fraction| tail.strip_prefix(fraction)).unwrap_or(tail);
            // The `+0000` of Salesforce's own replies is not among the forms that it reads.
            let readable = matches!(zone, "Z" | "+99:99" | "-99:99") && ("1700".."4001").contains(&&text[..4]);
            text.parse().ok().filter(|_| readable).map(Literal::DateTime)
        }
        None => text.parse().ok().filter(|_| !shape.contains(char::is_alphabetic)).map(Literal::Number),
    };
    Ok(Token { kind: Kind::Literal(literal.ok_or_else(|| unexpected(&text))?), text })
}

fn string(input: &mut Peekable<Chars>) -> Result<Token, ApiError> {
    let unterminated = || ApiError::malformed("mismatched character '<EOF>' expecting '''");
    let mut pieces = Vec::new();
    loop {
        pieces.push(match input.next().ok_or_else(unterminated)? {
            '\'' => break,
            '\n' | '\r' => return Err(ApiError::malformed("mismatched character '\\n' expecting '''")),
            '\\' => Piece { character: unescape(input.next().ok_or_else(unterminated)?)?, escaped: true },
            character => Piece { character, escaped: false },
        });
    }
    let text = pieces.iter().map(|piece| piece.character).collect();
    Ok(Token { kind: Kind::Literal(Literal::Text(pieces)), text })
}

fn unescape(code: char) -> Result<char, ApiError> {
    match code.to_ascii_lowercase() {
        'n' => Ok('\n'),
        'r' => Ok('\r'),
        't' => Ok('\t'),
        'b' => Ok('\u{8}'),
        'f' => Ok('\u{c}'),
        '"' | '\'' | '\\' | '_' | '%' => Ok(code),
        _ => Err(ApiError::malformed(format!("Invalid string literal. Illegal character sequence '\\{code}'"))),
    }
}
