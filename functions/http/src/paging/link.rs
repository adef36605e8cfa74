//! The `Link` header of RFC 8288.

use http::HeaderMap;
use http::header::LINK;
use http_link::Link;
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
        let header = header.trim_matches([' ', ',', ';']);
        if header.is_empty() {
            continue;
        }
        // The space lets a last parameter go without a value.
        let links = http_link::parse_link_header(&format!("{header} "), &asked).map_err(|_| UNREADABLE)?;
        // The RFC's algorithm takes a link that was cut, and lets one that lacks its `>` or its comma swallow the next.
        let is_cut = |link: &Link| {
            link.attributes.is_empty() && links.iter().all(|other| other.target != link.target || other.rel.is_empty())
        };
        let has_swallowed = header.split('>').any(|part| part.matches('<').count() > 1);
        if has_swallowed || links.iter().any(|link| is_cut(link) || link.rel.contains('<')) {
            return Err(UNREADABLE.to_owned());
        }
        let is_wanted = |link: &&Link| link.rel.trim_matches('\'') == relation && link.target.query() != Some(EMPTY);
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
            (b"</b>; rel=next; crossorigin", Some("/b")),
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
            r#"</a>; rel="prev", </b>"#,
            r#"</b>; rel="ne"#,
            "</a; rel=prev, </b>; rel=next",
            "</a>; rel=first </b>; rel=next",
        ] {
            assert!(next(header.as_bytes()).is_err(), "{header}");
        }
    }
}
