//! The copy of a file that the quarantine must have before the file is skipped.

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tidemark_core::decode::gzip;
use tidemark_core::model::Fault;
use tidemark_core::net::{Body, has_framing, is_html};
use tidemark_core::source::Blame;
use tidemark_salesforce::Client;

use crate::body::path;
use crate::cursor::OpenFile;
use crate::trouble::Trouble;

/// The file as Salesforce serves it, ending in an error unless that is all of it. It is empty if Salesforce has
/// refused to serve the file, and does so again.
pub(crate) fn whole_copy<'a>(
    client: &'a Client,
    file: &OpenFile,
    trouble: &Trouble,
) -> BoxStream<'a, Result<Bytes, Fault>> {
    let (path, listed) = (path(client, file), file.length);
    let (was_refused, was_whole) = (matches!(trouble, Trouble::Refused(_)), trouble.blame(false) == Blame::Item);
    let body = async move {
        match client.download(&path, false).await {
            Ok(response) => {
                let is_framed = has_framing(&response);
                Ok(Copying { body: response.into_body(), head: Vec::new(), length: 0, listed, is_framed, was_whole }
                    .checked())
            }
            Err(error) if error.is_gone() || was_refused && error.blame(true) != Blame::Circumstances => {
                Ok(stream::empty().boxed())
            }
            Err(error) => Err(Fault::from(error)),
        }
    };
    stream::once(body).try_flatten().boxed()
}

struct Copying {
    body: Body,
    head: Vec<u8>,
    length: u64,
    listed: u64,
    is_framed: bool,
    /// Whether the download that failed was at fault by its content, and not by where it ended.
    was_whole: bool,
}

impl Copying {
    const HEAD: usize = 16;

    fn checked(self) -> BoxStream<'static, Result<Bytes, Fault>> {
        stream::try_unfold(self, |mut copy| async move {
            let Some(chunk) = copy.body.try_next().await.map_err(|error| Fault::Failed(error.to_string()))? else {
                let why = format!("its copy came with {} bytes, and it is listed with {}", copy.length, copy.listed);
                return if copy.is_whole() { Ok(None) } else { Err(Fault::Failed(why)) };
            };
            copy.head.extend(chunk.iter().take(Self::HEAD - copy.head.len()));
            copy.length += chunk.len() as u64;
            Ok(Some((chunk, copy)))
        })
        .boxed()
    }

    fn is_whole(&self) -> bool {
        let is_gzip = gzip::is_gzip(&self.head);
        let is_vouched_for = self.is_framed && self.was_whole && !is_html(&self.head);
        self.length == self.listed || is_vouched_for && (is_gzip || self.length > self.listed)
    }
}
