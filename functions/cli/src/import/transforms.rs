//! One transform. It is never left out: what cannot be converted makes the new config invalid.

use serde_json::{Value, json};

use super::block::Block;
use super::sources::set_list;

pub(super) fn convert(mut old: Block<'_>, salt: Option<&Value>) -> Result<Value, String> {
    let action = old.decided("action")?.ok_or_else(|| old.error("action", "this is missing; add it"))?;
    let mut new = json!({"action": action});
    old.carry("name", &mut new, "name");
    if action != "drop_row" {
        set_list(&mut new, "fields", old.list("fields"));
    }
    match (action.as_str(), salt) {
        ("hash", Some(salt)) => new["salt"] = salt.clone(),
        ("hash", None) => {
            old.note("action", "with no `transform_salt` the hash stays unsalted, so that its pseudonyms are the same");
            new["unsalted"] = json!(true);
        }
        ("drop_row", _) => {
            old.carry("match", &mut new, "match");
            let globs = new.get("match").and_then(Value::as_object).into_iter().flatten();
            for (field, _) in globs.filter(|(_, glob)| glob.as_str().is_some_and(|glob| glob.contains('['))) {
                let why = "only `*` and `?` are special in a glob, so `[` now stands for itself; use one rule for each";
                old.note(&format!("match.{field}"), why);
            }
        }
        ("regex_replace", _) => {
            if let Some(python) = old.take("pattern") {
                new["pattern"] = python.as_str().map(pattern).map_or(python, Value::from);
            }
            let python = old.take("replacement").unwrap_or("".into());
            new["replacement"] = python.as_str().map(replacement).map_or(python, Value::from);
        }
        _ => {}
    }
    Ok(new)
}

/// Changes the escapes that the two dialects both know, but read differently.
fn pattern(python: &str) -> String {
    let (mut rust, mut rest) = (String::new(), python.chars());
    while let Some(next) = rest.next() {
        match (next, if next == '\\' { rest.next() } else { None }) {
            (_, Some('Z')) => rust.push_str(r"\z"),
            (_, Some(bracket @ ('<' | '>'))) => rust.push(bracket),
            (next, escaped) => rust.extend([next].into_iter().chain(escaped)),
        }
    }
    rust
}

/// From `\1` and `\g<name>` to `${1}` and `$${name}`. A `${VAR}` stays a reference.
fn replacement(python: &str) -> String {
    let (mut rust, mut rest) = (String::new(), python);
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        if let Some((group, after)) = group_at(rest) {
            // The config reads `$${` as `${`, and any other `${name}` as a reference.
            let needs_escape = rust.ends_with('$') || !group.starts_with(|first: char| first.is_ascii_digit());
            rust += &format!("{}${{{group}}}", if needs_escape { "$" } else { "" });
            rest = after;
            continue;
        }
        let (text, taken) = match (first, after.chars().next()) {
            ('\\', Some('\\')) => ("\\", 2),
            ('\\', Some('n')) => ("\n", 2),
            ('\\', Some('r')) => ("\r", 2),
            ('\\', Some('t')) => ("\t", 2),
            ('$', Some('{')) if is_variable(&after[1..]) => ("$", 1),
            ('$', Some('{')) => ("$$$", 1),
            ('$', _) => ("$$", 1),
            _ => (&rest[..first.len_utf8()], first.len_utf8()),
        };
        rust += text;
        rest = &rest[taken..];
    }
    rust
}

/// The group that `text` begins with, and what follows it.
fn group_at(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('\\')?;
    if let Some(named) = text.strip_prefix("g<") {
        return named.split_once('>');
    }
    let digits = text.bytes().take(2).take_while(u8::is_ascii_digit).count();
    (digits > 0).then(|| text.split_at(digits))
}

fn is_variable(inside: &str) -> bool {
    inside.split_once('}').is_some_and(|(name, _)| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    })
}
