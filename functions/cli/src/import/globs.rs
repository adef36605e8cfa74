//! sf2loki's globs may hold a class such as `[a-c]`. Ours know only `*` and `?`.

const MOST_ALTERNATIVES: usize = 100;

/// Globs of ours that together match what this one does.
pub(super) fn spell_out(glob: &str) -> Result<Vec<String>, String> {
    let class = glob.split_once('[').and_then(|(before, rest)| {
        // A `]` that comes first is a member.
        let (end, _) = rest.char_indices().skip(1).find(|(_, member)| *member == ']')?;
        Some((before, &rest[..end], &rest[end + 1..]))
    });
    let Some((before, class, after)) = class else { return Ok(vec![glob.to_owned()]) };
    let (members, endings) = (members(class), spell_out(after)?);
    let is_plain = !class.starts_with('!') && !members.iter().any(|member| "*?$".contains(*member));
    if !is_plain || !(1..=MOST_ALTERNATIVES).contains(&(members.len() * endings.len())) {
        return Err(format!("`[{class}]` cannot be converted; write globs with only `*` and `?`"));
    }
    Ok(members.iter().flat_map(|member| endings.iter().map(move |end| format!("{before}{member}{end}"))).collect())
}

fn members(class: &str) -> Vec<char> {
    let (written, mut members): (Vec<char>, _) = (class.chars().collect(), Vec::new());
    let mut rest = &written[..];
    while members.len() <= MOST_ALTERNATIVES {
        let (range, after) = match rest {
            [low, '-', high, after @ ..] => (*low..=*high, after),
            [one, after @ ..] => (*one..=*one, after),
            [] => break,
        };
        members.extend(range.take(MOST_ALTERNATIVES + 1));
        rest = after;
    }
    members
}

pub(super) fn is_literal(glob: &str) -> bool {
    !glob.contains(['*', '?'])
}
