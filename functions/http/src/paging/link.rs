//! The `Link` header of RFC 8288.

use http::HeaderMap;
use http::header::LINK;
use url::Url;

const UNREADABLE: &str = "the `Link` header cannot be read, and may hide a next page; check `paging`";
/// Only an empty target takes over the query of its base.
const EMPTY: &str = "(empty)";

/// The target of a relation such as `next`, in the reply to `asked`. A header that cannot be read may hide it, so that
/// is an error.
pub(super) fn target(headers: &HeaderMap, relation: &str, mut asked: Url) -> Result<Option<String>, String> {
    asked.set_query(Some(EMPTY));
    for value in headers.get_all(LINK) {
        // Whatever their charset, these are the bytes that the server wants back.
        let escape = |byte: &u8| if byte.is_ascii() { char::from(*byte).to_string() } else { format!("%{byte:02X}") };
        let header: String = value.as_bytes().iter().map(escape).collect();
        let Some(header) = Some(header.trim_matches([' ', ',', ';'])).filter(|header| !header.is_empty()) else {
            continue;
        };
        let links = http_link::parse_link_header(header, &asked).map_err(|_| UNREADABLE)?;
        // The RFC's algorithm lets a link that was cut, or that lacks its comma, swallow the next.
        let has_swallowed = header.split('>').any(|part| part.matches('<').count() > 1);
        if has_swallowed
            || links.iter().all(|link| link.rel.is_empty())
            || links.iter().any(|link| link.rel.contains('<'))
        {
            return Err(UNREADABLE.to_owned());
        }
        let is_wanted =
            |link: &&http_link::Link| link.rel.trim_matches('\'') == relation && link.target.query() != Some(EMPTY);
        if let Some(link) = links.iter().find(is_wanted) {
            return Ok(Some(link.target.to_string()));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    fn next(header: &[u8]) -> Result<Option<String>, String> {
        let headers = HeaderMap::from_iter([(LINK, HeaderValue::from_bytes(header).unwrap())]);
        Ok(target(&headers, "next", "http://h/a?page=1".parse().unwrap())?.map(|link| link.replace("http://h", "")))
    }

    #[test]
    fn a_next_link_is_found_however_it_is_written() {
        for (header, expected) in [
            (&br#"</a>; rel="prev", </b?x=1,2;3>; rel="next""#[..], Some("/b?x=1,2;3")),
            (br#"</b>; title="a, <c>; rel=prev"; REL=next"#, Some("/b")),
            (br#"</b>;rel='last next';"#, Some("/b")),
            (b"<?page=2>; type=application/json; rel = next,", Some("/a?page=2")),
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
        for header in [
            "/b; rel=next",
            "</b; rel=next",
            "</b>",
            r#"</b>; rel="ne"#,
            "</a; rel=prev, </b>; rel=next",
            "</a>; rel=first </b>; rel=next",
        ] {
            assert!(next(header.as_bytes()).is_err(), "{header}");
        }
    }
}
