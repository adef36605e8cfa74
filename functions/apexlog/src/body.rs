//! Downloads one log's text.

use tidemark_core::Fault;
use tidemark_core::http::has_framing;
use tidemark_core::unpack::{UnpackError, Unpacker};
use tidemark_salesforce::{ApiError, Client};

pub(crate) enum Body {
    Text(String),
    Deleted,
    /// To be tried again in a later run.
    Failed(String),
}

/// `listed` is the log's LogLength. An error ends the poll.
pub(crate) async fn download(client: &Client, id: &str, listed: u64, longest: usize) -> Result<Body, Fault> {
    let response = match client.download(&client.body_path("tooling/sobjects/ApexLog", id, "Body"), true).await {
        Ok(response) => response,
        Err(ApiError::OrgUnusable(fault)) => return Err(fault),
        Err(error) if error.is_gone() => return Ok(Body::Deleted),
        Err(error) => return Ok(Body::Failed(Fault::from(error).to_string())),
    };
    let is_framed = has_framing(&response);
    let is_html = response.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let read = async {
        let (mut body, mut bytes) = (Unpacker::from_body(response.into_body()).await?, Vec::new());
        while bytes.len() <= longest
            && let Some(piece) = body.next().await?
        {
            bytes.extend_from_slice(piece);
        }
        Ok::<_, UnpackError>((bytes, body.is_checksummed()))
    };
    Ok(match read.await {
        Err(error) => Body::Failed(error.to_string()),
        Ok((bytes, _)) if is_html && bytes.trim_ascii_start().starts_with(b"<") => {
            Body::Failed("Salesforce sent an HTML page".to_owned())
        }
        Ok((bytes, _)) if bytes.len() > longest => {
            let text = into_text(bytes);
            Body::Text(format!(
                "{}\n…[truncated from {listed} bytes by max_body_bytes]",
                &text[..text.floor_char_boundary(longest)]
            ))
        }
        Ok((bytes, is_checksummed))
            if (bytes.len() as u64) < listed && (bytes.is_empty() || !is_framed && !is_checksummed) =>
        {
            Body::Failed(format!("the download was cut after {} bytes", bytes.len()))
        }
        Ok((bytes, _)) => Body::Text(into_text(bytes)),
    })
}

fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
