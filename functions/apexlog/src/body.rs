//! Downloads one log's text.

use tidemark_core::decode::text::keeping_every_byte;
use tidemark_core::decode::unpack::UnpackError;
use tidemark_core::model::Fault;
use tidemark_core::net::{has_framing, is_html};
use tidemark_salesforce::{ApiError, Client};

pub(crate) enum Body {
    Text(String),
    Deleted,
    /// To be tried again in a later run.
    Failed(String),
}

/// `listed` is the log's LogLength. An error ends the poll.
///
/// A shorter body may have been cut by a proxy. It is believed if a second download ends at the same byte, and its
/// length is then given too.
pub(crate) async fn download(
    client: &Client,
    id: &str,
    listed: u64,
    longest: usize,
) -> Result<(Body, Option<u64>), Fault> {
    let first = download_once(client, id, listed, longest).await?;
    let Some(length) = first.1 else { return Ok(first) };
    Ok(match download_once(client, id, listed, longest).await? {
        (_, Some(other)) if other != length => (cut(other), None),
        second => second,
    })
}

async fn download_once(client: &Client, id: &str, listed: u64, longest: usize) -> Result<(Body, Option<u64>), Fault> {
    let response = match client.download(&client.body_path("tooling/sobjects/ApexLog", id, "Body"), true).await {
        Ok(response) => response,
        Err(ApiError::OrgUnusable(fault)) => return Err(fault),
        Err(error) if error.is_gone() => return Ok((Body::Deleted, None)),
        Err(error) => return Ok((Body::Failed(Fault::from(error).to_string()), None)),
    };
    let is_framed = has_framing(&response);
    let says_html =
        response.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let read = async {
        let (mut body, mut bytes) = (tidemark_core::net::stream_in_utf8(response).await?, Vec::new());
        while bytes.len() <= longest
            && let Some(piece) = body.next().await?
        {
            bytes.extend_from_slice(piece);
        }
        Ok::<_, UnpackError>((body.length().max(bytes.len() as u64), bytes, body.is_checksummed()))
    };
    let (length, bytes, is_checksummed) = match read.await {
        Ok(read) => read,
        Err(error) => return Ok((Body::Failed(error.to_string()), None)),
    };
    let is_short = length < listed;
    // `LogLength` is not promised to the byte.
    let is_far_short = listed.saturating_sub(length) > 2 + listed / 100;
    Ok(if is_html(&bytes) && (says_html || length != listed) {
        (Body::Failed("Salesforce sent an HTML page".to_owned()), None)
    } else if let Some((code, _)) = ApiError::reported_in(&bytes).filter(|_| length != listed) {
        (Body::Failed(format!("Salesforce sent the error {code:.60}")), None)
    } else if bytes.len() > longest {
        let text = keeping_every_byte(bytes);
        let kept = &text[..text.floor_char_boundary(longest)];
        (Body::Text(format!("{kept}\n…[truncated from {listed} bytes by max_body_bytes]")), None)
    } else if is_short && (bytes.is_empty() || !is_framed && !is_checksummed) {
        (cut(length), None)
    } else {
        (Body::Text(keeping_every_byte(bytes)), (is_far_short && !is_checksummed).then_some(length))
    })
}

fn cut(length: u64) -> Body {
    Body::Failed(format!("the download was cut after {length} bytes"))
}
