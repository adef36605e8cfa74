//! Requests, and short ways to look into them.

use bytes::Bytes;

/// A request with its whole body.
pub type Request = http::Request<Bytes>;

/// What fault predicates usually ask of a request.
pub trait RequestExt {
    /// The path, without the query.
    fn path(&self) -> &str;
    /// A decoded query parameter.
    fn param(&self, name: &str) -> Option<String>;
    /// A header, if it is there and is text.
    fn header(&self, name: &str) -> Option<&str>;
}

impl RequestExt for Request {
    fn path(&self) -> &str {
        self.uri().path()
    }

    fn param(&self, name: &str) -> Option<String> {
        form_value(self.uri().query()?.as_bytes(), name)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }
}

/// The predicate that matches every request.
pub fn any_request(_: &Request) -> bool {
    true
}

pub(crate) fn form_value(form: &[u8], name: &str) -> Option<String> {
    url::form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// `Content-Type` without its parameters.
pub(crate) fn media_type(request: &Request) -> Option<&str> {
    request.header("content-type")?.split(';').next().map(str::trim)
}
