//! One transform. It is never left out: what cannot be converted makes the new config invalid.

use serde_json::{Value, json};

use super::block::{Block, Notes};
use super::globs::spell_out;
use super::sources::set_list;

const MOST_RULES: usize = 100;

/// Gives several only for a `drop_row` whose globs hold classes.
pub(super) fn convert(mut old: Block<'_>, salt: Option<&Value>) -> Result<Vec<Value>, String> {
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
            return without_classes(&old, new);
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
    Ok(vec![new])
}

/// One `drop_row` for each choice from the classes in its globs.
fn without_classes(old: &Block<'_>, rule: Value) -> Result<Vec<Value>, String> {
    let mut rules = vec![rule.clone()];
    for (field, glob) in rule["match"].as_object().into_iter().flatten() {
        let Some(glob) = glob.as_str() else { continue };
        let globs = spell_out(glob).map_err(|why| old.error(&format!("match.{field}"), &why))?;
        if rules.len() * globs.len() > MOST_RULES {
            return Err(old.error("match", "its classes make too many rules; write globs with only `*` and `?`"));
        }
        if globs != [glob] {
            old.note(&format!("match.{field}"), "only `*` and `?` are special now, so each choice has its own rule");
        }
        let choices = rules.iter().flat_map(|rule| globs.iter().map(move |glob| (rule.clone(), glob)));
        let with = |(mut rule, glob): (Value, &String)| {
            rule["match"][field] = glob.as_str().into();
            rule
        };
        rules = choices.map(with).collect();
    }
    Ok(rules)
}

/// Says once for the whole config how its transforms now work otherwise.
pub(super) fn say_what_changes(config: &Value, notes: &Notes) {
    let sources = || config["sources"].as_object().into_iter().flat_map(|sources| sources.values());
    let all = || sources().flat_map(|source| source["transforms"].as_array().into_iter().flatten());
    let has = |action: &str| all().any(|transform| transform["action"] == action);
    if has("hash") {
        let what = "a Salesforce Id of 15 characters is now widened to 18 first, so its pseudonym changes to the one \
            that objects give it; every other pseudonym stays";
        notes.add("hash", what);
    }
    if has("mask") {
        notes.add("mask", "an IPv6 address now keeps its first 48 bits; to hide them, use `hash` or `drop_field`");
    }
    if all().any(|transform| transform["action"] != "drop_row") {
        let what = "add this secret at the top, such as `quarantine_key: ${file:quarantine.key}`; what the transforms \
            cannot parse is kept encrypted with it, and without it stops its feed";
        notes.add("quarantine_key", what);
    }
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
