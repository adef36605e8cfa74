//! HTTP/1.1 as bytes.

use std::io::{self, BufRead, Read, Write};

use bytes::Bytes;
use http::StatusCode;

use super::reply::{Framing, Reply};
use super::request::{Request, RequestExt};

const LARGEST_HEAD: u64 = 1024 * 1024;

fn malformed(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

/// Reads one request. A request that the client abandons half-way is an error, so it never takes effect.
pub(super) fn read_request(input: &mut impl BufRead, output: &mut impl Write) -> io::Result<Request> {
    let head = read_block(input)?;
    let mut headers = [httparse::EMPTY_HEADER; 128];
    let mut parsed = httparse::Request::new(&mut headers);
    parsed.parse(&head).map_err(malformed)?;
    let mut builder = http::Request::builder().method(parsed.method.unwrap_or("")).uri(parsed.path.unwrap_or(""));
    for header in parsed.headers.iter() {
        builder = builder.header(header.name, header.value);
    }
    let mut request = builder.body(Bytes::new()).map_err(malformed)?;

    if request.header("expect").is_some() {
        output.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let mut body = Vec::new();
    if request.header("transfer-encoding").is_some() {
        read_chunked(input, &mut body)?;
    } else if let Some(length) = request.header("content-length") {
        read_exactly(input, length.parse().map_err(malformed)?, &mut body)?;
    }
    *request.body_mut() = body.into();
    Ok(request)
}

/// Reads lines up to and including an empty one.
fn read_block(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut input = input.take(LARGEST_HEAD);
    let mut block = Vec::new();
    while block != b"\r\n" && !block.ends_with(b"\r\n\r\n") {
        if input.read_until(b'\n', &mut block)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(block)
}

fn read_chunked(input: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        input.read_until(b'\n', &mut line)?;
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, 0))) => return read_block(input).map(drop),
            Ok(httparse::Status::Complete((_, size))) => read_exactly(input, size, body)?,
            _ => return Err(malformed("bad chunk size")),
        }
        input.read_exact(&mut [0; 2])?;
    }
}

fn read_exactly(input: &mut impl BufRead, length: u64, body: &mut Vec<u8>) -> io::Result<()> {
    if input.take(length).read_to_end(body)? as u64 == length {
        Ok(())
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

pub(super) fn forbids_body(status: StatusCode) -> bool {
    matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

pub(super) fn head(reply: &Reply) -> Vec<u8> {
    let reason = reply.status.canonical_reason().unwrap_or("Unknown");
    let mut head = format!("HTTP/1.1 {} {reason}\r\n", reply.status.as_u16()).into_bytes();
    for (name, value) in &reply.headers {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    let framing = match reply.framing {
        Framing::CloseDelimited => "connection: close\r\n".to_owned(),
        _ if forbids_body(reply.status) => String::new(),
        Framing::ContentLength => format!("content-length: {}\r\n", reply.body.length()),
        Framing::Chunked => "transfer-encoding: chunked\r\n".to_owned(),
    };
    [&head, framing.as_bytes(), b"\r\n"].concat()
}

/// One chunk of a chunked body. An empty one ends the body.
pub(super) fn chunk(data: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat()
}
