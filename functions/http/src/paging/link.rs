//! The `Link` header of RFC 8288.

use http::HeaderMap;
use http::header::LINK;

/// The target of a relation such as `next`. A header that cannot be read may hide it, so that is an error.
pub(super) fn target(headers: &HeaderMap, relation: &str) -> Result<Option<String>, String> {
    for value in headers.get_all(LINK) {
        // Whatever their charset, these are the bytes that the server wants back.
        let escape = |byte: &u8| if byte.is_ascii() { char::from(*byte).to_string() } else { format!("%{byte:02X}") };
        let header: String = value.as_bytes().iter().map(escape).collect();
        let links =
            links(&header).ok_or("the `Link` header cannot be read, and may hide a next page; check `paging`")?;
        let is_wanted = |params: &[&str]| {
            let pairs = params.iter().filter_map(|param| param.split_once('='));
            let relations = pairs.filter(|(name, _)| name.trim().eq_ignore_ascii_case("rel"));
            relations
                .flat_map(|(_, names)| names.split(['"', '\'', ' ']))
                .any(|name| name.eq_ignore_ascii_case(relation))
        };
        if let Some((url, _)) = links.into_iter().find(|(url, params)| !url.is_empty() && is_wanted(params)) {
            return Ok(Some(url.to_owned()));
        }
    }
    Ok(None)
}

/// Each target with its parameters. A URL and a quoted value may both hold commas and semicolons.
fn links(mut rest: &str) -> Option<Vec<(&str, Vec<&str>)>> {
    let mut links = Vec::new();
    loop {
        rest = rest.trim_start_matches([' ', '\t', ',']);
        if rest.is_empty() {
            return Some(links);
        }
        let (url, after) = rest.strip_prefix('<')?.split_once('>').filter(|(url, _)| !url.contains('<'))?;
        let (mut params, mut start, mut end, mut is_quoted) = (Vec::new(), 0, after.len(), false);
        for (at, byte) in after.bytes().enumerate() {
            match byte {
                b'"' => is_quoted ^= !after[..at].ends_with('\\'),
                b';' if !is_quoted => params.push(&after[std::mem::replace(&mut start, at + 1)..at]),
                b',' | b'<' if !is_quoted => {
                    end = at;
                    break;
                }
                _ => {}
            }
        }
        params.push(&after[start..end]);
        // Every link has a relation, so one without was cut.
        if is_quoted || !params.iter().any(|param| param.contains('=')) {
            return None;
        }
        links.push((url.trim(), params));
        rest = &after[end..];
    }
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    fn next(header: &[u8]) -> Result<Option<String>, String> {
        target(&HeaderMap::from_iter([(LINK, HeaderValue::from_bytes(header).unwrap())]), "next")
    }

    #[test]
    fn a_next_link_is_found_however_it_is_written() {
        for (header, expected) in [
            (&br#"</a>; rel="prev", </b?x=1,2;3>; rel="next""#[..], Some("/b?x=1,2;3")),
            (br#"</b>; title="a, <c>; rel=prev"; REL=next"#, Some("/b")),
            (br#"</a>; rel=first </b>;rel='last next'"#, Some("/b")),
            ("</b?team=Zürich>; rel=next".as_bytes(), Some("/b?team=Z%C3%BCrich")),
            (b"</b?team=Z\xfcrich>; rel=next", Some("/b?team=Z%FCrich")),
            (br#"</a>; title="rel=next"; rel="self""#, None),
            (b"<>; rel=next", None),
            (b"", None),
        ] {
            assert_eq!(next(header).unwrap().as_deref(), expected, "{}", header.escape_ascii());
        }
    }

    #[test]
    fn a_header_that_cannot_be_read_is_an_error() {
        for header in ["/b; rel=next", "</b; rel=next", "</b>", r#"</b>; rel="ne"#, "</a; rel=prev, </b>; rel=next"] {
            assert!(next(header.as_bytes()).is_err(), "{header}");
        }
    }
}
